//! What to do about a port that needs attention, in terms of what this caller may do.

use berth_proto::records::Advisory;

use super::facts::{Listener, Source};
use super::identity::Caller;
use super::ownership::is_from;
use super::registry::Lease;
use super::states::{Finding, Situation};
use super::world::World;

const ANOTHER_PORT: &str = "berth claim --dynamic 1";

fn advise(text: impl Into<String>, command: impl Into<String>) -> Advisory {
    Advisory { text: text.into(), command: Some(command.into()) }
}

impl World<'_> {
    pub(super) fn advice(&self, caller: &Caller, it: &Situation, finding: &Finding) -> Advisory {
        let port = it.port;
        match (finding, it.lease, it.listeners.first()) {
            (Finding::Strayed { port: stray, name }, Some(lease), _) => {
                if !self.owns_lease(caller, lease) {
                    let text = format!("Its server is on {stray}, not {port}: look for it there.");
                    return advise(text, format!("berth who {stray}"));
                }
                let text = format!(
                    "You claimed {port}, but your {name} is on {stray}. Restart it with `berth run \
                     -- COMMAND`, or keep it there and lease that port."
                );
                advise(text, format!("berth adopt {stray} --owner {}", adopter(caller)))
            }
            (Finding::Misfit, Some(lease), _) => self.about_misfit(caller, lease),
            (Finding::PartlyUp { stack }, ..) => advise(
                format!("Start the rest of {stack}, or ask a human to if it is not yours."),
                "berth ls",
            ),
            (Finding::Crowded, ..) if caller.is_human() => advise(
                "Stop one of them yourself, or all of them with this:",
                format!("berth free {port} --force"),
            ),
            (Finding::TakenFromLessee, Some(lease), Some(listener))
                if self.is_stale(lease)
                    && is_from(listener, lease.checkout.as_ref()) == Some(true)
                    && self.owns_listener(caller, listener, None) =>
            {
                advise("The lessee is gone: take its lease.", format!("berth claim --port {port}"))
            }
            (Finding::Unmanaged, _, Some(listener))
                if !it.assignment.is_checkouts() && self.owns_listener(caller, listener, None) =>
            {
                advise(
                    "berth may give this port to someone else. Move your server, or lease it.",
                    format!("berth adopt {port} --owner {}", adopter(caller)),
                )
            }
            (_, _, Some(first)) if caller.is_human() => self.for_human(it, first),
            _ => self.for_agent(caller, it, finding),
        }
    }

    fn about_misfit(&self, caller: &Caller, lease: &Lease) -> Advisory {
        let release = format!("berth release --port {}", lease.port);
        if self.registry.same_owner(&caller.owner, &lease.owner) {
            advise("The policy has changed. Release this lease, and claim again.", release)
        } else if caller.is_human() {
            advise("The policy has changed. Release this lease.", format!("{release} --force"))
        } else {
            advise("The lease is not yours: ask a human to release it.", "berth tidy --dry-run")
        }
    }

    fn for_human(&self, it: &Situation, listener: &Listener) -> Advisory {
        let free = format!("berth free {}", it.port);
        match &listener.source {
            Source::Container(container) => {
                advise("Stop the container if it is not needed.", container.stop_command())
            }
            Source::Forwarder { .. } => advise("Find the container, and stop it.", "docker ps"),
            Source::Foreign { .. } => advise(
                "berth cannot stop it. Reserve the port in the policy, or use another.",
                ANOTHER_PORT,
            ),
            Source::Process { .. } => match self.defender(&Caller::OPERATOR, listener, it.lease) {
                Some(agent) => advise(
                    format!("Ask {} to move its server, or stop it regardless:", agent.record()),
                    format!("{free} --force"),
                ),
                None if listener.place.site.is_some() && !listener.place.deleted => advise(
                    "Stop the server. `berth run -- COMMAND` starts it on its own checkout's port.",
                    free,
                ),
                None => advise("Stop the server if it is not needed.", free),
            },
        }
    }

    fn for_agent(&self, caller: &Caller, it: &Situation, finding: &Finding) -> Advisory {
        let own = it.listeners.iter().find(|own| self.owns_listener(caller, own, it.lease));
        let leftover =
            matches!(finding, Finding::OrphanListener | Finding::OrphanLease | Finding::Overstay);
        match own.map(|own| self.holder(own).process()) {
            Some(server) => advise(
                format!(
                    "{server} is yours. Stop it and, if you still need it, start it on its own \
                     checkout's port with `berth run -- COMMAND`."
                ),
                "berth env",
            ),
            None if leftover => advise(
                "It is not yours: leave it running, and ask a human to stop it.",
                "berth tidy --dry-run",
            ),
            None => advise(
                "It is not yours: leave it running. Use another port, or ask a human to clear this one.",
                ANOTHER_PORT,
            ),
        }
    }
}

fn adopter(caller: &Caller) -> &'static str {
    if caller.is_human() { "human" } else { "session" }
}
