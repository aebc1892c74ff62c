//! The machine as one request sees it: each fact is read when first needed, then kept.

mod locating;
mod probing;
mod recalling;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::hash::Hash;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use berth_disk::paths::Paths;
use berth_proto::records::Protocol;
use berth_proto::{Port, RawPath, Result};
use jiff::Timestamp;
use rustc_hash::FxHashMap as HashMap;

use self::locating::Located;
use self::recalling::ByPort;
pub use self::recalling::Recalled;
use super::listeners;
use super::looks::Looks;
use super::looks::questions::Around;
use super::platform::{Network, Socket};
use super::scanner::{Held, Scanner};
use super::sockets::Sockets;
use crate::domain::data::{Original, PrivateCopy};
use crate::domain::facts::containers::Inventory;
use crate::domain::facts::{Ancestor, Listener, Location, Presence};
use crate::domain::isolation::plan::Lines;
use crate::domain::policy::Policy;
use crate::domain::policy::range::Range;
use crate::domain::registry::{CheckoutId, ProcessId, Registry};

pub struct Snapshot<'a> {
    scanner: &'a Scanner,
    paths: &'a Paths,
    looks: &'a Looks,
    table: Sockets<'a>,
    policy: Arc<Policy>,
    registry: Registry,
    inventory: Inventory,
    copies: Vec<Arc<PrivateCopy>>,
    database_servers: OnceCell<Vec<Original>>,
    switchboard: Option<u32>,
    lines: Arc<Lines>,
    now: Timestamp,
    sockets: OnceCell<Vec<Socket>>,
    bound: OnceCell<BTreeSet<Port>>,
    /// The bound ports of each stretch that was asked about, by its first port.
    bound_nearby: Memo<u16, Rc<BTreeSet<Port>>>,
    udp_sockets: OnceCell<Vec<Socket>>,
    udp_bound: OnceCell<BTreeSet<Port>>,
    udp_listeners: Memo<Port, Arc<[Listener]>>,
    container_locations: Memo<String, Location>,
    surveyed: Cell<bool>,
    /// The repositories whose checkouts have all been asked about.
    expected: RefCell<BTreeSet<RawPath>>,
    listeners: Memo<Port, Arc<[Listener]>>,
    recalled: OnceCell<Arc<ByPort>>,
    running: Memo<ProcessId, bool>,
    arguments: Memo<ProcessId, Vec<String>>,
    marked_children: Memo<u32, Rc<[Ancestor]>>,
    checkouts: Memo<PathBuf, Located>,
    presences: Memo<(CheckoutId, PathBuf), Presence>,
}

struct Memo<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    fn get(&self, key: K, find: impl FnOnce() -> V) -> V {
        let known = self.0.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let value = find();
            self.0.borrow_mut().insert(key, value.clone());
            value
        })
    }
}

impl<'a> Snapshot<'a> {
    pub fn new(
        scanner: &'a Scanner,
        paths: &'a Paths,
        looks: &'a Looks,
        policy: Arc<Policy>,
        registry: Registry,
        inventory: Inventory,
        switchboard: Option<u32>,
    ) -> Self {
        Self {
            scanner,
            paths,
            looks,
            table: Sockets::new(scanner),
            policy,
            registry,
            inventory,
            switchboard,
            lines: Arc::default(),
            copies: Vec::new(),
            database_servers: OnceCell::new(),
            now: berth_proto::now(),
            sockets: OnceCell::new(),
            bound: OnceCell::new(),
            bound_nearby: Memo::default(),
            udp_sockets: OnceCell::new(),
            udp_bound: OnceCell::new(),
            udp_listeners: Memo::default(),
            container_locations: Memo::default(),
            surveyed: Cell::new(false),
            expected: RefCell::default(),
            listeners: Memo::default(),
            recalled: OnceCell::new(),
            running: Memo::default(),
            arguments: Memo::default(),
            marked_children: Memo::default(),
            checkouts: Memo::default(),
            presences: Memo::default(),
        }
    }

    /// Fails if the sockets could not be read. A decision then saw every port as free, so it must
    /// not be committed.
    pub fn verify(&self) -> Result<()> {
        self.table.verify()
    }

    pub fn seen_from(mut self, network: Network) -> Self {
        self.table.network = network;
        self
    }

    pub fn with_copies(self, copies: Vec<Arc<PrivateCopy>>) -> Self {
        Self { copies, ..self }
    }

    pub fn with_lines(self, lines: Arc<Lines>) -> Self {
        Self { lines, ..self }
    }

    pub fn with_inventory(self, inventory: Inventory) -> Self {
        Self { inventory, ..self }
    }

    /// Finds the listeners behind these sockets, which must be all that their ports have.
    fn identify(&self, sockets: &[Socket]) {
        let mut by_port: HashMap<Port, Vec<Held>> = HashMap::default();
        for held in self.table.resolve(sockets) {
            // The directories then go to a scout in one errand.
            let directory =
                held.by.as_ref().and_then(|it| it.sighting.last_checkout.lock().clone().flatten());
            directory.into_iter().for_each(|it| self.looks.expect(&Around(RawPath(it))));
            if let Some(port) = held.socket.port() {
                by_port.entry(port).or_default().push(held);
            }
        }
        for (port, held) in by_port {
            self.listeners.get(port, || self.assemble(port, held));
        }
    }

    /// Finds the listeners on these ports in one search.
    pub fn identify_on(&self, is_wanted: impl Fn(&Port) -> bool) {
        let wanted =
            self.all_sockets().iter().filter(|it| it.port().as_ref().is_some_and(&is_wanted));
        self.identify(&Vec::from_iter(wanted.cloned()));
    }

    /// For a caller that has just listed every socket.
    pub fn with_sockets(self, sockets: Vec<Socket>) -> Self {
        Self { sockets: sockets.into(), ..self }
    }

    pub fn all_sockets(&self) -> &[Socket] {
        self.sockets.get_or_init(|| self.table.dump(Protocol::Tcp, Range::ALL))
    }

    fn udp_sockets(&self) -> &[Socket] {
        self.udp_sockets.get_or_init(|| self.table.dump(Protocol::Udp, Range::ALL))
    }

    fn sockets_in(&self, ports: Range) -> Vec<Socket> {
        match self.sockets.get() {
            Some(all) => all.iter().filter(|socket| socket.is_in(ports)).cloned().collect(),
            None => self.table.dump(Protocol::Tcp, ports),
        }
    }

    /// The ports of these sockets, and all that containers publish.
    fn with_published(&self, protocol: Protocol, sockets: &[Socket]) -> BTreeSet<Port> {
        sockets.iter().filter_map(Socket::port).chain(self.inventory.published(protocol)).collect()
    }

    fn assemble(&self, port: Port, held: Vec<Held>) -> Arc<[Listener]> {
        let containers = &self.inventory.containers;
        let mut listeners = listeners::assemble((port, Protocol::Tcp), held, containers, self);
        for listener in &mut listeners {
            if let Some(checkout) = self.dropped_checkout(listener) {
                listener.location = Location {
                    checkout: Some(checkout),
                    deleted: true,
                    ..listener.location.clone()
                };
            }
        }
        listeners.into()
    }
}
