//! Servers that no mover reached, and what would move them.

use berth_proto::Port;
use berth_proto::records::Advisory;

use crate::domain::facts::{Listener, Source};
use crate::domain::identity::Caller;
use crate::domain::ports::states::{Finding, Situation};
use crate::domain::registry::{Allotment, Checkout};
use crate::domain::world::World;

impl<'a> World<'a> {
    /// How a listener breaks an isolated project's promise, if it does.
    pub fn isolation_finding(&self, it: &Situation, listener: &Listener) -> Option<Finding<'a>> {
        if self.is_allocatable(it.port) || self.is_shared(it.port) || listener.location.deleted {
            return None;
        }
        let is_routed = || self.served(it.port).iter().any(|it| !self.is_suspended(it.project));
        match self.unmoved_in(it, listener) {
            Some(_) => Some(Finding::Unmoved),
            // No browser wants the machine's database, and it is not in any checkout's way.
            None if self.original(it.port).is_some() => None,
            None => is_routed().then_some(Finding::Shadowing),
        }
    }

    /// The isolated checkout of a server that sits on a number which a mover would have moved.
    pub(super) fn unmoved_in(&self, it: &Situation, listener: &Listener) -> Option<Checkout> {
        let checkout = self.checkout_of(listener)?;
        let is_usual = self.isolated_project(&checkout)?.usual.contains_key(&it.port);
        let is_process = match &listener.source {
            Source::Process { lineage, .. } => !lineage.0.first().is_some_and(|it| it.is_host),
            source => matches!(source, Source::Foreign { process: Some(_), .. }),
        };
        let stays =
            self.is_systems(it.port) || self.is_allocatable(it.port) || self.is_shared(it.port);
        let is_expected = it.lease.is_some() || self.is_ignored(listener);
        (!is_expected && (is_usual || (is_process && !stays))).then_some(checkout)
    }

    /// What gets an unmoved server onto its checkout's port. `stop` is the advice that stops it.
    pub fn about_unmoved(&self, caller: &Caller, listener: &Listener, stop: Advisory) -> Advisory {
        if let Source::Foreign { .. } = listener.source {
            let text = "It opened its port as another account, and berth moves only your own \
                servers. Start it as yourself, or have it open the port before it gives up root.";
            return Advisory { text: text.into(), command: None };
        }
        if !caller.is_human() && !self.owns_listener(caller, listener) {
            return stop;
        }
        let run = listener.lineage().and_then(|lineage| self.run_above(lineage));
        let allotment = self
            .checkout_of(listener)
            .and_then(|checkout| self.registry.allotments.get(&checkout.id));
        let how = match (run, listener.source.process(), allotment) {
            (Some(_), Some((process, name)), Some(allotment)) => {
                let port = self.port_for_unmoved(allotment, listener.port);
                let arguments = self.probe.arguments(process);
                let port_change =
                    port.and_then(|port| berth_programs::port_change(name, &arguments, port.get()));
                let port_change = port_change.map(|it| it.to_string());
                let port_change = port_change.unwrap_or_else(|| match port {
                    Some(port) => format!("make it listen on {port}"),
                    None => "make it listen on a port from `berth claim --dynamic 1`".into(),
                });
                format!("`berth run` could not move it, so stop it, and then {port_change}.")
            }
            _ => "It was started without berth. Stop it, and start it again with \
                  `berth run -- COMMAND`."
                .into(),
        };
        Advisory { text: how, ..stop }
    }

    fn port_for_unmoved(&self, allotment: &Allotment, number: Port) -> Option<Port> {
        let project = self.project_of(&allotment.checkout)?;
        let spare = self.ports(allotment).ports.into_iter().find(|it| {
            project.usual_port(&it.role).is_none()
                && berth_proto::roles::speaks_http(&it.role)
                && !self.is_bound(it.port)
        });
        self.moved_to(allotment, number).or(spare.map(|it| it.port))
    }
}
