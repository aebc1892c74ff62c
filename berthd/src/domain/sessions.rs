//! Agent sessions: which are one agent, and which are alive.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::draft::Draft;
use super::identity::Caller;
use super::registry::{Agent, Owner, ProcessId, Registry, Session};
use super::world::World;

/// How far `seen` may lag, so that a busy agent's reads do not each write to disk.
const SEEN_PRECISION: SignedDuration = SignedDuration::from_mins(10);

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
    fn sessions_of<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a Session> {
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
            (.., Some(a), Some(b)) => a == b,
            (None, None, None, None) => a.tool == b.tool,
            _ => false,
        }
    }
}

impl World<'_> {
    /// Whether the agent's latest process runs, or none if its process is unknown.
    pub fn process_lives(&self, agent: &Agent) -> Option<bool> {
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
    pub fn is_alive(&self, owner: &Owner, active: Timestamp) -> bool {
        let Owner::Agent(agent) = owner else { return true };
        self.process_lives(agent).unwrap_or_else(|| {
            let ended = self.registry.latest_session(agent).is_some_and(|session| session.ended);
            !ended && self.age(self.last_heard(owner, active)) <= self.policy.ttl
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
    pub(super) fn revive(&mut self, caller: &Caller) {
        if let Some(session) = self.session_of(caller) {
            self.registry.sessions.put(Session { ended: false, ..session });
        }
    }

    /// Records what the session-start hook reports. A new id from an agent process that had
    /// another is the same agent.
    pub fn start_session(&mut self, caller: &Caller) {
        let Some(mut session) = self.session_of(caller) else { return };
        session.ended = false;
        let Some(process) = session.process else { return self.registry.sessions.put(session) };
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
            checkout: caller.site.as_ref().map(|site| site.id.clone()),
        })
    }
}
