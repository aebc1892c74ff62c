//! The machine as one request sees it: each fact is read when first needed, then kept.

mod locating;
mod recalling;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use berth_disk::paths::Paths;
use berth_proto::records::Protocol;
use berth_proto::{Port, RawPath, Result};
use jiff::Timestamp;
use nix::unistd::geteuid;
use rustc_hash::FxHashMap as HashMap;

use self::locating::Located;
use self::recalling::ByPort;
pub use self::recalling::Recalled;
use super::checkouts;
use super::copies::Home;
use super::databases;
use super::lineage;
use super::listeners;
use super::looks::Looks;
use super::looks::questions::{Around, IsDeleted, PresenceOf};
use super::platform::{Directory, Network, Platform, Socket};
use super::scanner::{Held, Scanner};
use super::sockets::Sockets;
use crate::domain::data::{Footprint, Original, PrivateCopy};
use crate::domain::facts::containers::{Container, Inventory};
use crate::domain::facts::{Ancestor, Lineage, Listener, Location, Presence, Probe};
use crate::domain::isolation::plan::Lines;
use crate::domain::policy::Policy;
use crate::domain::policy::range::Range;
use crate::domain::registry::{Checkout, CheckoutId, ProcessId, Registry, Slot, Uptime};

/// More than a project has slots, since a new worktree asks about those and no others.
const FEW_CHECKOUTS: usize = 12;
/// The kernel is asked about this many neighbouring ports together, since a search for free ones
/// goes from each to the next.
const PORTS_PER_STRETCH: u16 = 16;
/// Asking about this many stretches, one by one, costs less than asking about all ports.
const FEW_STRETCHES: usize = 3;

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

impl Probe for Snapshot<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn uptime(&self) -> Uptime {
        self.scanner.host.uptime()
    }

    fn bound(&self) -> &BTreeSet<Port> {
        self.bound.get_or_init(|| self.with_published(Protocol::Tcp, self.all_sockets()))
    }

    fn is_bound(&self, port: Port) -> bool {
        if self.sockets.get().is_some() || self.bound_nearby.0.borrow().len() > FEW_STRETCHES {
            return self.bound().contains(&port);
        }
        let first = port.get() - port.get() % PORTS_PER_STRETCH;
        let stretch = Range::new(first, first + (PORTS_PER_STRETCH - 1));
        let bound = || self.with_published(Protocol::Tcp, &self.sockets_in(stretch)).into();
        self.bound_nearby.get(first, bound).contains(&port)
    }

    fn bound_among(&self, ports: &BTreeSet<Port>) -> BTreeSet<Port> {
        if self.sockets.get().is_some() {
            return self.bound() & ports;
        }
        let sockets = Range::around(ports).map(|range| self.sockets_in(range));
        &self.with_published(Protocol::Tcp, &sockets.unwrap_or_default()) & ports
    }

    fn is_secretly_bound(&self, port: Port) -> bool {
        self.table.hidden_on(port).is_some()
    }

    fn is_other_person(&self, uid: u32) -> bool {
        let people = if cfg!(target_os = "macos") { 501..60_000 } else { 1000..60_000 };
        people.contains(&uid) && uid != geteuid().as_raw()
    }

    fn database_servers(&self) -> &[Original] {
        // They matter only to linked worktrees, and no other request should pay for the search.
        let is_wanted = || self.registry.allotments.iter().any(|allotment| allotment.is_linked());
        let is_handed_out = |port| {
            self.policy.ephemeral.contains(port)
                || self.policy.in_pool(port)
                || self.registry.leases.get(&port).is_some()
        };
        self.database_servers.get_or_init(|| match is_wanted() {
            true => databases::servers(self.scanner, self.all_sockets(), is_handed_out),
            false => Vec::new(),
        })
    }

    fn clients_of(&self, server: &Original) -> Vec<Ancestor> {
        let linked = || self.registry.allotments.iter().filter(|allotment| allotment.is_linked());
        let is_wanted =
            |directory: &Path| linked().any(|it| directory.starts_with(&*it.checkout.root));
        databases::clients(&self.scanner.host, server, is_wanted)
    }

    fn focus_on(&self, number: Port) -> Option<&CheckoutId> {
        self.lines.get(&number)?.focus.as_ref()
    }

    fn copies(&self) -> &[Arc<PrivateCopy>] {
        &self.copies
    }

    fn footprint(&self, copy: &PrivateCopy) -> Footprint {
        Home::of(self.paths, copy).footprint()
    }

    fn door_directory(&self, copy: &PrivateCopy) -> PathBuf {
        Home::of(self.paths, copy).directory()
    }

    fn noted_slot(&self, checkout: &Checkout) -> Option<Slot> {
        checkouts::noted_slot(self.looks, checkout)
    }

    fn noted_slots(&self, checkout: &Checkout) -> Vec<Slot> {
        checkouts::noted_slots(self.looks, checkout)
    }

    fn expect_presence(&self, checkout: &Checkout) {
        self.looks.expect(&PresenceOf(checkout.clone()));
    }

    fn listeners(&self, port: Port) -> Arc<[Listener]> {
        if let Some(listeners) = self.recalled.get().and_then(|it| it.get(&port)) {
            return listeners.clone();
        }
        self.listeners.get(port, || {
            let is_vacant = self.sockets.get().is_some() && !self.bound().contains(&port);
            let sockets = if is_vacant { Vec::new() } else { self.sockets_in(port.into()) };
            let mut held = self.table.resolve(&sockets);
            if held.is_empty() {
                held.extend(self.table.hidden_on(port));
            }
            self.assemble(port, held)
        })
    }

    fn udp_bound(&self) -> &BTreeSet<Port> {
        self.udp_bound.get_or_init(|| self.with_published(Protocol::Udp, self.udp_sockets()))
    }

    fn udp_listeners(&self, port: Port) -> Arc<[Listener]> {
        self.udp_listeners.get(port, || {
            let here = self.udp_sockets().iter().filter(|socket| socket.port() == Some(port));
            let held = self.table.resolve(&here.cloned().collect::<Vec<_>>());
            listeners::assemble((port, Protocol::Udp), held, &self.inventory.containers, self)
                .into()
        })
    }

    fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    fn location_of_container(&self, container: &Container) -> Location {
        self.container_locations.get(container.id.clone(), || self.find_container(container))
    }

    /// One search for all unknown sockets costs no more than one for a single socket.
    fn survey(&self) {
        if !self.surveyed.replace(true) {
            self.identify(self.all_sockets());
        }
    }

    fn is_running(&self, process: ProcessId) -> bool {
        if let Some(is_running) = self.running.0.borrow().get(&process) {
            return *is_running;
        }
        // The scanner remembers those that have ended, which may be thousands.
        self.scanner.is_running(process) && self.running.get(process, || true)
    }

    fn presence(&self, checkout: &Checkout) -> Presence {
        // Whoever asks about a few checkouts goes on to the rest, which one errand can cover.
        if self.presences.0.borrow().len() >= FEW_CHECKOUTS
            && self.expected.borrow_mut().insert(checkout.repository.clone())
        {
            let siblings = self
                .registry
                .allotments
                .iter()
                .filter(|it| it.checkout.repository == checkout.repository);
            siblings.for_each(|allotment| self.expect_presence(&allotment.checkout));
        }
        self.presences.get((checkout.id.clone(), checkout.root.0.clone()), || {
            checkouts::presence(self.looks, checkout)
        })
    }

    fn checkout(&self, directory: &Path) -> Option<Checkout> {
        let (Located::Seen(checkout) | Located::LastKnown(checkout)) = self.locate(directory);
        checkout
    }

    fn bound_from(&self, checkout: &Checkout) -> BTreeSet<Port> {
        self.bound_from_if(checkout, &|_| true)
    }

    fn bound_from_if(
        &self,
        checkout: &Checkout,
        wanted: &dyn Fn(&Lineage) -> bool,
    ) -> BTreeSet<Port> {
        let may_be_here = |socket: &&Socket| match self.scanner.sighting(socket.id) {
            Some(sighting) => sighting.is_some_and(|it| {
                let seen_in = it.last_checkout.lock();
                seen_in.as_ref().is_none_or(|root| {
                    root.as_deref() == Some(&*checkout.root) && wanted(&it.lineage)
                })
            }),
            None => true,
        };
        self.all_sockets().iter().filter(may_be_here).filter_map(Socket::port).collect()
    }

    fn lineage(&self, process: ProcessId) -> Lineage {
        let lineage = lineage::read(&self.scanner.host, process.pid);
        let is_same = lineage.0.first().is_some_and(|it| it.id == process);
        if is_same { lineage } else { Lineage::default() }
    }

    fn children(&self, process: ProcessId) -> Vec<Ancestor> {
        let host = &self.scanner.host;
        let own = host
            .children(process.pid)
            .into_iter()
            .filter(|pid| host.uid(*pid) == Some(geteuid().as_raw()));
        let children =
            own.filter_map(|pid| host.process(pid)).filter(|it| it.parent == process.pid);
        children.map(|child| lineage::describe(host, child)).collect()
    }

    fn marked_children(&self, parent: u32) -> Rc<[Ancestor]> {
        self.marked_children.get(parent, || {
            let host = &self.scanner.host;
            let is_marked = |pid: &u32| {
                host.environment(*pid).is_some_and(|it| it.run.is_some())
                    && host.uid(*pid) == Some(geteuid().as_raw())
            };
            let marked = host.children(parent).into_iter().filter(is_marked);
            marked.filter_map(|pid| Some(lineage::describe(host, host.process(pid)?))).collect()
        })
    }

    fn describe(&self, process: ProcessId) -> Option<Ancestor> {
        let host = &self.scanner.host;
        host.process(process.pid)
            .filter(|it| it.id == process)
            .map(|it| lineage::describe(host, it))
    }

    fn started_since(&self, since: Uptime) -> Vec<ProcessId> {
        let host = &self.scanner.host;
        let all = host.pids().into_iter().filter_map(|pid| Some(host.process(pid)?.id));
        // Once pids have wrapped around, an old process may lie between two new ones.
        let recent = all.filter(|it| it.started.follows(since));
        recent.filter(|it| host.uid(it.pid) == Some(geteuid().as_raw())).collect()
    }

    fn is_repository_deleted(&self, checkout: &Checkout) -> bool {
        self.looks.ask(&IsDeleted(checkout.clone())) == Ok(true)
    }

    fn memory(&self, process: ProcessId) -> u64 {
        self.scanner.host.memory(process.pid).unwrap_or_default()
    }

    fn arguments(&self, process: ProcessId) -> Vec<String> {
        self.arguments.get(process, || self.scanner.host.arguments(process.pid))
    }

    fn location(&self, process: ProcessId) -> Location {
        match self.looks.directory_of(&self.scanner.host, process.pid) {
            Some(Directory { path, deleted: true, .. }) => self.deleted_location(path, None),
            Some(Directory { path, .. }) => {
                Location { checkout: self.checkout(&path), cwd: Some(path), deleted: false }
            }
            None => Location::default(),
        }
    }

    fn show(&self, path: &Path) -> String {
        self.paths.abbreviate(path)
    }
}
