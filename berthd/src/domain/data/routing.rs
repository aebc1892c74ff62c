//! Whether a worktree's connection to a database goes to a copy or to the original.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

use berth_mover::table::writing::{Rule, Writer};
use berth_mover::table::{CLOSED, Call, Verdict};
use berth_proto::Port;
use sha2::{Digest, Sha256};

use super::{Door, Original, POSTGRES_PORTS, PrivateCopy, Stage, engine_named};
use crate::domain::registry::{Allotment, CheckoutId, Layout, Slot};
use crate::domain::world::World;

/// Where a connection goes that must not reach the original.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// To the door on this port.
    Door(Port, Door),
    /// To a copy that is not yet on record.
    New,
}

impl Route {
    /// The port to dial. A copy that cannot be reached is refused, and never passed over.
    pub fn port(self) -> u16 {
        match self {
            Self::Door(port, Door::Watched | Door::Kept) => port.get(),
            Self::Door(_, Door::Closed) | Self::New => CLOSED,
        }
    }

    pub fn verdict(self) -> Verdict {
        match self {
            Self::Door(port, Door::Kept) => Verdict::Sure(port.get()),
            Self::Door(..) => Verdict::Likely(self.port()),
            Self::New => Verdict::Ask,
        }
    }
}

impl Allotment {
    /// Whether it is any checkout but the one that keeps the originals.
    pub fn is_linked(&self) -> bool {
        match self.checkout.layout {
            Layout::Linked => true,
            Layout::LinkedToBare => self.slot != Slot::Number(0),
            Layout::Main | Layout::BareRoot => false,
        }
    }
}

impl<'a> World<'a> {
    /// Whether the policy wants this checkout to have data of its own.
    pub(super) fn wants_own_data(&self, allotment: &Allotment) -> bool {
        allotment.is_linked()
            && self.isolated_project(&allotment.checkout).is_some_and(|it| !it.shares_data)
    }

    /// The machine's own database server on a number.
    pub fn original(&self, number: Port) -> Option<&'a Original> {
        // Most numbers are ruled out by their own listener, without a look at the whole machine.
        let may_be = match self.probe.listeners(number).first() {
            Some(it) => it.source.process().is_none_or(|(_, name)| engine_named(name).is_some()),
            None => POSTGRES_PORTS.contains(&number.get()),
        };
        let mut servers = may_be.then(|| self.probe.database_servers())?.iter();
        servers.find(|server| server.number == number && self.is_original(server))
    }

    pub fn originals(&self) -> impl Iterator<Item = &'a Original> {
        self.probe.database_servers().iter().filter(|server| self.is_original(server))
    }

    /// A server on a port that berth or the system hands out was started by a checkout or a test,
    /// whatever directory it has gone to since.
    fn is_original(&self, server: &Original) -> bool {
        let number = server.number;
        let is_handed_out = self.policy.ephemeral.contains(number)
            || self.policy.in_pool(number)
            || self.assignment(number).is_checkouts()
            || self.lease(number).is_some();
        !is_handed_out
            && self.policy.shared_service(number).is_none()
            && !self.probe.is_other_person(server.uid)
            && self.probe.location(server.process).checkout.is_none_or(|checkout| {
                // Homebrew keeps its data inside a repository of its own.
                self.project_of(&checkout).is_none()
                    && self.registry.allotments.get(&checkout.id).is_none()
            })
    }

    pub fn copies(&self) -> impl Iterator<Item = &'a PrivateCopy> + use<'a> {
        self.probe.copies().iter().map(|copy| &**copy)
    }

    pub fn copies_of(&self, allotment: &Allotment) -> impl Iterator<Item = &'a PrivateCopy> {
        self.copies().filter(|copy| copy.checkout.id == allotment.checkout.id)
    }

    pub fn copy_at(&self, port: Port) -> Option<&'a PrivateCopy> {
        let mut copies = self.copies();
        copies.find(|copy| copy.port == port && copy.door != Door::Closed)
    }

    /// Gives nothing if the connection goes where it would without copies.
    pub fn data_route(&self, allotment: &Allotment, number: Port) -> Option<Route> {
        if !self.wants_own_data(allotment) || self.policy.shared_service(number).is_some() {
            return None;
        }
        let Some(copy) = self.copies_of(allotment).find(|copy| copy.number == number) else {
            return (allotment.gets_copies && self.original(number).is_some())
                .then_some(Route::New);
        };
        let applies = match copy.stage {
            // Whatever has the number now, the original may be back on it at any moment.
            Stage::Made { .. } => true,
            Stage::Unmade => self.original(number).is_some(),
            Stage::Shared { .. } => false,
        };
        applies.then_some(Route::Door(copy.port, copy.door))
    }

    /// Each number that leads to a copy in this checkout.
    pub(super) fn data_routes(&self, allotment: &Allotment) -> Vec<(Port, Route)> {
        if !self.wants_own_data(allotment) {
            return Vec::new();
        }
        let copies = self.copies_of(allotment).map(|copy| copy.number);
        let numbers: BTreeSet<Port> = copies.chain(self.originals().map(|it| it.number)).collect();
        numbers.into_iter().filter_map(|it| Some((it, self.data_route(allotment, it)?))).collect()
    }

    /// Whether the checkout is yet to get a copy of some original.
    pub fn lacks_copy(&self, allotment: &Allotment) -> bool {
        self.data_routes(allotment).iter().any(|(_, route)| *route == Route::New)
    }

    /// A port for a door. Each checkout and number starts its search at a place of its own, so a
    /// port that a shell or a GUI still has does not come to lead to a neighbour's copy.
    pub fn door_port(&self, checkout: &CheckoutId, number: Port) -> Option<Port> {
        let (pool, digest) = (self.policy.overflow, Sha256::digest(format!("{checkout} {number}")));
        let offset = u32::from(u16::from_be_bytes([digest[0], digest[1]])) % pool.size();
        let ahead = pool.ports().skip(offset as usize).chain(pool.ports());
        ahead.chain(self.policy.dynamic.ports()).find(|port| {
            self.registry.leases.get(port).is_none()
                && self.copies().all(|copy| copy.port != *port)
                && self.is_unclaimed(*port)
        })
    }

    /// Tells the movers which Unix sockets belong to which number. Those of an original that is
    /// down stay listed for as long as it has a copy.
    pub fn write_sockets(&self, table: &mut Writer) {
        let mut sockets = BTreeSet::new();
        for copy in self.copies() {
            sockets.extend(copy.sockets.iter().map(|path| (copy.number, path)));
        }
        let is_wanted =
            self.registry.allotments.iter().any(|allotment| self.wants_own_data(allotment));
        for original in is_wanted.then(|| self.originals()).into_iter().flatten() {
            sockets.retain(|(_, path)| !original.sockets.contains(path));
            sockets.extend(original.sockets.iter().map(|path| (original.number, path)));
        }
        if sockets.is_empty() {
            return;
        }
        let unmoved = berth_programs::kinds::UNMOVED.into_iter().flat_map(|list| list.iter());
        table.except(Call::ConnectSocket, unmoved);
        for (number, path) in sockets {
            table.socket(number.get(), path.as_os_str().as_bytes());
        }
        table.rules(Call::ConnectSocket, [Rule::range(1..=u16::MAX, Verdict::Sure)]);
    }

    /// Adds a checkout's rules for its copies. `is_served` tells the numbers on which it runs a
    /// server itself, which TCP goes on reaching.
    pub fn write_copies(
        &self,
        table: &mut Writer,
        allotment: &Allotment,
        is_served: impl Fn(Port) -> bool,
    ) {
        let routes = self.data_routes(allotment);
        let rule = |(number, route): &(Port, Route)| Rule::one(number.get(), route.verdict());
        let by_tcp = || routes.iter().filter(|(number, _)| !is_served(*number));
        table.rules(Call::ConnectSocket, routes.iter().map(rule));
        table.rules(Call::Connect, by_tcp().map(rule));
        table.copies(by_tcp().map(|(number, _)| number.get()));
    }
}
