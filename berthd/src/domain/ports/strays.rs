//! Servers that missed the port which was claimed for them.

use berth_proto::roles::{STANDARD, by_customary_port, speaks_http};
use berth_proto::{Name, Port};

use super::states::is_dashboard;
use crate::domain::facts::{Listener, is_from};
use crate::domain::registry::Lease;
use crate::domain::world::World;

impl World<'_> {
    /// A server that the lessee started after claiming, on a port that berth did not give it.
    pub(super) fn stray_server(&self, lease: &Lease) -> Option<Listener> {
        let checkout = &self.allotment_of(lease)?.checkout;
        let ports = self.probe.bound_from(checkout);
        let unallocated = ports.iter().filter(|port| self.is_unallocated(**port));
        let mut listeners = unallocated.flat_map(|port| self.probe.listeners(*port).to_vec());
        // A server that did get its port may open more, as a debugger's.
        let is_placed = |server: &Listener| {
            let is_own = |port: &&Port| {
                self.assignment(**port).allotment().is_some_and(|it| it.checkout.id == checkout.id)
            };
            let is_same = |it: &Listener| it.source.process() == server.source.process();
            ports.iter().filter(is_own).any(|port| self.probe.listeners(*port).iter().any(is_same))
        };
        listeners.find(|server| {
            self.could_have_missed(server, lease)
                && !is_dashboard(server)
                && !self.is_ignored(server)
                && !is_placed(server)
                && self.missed_lease(server).is_some_and(|it| it.port == lease.port)
        })
    }

    fn is_unallocated(&self, port: Port) -> bool {
        !self.policy.ephemeral.contains(port)
            && self.lease(port).is_none()
            && self.assignment(port).allotment().is_none()
            && self.policy.shared_service(port).is_none()
    }

    fn could_have_missed(&self, server: &Listener, lease: &Lease) -> bool {
        lease.moved_from.is_none()
            && !lease.adopted
            && is_from(server, lease.checkout.as_ref()) == Some(true)
            && server.source.process().is_some_and(|(id, _)| id.started.follows(lease.since))
            && (self.comes_from(server, &lease.owner) || runs_under(server, lease))
    }

    /// One server was meant for one port: that of its own `berth run`, else the idle claim whose
    /// role suits it best, else the latest.
    fn missed_lease(&self, server: &Listener) -> Option<&Lease> {
        let usual = usual_role(server);
        let idle = self
            .leases()
            .filter(|it| self.could_have_missed(server, it) && !self.is_bound(it.port));
        let suits = |lease: &&Lease| lease.role.as_ref().is_none_or(|role| can_play(&usual, role));
        let fitting = idle.filter(|lease| runs_under(server, lease) || suits(lease));
        fitting
            .max_by_key(|it| (runs_under(server, it), it.role.as_ref() == Some(&usual), it.created))
    }
}

fn runs_under(server: &Listener, lease: &Lease) -> bool {
    let is_under = |command| {
        server.lineage().is_some_and(|it| it.below_host().iter().any(|it| it.id == command))
    };
    lease.commands().any(is_under)
}

/// The role that a server's program or port suggests. Any other server is taken for a web server.
fn usual_role(server: &Listener) -> Name {
    let tool = berth_programs::all().filter(|tool| Some(tool.name) == server.title());
    let by_tool = tool.filter_map(|tool| tool.server()).map(|server| server.role).next();
    let role = by_tool.or_else(|| by_customary_port(server.port.get()));
    role.and_then(|role| role.parse().ok()).unwrap_or_else(Name::web)
}

/// Any web server can play any web role, but a cache is no database.
fn can_play(usual: &Name, role: &Name) -> bool {
    match (speaks_http(usual), speaks_http(role)) {
        (false, false) => usual == role || !STANDARD.contains(&role.as_str()),
        (is_web, wants_web) => is_web == wants_web,
    }
}
