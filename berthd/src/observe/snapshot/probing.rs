//! Answering the domain's questions about the machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use berth_proto::Port;
use berth_proto::records::Protocol;
use jiff::Timestamp;
use nix::unistd::geteuid;

use super::Snapshot;
use super::locating::Located;
use crate::domain::data::{Footprint, Original, PrivateCopy};
use crate::domain::facts::containers::{Container, Inventory};
use crate::domain::facts::{Ancestor, Lineage, Listener, Location, Presence, Probe};
use crate::domain::policy::range::Range;
use crate::domain::registry::{Checkout, CheckoutId, ProcessId, Slot, Uptime};
use crate::observe::copies::Home;
use crate::observe::looks::questions::{IsDeleted, PresenceOf};
use crate::observe::platform::{Directory, Platform, Socket};
use crate::observe::{checkouts, databases, lineage, listeners};

/// More than a project has slots, since a new worktree asks about those and no others.
const FEW_CHECKOUTS: usize = 12;
/// The kernel is asked about this many neighbouring ports together, since a search for free ones
/// goes from each to the next.
const PORTS_PER_STRETCH: u16 = 16;
/// Asking about this many stretches, one by one, costs less than asking about all ports.
const FEW_STRETCHES: usize = 3;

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
