//! The moves that are in force, and the servers behind them.

use std::collections::BTreeSet;

use berth_proto::Port;

use crate::domain::facts::Listener;
use crate::domain::policy::Project;
use crate::domain::registry::{Seat, Site};
use crate::domain::world::World;

/// A move whose server is up.
#[derive(Clone)]
pub struct Served<'a> {
    pub project: &'a Project,
    pub seat: &'a Seat,
    pub number: Port,
    pub port: Port,
    pub server: Listener,
}

impl<'a> World<'a> {
    pub fn isolated_projects(&self) -> impl Iterator<Item = &'a Project> {
        self.policy.projects.iter().filter(|project| project.isolate)
    }

    /// The checkout's project, if that is isolated.
    pub fn isolated_project(&self, site: &Site) -> Option<&'a Project> {
        self.isolated_projects().next()?;
        self.project_of(site).filter(|project| project.isolate)
    }

    /// Each number that is moved in a checkout, with its real port there.
    pub(super) fn moves(&self, seat: &Seat) -> Vec<(Port, Port)> {
        let Some(project) = self.isolated_project(&seat.site) else { return Vec::new() };
        let usual = project.usual.iter().filter(|(number, _)| !self.is_shared(**number));
        let usual = usual.filter_map(|(number, role)| Some((*number, self.port_of(seat, role)?)));
        let here = self.registry.leases.iter();
        let here = here.filter(|lease| lease.checkout.as_ref() == Some(&seat.site.id));
        let passing = here.filter_map(|lease| {
            let lasts = || self.has_running_command(lease) || self.is_bound(lease.port);
            let number =
                lease.moved_from.filter(|it| !project.usual.contains_key(it) && lasts())?;
            Some((number, lease.port))
        });
        usual.chain(passing).collect()
    }

    /// The real port of a number in a checkout, if the number is moved there.
    pub fn moved_to(&self, seat: &Seat, number: Port) -> Option<Port> {
        self.moves(seat).into_iter().find(|(moved, _)| *moved == number).map(|(_, port)| port)
    }

    /// The number that a real port stands for, if it stands for one.
    pub fn moved_from(&self, port: Port) -> Option<Port> {
        self.isolated_projects().next()?;
        let seat = self.assignment(port).seat().or_else(|| self.seat_of(self.lease(port)?))?;
        self.moves(seat).into_iter().find(|(_, real)| *real == port).map(|(number, _)| number)
    }

    /// A checkout's server on one of its ports. There is none if another checkout's server has
    /// taken the port or shares it, because a connection could then reach that one.
    pub(super) fn server_on(&self, seat: &Seat, port: Port) -> Option<Listener> {
        let is_neighbours = |listener: &Listener| {
            listener.place.site.as_ref().is_some_and(|site| !self.is_part_of(site, &seat.site))
        };
        let listeners = self.probe.listeners(port);
        listeners.first().filter(|_| !listeners.iter().any(is_neighbours)).cloned()
    }

    /// The moves whose servers are up: those of one number, or all of them.
    pub fn served(&self, only: Option<Port>) -> Vec<Served<'a>> {
        let mut moves = Vec::new();
        for project in self.isolated_projects() {
            let is_moved = |number| {
                project.usual.contains_key(&number)
                    || self.registry.leases.iter().any(|lease| lease.moved_from == Some(number))
            };
            for seat in self.seats_of(project).filter(|_| only.is_none_or(is_moved)) {
                let wanted = |(number, _): &(Port, Port)| only.is_none_or(|it| it == *number);
                moves.extend(
                    self.moves(seat).into_iter().filter(wanted).map(|it| (project, seat, it)),
                );
            }
        }
        let ports: BTreeSet<Port> = moves.iter().map(|(.., (_, port))| *port).collect();
        let bound = self.probe.bound_among(&ports);
        let up = moves.into_iter().filter(|(.., (_, port))| bound.contains(port));
        up.filter_map(|(project, seat, (number, port))| {
            Some(Served { project, seat, number, port, server: self.server_on(seat, port)? })
        })
        .collect()
    }

    pub fn switchboard_holds(&self, number: Port) -> bool {
        self.probe.listeners(number).iter().any(Listener::is_switchboard)
    }

    /// What listens on the number itself, other than the switchboard.
    pub fn occupant(&self, number: Port) -> Option<Listener> {
        self.probe.listeners(number).iter().find(|it| !it.is_switchboard()).cloned()
    }

    /// Whether another checkout of the project answers for the number, on the number itself or
    /// behind it.
    pub(super) fn is_held_by_neighbour(
        &self,
        project: &Project,
        site: &Site,
        number: Port,
    ) -> bool {
        let is_neighbour = |other: &Site| other.id != site.id && self.is_in(project, other);
        let listeners = self.probe.listeners(number);
        listeners.iter().filter_map(|it| it.place.site.as_ref()).any(is_neighbour)
            || self.served(Some(number)).iter().any(|it| is_neighbour(&it.seat.site))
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
