//! Agent sessions: which are one agent, and which are alive.

use std::collections::BTreeSet;

use berth_programs::agents;
use berth_proto::records::Liveness;
use jiff::{SignedDuration, Timestamp};

use crate::domain::draft::Draft;
use crate::domain::facts::Lineage;
use crate::domain::identity::Caller;
use crate::domain::registry::{Agent, Lease, Owner, ProcessId, Registry, Session};
use crate::domain::world::World;

/// How far `seen` may lag, so that a busy agent's reads do not each write to disk.
const SEEN_PRECISION: SignedDuration = SignedDuration::from_mins(10);

impl Agent {
    /// Whether nothing but its tool is known, so that it may be any of that tool's sessions.
    pub fn is_anonymous(&self) -> bool {
        self.session.is_none() && self.process.is_none()
    }

    /// Whether its process may be running other people's sessions too.
    pub fn shares_process(&self) -> bool {
        agents::Agent::of_tool(&self.tool).profile().shares_process
    }
}

impl Registry {
    /// The session that the session-start hook last reported for an agent process.
    pub fn hooked_session(&self, process: ProcessId) -> Option<&Session> {
        let hooked = self.sessions.of_process(process).filter(|it| it.hook_order.is_some());
        hooked.max_by_key(|session| session.hook_order)
    }

    pub fn group_of<'a>(&'a self, id: &'a String) -> &'a String {
        self.sessions.get(id).map_or(id, |session| &session.group)
    }

    /// The records of every id that is joined to the agent's.
    pub(super) fn sessions_of<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a Session> {
        let group = agent.session.as_ref().map(|id| self.group_of(id));
        group.into_iter().flat_map(|group| self.sessions.of_group(group))
    }

    pub fn latest_session<'a>(&'a self, agent: &'a Agent) -> Option<&'a Session> {
        self.sessions_of(agent).max_by_key(|session| (session.seen, session.hook_order))
    }

    pub fn same_owner(&self, a: &Owner, b: &Owner) -> bool {
        match (a, b) {
            (Owner::Human, Owner::Human) => true,
            (Owner::Agent(a), Owner::Agent(b)) => self.same_agent(a, b),
            _ => false,
        }
    }

    pub fn same_agent(&self, a: &Agent, b: &Agent) -> bool {
        match (&a.session, &b.session, a.process, b.process) {
            (Some(a), Some(b), ..) => self.group_of(a) == self.group_of(b),
            (Some(_), None, ..) | (None, Some(_), ..) if a.shares_process() => false,
            (.., Some(a), Some(b)) => a == b,
            (None, None, None, None) => a.tool == b.tool,
            _ => false,
        }
    }
}

impl World<'_> {
    /// Whether the agent runs in its latest process, or none if its process is unknown.
    pub fn process_lives(&self, agent: &Agent) -> Option<bool> {
        // A shared process outlives its sessions.
        if self.has_ended(agent) && agent.shares_process() {
            return Some(false);
        }
        let recorded = self.registry.sessions_of(agent).filter_map(|session| session.process);
        let boot = self.probe.uptime().boot;
        let known = agent.process.into_iter().chain(recorded);
        let latest = known.max_by_key(|it| (it.started.boot == boot, it.started.millis, it.pid))?;
        // macOS stamps processes with the date, which can be set back. The hooks' order cannot.
        let hooked = self.registry.sessions_of(agent).filter(|it| it.hook_order.is_some());
        let last_hooked = || hooked.max_by_key(|it| it.hook_order)?.process;
        Some(
            self.probe.is_running(latest)
                || last_hooked().is_some_and(|it| self.probe.is_running(it)),
        )
    }

    /// `active` is a time at which the owner is known to have acted.
    pub fn liveness(&self, owner: &Owner, active: Timestamp) -> Liveness {
        let Owner::Agent(agent) = owner else { return Liveness::Running };
        let is_silent = || self.age(self.last_heard(owner, active)) > self.policy.ttl;
        match self.process_lives(agent) {
            Some(true) => Liveness::Running,
            None if !self.has_ended(agent) && !is_silent() => Liveness::Unknown,
            _ => Liveness::Ended,
        }
    }

    /// Whether the owner must be treated as running, which it must in doubt.
    pub fn is_alive(&self, owner: &Owner, active: Timestamp) -> bool {
        self.liveness(owner, active) != Liveness::Ended
    }

    fn has_ended(&self, agent: &Agent) -> bool {
        self.registry.latest_session(agent).is_some_and(|session| session.ended)
    }

    /// Whether the caller's session was last told the ports of the checkout that it is in.
    pub fn is_briefed(&self, caller: &Caller) -> bool {
        let id = caller.owner.agent().and_then(|agent| agent.session.as_ref());
        let session = id.and_then(|id| self.registry.sessions.get(id));
        session.is_some_and(|it| {
            it.briefed.as_ref() == caller.checkout.as_ref().map(|checkout| &checkout.id)
        })
    }

    pub fn last_heard(&self, owner: &Owner, active: Timestamp) -> Timestamp {
        let latest = owner.agent().and_then(|agent| self.registry.latest_session(agent));
        latest.map_or(active, |session| session.seen.max(active))
    }

    /// Whether a request from `caller` says something new about a session on record.
    pub fn has_news_of(&self, caller: &Caller) -> bool {
        let Some(agent) = caller.owner.agent() else { return false };
        agent.session.as_ref().and_then(|id| self.registry.sessions.get(id)).is_some_and(
            |session| {
                self.is_due(session)
                    || self.latest_process(agent, session.process) != session.process
            },
        )
    }

    fn is_due(&self, session: &Session) -> bool {
        self.age(session.seen).abs() >= SEEN_PRECISION.min(self.policy.ttl / 10)
    }

    /// A leftover background job may still name an agent process that a later one replaced.
    fn latest_process(&self, agent: &Agent, recorded: Option<ProcessId>) -> Option<ProcessId> {
        match (agent.process, recorded) {
            (Some(new), Some(old)) if new == old => recorded,
            (Some(new), Some(old)) if self.probe.is_running(new) => {
                let replaces = new.started.follows(old.started) || !self.probe.is_running(old);
                Some(if replaces { new } else { old })
            }
            (new, old) => old.or(new),
        }
    }
}

impl Draft<'_> {
    /// Notes that the caller's session is at work.
    pub fn hear_from(&mut self, caller: &Caller) {
        if let Some(session) = self.session_of(caller) {
            self.registry.sessions.put(session);
        }
    }

    /// Like [`Draft::hear_from`], and undoes an end: a session that claims has been resumed.
    pub fn revive(&mut self, caller: &Caller) {
        if let Some(session) = self.session_of(caller) {
            self.registry.sessions.put(Session { ended: false, ..session });
        }
    }

    /// Records what the session-start hook reports. A new id from an agent process that had
    /// another is the same agent, unless that process runs several sessions at once.
    pub fn start_session(&mut self, caller: &Caller) {
        let Some(mut session) = self.session_of(caller) else { return };
        session.ended = false;
        session.briefed = session.checkout.clone();
        let is_alone = caller.owner.agent().is_some_and(|agent| !agent.shares_process());
        let Some(process) = session.process.filter(|_| is_alone) else {
            return self.registry.sessions.put(session);
        };
        let current = self.registry.hooked_session(process).is_some_and(|it| it.id == session.id);
        if !current {
            let sessions = self.registry.sessions.clone();
            let siblings = || sessions.of_process(process);
            let own = std::mem::take(&mut session.group);
            session.group = siblings().next().map_or(&own, |first| &first.group).clone();
            let groups: BTreeSet<&String> = siblings().map(|it| &it.group).chain([&own]).collect();
            let mut last = None;
            for joined in groups.into_iter().flat_map(|group| sessions.of_group(group)) {
                last = last.max(joined.hook_order);
                if joined.group != session.group {
                    let group = session.group.clone();
                    self.registry.sessions.put(Session { group, ..joined.clone() });
                }
            }
            session.hook_order = Some(last.map_or(0, |last| last + 1));
            session.seen = self.probe.now();
        }
        self.registry.sessions.put(session);
    }

    pub fn end_session(&mut self, caller: &Caller) {
        if let Some(session) = self.session_of(caller) {
            self.registry.sessions.put(Session { ended: true, seen: self.probe.now(), ..session });
        }
    }

    pub fn forget_briefing(&mut self, caller: &Caller) {
        if let Some(session) = self.session_of(caller) {
            self.registry.sessions.put(Session { briefed: None, ..session });
        }
    }

    /// Makes these processes the caller's, with the leases that they took. The pids came from a
    /// command's output, so each must also carry the agent's markers, and be nobody else's.
    pub fn take_jobs(&mut self, caller: &Caller, jobs: &[Lineage]) {
        let Some(mut session) = self.session_of(caller) else { return };
        let is_unclaimed = |agent: &Agent| agent.is_anonymous() && agent.tool == session.tool;
        let jobs =
            jobs.iter().filter(|it| it.agent(&self.registry).is_some_and(|it| is_unclaimed(&it)));
        let jobs: Vec<ProcessId> = jobs.filter_map(|it| Some(it.0.first()?.id)).collect();
        let is_of_job = |command| jobs.iter().any(|job| self.probe.lineage(command).includes(*job));
        let leases = self.registry.leases.iter().filter(|lease| {
            lease.owner.agent().is_some_and(is_unclaimed) && lease.process.is_some_and(is_of_job)
        });
        for lease in leases.cloned().collect::<Vec<_>>() {
            self.registry.leases.put(Lease { owner: caller.owner.clone(), ..lease });
        }
        session.jobs.retain(|job| self.probe.is_running(*job));
        session.jobs.extend(jobs);
        self.registry.sessions.put(session);
    }

    /// The caller's session record, brought up to date.
    fn session_of(&self, caller: &Caller) -> Option<Session> {
        let (world, agent) = (self.world(), caller.owner.agent()?);
        let id = agent.session.as_ref()?;
        let known = self.registry.sessions.get(id);
        let process = world.latest_process(agent, known.and_then(|known| known.process));
        let unchanged = known.filter(|known| known.process == process);
        Some(Session {
            id: id.clone(),
            tool: agent.tool.clone(),
            group: self.registry.group_of(id).clone(),
            process,
            hook_order: unchanged.and_then(|known| known.hook_order),
            seen: unchanged.filter(|it| !world.is_due(it)).map_or(self.probe.now(), |it| it.seen),
            ended: unchanged.is_some_and(|known| known.ended),
            cwd: caller.directory.as_deref().map(Into::into),
            checkout: caller.checkout.as_ref().map(|checkout| checkout.id.clone()),
            briefed: known.and_then(|known| known.briefed.clone()),
            jobs: known.map(|known| known.jobs.clone()).unwrap_or_default(),
        })
    }
}
