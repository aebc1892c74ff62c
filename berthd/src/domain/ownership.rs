//! Whose a listener or a lease is.

use jiff::Timestamp;

use super::facts::{Listener, Source};
use super::identity::Caller;
use super::registry::{CheckoutId, Lease, Owner};
use super::world::World;

impl World<'_> {
    /// Who started a listener, as far as its process tells.
    pub fn starter(&self, listener: &Listener) -> Option<Owner> {
        let Source::Process { lineage, .. } = &listener.source else { return None };
        let process = lineage.0.first()?;
        let identify = || {
            let agent = lineage.agent(self.registry).map(Owner::Agent);
            agent.or(process.markers.as_ref().map(|_| Owner::Human))
        };
        self.starters.borrow_mut().entry(process.id).or_insert_with(identify).clone()
    }

    /// When a listener's process started, by the wall clock.
    pub fn start_time(&self, listener: &Listener) -> Timestamp {
        let started = listener.source.process().map_or(0, |(id, _)| id.started.millis);
        let age =
            std::time::Duration::from_millis(self.probe.uptime().millis.saturating_sub(started));
        self.probe.now().checked_sub(age).unwrap_or(Timestamp::MIN)
    }

    /// The live agent that started a listener.
    pub fn live_agent_of(&self, listener: &Listener) -> Option<Owner> {
        let is_live =
            |it: &Owner| it.agent().is_some() && self.is_alive(it, self.start_time(listener));
        self.starter(listener).filter(is_live)
    }

    /// Whose a listener is. One that shows no owner, such as a container, is the lessee's if
    /// it runs in the lease's checkout.
    fn owner_of(&self, listener: &Listener, lease: Option<&Lease>) -> Option<Owner> {
        let lease = lease.filter(|it| is_from(listener, it.checkout.as_ref()) == Some(true));
        self.starter(listener).or_else(|| lease.map(|lease| lease.owner.clone()))
    }

    /// Whether something of `owner`'s in `checkout` is the caller's. Subagents share their
    /// parent's id, so an agent inside a checkout owns nothing in another.
    fn is_callers(&self, caller: &Caller, owner: &Owner, checkout: Option<&CheckoutId>) -> bool {
        let elsewhere = caller.site.as_ref().zip(checkout).is_some_and(|(site, id)| site.id != *id);
        self.registry.same_owner(&caller.owner, owner) && (caller.is_human() || !elsewhere)
    }

    pub fn owns_listener(
        &self,
        caller: &Caller,
        listener: &Listener,
        lease: Option<&Lease>,
    ) -> bool {
        let checkout = listener.place.site.as_ref().map(|site| &site.id);
        self.owner_of(listener, lease)
            .is_some_and(|owner| self.is_callers(caller, &owner, checkout))
    }

    pub fn owns_lease(&self, caller: &Caller, lease: &Lease) -> bool {
        self.is_callers(caller, &lease.owner, lease.checkout.as_ref())
    }
}

/// Whether a listener runs in a checkout; none if either is unknown.
pub fn is_from(listener: &Listener, checkout: Option<&CheckoutId>) -> Option<bool> {
    Some(listener.place.site.as_ref()?.id == *checkout?)
}
