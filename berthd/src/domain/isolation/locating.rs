//! Finding a checkout's server by its number or its role, wherever it was moved.

use berth_programs::kinds::is_debugger_port;
use berth_proto::ops::{Locate, Located};
use berth_proto::roles::speaks_http;
use berth_proto::text::list;
use berth_proto::{Error, Name, Port, Result};

use super::dials::Reach;
use crate::domain::identity::Caller;
use crate::domain::numbering::checkout_name::checkout_name;
use crate::domain::registry::{Allotment, Lease, Run};
use crate::domain::world::World;

impl World<'_> {
    pub fn locate(
        &self,
        caller: &Caller,
        allotment: Option<&Allotment>,
        wanted: &Locate,
    ) -> Result<Located> {
        let role = || wanted.role.clone().unwrap_or_else(|| self.default_role(caller));
        let (port, role, number) = match (wanted.port, allotment) {
            (Some(number), None) => (number, None, None),
            (Some(number), Some(allotment)) => {
                (self.stands_for(allotment, number), None, Some(number))
            }
            (None, None) => return Err(self.no_ports(caller)),
            (None, Some(allotment)) => {
                let (role, project) = (role(), self.isolated_project(&allotment.checkout));
                let number = project.and_then(|project| project.usual_port(&role));
                let port = self.port_playing(allotment, &role)?;
                let is_vague = wanted.role.is_none() && number.is_none();
                let in_pool = is_vague.then(|| self.standing_in_for(allotment, port)).flatten();
                (in_pool.unwrap_or(port), Some(role), number)
            }
        };
        let is_unmoved_here = |number: &Port| {
            let it = self.situation(*number);
            let mut homes = it.listeners.iter().filter_map(|own| self.unmoved_in(&it, own));
            homes.any(|home| allotment.is_some_and(|allotment| allotment.checkout.id == home.id))
        };
        let server = self.record(caller, port);
        let served =
            allotment.filter(|_| server.live.is_none()).into_iter().flat_map(|allotment| {
                let moves = self.moves(allotment).into_iter();
                moves.filter(|(_, port)| self.is_serving(allotment, *port)).map(|(it, _)| it)
            });
        Ok(Located {
            unmoved: number.filter(is_unmoved_here).map(|number| self.record(caller, number)),
            served: served.collect(),
            ended: allotment
                .filter(|_| server.live.is_none() || server.switchboard)
                .and_then(|allotment| self.failed_run(caller, allotment, port)),
            project: allotment
                .and_then(|allotment| self.project_name(&allotment.checkout))
                .cloned(),
            checkout: allotment.map(|allotment| checkout_name(&allotment.checkout)),
            server,
            role,
        })
    }

    /// The port where the checkout's server for a number is, or will be.
    fn stands_for(&self, allotment: &Allotment, number: Port) -> Port {
        match self.reach(allotment, number) {
            Reach::Server(port) => port,
            _ => self.moved_to(allotment, number).unwrap_or(number),
        }
    }

    /// The first server that was moved to the pool, if nothing is at `port` or on its way there.
    /// `berth run` would have given it that port, but a hooked shell has no role to give.
    fn standing_in_for(&self, allotment: &Allotment, port: Port) -> Option<Port> {
        let is_awaited = |run: &Run| run.port == Some(port) && self.probe.is_running(run.process);
        if self.is_bound(port) || self.registry.runs.iter().any(is_awaited) {
            return None;
        }
        let serves_pages = |lease: &&Lease| {
            let server = self.server_on(allotment, lease.port);
            let process = server.as_ref().and_then(|it| it.source.process());
            lease.moved_from.zip(process).is_some_and(|(number, (process, _))| {
                self.policy.in_pool(lease.port)
                    && lease.role.as_ref().is_none_or(speaks_http)
                    && !is_debugger_port(&self.probe.arguments(process), number.get())
            })
        };
        let servers = self.leases_of(allotment).filter(serves_pages);
        servers.min_by_key(|lease| lease.created).map(|lease| lease.port)
    }

    /// The role's own port, unless a server that was moved to the pool plays the role.
    fn port_playing(&self, allotment: &Allotment, role: &Name) -> Result<Port> {
        let ports = self.ports(allotment);
        let own = ports.port(role.as_str()).ok_or_else(|| {
            let roles = list(ports.ports.iter().map(|entry| &entry.role));
            Error::invalid(format!("{} has no role {role}", ports.project))
                .hint(format!("Its roles are {roles}."))
        })?;
        let leases = self.leases_of(allotment);
        let moved = leases.filter(|it| it.moved_from.is_some() && it.role.as_ref() == Some(role));
        let mut ports = [own].into_iter().chain(moved.map(|lease| lease.port));
        Ok(ports.find(|port| self.is_serving(allotment, *port)).unwrap_or(own))
    }
}
