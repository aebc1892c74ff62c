//! The command behind a server: the listener with its launcher, watchers and workers.
//!
//! Stopping only the listener leaves a watcher that starts it again at the next save. A command
//! never includes an agent, a shared host, or the shell that it was typed into.

use std::path::Path;

use berth_programs::{Part, part};
use berth_proto::records::CommandDetail;

use crate::domain::facts::{Ancestor, Lineage, Listener, Location};
use crate::domain::identity::Caller;
use crate::domain::registry::ProcessId;
use crate::domain::world::World;

/// Ends a walk, should a command start processes as fast as they are read.
const MOST_PROCESSES: usize = 4096;

#[derive(Clone, Debug)]
pub struct Command {
    /// The outermost process, which started all the others.
    pub root: ProcessId,
    /// Parents come before their children, so that a watcher is stopped before what it watches.
    pub processes: Vec<Ancestor>,
}

impl Command {
    pub fn includes(&self, process: ProcessId) -> bool {
        self.processes.iter().any(|it| it.id == process)
    }
}

impl World<'_> {
    /// None if the listener is no server that the caller could signal, or has just gone.
    pub fn command_of(&self, caller: &Caller, listener: &Listener) -> Option<Command> {
        let (id, _) = listener.lineage().and(listener.source.process())?;
        let lineage = self.probe.lineage(id);
        let server = self.stoppable_server(caller, &lineage)?;
        let alone = || Command { root: server.id, processes: self.family(server).0 };
        Some(self.command_around(caller, listener, &lineage).unwrap_or_else(alone))
    }

    /// Whether a launcher would start the server again. It goes by the ancestors that the server
    /// had when it was first seen, because a report asks this of every listener.
    pub fn has_launcher(&self, listener: &Listener) -> bool {
        let Some(lineage) = listener.lineage() else { return false };
        self.stoppable_server(&Caller::OPERATOR, lineage).is_some_and(|server| {
            let command = self.command_around(&Caller::OPERATOR, listener, lineage);
            command.is_some_and(|command| command.root != server.id)
        })
    }

    /// The first process of a lineage, if the caller could signal it.
    fn stoppable_server<'l>(&self, caller: &Caller, lineage: &'l Lineage) -> Option<&'l Ancestor> {
        let (server, ancestors) = lineage.0.split_first()?;
        // An agent's sandboxed commands have pids of their own, and cannot signal each other.
        let is_out_of_reach = !caller.is_human() && ancestors.iter().any(|it| it.is_sandbox);
        let is_spared = self.is_untouchable(server) || self.lineage_of(caller).includes(server.id);
        (!is_spared && !is_out_of_reach).then_some(server)
    }

    /// The launcher or the run that a server is part of, with all that it has started.
    fn command_around(
        &self,
        caller: &Caller,
        listener: &Listener,
        lineage: &Lineage,
    ) -> Option<Command> {
        let (server, ancestors) = lineage.0.split_first()?;
        // Whatever runs the caller is not the server's launcher, even if it started the server.
        let callers = self.lineage_of(caller);
        let (mut command, run) = (None, self.run_of(lineage));
        for ancestor in ancestors {
            let is_spared = self.is_untouchable(ancestor) || callers.includes(ancestor.id);
            if is_spared || !self.probe.is_running(ancestor.id) {
                break;
            }
            let is_run = run.is_some_and(|run| run.process == ancestor.id)
                || self.registry.leases.has_command(ancestor.id);
            match part(&ancestor.name, &self.probe.arguments(ancestor.id)) {
                Part::InteractiveShell => break,
                _ if is_run => {}
                // A shell is part of the command only if a launcher is above it.
                Part::BatchShell => continue,
                Part::Launcher => {}
                Part::Script(file) if is_own_file(file, &listener.location) => {}
                Part::Script(_) | Part::Other => break,
            }
            let (processes, is_whole) = self.family(ancestor);
            let is_elsewhere =
                |it: &Ancestor| !is_beside(&self.probe.location(it.id), &listener.location);
            let strays =
                |it: &Ancestor| self.probe.location(it.id).checkout.is_some() && is_elsewhere(it);
            // Something that also runs agents, or other checkouts, is shared like a host.
            if !is_whole || (!is_run && is_elsewhere(ancestor)) || processes.iter().any(strays) {
                break;
            }
            command = Some(Command { root: ancestor.id, processes });
        }
        // What a run has sent into the background is as much a part of it.
        let root = command.as_ref().map_or(server.id, |command| command.root);
        let parent = lineage.0.iter().skip_while(|it| it.id != root).nth(1);
        let whole = run.and_then(|run| self.processes_of(run)).filter(|whole| {
            whole.includes(root)
                && parent.is_none_or(|parent| !whole.includes(parent.id))
                && !self.runs_caller(caller, whole)
        });
        whole.or(command)
    }

    pub fn command_detail(&self, command: &Command) -> CommandDetail {
        let ids = command.processes.iter().map(|process| process.id);
        let memory = ids.clone().map(|id| self.probe.memory(id)).sum();
        CommandDetail { pids: ids.map(|id| id.pid).collect(), memory_bytes: memory }
    }

    pub(super) fn lineage_of(&self, caller: &Caller) -> &Lineage {
        let read = || caller.process.map(|it| self.probe.lineage(it)).unwrap_or_default();
        self.callers_lineage.get_or_init(read)
    }

    /// A process with its descendants, and whether there was no agent, host or typed-into shell
    /// among them to leave out.
    pub fn family(&self, root: &Ancestor) -> (Vec<Ancestor>, bool) {
        let (mut family, mut is_whole, mut next) = (vec![root.clone()], true, 0);
        while let Some(parent) = family.get(next).filter(|_| next < MOST_PROCESSES).map(|it| it.id)
        {
            for child in self.probe.children(parent) {
                if self.is_stoppable(&child) && !self.is_other_checkouts_run(root, &child) {
                    family.push(child);
                } else if !is_bystander(&child) {
                    is_whole = false;
                }
            }
            next += 1;
        }
        (family, is_whole)
    }

    /// Whether a process may be part of a command at all.
    pub(super) fn is_stoppable(&self, process: &Ancestor) -> bool {
        !is_bystander(process)
            && !self.is_untouchable(process)
            && part(&process.name, &self.probe.arguments(process.id)) != Part::InteractiveShell
    }

    /// Whether `process` is under a run of another checkout than that of the run that `root` is.
    fn is_other_checkouts_run(&self, root: &Ancestor, process: &Ancestor) -> bool {
        let checkout = |it: &Ancestor| self.registry.runs.get(&it.run?)?.checkout.as_ref();
        checkout(root).zip(checkout(process)).is_some_and(|(outer, inner)| outer != inner)
    }

    fn is_untouchable(&self, process: &Ancestor) -> bool {
        process.is_reaper()
            || process.is_sandbox
            || process.is_host
            || process.is_agent(self.registry)
            || process.name == "berthd"
    }
}

/// `vite --open` may have started the person's browser, and any command the daemon.
fn is_bystander(process: &Ancestor) -> bool {
    berth_programs::kinds::BROWSERS.contains(&process.name) || process.name == "berthd"
}

/// Whether two processes run in one checkout or, outside any, in one directory.
fn is_beside(a: &Location, b: &Location) -> bool {
    match (&a.checkout, &b.checkout) {
        (Some(a), Some(b)) => a.id == b.id,
        (None, None) => a.cwd.is_some() && a.cwd == b.cwd,
        _ => false,
    }
}

/// Whether the script that a launcher runs belongs to the server's own project.
fn is_own_file(file: &str, location: &Location) -> bool {
    let root =
        location.checkout.as_ref().map(|checkout| &*checkout.root).or(location.cwd.as_deref());
    let file = Path::new(file);
    (file.is_relative() && !file.starts_with("..")) || root.is_some_and(|it| file.starts_with(it))
}
