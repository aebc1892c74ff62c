//! Finding a checkout's server by its number or its role, wherever it was moved.

use berth_proto::ops::{Locate, Located};
use berth_proto::text::list;
use berth_proto::{Error, Name, Port, Result};

use super::dials::Reach;
use crate::domain::checkout_name::checkout_name;
use crate::domain::identity::Caller;
use crate::domain::registry::Seat;
use crate::domain::world::World;

impl World<'_> {
    pub fn locate(&self, caller: &Caller, seat: Option<&Seat>, wanted: &Locate) -> Result<Located> {
        let role = || wanted.role.clone().unwrap_or_else(|| self.default_role(caller));
        let (port, role, number) = match (wanted.port, seat) {
            (Some(number), None) => (number, None, None),
            (Some(number), Some(seat)) => (self.stands_for(seat, number), None, Some(number)),
            (None, None) => return Err(self.no_ports(caller)),
            (None, Some(seat)) => {
                let (role, project) = (role(), self.isolated_project(&seat.site));
                let number = project.and_then(|project| project.usual_port(&role));
                (self.port_playing(seat, &role)?, Some(role), number)
            }
        };
        let is_unmoved_here = |number: &Port| {
            let it = self.situation(*number);
            let mut homes = it.listeners.iter().filter_map(|own| self.unmoved_in(&it, own));
            homes.any(|home| seat.is_some_and(|seat| seat.site.id == home.id))
        };
        let server = self.record(caller, port);
        let served = seat.filter(|_| server.live.is_none()).into_iter().flat_map(|seat| {
            let moves = self.moves(seat).into_iter();
            moves.filter(|(_, port)| self.server_on(seat, *port).is_some()).map(|(it, _)| it)
        });
        Ok(Located {
            unmoved: number.filter(is_unmoved_here).map(|number| self.record(caller, number)),
            served: served.collect(),
            ended: seat
                .filter(|_| server.live.is_none() || server.switchboard)
                .and_then(|seat| self.failed_run(caller, seat, port)),
            project: seat.and_then(|seat| self.project_name(&seat.site)).cloned(),
            checkout: seat.map(|seat| checkout_name(&seat.site)),
            server,
            role,
        })
    }

    /// The port where the checkout's server for a number is, or will be.
    fn stands_for(&self, seat: &Seat, number: Port) -> Port {
        match self.reach(seat, number) {
            Reach::Server(port) => port,
            _ => self.moved_to(seat, number).unwrap_or(number),
        }
    }

    /// The role's own port, unless a server that was moved to the pool plays the role.
    fn port_playing(&self, seat: &Seat, role: &Name) -> Result<Port> {
        let ports = self.ports(seat);
        let own = ports.port(role.as_str()).ok_or_else(|| {
            let roles = list(ports.ports.iter().map(|entry| &entry.role));
            Error::invalid(format!("{} has no role {role}", ports.project))
                .hint(format!("Its roles are {roles}."))
        })?;
        let leases = self.leases_of(seat).iter();
        let moved = leases.filter(|it| it.moved_from.is_some() && it.role.as_ref() == Some(role));
        let mut ports = [own].into_iter().chain(moved.map(|lease| lease.port));
        Ok(ports.find(|port| self.server_on(seat, *port).is_some()).unwrap_or(own))
    }
}
