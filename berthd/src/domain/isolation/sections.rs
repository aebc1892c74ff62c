//! What the table and the plan say about each checkout, kept from one look to the next.
//!
//! A server that starts changes only its own checkout's section, so a look costs about the same
//! however many checkouts there are. A change that could bear on the others drops every section.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_proto::Port;
use rustc_hash::FxHashMap;

use super::plan::Destination;
use crate::domain::data::PrivateCopy;
use crate::domain::registry::{Allotment, CheckoutId, Registry};
use crate::domain::world::World;

/// They hold for one policy and one set of containers.
#[derive(Default)]
pub struct Sections {
    by_checkout: FxHashMap<CheckoutId, Section>,
    /// What they were made from.
    registry: Registry,
    originals: Vec<Port>,
    copies: Vec<Arc<PrivateCopy>>,
}

/// Each part is made when it is first needed.
#[derive(Default)]
pub(super) struct Section {
    /// The moves whose servers are up, each as its number and its port.
    pub served: Option<Vec<(Port, Port)>>,
    pub rules: Option<Vec<u8>>,
    pub destination: Option<Arc<Destination>>,
}

impl Sections {
    pub(super) fn of(&mut self, allotment: &Allotment) -> &mut Section {
        self.by_checkout.entry(allotment.checkout.id.clone()).or_default()
    }

    /// Drops the sections that no longer hold. `ports` are those whose listeners may have changed.
    pub fn outdate(&mut self, world: &World, ports: &BTreeSet<Port>) {
        let (before, now) = (&self.registry, world.registry);
        let originals = Vec::from_iter(world.originals().map(|server| server.number));
        let usual = world.policy.projects.iter().flat_map(|project| project.usual.keys());
        let numbers = BTreeSet::from_iter(usual.copied().chain(now.leases.moved_numbers()));
        let mut allotted = now.allotments.changes(&before.allotments).into_iter();
        let concerns_all = allotted.any(|(id, _)| before.allotments.get(id).is_some())
            || ports.iter().any(|port| world.is_fixed(*port) || numbers.contains(port))
            || originals != self.originals
            || world.probe.copies() != self.copies;
        if concerns_all {
            self.by_checkout.clear();
        }
        let leased = now.leases.changes(&before.leases).into_iter().map(|(port, _)| port);
        // A lease on a number itself counts until it runs out, and nothing changes when it does.
        for port in leased.chain(ports).chain(&numbers) {
            let leases = [before, now].into_iter().filter_map(|it| it.leases.get(port));
            let assigned = world.assignment(*port).allotment().map(|it| &it.checkout.id);
            for checkout in leases.filter_map(|it| it.checkout.as_ref()).chain(assigned) {
                self.by_checkout.remove(checkout);
            }
        }
        (self.registry, self.originals) = (now.clone(), originals);
        self.copies = world.probe.copies().into();
    }
}
