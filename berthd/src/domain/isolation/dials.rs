//! Where a connection goes when a process of an isolated checkout dials a number on loopback.

use berth_mover::table::CLOSED;
use berth_proto::Port;

use crate::domain::data::Route;
use crate::domain::policy::Project;
use crate::domain::registry::Allotment;
use crate::domain::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// This checkout's server listens on this port.
    Server(Port),
    /// Nothing listens on the checkout's own port yet, so dialling that tells the truth.
    Silent(Port),
    Refused,
    /// The worktree has its own copy of the machine's database on this number.
    Copy(Route),
    /// It goes where it would go without berth.
    Unchanged,
}

impl Reach {
    /// The port to dial for `number`.
    pub fn port(self, number: Port) -> u16 {
        match self {
            Self::Server(port) | Self::Silent(port) => port.get(),
            Self::Copy(route) => route.port(),
            Self::Refused => CLOSED,
            Self::Unchanged => number.get(),
        }
    }
}

impl World<'_> {
    /// The first rule that matches wins.
    pub fn reach(&self, allotment: &Allotment, number: Port) -> Reach {
        let Some(project) = self.isolated_project(&allotment.checkout) else {
            return Reach::Unchanged;
        };
        let moved =
            self.moved_to(allotment, number).filter(|_| !self.is_own_port(allotment, number));
        if let Some(port) = moved.filter(|port| self.is_serving(allotment, *port)) {
            return Reach::Server(port);
        }
        let occupant = self.occupant(number);
        let home = occupant.as_ref().and_then(|it| self.checkout_of(it));
        if home.is_some_and(|home| home.id == allotment.checkout.id) {
            return Reach::Server(number);
        }
        if let Some(route) = self.data_route(allotment, number) {
            return Reach::Copy(route);
        }
        let is_closed = self.is_closed(project, number);
        match moved.filter(|_| is_closed || occupant.is_none()) {
            Some(port) if !self.has_stranger(allotment, port) => Reach::Silent(port),
            Some(_) => Reach::Refused,
            None if is_closed => Reach::Refused,
            None => Reach::Unchanged,
        }
    }

    pub fn reaches_copy(&self, allotment: &Allotment, number: Port) -> bool {
        self.data_route(allotment, number).is_some()
            && matches!(self.reach(allotment, number), Reach::Copy(_))
    }

    /// Whether a checkout of the project that does not serve this number must find it closed.
    pub fn is_closed(&self, project: &Project, number: Port) -> bool {
        let is_usual = project.usual.contains_key(&number);
        // Whoever names a real port means that very server.
        let is_explicit = self.is_allocatable(number) || self.policy.ephemeral.contains(number);
        if self.is_shared(number) || (is_explicit && !is_usual) {
            return false;
        }
        match self.occupant(number) {
            Some(listener) if self.is_other_users(&listener) => is_usual,
            Some(listener) => {
                self.checkout_of(&listener).is_some_and(|it| self.is_in(project, &it))
            }
            None => {
                is_usual || self.served(number).iter().any(|it| it.project.name == project.name)
            }
        }
    }
}
