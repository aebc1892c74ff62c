//! What to do about a port that needs attention, in terms of what this caller may do.

use berth_proto::Port;
use berth_proto::records::Advisory;

use super::facts::{Listener, Source};
use super::identity::Caller;
use super::ownership::is_from;
use super::registry::Lease;
use super::states::{Finding, Situation};
use super::world::World;

const ANOTHER_PORT: &str = "berth claim --dynamic 1";

pub(super) fn advise(text: impl Into<String>, command: impl Into<String>) -> Advisory {
    Advisory { text: text.into(), command: Some(command.into()) }
}

impl World<'_> {
    pub(super) fn advice(&self, caller: &Caller, it: &Situation, finding: &Finding) -> Advisory {
        let port = it.port;
        match (finding, it.lease, it.listeners.first()) {
            (Finding::Strayed { port: stray, server }, Some(lease), _) => {
                if !self.owns_lease(caller, lease) {
                    let text = format!("Its server is on {stray}, not {port}: look for it there.");
                    return advise(text, format!("berth who {stray}"));
                }
                let text = format!(
                    "You claimed {port}, but your {} is on {stray}. {} Or keep it there, and lease \
                     that port.",
                    server.title().unwrap_or("server"),
                    self.way_to_move(caller, server, port),
                );
                advise(text, format!("berth adopt {stray} --owner {}", adopter(caller)))
            }
            (Finding::NotIsolated { project }, _, Some(listener)) => {
                let role = self.policy.spare_role(project);
                let mend = format!(
                    "To isolate it, add `{port} = \"{role}\"` to `usual` under [projects.{}] in the \
                     policy, and restart it.",
                    project.name
                );
                match caller.is_human() || self.owns_listener(caller, listener, None) {
                    true => advise(
                        format!("{mend} Or lease the port, and it stays where it is."),
                        format!("berth adopt {port} --owner {}", adopter(caller)),
                    ),
                    false => advise(
                        format!("It is not yours, so ask a human. {mend}"),
                        "berth focus --show",
                    ),
                }
            }
            (Finding::OnUsualPort | Finding::Shadowing, _, Some(listener)) => {
                let cause = match finding {
                    Finding::OnUsualPort => {
                        "It started with no preload, or is a program that no preload moves: `berth run` says which."
                    }
                    _ => "The switchboard takes the number over as soon as it is free.",
                };
                let advice = match caller.is_human() {
                    true => self.for_human(it, listener),
                    false => self.for_agent(caller, it, finding),
                };
                Advisory { text: format!("{cause} {}", advice.text), ..advice }
            }
            (Finding::Misfit, Some(lease), _) => self.about_misfit(caller, lease),
            (Finding::PartlyUp { stack }, ..) => advise(
                format!("Start the rest of {stack}, or ask a human to if it is not yours."),
                "berth ls",
            ),
            (Finding::Recreated { .. } | Finding::OnOldPort, _, Some(listener)) => {
                self.about_stack(caller, it, finding, listener)
            }
            (Finding::Crowded, ..) if caller.is_human() => {
                // `free` refuses the whole port if it may not signal one of the listeners.
                let is_spared = |it: &&Listener| !matches!(it.source, Source::Process { .. });
                match it.listeners.iter().find(is_spared) {
                    Some(spared) => self.for_human(it, spared),
                    None => advise(
                        "Stop one of them yourself, or all of them with this:",
                        format!("berth free {port} --force"),
                    ),
                }
            }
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

    /// How a server that ignored its claim gets to `port`. It may have been started by `berth run`
    /// already, so that alone is no answer.
    fn way_to_move(&self, caller: &Caller, server: &Listener, port: Port) -> String {
        let remedy = server.source.process().and_then(|(process, name)| {
            berth_tools::remedy(name, &self.probe.arguments(process), port.get())
        });
        let remedy = remedy.map_or("make it listen on $PORT".into(), |it| it.to_string());
        let is_isolated =
            server.place.site.as_ref().is_some_and(|it| self.isolated_project(it).is_some());
        let otherwise = match (is_isolated, caller.is_human()) {
            (true, _) => "",
            (false, true) => {
                " With no edit, `berth project add --isolate` moves a Node, Python or Ruby server."
            }
            (false, false) => {
                " With no edit, a human can run `berth project add --isolate`, which moves a Node, Python or Ruby server."
            }
        };
        format!("To move it, {remedy}.{otherwise}")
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
            Source::Container(container) => match self.removal_with(listener) {
                Some(removal) => advise(removal.text(), removal.command()),
                None => advise("Stop the container if it is not needed.", container.stop_command()),
            },
            Source::Switchboard { .. } => advise(
                "Make the switchboard let go of its project's numbers.",
                "berth focus --none",
            ),
            Source::Forwarder { .. } => advise(
                "No engine says which container this is. Find it, and stop it if it is not needed.",
                "docker ps",
            ),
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
        if let Some(container) = own.and_then(Listener::container) {
            let text = format!(
                "The container {} is yours. Stop it and, if you still need it, start it on its own \
                 checkout's port with `berth run -- COMMAND`.",
                container.name
            );
            return advise(text, container.stop_command());
        }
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
