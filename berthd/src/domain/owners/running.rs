//! The commands that `berth run` started: which processes are theirs, and whose they are.
//!
//! A process is a run's only by proof. It descends from the run's own process, or it has lost its
//! parent and still carries both the run's mark and the markers of the run's owner.

use std::collections::{BTreeSet, HashMap};

use berth_proto::Port;
use berth_proto::ops::{RunPort, WhichCommands};
use berth_proto::records::{CommandDetail, CommandRecord};
use jiff::SignedDuration;

use super::commands::Command;
use crate::domain::draft::Draft;
use crate::domain::facts::{Ancestor, Lineage, Listener, Presence};
use crate::domain::identity::{Caller, Provenance};
use crate::domain::registry::{Allotment, Checkout, Owner, ProcessId, Run};
use crate::domain::world::World;

/// A command that forks into the background binds its port within this time of its run.
const KEPT_MILLIS: u64 = 60_000;
/// How long a detached command and its log are kept after its end.
pub const LOG_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The ports on which each process listens.
type Listening = HashMap<ProcessId, Vec<Port>>;

impl<'a> World<'a> {
    /// The run that a process belongs to, unless an agent or a shared host lies between them.
    pub(super) fn run_of(&self, lineage: &Lineage) -> Option<&'a Run> {
        let runs = &self.registry.runs;
        let own = lineage.below_host().iter().take_while(|it| !it.is_agent(self.registry));
        let marked = own.clone().find_map(|it| runs.get(&it.run?))?;
        let is_descendant = own.clone().any(|it| it.id == marked.process);
        (is_descendant || self.has_markers_of(lineage, &marked.owner)).then_some(marked)
    }

    /// A mark alone proves nothing, since it also passes through shared hosts and inner agents.
    fn has_markers_of(&self, lineage: &Lineage, owner: &Owner) -> bool {
        match (lineage.provenance(self.registry), owner) {
            (Provenance::Proven(Owner::Agent(own)), Owner::Agent(runs)) if own.is_anonymous() => {
                own.tool == runs.tool
            }
            (Provenance::Proven(own), _) => self.registry.same_owner(&own, owner),
            _ => false,
        }
    }

    /// Every process of a run that berth may name. None once the last of them has ended.
    pub(super) fn processes_of(&self, run: &Run) -> Option<Command> {
        if run.ended.is_some() {
            return None;
        }
        let own = self.probe.is_running(run.process).then(|| self.probe.describe(run.process));
        let is_runs = |orphan: &&Ancestor| {
            let checkout =
                || self.probe.location(orphan.id).checkout.filter(|it| self.is_allotted(it));
            orphan.run == Some(run.id)
                && orphan.id != run.process
                && self.has_markers_of(&self.probe.lineage(orphan.id), &run.owner)
                && checkout().is_none_or(|checkout| Some(&checkout.id) == run.checkout.as_ref())
        };
        // An orphan is always given to one of its ancestors.
        let adopted = Vec::from_iter(run.above.iter().map(|pid| self.probe.marked_children(*pid)));
        let orphans = adopted.iter().flat_map(|it| it.iter()).filter(is_runs).cloned();
        let erased = if own.is_none() { self.unmarked_servers(run) } else { Vec::new() };
        let tops = own.flatten().into_iter().chain(orphans).chain(erased);
        let tops = tops.filter(|it| self.is_stoppable(it));
        let processes = Vec::from_iter(tops.flat_map(|top| self.family(&top).0));
        Some(Command { root: processes.first()?.id, processes })
    }

    /// The servers on a run's leases that went into the background and erased their environment,
    /// as Redis and nginx do.
    fn unmarked_servers(&self, run: &Run) -> Vec<Ancestor> {
        let allotment = run.checkout.as_ref().and_then(|id| self.registry.allotments.get(id));
        let leases = allotment.into_iter().flat_map(|allotment| self.leases_of(allotment));
        let leases = leases.filter(|lease| lease.process == Some(run.process));
        let listeners = leases.flat_map(|lease| self.probe.listeners(lease.port).to_vec());
        let own = listeners.filter(|it| {
            self.provenance(it) == Provenance::Hidden
                && self.owner_of(it).as_ref() == Some(&run.owner)
        });
        let mut servers = Vec::from_iter(own.filter_map(|it| it.lineage()?.0.first().cloned()));
        servers.dedup_by_key(|it| it.id);
        servers
    }

    fn is_allotted(&self, checkout: &Checkout) -> bool {
        self.registry.allotments.get(&checkout.id).is_some()
    }

    /// Whose a run is: its adopter's, else its starter's.
    fn owner_of_run(&self, run: &'a Run, command: Option<&Command>) -> &'a Owner {
        let adoptions = self.registry.leases.adopted().filter(|lease| {
            lease.process.zip(command).is_some_and(|(root, command)| command.includes(root))
        });
        adoptions.max_by_key(|lease| lease.created).map_or(&run.owner, |lease| &lease.owner)
    }

    /// The agent whose run this is, and whether it is still there.
    pub(super) fn agent_of_run(
        &self,
        run: &'a Run,
        command: &Command,
    ) -> Option<(&'a Owner, bool)> {
        let owner = Some(self.owner_of_run(run, Some(command))).filter(|it| it.is_known_agent())?;
        Some((owner, self.is_alive(owner, run.started)))
    }

    /// Whether a run has outlived its agent or its checkout. A shared stack is meant to.
    fn is_run_left_behind(&self, run: &'a Run, command: &Command) -> bool {
        let has_lost_agent = self.agent_of_run(run, command).is_some_and(|(_, lives)| !lives);
        (has_lost_agent && !self.runs_shared_stack(command)) || self.has_lost_checkout(run, command)
    }

    fn runs_shared_stack(&self, command: &Command) -> bool {
        let mut shared = self.policy.shared.values().flat_map(|stack| stack.ports.values());
        shared.any(|port| self.users_of(*port).iter().any(|it| command.listens_as(it)))
    }

    fn has_lost_checkout(&self, run: &Run, command: &Command) -> bool {
        let Some(checkout) = &run.checkout else { return false };
        let places = || command.processes.iter().map(|it| self.probe.location(it.id));
        let is_deleted = || places().any(|place| place.deleted);
        match self
            .registry
            .allotments
            .get(checkout)
            .map(|allotment| self.probe.presence(&allotment.checkout))
        {
            Some(Presence::Dropped) => true,
            Some(Presence::At(_) | Presence::Unknown) => false,
            // A checkout that was moved has taken its processes along.
            Some(Presence::Missing | Presence::Displaced) => is_deleted(),
            // Its slot was pruned, which happens only to a checkout that is gone.
            None => {
                places().all(|it| it.deleted || it.checkout.is_none_or(|it| it.id != *checkout))
            }
        }
    }

    /// Every command that still runs. Sizes and pids change all the time, so only those of a
    /// command that someone may want to stop are given, and only `in_detail`.
    pub fn running_commands(&self, caller: &Caller, in_detail: bool) -> Vec<CommandRecord> {
        let running = self.registry.runs.iter().filter_map(|it| Some((it, self.processes_of(it)?)));
        let mut running = Vec::from_iter(running);
        running.sort_by_key(|(run, _)| run.process.started);
        let ports = (!running.is_empty()).then(|| self.probe.bound().iter().copied());
        let listening = self.ports_by_process(ports.into_iter().flatten());
        let records = running.iter().map(|(run, command)| {
            let mut record = self.command_record(caller, run, Some(command), &listening);
            if in_detail && (record.left_behind || (record.mine && !caller.is_human())) {
                record.command = self.detail_for(caller, command);
            }
            record
        });
        records.collect()
    }

    /// Whether a command may be running in the caller's checkout. No process is read.
    pub fn has_runs(&self, caller: &Caller) -> bool {
        let here = caller.checkout.as_ref().map(|checkout| &checkout.id);
        self.registry.runs.iter().any(|it| it.ended.is_none() && it.checkout.as_ref() == here)
    }

    /// The commands that the caller asks for, oldest first and in full detail.
    pub fn commands(&self, caller: &Caller, which: &WhichCommands) -> Vec<CommandRecord> {
        let is_wanted = |run: &&Run| match which {
            WhichCommands::Here => match &caller.checkout {
                Some(checkout) => run.checkout.as_ref() == Some(&checkout.id),
                None => run.cwd.as_deref() == caller.directory.as_deref(),
            },
            WhichCommands::Id(id) => run.id == *id,
            WhichCommands::Same { command, port } => run.is_same(caller, command, port),
        };
        let mut runs = Vec::from_iter(self.registry.runs.iter().filter(is_wanted));
        runs.sort_by_key(|run| run.started);
        let found = Vec::from_iter(runs.into_iter().map(|run| (run, self.processes_of(run))));
        let running = || found.iter().filter(|(_, command)| command.is_some());
        let mut ports = BTreeSet::new();
        if running().next().is_some() {
            let allotment = caller
                .checkout
                .as_ref()
                .and_then(|checkout| self.registry.allotments.get(&checkout.id));
            ports = caller.checkout.as_ref().map_or_else(
                || self.probe.bound().clone(),
                |checkout| self.probe.bound_from(checkout),
            );
            ports.extend(allotment.into_iter().flat_map(|it| self.leases_of(it)).map(|it| it.port));
            ports.extend(running().filter_map(|(run, _)| run.port));
        }
        let listening = self.ports_by_process(ports.into_iter());
        let records = found.iter().filter(|(run, it)| it.is_some() || run.log.is_some());
        let records = records.map(|(run, command)| CommandRecord {
            command: command.as_ref().and_then(|it| self.detail_for(caller, it)),
            ..self.command_record(caller, run, command.as_ref(), &listening)
        });
        records.collect()
    }

    /// None if the caller is part of the command, or could not signal it.
    fn detail_for(&self, caller: &Caller, command: &Command) -> Option<CommandDetail> {
        let is_enclosed = || self.probe.lineage(command.root).0.iter().any(|it| it.is_sandbox);
        let is_out_of_reach = !caller.is_human() && is_enclosed();
        (!is_out_of_reach && !self.runs_caller(caller, command))
            .then(|| self.command_detail(command))
    }

    pub(super) fn runs_caller(&self, caller: &Caller, command: &Command) -> bool {
        self.lineage_of(caller).0.iter().any(|it| command.includes(it.id))
    }

    /// A helper's ephemeral port is left out, because nobody is meant to call it.
    fn ports_by_process(&self, ports: impl Iterator<Item = Port>) -> Listening {
        let mut listening = Listening::new();
        let is_meant =
            |it: &Port| !self.policy.ephemeral.contains(*it) || self.lease(*it).is_some();
        for port in ports.filter(is_meant) {
            for (process, _) in self.probe.listeners(port).iter().flat_map(|it| it.source.process())
            {
                listening.entry(process).or_default().push(port);
            }
        }
        listening
    }

    fn url_of(&self, port: Port) -> Option<String> {
        self.outline(&Caller::OPERATOR, port).url
    }

    fn command_record(
        &self,
        caller: &Caller,
        run: &'a Run,
        command: Option<&Command>,
        listening: &Listening,
    ) -> CommandRecord {
        let processes = command.into_iter().flat_map(|it| &it.processes);
        let ports = processes.filter_map(|it| listening.get(&it.id)).flatten().copied();
        let mut ports = Vec::from_iter(ports.collect::<BTreeSet<Port>>());
        // The server of the command's own role comes first.
        ports.sort_by_key(|port| Some(*port) != run.port);
        let allotment = run.checkout.as_ref().and_then(|id| self.registry.allotments.get(id));
        let owner = self.owner_of_run(run, command);
        let has_lost_checkout = command.is_some_and(|it| self.has_lost_checkout(run, it));
        let checkout = run.checkout.as_ref().filter(|_| !has_lost_checkout);
        let text = |path: &std::path::Path| path.to_string_lossy().into_owned();
        CommandRecord {
            id: run.id,
            name: run.name.clone(),
            pid: command.map(|it| it.root.pid),
            is_forked: command.is_some_and(|it| it.root != run.process),
            started: run.started,
            cwd: run.cwd.as_deref().map(text),
            project: allotment
                .and_then(|allotment| self.project_name(&allotment.checkout))
                .cloned(),
            checkout: allotment
                .map(|it| &it.checkout.root)
                .or(run.root.as_ref())
                .map(|it| text(it)),
            checkout_id: run.checkout.as_ref().map(ToString::to_string),
            role: run.role.clone(),
            mine: owner.agent().is_none_or(|it| !it.is_anonymous())
                && self.is_callers(caller, owner, checkout),
            owner: owner.record(),
            left_behind: command.is_some_and(|it| self.is_run_left_behind(run, it)),
            urls: ports.iter().filter_map(|port| self.url_of(*port)).collect(),
            ports,
            log: run.log.as_deref().map(text),
            command: None,
        }
    }

    /// The command that was to serve `port`, if it has ended and nothing else is about to.
    pub fn failed_run(
        &self,
        caller: &Caller,
        allotment: &Allotment,
        port: Port,
    ) -> Option<CommandRecord> {
        let here = self
            .registry
            .runs
            .iter()
            .filter(|it| it.checkout.as_ref() == Some(&allotment.checkout.id));
        let is_roles = self.assignment(port).allotment().is_some();
        // Any command may bind a number that has no role, but an earlier one is no sign of it.
        let is_beside_caller = |run: &Run| {
            caller.process.is_some_and(|it| run.process.started.millis + 1000 >= it.started.millis)
        };
        let is_for_port = |run: &&Run| match is_roles {
            true => run.port == Some(port),
            false => run.port.is_some() && (run.log.is_some() || is_beside_caller(run)),
        };
        let is_recent = |run: &&Run| run.ended.is_none_or(|it| self.age(it).as_mins() < 10);
        let candidates = here.clone().filter(is_for_port).filter(is_recent);
        let last = candidates.max_by_key(|it| (it.process.started, it.process.pid))?;
        // One command may start the servers of several roles.
        let mut hopeful = here.filter(|it| match it.is_typed {
            true => it.port == Some(port),
            false => !last.is_typed || it.started > last.started,
        });
        if hopeful.any(|it| self.processes_of(it).is_some())
            || self.is_busy(caller, allotment, last)
        {
            return None;
        }
        Some(self.command_record(caller, last, None, &Listening::new()))
    }

    /// Whether something that no run accounts for has started in the checkout since shortly before
    /// `run`, as pm2's server has, or one in a hooked shell.
    fn is_busy(&self, caller: &Caller, allotment: &Allotment, run: &Run) -> bool {
        let (mut since, callers) = (run.process.started, self.lineage_of(caller));
        since.millis = since.millis.saturating_sub(KEPT_MILLIS / 2);
        self.probe.started_since(since).into_iter().any(|id| {
            let is_here =
                self.probe.location(id).checkout.is_some_and(|it| it.id == allotment.checkout.id);
            if !is_here || callers.includes(id) {
                return false;
            }
            let lineage = self.probe.lineage(id);
            let parent = |it: &Lineage| it.0.get(1).map(|parent| parent.id);
            let reads_caller = parent(&lineage) == parent(callers)
                && caller.process.is_some_and(|it| (id.started, id.pid) > (it.started, it.pid));
            let may_serve = |it: &Ancestor| it.name != "berth" && self.is_stoppable(it);
            let is_accounted_for = || self.run_of(&lineage).is_some_and(|it| it.id != run.id);
            lineage.0.first().is_some_and(may_serve) && !reads_caller && !is_accounted_for()
        })
    }
}

impl Command {
    pub fn listens_as(&self, listener: &Listener) -> bool {
        listener.source.process().is_some_and(|(id, _)| self.includes(id))
    }
}

impl Run {
    /// Whether the caller asks for this very command again, in the same directory.
    fn is_same(&self, caller: &Caller, command: &str, port: &RunPort) -> bool {
        let has_same_port = match port {
            RunPort::Default | RunPort::NoClaim => !self.is_typed,
            RunPort::Role(role) => self.role.as_ref() == Some(role),
            RunPort::Dynamic => self.is_typed && self.role.is_none(),
        };
        // A new worktree may be at the path of a removed one.
        let is_here = self.checkout.is_none()
            || self.checkout.as_ref() == caller.checkout.as_ref().map(|checkout| &checkout.id);
        self.command == command
            && self.cwd.as_deref() == caller.directory.as_deref()
            && has_same_port
            && is_here
    }
}

impl Draft<'_> {
    /// Forgets the runs that have ended. A detached one is kept for as long as its log.
    pub fn forget_runs(&mut self) {
        let (now, before) = (self.probe.uptime(), self.registry.clone());
        let world = World::new(&self.policy, &before, self.probe);
        for run in before.runs.iter() {
            let started = run.process.started;
            let is_recent = now.boot == started.boot && now.millis < started.millis + KEPT_MILLIS;
            let has_lease = || before.leases.has_command(run.process);
            let is_in_use = || {
                self.probe.is_running(run.process)
                    || has_lease()
                    || world.processes_of(run).is_some()
            };
            match run.ended {
                Some(ended) if world.age(ended) < LOG_LIFE => {}
                None if is_recent || is_in_use() => {}
                None if run.log.is_some() => {
                    self.registry.runs.put(Run { ended: Some(self.probe.now()), ..run.clone() });
                }
                _ => self.registry.runs.remove(&run.id),
            }
        }
    }
}
