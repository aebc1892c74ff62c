//! The moves that are in force, and the servers behind them.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_proto::Port;
use berth_proto::roles::speaks_http;

use super::Sections;
use crate::domain::facts::{Listener, Source};
use crate::domain::policy::Project;
use crate::domain::registry::{Allotment, Checkout, Lease};
use crate::domain::world::World;

/// A move whose server is up.
#[derive(Clone)]
pub struct Served<'a> {
    pub project: &'a Project,
    pub allotment: &'a Allotment,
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
    pub fn isolated_project(&self, checkout: &Checkout) -> Option<&'a Project> {
        self.project_of(checkout).filter(|project| project.isolate)
    }

    /// Each number that is moved in a checkout, with its real port there.
    pub fn moves(&self, allotment: &Allotment) -> BTreeMap<Port, Port> {
        let Some(project) = self.isolated_project(&allotment.checkout) else {
            return BTreeMap::new();
        };
        let leased = self.leases_of(allotment).filter_map(|lease| lease.moved_from);
        let numbers = project.usual.keys().copied().chain(leased);
        numbers.filter_map(|number| Some((number, self.moved_to(allotment, number)?))).collect()
    }

    /// The real port of a number in a checkout, if the number is moved there. A lease records where
    /// a server went, which for a usual port is its role's port unless a stranger held that.
    pub fn moved_to(&self, allotment: &Allotment, number: Port) -> Option<Port> {
        let project =
            self.isolated_project(&allotment.checkout).filter(|_| !self.is_shared(number))?;
        let leased = self.leases_of(allotment).find(|lease| lease.moved_from == Some(number));
        leased
            .map(|lease| lease.port)
            .or_else(|| self.port_of(allotment, project.usual.get(&number)?))
    }

    /// The number that a real port stands for, if it stands for one.
    pub fn moved_from(&self, port: Port) -> Option<Port> {
        let allotment =
            self.assignment(port).allotment().or_else(|| self.allotment_of(self.lease(port)?))?;
        self.moves(allotment).into_iter().find(|(_, real)| *real == port).map(|(number, _)| number)
    }

    /// Whether a lease records a move that nothing else does. Such a move outlasts its command, so
    /// that a server which restarts gets its port back.
    pub fn is_only_record_of_move(&self, lease: &Lease) -> bool {
        let usual_port = |number| {
            let allotment = self.allotment_of(lease)?;
            self.port_of(allotment, self.project_of(&allotment.checkout)?.usual.get(&number)?)
        };
        lease.moved_from.is_some_and(|number| usual_port(number) != Some(lease.port))
    }

    /// Whether a command that has served the number is still running, as a watcher is.
    pub(super) fn may_restart(&self, allotment: &Allotment, number: Port) -> bool {
        let lease = self.moved_to(allotment, number).and_then(|port| self.lease(port));
        lease.is_some_and(|lease| self.has_running_command(lease))
    }

    /// A checkout's server on one of its ports. There is none if a stranger has taken the port or
    /// shares it, because a connection could then reach that one.
    pub(super) fn server_on(&self, allotment: &Allotment, port: Port) -> Option<Listener> {
        self.probe.listeners(port).first().filter(|_| self.is_serving(allotment, port)).cloned()
    }

    pub(super) fn is_serving(&self, allotment: &Allotment, port: Port) -> bool {
        !self.probe.listeners(port).is_empty() && !self.has_stranger(allotment, port)
    }

    /// Whether a listener on one of a checkout's ports is not that checkout's.
    pub(super) fn has_stranger(&self, allotment: &Allotment, port: Port) -> bool {
        // A database or a daemon leaves its checkout's directory once it has started.
        let may_have_left = || {
            self.leases_of(allotment).any(|lease| lease.port == port && lease.process.is_some())
                || self.assignment(port).role().is_some_and(|role| !speaks_http(role))
        };
        self.probe.listeners(port).iter().any(|listener| match &listener.location.checkout {
            _ if let Source::Foreign { uid: Some(uid), .. } = listener.source => {
                // Root's may forward for one of the checkout's containers, which no engine has told
                // of.
                let role = self.assignment(port).role();
                uid != 0 || !role.is_some_and(|role| allotment.moved.contains(role))
            }
            Some(checkout) => !self.is_part_of(checkout, &allotment.checkout),
            // A process that is exiting has a socket, but no directory.
            None => listener.location.cwd.is_some() && !may_have_left(),
        })
    }

    /// Whether it is another person's. Root and the system's accounts run the machine's servers.
    pub(super) fn is_other_users(&self, listener: &Listener) -> bool {
        let Source::Foreign { uid: Some(uid), .. } = listener.source else { return false };
        self.probe.is_other_person(uid)
    }

    /// The moves whose servers are up.
    pub fn all_served(&self, sections: &mut Sections) -> Vec<Served<'a>> {
        let mut served = Vec::new();
        for project in self.isolated_projects() {
            for allotment in self.allotments_of(project) {
                let is_up = |(_, port): &(Port, Port)| self.is_serving(allotment, *port);
                let find = || self.moves(allotment).into_iter().filter(is_up).collect();
                let up = sections.of(allotment).served.get_or_insert_with(find);
                served.extend(up.iter().map(|it| self.server_of_move(project, allotment, *it)));
            }
        }
        served
    }

    /// The moves of one number whose servers are up.
    pub fn served(&self, number: Port) -> Vec<Served<'a>> {
        let may_move =
            |it: &&Project| it.usual.contains_key(&number) || self.registry.leases.moves(number);
        let mut moves = Vec::new();
        for project in self.isolated_projects().filter(may_move) {
            for allotment in self.allotments_of(project) {
                moves.extend(self.moved_to(allotment, number).map(|it| (project, allotment, it)));
            }
        }
        let bound = self.probe.bound_among(&moves.iter().map(|(.., port)| *port).collect());
        moves.retain(|(_, allotment, port)| {
            bound.contains(port) && self.is_serving(allotment, *port)
        });
        let served =
            |(project, allotment, port)| self.server_of_move(project, allotment, (number, port));
        moves.into_iter().map(served).collect()
    }

    fn server_of_move(
        &self,
        project: &'a Project,
        allotment: &'a Allotment,
        (number, port): (Port, Port),
    ) -> Served<'a> {
        Served { project, allotment, number, port, listeners: self.probe.listeners(port) }
    }

    pub(super) fn switchboard_holds(&self, number: Port) -> bool {
        self.probe.listeners(number).iter().any(Listener::is_switchboard)
    }

    /// What listens on the number itself, other than the switchboard.
    pub(super) fn occupant(&self, number: Port) -> Option<Listener> {
        self.probe.listeners(number).iter().find(|it| !it.is_switchboard()).cloned()
    }

    /// Whether the number is a real port that berth hands out, so that the switchboard must
    /// never take it.
    pub(super) fn is_allocatable(&self, number: Port) -> bool {
        self.policy.in_pool(number) || self.assignment(number).is_checkouts()
    }

    /// Whether neither berth nor the system hands the port out.
    pub(super) fn is_fixed(&self, port: Port) -> bool {
        !self.is_allocatable(port) && !self.policy.ephemeral.contains(port)
    }

    pub fn is_shared(&self, number: Port) -> bool {
        self.policy.shared_service(number).is_some()
    }
}
