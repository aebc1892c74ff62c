//! What is cleared away unaided. It never touches a bound port or a slot.

use berth_proto::events::EventKind;
use jiff::SignedDuration;

use crate::domain::draft::Draft;
use crate::domain::facts::Presence;
use crate::domain::registry::{Agent, Allotment, Lease, Owner, Session, Slot};
use crate::domain::world::World;

/// How long stale leases, unbound orphans and ended sessions are kept.
const GRACE: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Default, PartialEq)]
pub struct Swept {
    pub leases: usize,
    pub ports: usize,
    pub sessions: usize,
}

impl World<'_> {
    fn is_forgotten(&self, lease: &Lease) -> bool {
        let since = if self.is_orphaned(lease) {
            self.allotment_of(lease)
                .map_or(Some(lease.created), |allotment| allotment.missing_since)
        } else if self.is_alive(&lease.owner, lease.created) {
            lease.expires
        } else {
            Some(self.last_heard(&lease.owner, lease.created))
        };
        since.is_some_and(|since| self.age(since) >= GRACE)
    }

    /// The allotment with its whereabouts noted and its unused pool ports given back; none if
    /// nothing of it is worth keeping.
    fn swept_allotment(&self, allotment: &Allotment) -> Option<Allotment> {
        let mut swept = allotment.clone();
        let presence = self.probe.presence(&allotment.checkout);
        swept.missing_since = match &presence {
            Presence::At(root) => {
                swept.checkout.root = root.clone();
                None
            }
            Presence::Unknown => return Some(swept),
            _ => allotment.missing_since.or(Some(self.probe.now())),
        };
        let abandoned = presence == Presence::Dropped
            || swept.missing_since.is_some_and(|since| self.age(since) >= self.policy.ttl);
        let in_use = |port| self.is_bound(port) || self.lease(port).is_some();
        if abandoned && !allotment.overflow.values().any(|port| in_use(*port)) {
            swept.overflow.clear();
        }
        // A policy that lost the project may be half saved, so its extras' ports stay.
        if let Some(project) = self.project_of(&allotment.checkout) {
            let roles = self.policy.roles_of(Some(project));
            swept.overflow.retain(|role, port| {
                let offset =
                    roles.iter().find(|(name, _)| *name == role).map(|(_, offset)| *offset);
                offset.is_some_and(|it| self.computed_port(allotment, it).is_none())
                    || in_use(*port)
            });
        }
        let leased =
            || self.leases().any(|it| it.checkout.as_ref() == Some(&allotment.checkout.id));
        let has_slot = matches!(allotment.slot, Slot::Number(_));
        let is_needed = || !swept.overflow.is_empty() || leased() || self.has_remains(allotment);
        (!abandoned || has_slot || is_needed()).then_some(swept)
    }

    fn is_forgettable(&self, session: &Session) -> bool {
        if self.age(session.seen) < GRACE {
            return false;
        }
        let Session { tool, id, process, seen, .. } = session.clone();
        let owner = Owner::Agent(Agent { tool, session: Some(id), process });
        self.age(self.last_heard(&owner, seen)) >= GRACE
            && !self.is_alive(&owner, seen)
            && !self.registry.leases.iter().any(|it| self.registry.same_owner(&it.owner, &owner))
    }
}

impl Draft<'_> {
    /// Drops the leases of commands that have ended.
    pub fn drop_finished(&mut self) -> usize {
        let world = self.world();
        let is_over = |it: &&Lease| world.has_run_out(it) && !world.is_only_record_of_move(it);
        let finished = self.registry.leases.iter().filter(is_over);
        let finished: Vec<Lease> = finished.cloned().collect();
        for lease in &finished {
            self.drop_lease(lease, EventKind::Released, "ended with its command");
        }
        finished.len()
    }

    pub fn keep_house(&mut self) -> Swept {
        let finished = self.drop_finished();
        self.forget_runs();
        let world = self.world();
        let mut forgotten = world.abandoned_leases(None);
        forgotten.retain(|lease| world.is_forgotten(lease));
        for lease in &forgotten {
            self.drop_lease(lease, EventKind::Expired, "was dropped after a day unused");
        }

        let before = self.registry.clone();
        let world = World::new(&self.policy, &before, self.probe);
        let mut swept = Swept { leases: finished + forgotten.len(), ..Swept::default() };
        for allotment in before.allotments.iter() {
            let after = world.swept_allotment(allotment);
            swept.ports +=
                allotment.overflow.len() - after.as_ref().map_or(0, |it| it.overflow.len());
            match after {
                Some(after) => self.registry.allotments.put(after),
                None => self.registry.allotments.remove(&allotment.checkout.id),
            }
        }
        for session in before.sessions.iter().filter(|session| world.is_forgettable(session)) {
            self.registry.sessions.remove(&session.id);
            swept.sessions += 1;
        }
        swept
    }
}
