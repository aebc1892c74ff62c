//! A change in the making. It takes effect only if the engine commits it.

use std::sync::Arc;

use berth_proto::events::{Event, EventKind};

use super::facts::Probe;
use super::policy::Policy;
use super::registry::{Lease, Registry};
use super::world::World;

pub struct Draft<'a> {
    pub policy: Arc<Policy>,
    pub registry: Registry,
    pub probe: &'a dyn Probe,
    pub events: Vec<Event>,
    pub warnings: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(policy: Arc<Policy>, registry: Registry, probe: &'a dyn Probe) -> Self {
        Self { policy, registry, probe, events: Vec::new(), warnings: Vec::new() }
    }

    pub fn world(&self) -> World<'_> {
        World::new(&self.policy, &self.registry, self.probe)
    }

    pub(super) fn take_lease(&mut self, lease: Lease, kind: EventKind) {
        self.announce(&lease, kind, format!("by {}", lease.owner.record()));
        self.registry.leases.put(lease);
    }

    /// `how` completes "the lease of OWNER".
    pub(super) fn drop_lease(&mut self, lease: &Lease, kind: EventKind, how: &str) {
        self.announce(lease, kind, format!("the claim of {} {how}", lease.owner.record()));
        self.registry.leases.remove(&lease.port);
    }

    fn announce(&mut self, lease: &Lease, kind: EventKind, text: String) {
        let record = self.world().lease_record(lease);
        let place = [record.project.as_ref(), record.role.as_ref()].into_iter().flatten();
        let place = place.map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let text = if place.is_empty() { text } else { format!("{text} ({place})") };
        // A pool's port goes from one checkout to the next, so the port alone does not say whose it
        // was.
        let text = match self.world().allotment_of(lease) {
            Some(allotment) => format!("{text} in {}", self.probe.show(&allotment.checkout.root)),
            None => text,
        };
        self.events.push(Event {
            port: Some(lease.port),
            project: record.project,
            worktree: record.worktree,
            role: record.role,
            checkout_id: lease.checkout.as_ref().map(ToString::to_string),
            owner: Some(record.owner),
            ..Event::new(self.probe.now(), kind, text)
        });
    }
}
