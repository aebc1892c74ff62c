//! What to do about a port that needs attention, in terms of what this caller may do.

use std::collections::BTreeSet;

use berth_proto::ops::Adopter;
use berth_proto::records::Advisory;
use berth_proto::{Name, Port};

use super::states::{Finding, Situation};
use crate::domain::facts::{Listener, Source, is_from};
use crate::domain::identity::Caller;
use crate::domain::registry::Lease;
use crate::domain::world::World;

const ANOTHER_PORT: &str = "berth claim --dynamic 1";

pub fn advise(text: impl Into<String>, command: impl Into<String>) -> Advisory {
    Advisory { text: text.into(), command: Some(command.into()) }
}

impl World<'_> {
    pub fn advice(&self, caller: &Caller, it: &Situation, finding: &Finding) -> Advisory {
        let port = it.port;
        match (finding, it.lease, it.listeners.first()) {
            (Finding::Strayed { server }, Some(lease), _) => {
                self.about_stray(caller, lease, server)
            }
            (Finding::Unanswered { serving, .. }, ..) => self.about_unanswered(caller, serving),
            (Finding::Recreated { .. } | Finding::OnOldPort, _, Some(listener)) => {
                self.about_stack(caller, finding, listener)
            }
            (_, _, Some(listener)) if it.listeners.len() == 1 && self.is_left_behind(listener) => {
                self.about_left_behind(caller, it, listener)
            }
            (Finding::Unmoved | Finding::Shadowing, _, Some(listener)) => {
                let stop = match caller.is_human() {
                    true => self.for_human(listener),
                    false => self.for_agent(caller, it),
                };
                if matches!(finding, Finding::Unmoved) {
                    return self.about_unmoved(caller, listener, stop);
                }
                let text = format!(
                    "Browsers reach the checkouts again as soon as this port is free. {}",
                    stop.text
                );
                Advisory { text, ..stop }
            }
            (Finding::Misfit, Some(lease), _) => self.about_misfit(caller, lease),
            (Finding::PartlyUp { stack }, ..) => self.about_half_a_stack(caller, stack),
            (Finding::Crowded, ..) if caller.is_human() => {
                // `free` refuses the whole port if it may not signal one of the listeners.
                let is_spared = |it: &&Listener| !matches!(it.source, Source::Process { .. });
                match it.listeners.iter().find(is_spared) {
                    Some(spared) => self.for_human(spared),
                    None => advise(
                        "Stop one of them yourself, or all of them with this:",
                        format!("berth free {port} --tree --force"),
                    ),
                }
            }
            (Finding::TakenFromLessee, Some(lease), Some(listener))
                if self.is_stale(lease)
                    && is_from(listener, lease.checkout.as_ref()) == Some(true)
                    && self.owns_listener(caller, listener) =>
            {
                advise(
                    "Whoever claimed it is gone. Claim it yourself:",
                    format!("berth claim --port {port}"),
                )
            }
            (Finding::Unmanaged, _, Some(listener))
                if !it.assignment.is_checkouts() && self.owns_listener(caller, listener) =>
            {
                advise(
                    "berth may give this port to someone else. Move your server, or keep the port:",
                    format!("berth adopt {port} --owner {}", adopter(caller)),
                )
            }
            (_, _, Some(first)) if caller.is_human() => self.for_human(first),
            _ => self.for_agent(caller, it),
        }
    }

    fn about_stray(&self, caller: &Caller, lease: &Lease, server: &Listener) -> Advisory {
        let (port, stray) = (lease.port, server.port);
        let is_there = format!("Its server is on {stray}, not {port}, so look for it there.");
        if self.owns_lease(caller, lease) {
            let text = format!(
                "You claimed {port}, but your {} is on {stray}. {} Or keep it there:",
                server.title().unwrap_or("server"),
                self.way_to_move(server, port),
            );
            advise(text, format!("berth adopt {stray} --owner {}", adopter(caller)))
        } else if caller.is_human() {
            let text = format!("{is_there} This drops the unused claim, and stops nothing:");
            advise(text, format!("berth release --port {port} --force"))
        } else {
            let text = format!("{is_there} Only its owner can move it: otherwise ask a human.");
            advise(text, format!("berth who {stray}"))
        }
    }

    fn about_left_behind(&self, caller: &Caller, it: &Situation, listener: &Listener) -> Advisory {
        if caller.is_human() {
            return self.for_human(listener);
        }
        // An agent's own server is left behind only when its checkout was deleted.
        if listener.location.deleted || self.adoptable(caller, it, Adopter::Session).is_err() {
            return self.for_agent(caller, it);
        }
        advise(
            "Its agent is gone, and it runs in this checkout. Adopt it, and it is yours to use or \
             to stop:",
            format!("berth adopt {} --owner session", it.port),
        )
    }

    /// berth does not know how a stack is started, but it knows how to stop the part that is up.
    fn about_half_a_stack(&self, caller: &Caller, stack: &Name) -> Advisory {
        let stop = |listener: &Listener| match (listener.container(), caller.is_human()) {
            _ if !caller.is_human() && !self.owns_listener(caller, listener) => None,
            (Some(container), _) => Some(container.stop_command()),
            (None, true) => listener.lineage().map(|_| self.free_command(listener)),
            (None, false) => Some(self.command_detail(&self.command_of(caller, listener)?).kill()),
        };
        let commands: Option<BTreeSet<String>> = self.servers_of(stack).iter().map(stop).collect();
        match commands {
            Some(commands) => advise(
                format!("Start the rest of {stack}. If nobody needs it, stop the part that is up:"),
                Vec::from_iter(commands).join("; "),
            ),
            None if caller.is_human() => advise(
                format!("Start the rest of {stack}, or take this port out of it in the policy."),
                "berth ls",
            ),
            None => advise(
                format!("{stack} is not yours: ask a human to start the rest of it."),
                "berth ls",
            ),
        }
    }

    /// The `free` that goes through for a server, and leaves no watcher to start it again.
    fn free_command(&self, listener: &Listener) -> String {
        let has_launcher = self.has_launcher(listener);
        let is_defended = self.defender(&Caller::OPERATOR, listener).is_some();
        let (tree, force) =
            (if has_launcher { " --tree" } else { "" }, if is_defended { " --force" } else { "" });
        format!("berth free {}{tree}{force}", listener.port)
    }

    /// How a server that ignored its claim gets to `port`. It may have been started by `berth run`
    /// already, so that alone is no answer.
    fn way_to_move(&self, server: &Listener, port: Port) -> String {
        let port_change = server.source.process().and_then(|(process, name)| {
            berth_programs::port_change(name, &self.probe.arguments(process), port.get())
        });
        let port_change = port_change.map_or("make it listen on $PORT".into(), |it| it.to_string());
        format!("To move it, {port_change}.")
    }

    fn about_misfit(&self, caller: &Caller, lease: &Lease) -> Advisory {
        let release = format!("berth release --port {}", lease.port);
        if self.registry.same_owner(&caller.owner, &lease.owner) {
            advise("The policy has changed. Release this port, and claim again.", release)
        } else if caller.is_human() {
            advise("The policy has changed. Release this port.", format!("{release} --force"))
        } else {
            advise("The claim is not yours: ask a human to release it.", "berth tidy --dry-run")
        }
    }

    fn for_human(&self, listener: &Listener) -> Advisory {
        match &listener.source {
            Source::Container(container) => match self.removal_with(listener) {
                Some(removal) => advise(removal.text(), removal.command()),
                None => advise("Stop the container if it is not needed.", container.stop_command()),
            },
            Source::Switchboard { .. } => {
                advise("Make berth let go of this project's hardcoded ports.", "berth focus --none")
            }
            Source::Forwarder { .. } => advise(
                "berth cannot tell which container this is. Find it, and stop it if it is not needed.",
                "docker ps",
            ),
            Source::Foreign { .. } => advise(
                "berth cannot stop it. Reserve the port in the policy, or use another.",
                ANOTHER_PORT,
            ),
            Source::Process { lineage, .. } if lineage.is_supervised_by_pm2() => advise(
                "pm2 would start it again. Find its name with this, and run `pm2 stop NAME`:",
                "pm2 list",
            ),
            Source::Process { .. } => {
                let text = match self.defender(&Caller::OPERATOR, listener) {
                    Some(agent) => format!("Ask {} to move its server, or stop it regardless:", agent.record()),
                    None if self.is_left_behind(listener) => "Stop it if it is not needed.".into(),
                    None if listener.location.checkout.is_some() => {
                        "Stop the server. `berth run -- COMMAND` starts it on its own checkout's port.".into()
                    }
                    None => "Stop the server if it is not needed.".into(),
                };
                advise(text, self.free_command(listener))
            }
        }
    }

    fn for_agent(&self, caller: &Caller, it: &Situation) -> Advisory {
        let Some(own) = it.listeners.iter().find(|own| self.owns_listener(caller, own)) else {
            let is_leftover = it.listeners.iter().any(|it| self.is_left_behind(it))
                || it.lease.is_some_and(|lease| self.is_orphaned(lease) || self.is_stale(lease));
            return match is_leftover {
                true => advise(
                    "It is not yours: leave it running, and ask a human to stop it.",
                    "berth tidy --dry-run",
                ),
                false => advise(
                    "It is not yours: leave it running. Use another port, or ask a human to clear \
                     this one.",
                    ANOTHER_PORT,
                ),
            };
        };
        let server = self.holder(own).process();
        let kill = || Some(self.command_detail(&self.command_of(caller, own)?).kill());
        match own.container().map(|container| container.stop_command()).or_else(kill) {
            Some(stop) if own.location.deleted => {
                advise(format!("{server} is yours, and its checkout is gone. This stops it:"), stop)
            }
            Some(stop) => advise(
                format!(
                    "{server} is yours. If you still need it, start it again on its own checkout's \
                     port with `berth run -- COMMAND`. This stops it:"
                ),
                stop,
            ),
            None => advise(
                format!(
                    "{server} is yours, but no `kill` from here would stop it alone. Close the port from inside it, or end the command that started it."
                ),
                ANOTHER_PORT,
            ),
        }
    }
}

fn adopter(caller: &Caller) -> &'static str {
    if caller.is_human() { "human" } else { "session" }
}
