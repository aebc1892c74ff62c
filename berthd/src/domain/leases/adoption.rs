//! Taking over a server that is already running.

use berth_proto::events::EventKind;
use berth_proto::ops::{Adopt, Adopter};
use berth_proto::{Error, Result};

use super::claims::is_numbered;
use crate::domain::draft::Draft;
use crate::domain::facts::Listener;
use crate::domain::identity::{Caller, Provenance};
use crate::domain::numbering::allotments::Need;
use crate::domain::ports::states::Situation;
use crate::domain::registry::{Checkout, Lease, Owner};
use crate::domain::world::World;

impl World<'_> {
    /// The listener that the caller would adopt, or why it may not.
    pub fn adoptable<'s>(
        &self,
        caller: &Caller,
        it: &'s Situation,
        adopter: Adopter,
    ) -> Result<&'s Listener> {
        let port = it.port;
        let Some(listener) = it.listeners.first() else {
            return Err(Error::not_found(format!("nothing listens on {port}"))
                .hint("`berth claim` takes a port before its server starts."));
        };
        if listener.is_switchboard() {
            return Err(self.switchboard_refusal(port, "it is nobody's server to adopt"));
        }
        // The lease of a server that was left behind passes on with it.
        let passes = |lease: &&Lease| {
            let is_callers = self.registry.same_owner(&lease.owner, &caller.owner);
            self.is_left_behind(listener)
                && (is_callers || !self.is_alive(&lease.owner, lease.created))
        };
        if let Some(lease) = it.lease.filter(|lease| !passes(lease)) {
            return Err(Error::conflict(format!("{port} is already {}", self.leasing(lease))));
        }
        if adopter == Adopter::Human {
            return Ok(listener);
        }
        if caller.is_human() {
            return Err(Error::invalid("there is no agent session here to adopt it")
                .hint("A person adopts with --owner human."));
        }
        if let Some(stranger) =
            it.listeners.iter().find(|own| !self.may_become_own(caller, it, own))
        {
            let why = format!("{port} is not this session's: it is {}", self.describe(stranger));
            return Err(Error::conflict(why).hint("Leave it running; a human can adopt it."));
        }
        let is_entitled = |checkout| self.belongs_to(it.assignment, checkout) == Some(true);
        if it.assignment.is_checkouts()
            && !living_checkout(listener).or(caller.checkout.as_ref()).is_some_and(is_entitled)
        {
            return Err(Error::conflict(self.not_yours(port, "is not this server's to keep"))
                .hint("Restart it on its own checkout's port with `berth run -- COMMAND`."));
        }
        Ok(listener)
    }

    /// A session may adopt its own server, and in its own checkout one that was left behind or that
    /// shows no trace of who started it.
    fn may_become_own(&self, caller: &Caller, it: &Situation, listener: &Listener) -> bool {
        let is_traceless =
            self.provenance(listener) == Provenance::Hidden && self.owner_of(listener).is_none();
        let is_here = caller.checkout.is_some() && self.serves(caller, it, listener);
        self.comes_from(listener, &caller.owner)
            || (is_here && (is_traceless || self.is_left_behind(listener)))
    }
}

fn living_checkout(listener: &Listener) -> Option<&Checkout> {
    listener.location.checkout.as_ref().filter(|_| !listener.location.deleted)
}

impl Draft<'_> {
    pub fn adopt(&mut self, caller: &Caller, request: &Adopt) -> Result<Lease> {
        let (world, port) = (self.world(), request.port);
        let it = world.situation(port);
        let listener = world.adoptable(caller, &it, request.owner)?;
        let owner = match request.owner {
            Adopter::Human => Owner::Human,
            Adopter::Session => caller.owner.clone(),
        };
        let root = world.command_of(caller, listener).map(|command| command.root);
        let process = root.or(listener.source.process().map(|(id, _)| id));
        let earlier = it.lease.cloned();
        // The lease goes with the port's checkout, else with the server's.
        let allotment = it.assignment.allotment().or_else(|| world.allotment_of(it.lease?));
        let checkout =
            allotment.map(|allotment| &allotment.checkout).or(living_checkout(listener)).cloned();
        let lessee =
            Caller { owner, process: None, directory: listener.location.cwd.clone(), checkout };
        self.revive(caller);
        let allotment = self.allot(&lessee, Need::Slot)?;
        let world = self.world();
        let fresh = world.new_lease(&lessee, allotment.as_ref(), port);
        if let Some(role) = &request.role {
            self.policy.require_role(
                allotment.as_ref().and_then(|it| world.project_of(&it.checkout)),
                role,
            )?;
        }
        let named = request.role.clone().or_else(|| earlier.as_ref()?.role.clone());
        let lease = Lease {
            role: if fresh.kind.is_some_and(is_numbered) { fresh.role.clone() } else { named },
            note: request.note.clone().or_else(|| earlier.as_ref()?.note.clone()),
            moved_from: earlier.and_then(|lease| lease.moved_from),
            process,
            adopted: true,
            ..fresh
        };
        self.replace_lease(lease.clone(), EventKind::Adopted);
        Ok(lease)
    }
}
