//! What `free` may signal.

use std::collections::BTreeSet;
use std::path::Path;

use berth_proto::ops::{FreeCommands, Remaining};
use berth_proto::records::{Advisory, CommandRecord};
use berth_proto::text::{excerpt, shell_word};
use berth_proto::{Error, Port, Result};

use super::commands::Command;
use crate::domain::facts::{Ancestor, Lineage, Listener, Source, is_from};
use crate::domain::identity::Caller;
use crate::domain::ports::advice::advise;
use crate::domain::registry::{Checkout, Owner};
use crate::domain::world::World;

/// The part of macOS that holds 5000 and 7000 while AirPlay Receiver is on.
const CONTROL_CENTER: &str = "ControlCenter";

/// Which commands a person wants stopped.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    Port(Port),
    /// Those of the checkout with this root.
    Checkout(&'a Path),
    LeftBehind,
}

impl<'a> TryFrom<&'a FreeCommands> for Selection<'a> {
    type Error = Error;

    fn try_from(request: &'a FreeCommands) -> Result<Self> {
        match (request.port, &request.checkout, request.left_behind) {
            (Some(port), None, false) => Ok(Self::Port(port)),
            (None, Some(root), false) => Ok(Self::Checkout(Path::new(root))),
            (None, None, true) => Ok(Self::LeftBehind),
            _ => Err(Error::invalid("give exactly one of port, checkout and leftBehind")),
        }
    }
}

/// A command to stop, with the chosen listeners that belong to it.
pub struct Target {
    pub command: Command,
    pub listeners: Vec<Listener>,
    /// What `berth run` started it as, if it was chosen for that.
    pub run: Option<CommandRecord>,
}

#[derive(Default)]
pub struct Plan {
    pub targets: Vec<Target>,
    pub spared: Vec<Remaining>,
    pub stopped_stack: Option<Advisory>,
}

impl Plan {
    fn stop(&mut self, command: Command, listener: Option<Listener>, run: Option<CommandRecord>) {
        // A launcher's command takes in those of the servers that it started.
        let mut listeners: Vec<Listener> = Vec::new();
        let inner = self.targets.extract_if(.., |it| command.includes(it.command.root));
        inner.for_each(|it| listeners.extend(it.listeners));
        listeners.extend(listener);
        match self.targets.iter_mut().find(|it| it.command.includes(command.root)) {
            Some(outer) => outer.listeners.extend(listeners),
            None => self.targets.push(Target { command, listeners, run }),
        }
    }

    fn spare(&mut self, ports: Vec<Port>, advisory: Advisory) {
        match self.spared.iter_mut().find(|it| it.advisory == advisory) {
            Some(same) => same.ports.extend(ports),
            None => self.spared.push(Remaining { ports, pids: Vec::new(), advisory }),
        }
    }
}

impl World<'_> {
    /// Refuses a port that `free` must leave alone. `containers_unknown` says that an engine
    /// exists but did not answer.
    pub fn permit_free(
        &self,
        caller: &Caller,
        port: Port,
        force: bool,
        containers_unknown: bool,
    ) -> Result<()> {
        let listeners = self.users_of(port);
        listeners.iter().try_for_each(|it| self.require_signallable(it, containers_unknown))?;
        let rival = listeners.iter().find_map(|it| self.defender(caller, it));
        let host = listeners.iter().filter_map(|it| it.lineage()?.0.first()).find(|it| it.is_host);
        let why = match (&listeners[..], rival, host) {
            _ if force => return Ok(()),
            (_, _, Some(host)) => format!(
                "{port} is held by {} (pid {}), and stopping that would end all that runs in it",
                host.host_name(),
                host.id.pid
            ),
            ([], ..) | ([_], None, _) => return Ok(()),
            ([listener], Some(agent), _) => format!(
                "{port} belongs to {}, which is still running: it is held by {}",
                agent.record(),
                self.describe(listener)
            ),
            (several, ..) => {
                let holders: Vec<_> = several.iter().map(|it| self.describe(it)).collect();
                format!("{port} is held by unrelated processes: {}", holders.join("; "))
            }
        };
        Err(Error::conflict(why).hint("With --force, berth goes ahead regardless."))
    }

    /// Refuses a listener that no `--force` lets berth signal.
    fn require_signallable(&self, listener: &Listener, containers_unknown: bool) -> Result<()> {
        let port = listener.port;
        if let Some(copy) = self.copy_at(port) {
            let why = format!(
                "{port} is a worktree's private {}, which berth stops when it is idle",
                copy.engine
            );
            return Err(
                Error::conflict(why).hint("`berth data reset` in that worktree discards it.")
            );
        }
        let (why, hint) = match &listener.source {
            Source::Switchboard { .. } => {
                return Err(self.switchboard_refusal(
                    port,
                    "stopping that would cut browsers off from every checkout",
                ));
            }
            Source::Container(container) => (
                "berth never signals a container, or what forwards for one",
                format!("Stop the container: {}", container.stop_command()),
            ),
            Source::Process { name, .. } if name == CONTROL_CENTER => (
                "it is part of macOS, which would start it again",
                "Turn off AirPlay Receiver in System Settings, or use another port.".into(),
            ),
            Source::Process { name, .. } if name != "ssh" || !containers_unknown => return Ok(()),
            Source::Forwarder { .. } | Source::Process { .. } => (
                "it may forward for a container or run in one, and no engine says which",
                "Find the container with `docker ps`, and stop it with `docker stop`.".into(),
            ),
            Source::Foreign { .. } => (
                "berth never signals another user's process, or one that it cannot read",
                "Ask its owner, or use another port.".into(),
            ),
        };
        let holder = self.describe(listener);
        Err(Error::conflict(format!("{port} is held by {holder}: {why}")).hint(hint))
    }

    /// The other live agent whose server this is, or whose lease it serves.
    pub fn defender(&self, caller: &Caller, listener: &Listener) -> Option<Owner> {
        let served = self.lease(listener.port).filter(|it| {
            !self.is_stale(it)
                && self.is_alive(&it.owner, it.created)
                && is_from(listener, it.checkout.as_ref()) != Some(false)
                && !self.is_left_behind(listener)
        });
        let mut agents =
            self.live_agent_of(listener).into_iter().chain(served.map(|it| it.owner.clone()));
        agents.find(|it| it.is_known_agent() && !self.registry.same_owner(it, &caller.owner))
    }

    /// Decides which commands are stopped, and says why the rest of a selection is not.
    pub fn plan_free(
        &self,
        caller: &Caller,
        selection: Selection,
        force: bool,
        containers_unknown: bool,
    ) -> Result<Plan> {
        let mut plan = Plan::default();
        let listeners = self.selected(selection)?;
        if let Selection::Port(port) = selection
            && listeners.iter().all(|it| it.container().is_none())
        {
            self.permit_free(caller, port, force, containers_unknown)?;
        }
        for listener in listeners {
            let port = listener.port;
            let reason =
                self.reason_to_spare(caller, &listener, selection, force, containers_unknown);
            match (reason, self.command_of(caller, &listener)) {
                (Some(advisory), _) => plan.spare(vec![port], advisory),
                (None, Some(command)) => plan.stop(command, Some(listener), None),
                (None, None) if matches!(selection, Selection::Port(_)) => {
                    let holder = self.describe(&listener);
                    return Err(Error::conflict(format!("{port} is held by {holder}, which is no server"))
                        .hint("--tree never stops an agent, a shared host such as pm2, or a parent of this command."));
                }
                // An agent or an editor that listens is not one of the checkout's servers.
                (None, None) => {}
            }
        }
        self.plan_runs(caller, selection, force, &mut plan);
        // A stack need not publish any port.
        if let Selection::Checkout(root) = selection
            && let Some(removal) =
                self.checkout_at(root).and_then(|checkout| self.removal(&checkout))
        {
            let advisory = advise(removal.text(), removal.command());
            match removal.is_running {
                true => plan.spare(Vec::new(), advisory),
                false => plan.stopped_stack = Some(advisory),
            }
        }
        Ok(plan)
    }

    /// Adds the commands of `berth run` that no listener has led to, such as workers.
    fn plan_runs(&self, caller: &Caller, selection: Selection, force: bool, plan: &mut Plan) {
        if let Selection::Port(_) = selection {
            return;
        }
        let records = self.running_commands(caller, false).into_iter();
        let chosen = records.filter(|record| match selection {
            Selection::Checkout(root) => {
                record.checkout.as_ref().is_some_and(|it| root == Path::new(it))
            }
            _ => record.left_behind,
        });
        for record in chosen {
            let Some(run) = self.registry.runs.get(&record.id) else { continue };
            let Some(command) = self.processes_of(run) else { continue };
            let is_spared = |it: &Remaining| it.ports.iter().any(|it| record.ports.contains(it));
            if self.runs_caller(caller, &command) || plan.spared.iter().any(is_spared) {
                continue;
            }
            let defender = self.agent_of_run(run, &command).filter(|(agent, lives)| {
                *lives && !force && !self.registry.same_owner(agent, &caller.owner)
            });
            match defender {
                Some((agent, _)) => {
                    let text = format!(
                        "{} belongs to {}, which is still running. This stops it regardless:",
                        record.name,
                        agent.record()
                    );
                    plan.spare(record.ports, advise(text, self.command_detail(&command).kill()));
                }
                None => plan.stop(command, None, Some(record)),
            }
        }
    }

    fn reason_to_spare(
        &self,
        caller: &Caller,
        listener: &Listener,
        selection: Selection,
        force: bool,
        containers_unknown: bool,
    ) -> Option<Advisory> {
        let port = listener.port;
        if let Some(container) = listener.container() {
            let checkout =
                listener.location.checkout.as_ref().filter(|_| container.project.is_some());
            return Some(match checkout.and_then(|checkout| self.removal(checkout)) {
                Some(removal) => advise(removal.text(), removal.command()),
                None => advise(
                    "berth never signals a container. This stops it:",
                    container.stop_command(),
                ),
            });
        }
        if let Err(refusal) = self.require_signallable(listener, containers_unknown) {
            return Some(Advisory { text: format!("{}.", refusal.message), command: None });
        }
        let is_named = matches!(selection, Selection::Port(_));
        let stack =
            self.policy.shared_service(port).filter(|_| !is_named && !listener.location.deleted);
        let why = match (self.defender(caller, listener), stack) {
            _ if force => return None,
            (Some(agent), _) => {
                format!("It belongs to {}, which is still running.", agent.record())
            }
            (None, Some((stack, _))) => format!("It is part of the shared stack {stack}."),
            (None, None) => return None,
        };
        Some(advise(
            format!("{why} This stops it regardless:"),
            format!("berth free {port} --tree --force"),
        ))
    }

    fn selected(&self, selection: Selection) -> Result<Vec<Listener>> {
        let all = || {
            self.probe.survey();
            let published = self.probe.inventory().published(berth_proto::records::Protocol::Udp);
            let ports: BTreeSet<Port> =
                self.probe.bound().iter().copied().chain(published).collect();
            ports.into_iter().flat_map(|port| self.users_of(port).to_vec())
        };
        let root = match selection {
            Selection::Port(port) => return Ok(self.users_of(port).to_vec()),
            Selection::LeftBehind => {
                return Ok(all().filter(|it| self.is_left_behind(it)).collect());
            }
            Selection::Checkout(root) => root,
        };
        let checkout = self.checkout_at(root);
        let visitor = Caller { checkout: checkout.clone(), ..Caller::OPERATOR };
        let is_there = |listener: &Listener| match (&listener.location.checkout, &checkout) {
            (Some(own), Some(checkout)) => {
                self.is_part_of(own, checkout) || own.root == checkout.root
            }
            (Some(own), None) => *own.root == *root,
            // A checkout that never had ports is known only by the directories of its servers.
            (None, _) if listener.location.deleted => {
                listener.location.cwd.as_ref().is_some_and(|it| it.starts_with(root))
            }
            (None, _) => {
                let it = self.situation(listener.port);
                let is_leased = it
                    .lease
                    .is_some_and(|it| it.checkout.as_ref() == checkout.as_ref().map(|it| &it.id));
                checkout.is_some() && is_leased && self.serves(&visitor, &it, listener)
            }
        };
        let listeners: Vec<Listener> =
            all().filter(|it| is_there(it) && !self.is_ignored(it)).collect();
        let has_run = || self.registry.runs.iter().any(|it| it.root.as_deref() == Some(root));
        if checkout.is_none() && listeners.is_empty() && !has_run() {
            let shown = excerpt(&self.probe.show(root));
            return Err(Error::not_found(format!("{} is not a checkout", shell_word(&shown)))
                .hint("`berth worktrees list` shows the checkouts that have ports."));
        }
        Ok(listeners)
    }

    /// The checkout whose root is this path, or was until it was deleted.
    fn checkout_at(&self, root: &Path) -> Option<Checkout> {
        let allotted = || {
            self.registry
                .allotments
                .iter()
                .map(|it| &it.checkout)
                .find(|it| *it.root == *root)
                .cloned()
        };
        self.probe.checkout(root).filter(|checkout| *checkout.root == *root).or_else(allotted)
    }

    /// Refuses a process that must never be signalled, forced or not.
    pub fn permit_signal(
        &self,
        port: Option<Port>,
        target: &Ancestor,
        is_foreign: bool,
        caller: &Lineage,
    ) -> Result<()> {
        let what = if is_foreign {
            "another user's"
        } else if caller.includes(target.id) {
            "your own shell or one of its parents"
        } else if target.is_agent(self.registry) {
            "an agent's own process"
        } else if target.is_reaper() || target.name == "berthd" {
            "a system process"
        } else {
            return Ok(());
        };
        let holder = format!("{} (pid {})", target.name, target.id.pid);
        let Some(port) = port else {
            return Err(Error::conflict(format!("berth never signals {holder}, which is {what}")));
        };
        Err(Error::conflict(format!("{port} is held by {holder}, which is {what}"))
            .hint("berth never signals that. Close the port from inside that program."))
    }
}
