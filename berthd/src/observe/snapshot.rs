//! The machine as one request sees it: each fact is read when first needed, then kept.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use berth_disk::paths::Paths;
use berth_proto::records::Protocol;
use berth_proto::{Port, RawPath, Result};
use jiff::Timestamp;
use nix::unistd::geteuid;

use super::checkouts::{self, Locator, Marking};
use super::copies::Home;
use super::databases;
use super::lineage;
use super::listeners::{self, Surroundings};
use super::looks::Looks;
use super::looks::questions::{Around, IsDeleted, PresenceOf};
use super::platform::{Directory, Network, Platform, Socket, SocketId};
use super::scanner::{Held, Holding, Scanner};
use super::sockets::Sockets;
use crate::domain::data::{Footprint, Original, PrivateCopy};
use crate::domain::facts::containers::{Container, Inventory};
use crate::domain::facts::{Ancestor, Lineage, Listener, Location, Presence, Probe, SlotNotes};
use crate::domain::policy::Policy;
use crate::domain::policy::range::Range;
use crate::domain::registry::{Checkout, CheckoutId, ProcessId, Registry, Uptime};
use crate::locks::lock;

/// More than a project has slots, since a new worktree asks about those and no others.
const FEW_CHECKOUTS: usize = 12;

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
    now: Timestamp,
    sockets: OnceCell<Vec<Socket>>,
    bound: OnceCell<BTreeSet<Port>>,
    udp_sockets: OnceCell<Vec<Socket>>,
    udp_bound: OnceCell<BTreeSet<Port>>,
    udp_listeners: Memo<Port, Arc<[Listener]>>,
    container_locations: Memo<String, Location>,
    surveyed: Cell<bool>,
    /// The repositories whose checkouts have all been asked about.
    expected: RefCell<BTreeSet<RawPath>>,
    listeners: Memo<Port, Arc<[Listener]>>,
    running: Memo<ProcessId, bool>,
    marked_children: Memo<u32, Rc<[Ancestor]>>,
    checkouts: Memo<PathBuf, Located>,
    presences: Memo<(CheckoutId, PathBuf), Presence>,
}

/// The listeners that an earlier look found, by port, each with its sockets. Where a server was
/// when it was first seen is what counts for routing, so only new sockets need a look.
#[derive(Default)]
pub struct Recalled(HashMap<Port, (Vec<SocketId>, Arc<[Listener]>)>);

/// The checkout around a directory.
#[derive(Clone)]
enum Located {
    Seen(Option<Checkout>),
    /// The directory cannot be looked at, and this is what is on record there.
    LastKnown(Option<Checkout>),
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
            copies: Vec::new(),
            database_servers: OnceCell::new(),
            now: berth_proto::now(),
            sockets: OnceCell::new(),
            bound: OnceCell::new(),
            udp_sockets: OnceCell::new(),
            udp_bound: OnceCell::new(),
            udp_listeners: Memo::default(),
            container_locations: Memo::default(),
            surveyed: Cell::new(false),
            expected: RefCell::default(),
            listeners: Memo::default(),
            running: Memo::default(),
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

    pub fn with_inventory(self, inventory: Inventory) -> Self {
        Self { inventory, ..self }
    }

    /// Takes the listeners from `recalled` wherever the sockets are the same, looks at the other
    /// ports outside the ephemeral range, and leaves all of that in `recalled`.
    pub fn recall(&self, recalled: &mut Recalled) {
        let mut now: HashMap<Port, Vec<SocketId>> = HashMap::new();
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

    /// Finds the listeners behind these sockets, which must be all that their ports have.
    fn identify(&self, sockets: &[Socket]) {
        let mut by_port: HashMap<Port, Vec<Held>> = HashMap::new();
        for held in self.table.resolve(sockets) {
            // The directories then go to a scout in one errand.
            let directory =
                held.by.as_ref().and_then(|it| lock(&it.sighting.last_checkout).clone().flatten());
            directory.into_iter().for_each(|it| self.looks.expect(&Around(RawPath(it))));
            if let Some(port) = held.socket.port() {
                by_port.entry(port).or_default().push(held);
            }
        }
        for (port, held) in by_port {
            self.listeners.get(port, || self.assemble(port, held));
        }
    }

    fn locate(&self, directory: &Path) -> Located {
        self.checkouts.get(directory.into(), || {
            let locator =
                Locator { looks: self.looks, policy: &self.policy, registry: &self.registry };
            let seen = locator.locate(directory, Marking::ReadOnly);
            seen.map_or_else(|_| Located::LastKnown(locator.last_known(directory)), Located::Seen)
        })
    }

    fn all_sockets(&self) -> &[Socket] {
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

    /// The checkout whose command holds this port, if git has dropped it. A worktree manager moves
    /// a worktree to its trash before it deletes it, and the server's directory goes along.
    fn dropped_checkout(&self, listener: &Listener) -> Option<Checkout> {
        let lease = self.registry.leases.get(&listener.port)?;
        let checkout = &self.registry.allotments.get(lease.checkout.as_ref()?)?.checkout;
        let (lineage, location) = (listener.lineage()?, &listener.location);
        let is_in_trash = location.checkout.as_ref().is_none_or(|it| it.id != checkout.id)
            && lease.commands().any(|command| lineage.includes(command));
        (is_in_trash && self.presence(checkout) == Presence::Dropped).then(|| checkout.clone())
    }

    fn find_container(&self, container: &Container) -> Location {
        let Some(directory) = container.directory() else { return Location::default() };
        let found = self.looks.ask(&Around(directory.as_path().into()));
        if let Some(real) =
            found.map_or(Some(directory.clone()), |it| it.is_directory.then_some(it.path.0))
        {
            return Location { checkout: self.checkout(&real), cwd: Some(real), deleted: false };
        }
        // The directory may never have been on this machine.
        let location = self.deleted_place(directory.clone(), Some(None));
        // A container keeps its labels when its checkout is moved.
        let moved = || {
            let project = container.project.as_ref().filter(|_| !location.deleted)?;
            let allotment =
                self.registry.allotments.iter().find(|it| it.stacks.contains_key(project))?;
            let Presence::At(root) = self.presence(&allotment.checkout) else { return None };
            Some(Location { checkout: self.checkout(&root), cwd: Some(root.0), deleted: false })
        };
        moved().unwrap_or(location)
    }

    /// The place of something whose directory is gone. `seen_in` is the checkout that it was
    /// last seen in, if it has been seen.
    fn deleted_place(&self, cwd: PathBuf, seen_in: Option<Option<PathBuf>>) -> Location {
        let around = match self.locate(&cwd) {
            Located::Seen(around) => around,
            Located::LastKnown(checkout) => {
                return Location { cwd: Some(cwd), checkout, deleted: false };
            }
        };
        let encloses = |root: &Path| around.as_ref().is_none_or(|it| root.starts_with(&*it.root));
        let gone = self.registry.allotments.iter().map(|allotment| &allotment.checkout).filter(
            |checkout| {
                cwd.starts_with(&*checkout.root)
                    && encloses(&checkout.root)
                    && self.presence(checkout).is_gone()
            },
        );
        if let Some(checkout) = gone.max_by_key(|checkout| checkout.root.as_os_str().len()) {
            return Location { cwd: Some(cwd), checkout: Some(checkout.clone()), deleted: true };
        }
        // A deleted build directory in a living checkout makes no orphan.
        let deleted = match (seen_in, &around) {
            (_, Some(around)) if *around.root == *cwd => true,
            (Some(Some(root)), Some(around)) => root != *around.root,
            (Some(Some(_)) | None, None) => true,
            (Some(None), _) | (None, Some(_)) => false,
        };
        Location { cwd: Some(cwd), checkout: around.filter(|_| !deleted), deleted }
    }
}

impl Surroundings for Snapshot<'_> {
    fn location_of_process(&self, holding: &Holding, pid: u32) -> Location {
        let Some(Directory { path, deleted, .. }) =
            self.looks.directory_of(&self.scanner.host, pid)
        else {
            return Location::default();
        };
        let seen_in = || lock(&holding.sighting.last_checkout);
        if deleted {
            let seen_in = seen_in().clone();
            return self.deleted_place(path, seen_in);
        }
        let checkout = match self.locate(&path) {
            Located::Seen(checkout) => checkout,
            Located::LastKnown(checkout) => {
                return Location { cwd: Some(path), checkout, deleted: false };
            }
        };
        let former = seen_in().clone().flatten();
        if let Some(former) =
            former.filter(|it| checkout.as_ref().is_none_or(|now| *now.root != **it))
        {
            let mut checkouts =
                self.registry.allotments.iter().map(|allotment| &allotment.checkout);
            let is_dropped =
                |it: &&Checkout| *it.root == *former && self.presence(it) == Presence::Dropped;
            if let Some(dropped) = checkouts.find(is_dropped) {
                return Location {
                    cwd: Some(path),
                    checkout: Some(dropped.clone()),
                    deleted: true,
                };
            }
        }
        let mut seen_in = seen_in();
        // While a checkout is being deleted its `.git` may go before the directory does.
        if checkout.is_some() || seen_in.is_none() {
            *seen_in = Some(checkout.as_ref().map(|checkout| checkout.root.0.clone()));
        }
        Location { cwd: Some(path), checkout, deleted: false }
    }

    fn is_switchboard(&self, pid: u32) -> bool {
        self.switchboard == Some(pid)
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

    fn bound_among(&self, ports: &BTreeSet<Port>) -> BTreeSet<Port> {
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
        self.database_servers.get_or_init(|| match is_wanted() {
            true => databases::servers(self.scanner, self.all_sockets()),
            false => Vec::new(),
        })
    }

    fn clients_of(&self, server: &Original) -> Vec<Ancestor> {
        let linked = || self.registry.allotments.iter().filter(|allotment| allotment.is_linked());
        let is_wanted =
            |directory: &Path| linked().any(|it| directory.starts_with(&*it.checkout.root));
        databases::clients(&self.scanner.host, server, is_wanted)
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

    fn slot_notes(&self, checkout: &Checkout) -> SlotNotes {
        checkouts::slot_notes(self.looks, checkout)
    }

    fn listeners(&self, port: Port) -> Arc<[Listener]> {
        self.listeners.get(port, || {
            // A survey has found every port that has a socket.
            let sockets =
                if self.surveyed.get() { Vec::new() } else { self.sockets_in(port.into()) };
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
            siblings
                .for_each(|allotment| self.looks.expect(&PresenceOf(allotment.checkout.clone())));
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
                let seen_in = lock(&it.last_checkout);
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
        let recent = all.take_while(|it| it.started.follows(since));
        recent.filter(|it| host.uid(it.pid) == Some(geteuid().as_raw())).collect()
    }

    fn is_repository_deleted(&self, checkout: &Checkout) -> bool {
        self.looks.ask(&IsDeleted(checkout.clone())) == Ok(true)
    }

    fn memory(&self, process: ProcessId) -> u64 {
        self.scanner.host.memory(process.pid).unwrap_or_default()
    }

    fn arguments(&self, process: ProcessId) -> Vec<String> {
        self.scanner.host.arguments(process.pid)
    }

    fn location(&self, process: ProcessId) -> Location {
        match self.looks.directory_of(&self.scanner.host, process.pid) {
            Some(Directory { path, deleted: true, .. }) => self.deleted_place(path, None),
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
