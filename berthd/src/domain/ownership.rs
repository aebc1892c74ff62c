//! Whose a listener or a lease is.

use jiff::Timestamp;

use super::facts::{Lineage, Listener, Source};
use super::identity::Caller;
use super::registry::{CheckoutId, Lease, Owner};
use super::world::World;

impl World<'_> {
    /// Who started a listener, as far as its process tells. A container was started by whoever
    /// ran its command, and that is unknown if the commands of several owners could have done it.
    pub fn starter(&self, listener: &Listener) -> Option<Owner> {
        match &listener.source {
            Source::Process { lineage, .. } => self.starter_of(lineage),
            Source::Container(container) => {
                let mut owners = container.launchers.iter().map(|it| self.starter_of(&it.lineage));
                let first = owners.next()??;
                let is_same = |it: Owner| self.registry.same_owner(&it, &first);
                owners.all(|it| it.is_some_and(is_same)).then_some(first)
            }
            _ => None,
        }
    }

    fn starter_of(&self, lineage: &Lineage) -> Option<Owner> {
        let process = lineage.0.first()?;
        let identify = || {
            let agent = lineage.agent(self.registry).map(Owner::Agent);
            agent.or(process.markers.as_ref().map(|_| Owner::Human))
        };
        self.starters.borrow_mut().entry(process.id).or_insert_with(identify).clone()
    }

    /// When a listener's process started, or a container's command, by the wall clock.
    pub fn start_time(&self, listener: &Listener) -> Timestamp {
        let launcher = || Some(listener.container()?.launchers.first()?.lineage.0.first()?.id);
        let process = listener.source.process().map(|(id, _)| id).or_else(launcher);
        let started = process.map_or(0, |id| id.started.millis);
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

    /// Whose a listener is. One that shows no owner is the lessee's if it runs in the lease's checkout.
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
