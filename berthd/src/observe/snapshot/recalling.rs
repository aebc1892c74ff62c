//! Carrying listeners over from one of the router's looks to the next.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_proto::Port;
use rustc_hash::FxHashMap as HashMap;

use super::Snapshot;
use crate::domain::facts::{Listener, Probe};
use crate::observe::sockets::Roll;

pub type ByPort = HashMap<Port, Arc<[Listener]>>;

/// The listeners that earlier looks found. Where a server was when it was first seen is what counts
/// for routing, so only new sockets need a look.
#[derive(Default)]
pub struct Recalled {
    sockets: Roll,
    listeners: Arc<ByPort>,
}

impl Snapshot<'_> {
    /// Takes the listeners from `recalled` wherever `sockets` are the same as they were, looks at
    /// the other ports outside the ephemeral range, and leaves all of that in `recalled`. Returns
    /// the ports whose listeners may differ from those of the last look.
    pub fn recall(&self, recalled: &mut Recalled, sockets: &Roll) -> BTreeSet<Port> {
        let known = Arc::make_mut(&mut recalled.listeners);
        let changed = BTreeSet::from_iter(sockets.changes_since(&recalled.sockets));
        changed.iter().for_each(|port| drop(known.remove(port)));
        let is_new =
            |port: &Port| !self.policy.ephemeral.contains(*port) && !known.contains_key(port);
        let new = BTreeSet::from_iter(sockets.ports().filter(is_new));
        self.identify_on(|port| new.contains(port));
        // A checkout's id changes when it first gets ports.
        let is_lasting = |listener: &Listener| match &listener.location.checkout {
            Some(checkout) => {
                self.registry.allotments.get(&checkout.id).is_some()
                    || self.policy.project_at(&checkout.repository).is_none()
            }
            None => listener.location.cwd.is_some() || listener.lineage().is_none(),
        };
        let found = new.iter().map(|port| (*port, self.listeners(*port)));
        known.extend(found.filter(|(_, listeners)| listeners.iter().all(is_lasting)));
        recalled.sockets.clone_from(sockets);
        self.recalled.get_or_init(|| recalled.listeners.clone());
        &changed | &new
    }
}
