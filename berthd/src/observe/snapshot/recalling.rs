//! Carrying listeners over from one of the router's looks to the next.

use std::sync::Arc;

use berth_proto::Port;
use rustc_hash::FxHashMap as HashMap;

use super::Snapshot;
use crate::domain::facts::{Listener, Probe};
use crate::observe::platform::SocketId;

/// The listeners that an earlier look found, by port, each with its sockets. Where a server was
/// when it was first seen is what counts for routing, so only new sockets need a look.
#[derive(Default)]
pub struct Recalled(HashMap<Port, (Vec<SocketId>, Arc<[Listener]>)>);

impl Snapshot<'_> {
    /// Takes the listeners from `recalled` wherever the sockets are the same, looks at the other
    /// ports outside the ephemeral range, and leaves all of that in `recalled`.
    pub fn recall(&self, recalled: &mut Recalled) {
        let mut now: HashMap<Port, Vec<SocketId>> = HashMap::default();
        for socket in self.all_sockets() {
            let port = socket.port().filter(|port| !self.policy.ephemeral.contains(*port));
            port.into_iter().for_each(|port| now.entry(port).or_default().push(socket.id));
        }
        recalled.0.retain(|port, (sockets, _)| now.get(port) == Some(sockets));
        now.retain(|port, _| !recalled.0.contains_key(port));
        let known = recalled.0.iter().map(|(port, (_, listeners))| (*port, listeners.clone()));
        self.listeners.0.borrow_mut().extend(known);
        let new = self
            .all_sockets()
            .iter()
            .filter(|it| it.port().is_some_and(|it| now.contains_key(&it)));
        self.identify(&Vec::from_iter(new.cloned()));
        // A checkout's id changes when it first gets ports.
        let is_lasting = |listener: &Listener| match &listener.location.checkout {
            Some(checkout) => {
                self.registry.allotments.get(&checkout.id).is_some()
                    || self.policy.project_at(&checkout.repository).is_none()
            }
            None => listener.location.cwd.is_some() || listener.lineage().is_none(),
        };
        for (port, sockets) in now {
            let listeners = self.listeners(port);
            if listeners.iter().all(is_lasting) {
                recalled.0.insert(port, (sockets, listeners));
            }
        }
    }
}
