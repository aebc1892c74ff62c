//! The agents in a report, each with what it holds.

use std::collections::{BTreeSet, HashMap, HashSet};

use berth_proto::Port;
use berth_proto::records;
use berth_proto::records::Liveness;
use jiff::Timestamp;

use crate::domain::registry::{Agent, CheckoutId, Owner, Session};
use crate::domain::world::World;
use crate::domain::world::text;

/// An agent, with what it holds.
struct Holdings {
    agent: Agent,
    active: Timestamp,
    cwd: Option<String>,
    checkout: Option<CheckoutId>,
    leases: Vec<Port>,
    listening: Vec<Port>,
}

impl World<'_> {
    /// Agents that are alive or hold something. Joined ids are one, under the latest.
    pub fn sessions(&self) -> Vec<records::Session> {
        self.probe.survey();
        let mut present: Vec<Holdings> = Vec::new();
        let mut by_group: HashMap<String, usize> = HashMap::new();
        let mut without_id: Vec<usize> = Vec::new();
        let mut note = |new: Holdings| {
            let group = new.agent.session.as_ref().map(|id| self.registry.group_of(id));
            let is_same = |index: &usize| {
                let known = &present[*index];
                self.registry.same_agent(&known.agent, &new.agent)
                    && (!new.agent.is_anonymous() || known.checkout == new.checkout)
            };
            // Two agents that have ids are the same only if they are of one group.
            let compare = || match group {
                Some(_) => without_id.iter().copied().find(is_same),
                None => (0..present.len()).find(is_same),
            };
            let index = group.and_then(|group| by_group.get(group).copied()).or_else(compare);
            by_group.extend(group.map(|group| (group.clone(), index.unwrap_or(present.len()))));
            match index.and_then(|index| present.get_mut(index)) {
                Some(known) => {
                    known.leases.extend(new.leases);
                    known.listening.extend(new.listening);
                    known.agent.process = known.agent.process.or(new.agent.process);
                }
                None => {
                    without_id.extend(group.is_none().then_some(present.len()));
                    present.push(new);
                }
            }
        };
        let mut recorded = self.notable_sessions();
        recorded.sort_by_key(|it| std::cmp::Reverse((it.hook_order, it.seen)));
        for it in recorded {
            let agent =
                Agent { tool: it.tool.clone(), session: Some(it.id.clone()), process: it.process };
            note(Holdings::new(agent, it.seen, it.cwd.as_deref(), it.checkout.as_ref()));
        }
        for it in self.leases() {
            let Some(agent) = it.owner.agent() else { continue };
            let new =
                Holdings::new(agent.clone(), it.created, it.cwd.as_deref(), it.checkout.as_ref());
            note(Holdings { leases: vec![it.port], ..new });
        }
        for port in self.probe.bound() {
            for it in self.probe.listeners(*port).iter() {
                let Some(Owner::Agent(agent)) = self.owner_of(it) else { continue };
                // Each Codex terminal listens for itself, beside the session that it shows.
                let is_own = it.source.process().is_some_and(|(id, _)| Some(id) == agent.process);
                if is_own && agent.session.is_none() && agent.shares_process() {
                    continue;
                }
                let checkout = it.location.checkout.as_ref().map(|checkout| &checkout.id);
                let new =
                    Holdings::new(agent, self.start_time(it), it.location.cwd.as_deref(), checkout);
                note(Holdings { listening: vec![*port], ..new });
            }
        }
        let mut sessions: Vec<_> = present.into_iter().map(|it| self.session_record(it)).collect();
        sessions.retain(|it| it.alive || !it.leases.is_empty() || !it.listening.is_empty());
        sessions.sort_by(|a, b| (&a.tool, &a.id, a.pid).cmp(&(&b.tool, &b.id, b.pid)));
        sessions
    }

    /// The records of the agents that may be alive or hold something. A busy day leaves thousands
    /// of others, which are passed over without a look at each.
    fn notable_sessions(&self) -> Vec<&Session> {
        let sessions = &self.registry.sessions;
        let listeners = self.probe.bound().iter().map(|port| self.probe.listeners(*port));
        let starters =
            listeners.flat_map(|all| Vec::from_iter(all.iter().filter_map(|it| self.owner_of(it))));
        let owners: Vec<Owner> = self.leases().map(|it| it.owner.clone()).chain(starters).collect();
        let holders = owners.iter().filter_map(Owner::agent);

        let running = sessions.processes().filter(|process| self.probe.is_running(*process));
        let processes: HashSet<_> =
            running.chain(holders.clone().filter_map(|it| it.process)).collect();
        let by_process = processes.into_iter().flat_map(|process| sessions.of_process(process));
        let by_id = holders.filter_map(|agent| sessions.get(agent.session.as_ref()?));
        let unended =
            sessions.unended_without_process().filter(|it| self.age(it.seen) <= self.policy.ttl);
        let groups: BTreeSet<_> =
            by_process.chain(by_id).chain(unended).map(|it| &it.group).collect();
        groups.into_iter().flat_map(|group| sessions.of_group(group)).collect()
    }

    fn session_record(&self, mut it: Holdings) -> records::Session {
        let allotment =
            it.checkout.as_ref().and_then(|checkout| self.registry.allotments.get(checkout));
        it.listening.dedup();
        let liveness = self.liveness(&Owner::Agent(it.agent.clone()), it.active);
        // An agent that berth knows only from a server's markers may have ended long ago.
        let is_heard = self.registry.latest_session(&it.agent).is_some() || !it.leases.is_empty();
        let ids = self.registry.sessions_of(&it.agent).map(|session| session.id.clone());
        records::Session {
            id: it.agent.session.clone(),
            tool: it.agent.tool.clone(),
            pid: it.agent.process.map(|process| process.pid),
            alive: liveness == Liveness::Running || (liveness == Liveness::Unknown && is_heard),
            project: allotment
                .and_then(|allotment| self.project_name(&allotment.checkout))
                .cloned(),
            worktree: allotment.and_then(|allotment| self.slot(allotment)),
            cwd: it.cwd,
            leases: it.leases,
            listening: it.listening,
            liveness,
            earlier_ids: ids.filter(|id| it.agent.session.as_ref() != Some(id)).collect(),
            checkout: allotment.map(|allotment| text(&allotment.checkout.root)),
            checkout_id: it.checkout.map(|id| id.to_string()),
        }
    }
}

impl Holdings {
    fn new(
        agent: Agent,
        active: Timestamp,
        cwd: Option<&std::path::Path>,
        checkout: Option<&CheckoutId>,
    ) -> Self {
        let (cwd, checkout) = (cwd.map(text), checkout.cloned());
        Self { agent, active, cwd, checkout, leases: Vec::new(), listening: Vec::new() }
    }
}
