//! The moves that are in force, and the servers behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_proto::Port;
use berth_proto::roles::speaks_http;

use crate::domain::facts::{Listener, Source};
use crate::domain::policy::Project;
use crate::domain::registry::{Lease, Seat, Site};
use crate::domain::world::World;

/// A move whose server is up.
#[derive(Clone)]
pub struct Served<'a> {
    pub project: &'a Project,
    pub seat: &'a Seat,
    pub number: Port,
    pub port: Port,
    listeners: Arc<[Listener]>,
}

impl Served<'_> {
    /// The listeners on its port. There is at least one.
    pub fn servers(&self) -> impl Iterator<Item = &Listener> {
        self.listeners.iter()
    }
}

impl<'a> World<'a> {
    pub fn isolated_projects(&self) -> impl Iterator<Item = &'a Project> {
        self.policy.projects.iter().filter(|project| project.isolate)
    }

    /// The checkout's project, if that is isolated.
    pub fn isolated_project(&self, site: &Site) -> Option<&'a Project> {
        self.project_of(site).filter(|project| project.isolate)
    }

    /// Each number that is moved in a checkout, with its real port there.
    pub(super) fn moves(&self, seat: &Seat) -> BTreeMap<Port, Port> {
        let Some(project) = self.isolated_project(&seat.site) else { return BTreeMap::new() };
        let leased = self.leases_of(seat).iter().filter_map(|lease| lease.moved_from);
        let numbers = project.usual.keys().copied().chain(leased);
        numbers.filter_map(|number| Some((number, self.moved_to(seat, number)?))).collect()
    }

    /// The real port of a number in a checkout, if the number is moved there. A lease records where
    /// a server went, which for a usual port is its role's port unless a stranger held that.
    pub fn moved_to(&self, seat: &Seat, number: Port) -> Option<Port> {
        let project = self.isolated_project(&seat.site).filter(|_| !self.is_shared(number))?;
        let leased = self.leases_of(seat).iter().find(|lease| lease.moved_from == Some(number));
        leased.map(|lease| lease.port).or_else(|| self.port_of(seat, project.usual.get(&number)?))
    }

    /// The number that a real port stands for, if it stands for one.
    pub fn moved_from(&self, port: Port) -> Option<Port> {
        let seat = self.assignment(port).seat().or_else(|| self.seat_of(self.lease(port)?))?;
        self.moves(seat).into_iter().find(|(_, real)| *real == port).map(|(number, _)| number)
    }

    /// Whether a lease records a move that nothing else does. Such a move outlasts its command, so
    /// that a server which restarts gets its port back.
    pub fn is_only_record_of_move(&self, lease: &Lease) -> bool {
        let usual_port = |number| {
            let seat = self.seat_of(lease)?;
            self.port_of(seat, self.project_of(&seat.site)?.usual.get(&number)?)
        };
        lease.moved_from.is_some_and(|number| usual_port(number) != Some(lease.port))
    }

    /// A checkout's server on one of its ports. There is none if a stranger has taken the port or
    /// shares it, because a connection could then reach that one.
    pub(super) fn server_on(&self, seat: &Seat, port: Port) -> Option<Listener> {
        self.probe.listeners(port).first().filter(|_| !self.has_stranger(seat, port)).cloned()
    }

    /// Whether a listener on one of a checkout's ports is not that checkout's.
    pub(super) fn has_stranger(&self, seat: &Seat, port: Port) -> bool {
        // A database or a daemon leaves its checkout's directory once it has started.
        let may_have_left = || {
            self.leases_of(seat).iter().any(|lease| lease.port == port && lease.process.is_some())
                || self.assignment(port).role().is_some_and(|role| !speaks_http(role))
        };
        self.probe.listeners(port).iter().any(|listener| match &listener.place.site {
            _ if let Source::Foreign { uid: Some(uid), .. } = listener.source => {
                // Root's may forward for one of the checkout's containers, which no engine has told of.
                let role = self.assignment(port).role();
                uid != 0 || !role.is_some_and(|role| seat.moved.contains(role))
            }
            Some(site) => !self.is_part_of(site, &seat.site),
            // A process that is exiting has a socket, but no directory.
            None => listener.place.cwd.is_some() && !may_have_left(),
        })
    }

    /// Whether it is another person's. Root and the system's accounts run the machine's servers.
    pub(super) fn is_other_users(&self, listener: &Listener) -> bool {
        let Source::Foreign { uid: Some(uid), .. } = listener.source else { return false };
        self.probe.is_other_person(uid)
    }

    /// The moves whose servers are up: those of one number, or all of them.
    pub fn served(&self, only: Option<Port>) -> Vec<Served<'a>> {
        let mut moves = Vec::new();
        for project in self.isolated_projects() {
            if only.is_some_and(|it| !project.usual.contains_key(&it) && !self.is_moved(it)) {
                continue;
            }
            for seat in self.seats_of(project) {
                let here = match only {
                    Some(number) => {
                        self.moved_to(seat, number).map(|it| (number, it)).into_iter().collect()
                    }
                    None => self.moves(seat),
                };
                moves.extend(here.into_iter().map(|it| (project, seat, it)));
            }
        }
        let ports: BTreeSet<Port> = moves.iter().map(|(.., (_, port))| *port).collect();
        let bound = self.probe.bound_among(&ports);
        let up = moves.into_iter().filter(|(.., (_, port))| bound.contains(port));
        let up = up.filter(|(_, seat, (_, port))| !self.has_stranger(seat, *port));
        let served = up.map(|(project, seat, (number, port))| Served {
            project,
            seat,
            number,
            port,
            listeners: self.probe.listeners(port),
        });
        served.filter(|it| !it.listeners.is_empty()).collect()
    }

    pub fn switchboard_holds(&self, number: Port) -> bool {
        self.probe.listeners(number).iter().any(Listener::is_switchboard)
    }

    /// What listens on the number itself, other than the switchboard.
    pub fn occupant(&self, number: Port) -> Option<Listener> {
        self.probe.listeners(number).iter().find(|it| !it.is_switchboard()).cloned()
    }

    /// Whether the number is a real port that berth hands out, so that the switchboard must
    /// never take it.
    pub(super) fn is_allocatable(&self, number: Port) -> bool {
        self.policy.in_pool(number) || self.assignment(number).is_checkouts()
    }

    pub(super) fn is_shared(&self, number: Port) -> bool {
        self.policy.shared_service(number).is_some()
    }
}
