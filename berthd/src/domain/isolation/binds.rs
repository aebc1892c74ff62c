//! Which port a process of an isolated checkout gets when it binds a number, or connects to one.

use berth_proto::events::EventKind;
use berth_proto::ops::Redirect;
use berth_proto::records::Kind;
use berth_proto::{Name, Port, Result};
use sha2::{Digest, Sha256};

use crate::domain::draft::Draft;
use crate::domain::facts::{Lineage, is_from};
use crate::domain::identity::Caller;
use crate::domain::policy::{FIRST_UNPRIVILEGED, Project};
use crate::domain::registry::{Lease, Seat};
use crate::domain::seats::Need;
use crate::domain::world::World;

/// What becomes of a bind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// It gets the number that it asked for.
    Stays,
    /// The number is moved to this port already.
    Moved(Port),
    /// It gets this port, which its `berth run` claimed.
    Claimed(Port),
    /// It gets a port from the dynamic pool.
    Dynamic,
}

impl<'a> World<'a> {
    /// The first rule that matches wins.
    pub fn placement(
        &self,
        caller: &Caller,
        lineage: &Lineage,
        seat: &Seat,
        number: Port,
    ) -> Placement {
        let Some(project) = self.isolated_project(&seat.site) else { return Placement::Stays };
        let belongs_here = self.belongs_to(self.assignment(number), &seat.site) == Some(true);
        let is_leased = self.lease(number).is_some_and(|lease| {
            // A person owns the leases of all their checkouts, but only a dynamic one may roam.
            let is_callers = self.registry.same_owner(&lease.owner, &caller.owner);
            lease.checkout.as_ref() == Some(&seat.site.id)
                || (is_callers && lease.kind == Some(Kind::Dynamic))
        });
        if belongs_here || is_leased || self.is_shared(number) {
            return Placement::Stays;
        }
        if let Some(port) = self.moved_to(seat, number) {
            return Placement::Moved(port);
        }
        if self.policy.ephemeral.contains(number) || number.get() < FIRST_UNPRIVILEGED {
            return Placement::Stays;
        }
        let is_anothers = self.assignment(number).is_checkouts();
        match self.claim_of_run(seat, lineage) {
            Some((lease, role)) if !is_anothers && self.can_take(project, lease, role) => {
                Placement::Claimed(lease.port)
            }
            Some(_) => Placement::Dynamic,
            None if is_anothers || self.is_held_by_neighbour(project, &seat.site, number) => {
                Placement::Dynamic
            }
            None => Placement::Stays,
        }
    }

    /// The role that a `berth run` among the process's ancestors claimed in this checkout.
    fn claim_of_run(&self, seat: &Seat, lineage: &Lineage) -> Option<(&'a Lease, &'a Name)> {
        let mut here =
            self.registry.leases.iter().filter(|it| it.checkout.as_ref() == Some(&seat.site.id));
        here.find_map(|lease| {
            let is_under = lease.commands().any(|command| lineage.includes(command));
            lease.role.as_ref().filter(|_| is_under).map(|role| (lease, role))
        })
    }

    /// Whether a claimed port is still to be had by a number that is not a usual one.
    fn can_take(&self, project: &Project, lease: &Lease, role: &Name) -> bool {
        lease.moved_from.is_none()
            && !project.usual.values().any(|usual| usual == role)
            && !self.is_bound(lease.port)
    }

    /// The port that a process of this checkout should dial for a number on loopback.
    pub fn destination(&self, seat: &Seat, number: Port) -> Port {
        let Some(port) = self.moved_to(seat, number) else { return number };
        let is_own = |listener| is_from(&listener, Some(&seat.site.id)) == Some(true);
        // Dialling its own silent port gives the refusal that it would get if it were alone.
        let would_cross = || {
            self.switchboard_holds(number)
                || self
                    .isolated_project(&seat.site)
                    .is_some_and(|project| self.is_held_by_neighbour(project, &seat.site, number))
        };
        match self.server_on(seat, port) {
            Some(_) => port,
            None if self.occupant(number).is_some_and(is_own) => number,
            // A neighbour that has taken the real port must not be dialled there either.
            None if would_cross() && self.probe.listeners(port).is_empty() => port,
            None => number,
        }
    }

    /// The answer to a bind, with the line that tells a person where the server went.
    pub fn redirect(&self, number: Port, port: Port) -> Redirect {
        let note = (port != number).then(|| {
            let occupant = self.occupant(number).filter(|_| !self.is_allocatable(number));
            let warning = occupant.map(|it| {
                format!(", but browsers that ask for {number} reach {}", self.describe(&it))
            });
            let warning = warning.unwrap_or_default();
            format!("{number} is moved to {port} in this checkout{warning}")
        });
        Redirect { port, note }
    }

    /// Each checkout and number starts its search at a place of its own in the pool. So a server
    /// that restarts gets its port back, and a port that was just given up is not given to a
    /// neighbour while a preload still remembers it.
    fn port_for_move(&self, seat: &Seat, number: Port) -> Result<Port> {
        let pool = self.policy.dynamic;
        let digest = Sha256::digest(format!("{} {number}", seat.site.id));
        let offset = u32::from(u16::from_be_bytes([digest[0], digest[1]])) % pool.size();
        let unleased = self.unclaimed_in(pool).filter(|port| self.lease(*port).is_none());
        let mut ahead = unleased.filter(|port| u32::from(port.get() - pool.first) >= offset);
        match ahead.next() {
            Some(port) => Ok(port),
            None => self.dynamic_ports(1).map(|ports| ports.first().copied().unwrap_or(number)),
        }
    }
}

impl Draft<'_> {
    /// Records the move that a bind needs, if it needs one, and returns the port to bind.
    pub fn bind(&mut self, caller: &Caller, lineage: &Lineage, number: Port) -> Result<Port> {
        let seat = self.require_seat(caller, Need::Ports)?;
        let world = self.world();
        match world.placement(caller, lineage, &seat, number) {
            Placement::Stays => Ok(number),
            Placement::Moved(port) => Ok(port),
            Placement::Claimed(port) => {
                if let Some(lease) = self.registry.leases.get(&port).cloned() {
                    self.registry.leases.put(Lease { moved_from: Some(number), ..lease });
                }
                Ok(port)
            }
            Placement::Dynamic => {
                let port = world.port_for_move(&seat, number)?;
                let lease = Lease {
                    kind: Some(Kind::Dynamic),
                    process: caller.process,
                    moved_from: Some(number),
                    ..world.new_lease(caller, Some(&seat), port)
                };
                self.replace_lease(lease, EventKind::Claimed);
                Ok(port)
            }
        }
    }
}
