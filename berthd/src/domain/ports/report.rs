//! Answers about many ports at once.

use std::collections::{BTreeMap, BTreeSet};

use berth_proto::ops::Ls;
use berth_proto::records::{Containers, Kind, PortRecord, Protocol, Report, State, Summary};
use berth_proto::text::list;
use berth_proto::{Error, Name, Port, Result, wire};

use crate::domain::facts::{Lineage, Listener, is_from};
use crate::domain::identity::Caller;
use crate::domain::world::World;

impl World<'_> {
    pub fn report(&self, caller: &Caller, warnings: Vec<String>, containers: Containers) -> Report {
        let mut report = self.report_of_ports(caller, warnings, containers);
        report.commands = self.running_commands(caller, true);
        report.ports = report.ports.into_iter().map(|it| self.complete(caller, it)).collect();
        report
    }

    /// The report with only the [outline](World::outline) of each port.
    pub fn report_outline(
        &self,
        caller: &Caller,
        warnings: Vec<String>,
        containers: Containers,
    ) -> Report {
        let report = self.report_of_ports(caller, warnings, containers);
        Report { commands: self.running_commands(caller, false), ..report }
    }

    fn report_of_ports(
        &self,
        caller: &Caller,
        mut warnings: Vec<String>,
        containers: Containers,
    ) -> Report {
        let sessions = self.sessions();
        warnings.extend(self.policy.projects.iter().filter_map(|it| self.slot_warning(it)));
        let mut ports = self.outlines(caller, self.known_ports());
        ports.retain(|record| !self.is_ignorable(record));
        let mut by_state = BTreeMap::new();
        for record in &ports {
            *by_state.entry(record.state).or_default() += 1;
        }
        Report {
            version: wire::version().into(),
            generated_at: self.probe.now(),
            summary: Summary {
                ports: ports.len(),
                attention: ports.iter().filter(|record| record.attention).count(),
                live_sessions: sessions.iter().filter(|session| session.alive).count(),
                by_state,
            },
            ports,
            sessions,
            commands: Vec::new(),
            warnings,
            containers,
        }
    }

    /// By project, worktree and port; then shared stacks; then the rest.
    pub fn list(&self, caller: &Caller, filter: &Ls) -> Result<Vec<PortRecord>> {
        self.require_project(filter.project.as_ref())?;
        let ports = if filter.here { self.ports_here(caller) } else { self.known_ports() };
        let mut records = self.outlines(caller, ports);
        records.retain(|record| {
            let in_project = |name| {
                record.project.as_ref() == Some(name)
                    || record.holders().any(|holder| holder.project.as_ref() == Some(name))
                    || self.policy.declaring(record.port).any(|project| project.name == *name)
            };
            filter.project.as_ref().is_none_or(in_project)
                && filter.state.is_none_or(|state| record.state == state)
                && (filter.all || !self.is_noise(record))
        });
        records.sort_by_cached_key(|it| {
            let group = (it.project.is_none() && it.stack.is_none(), it.stack.clone());
            let project = it.project.clone().filter(|_| it.stack.is_none());
            (
                group,
                project,
                it.checkout.is_none(),
                it.worktree.unwrap_or(u8::MAX),
                it.checkout.clone(),
                it.checkout.is_none() && it.kind == Some(Kind::Declared),
            )
        });
        Ok(records.into_iter().map(|record| self.complete(caller, record)).collect())
    }

    /// Refuses a filter that names no project.
    pub fn require_project(&self, name: Option<&Name>) -> Result<()> {
        let registered = self.policy.projects.iter().map(|project| &project.name);
        let known: BTreeSet<_> =
            registered.chain(self.registry.allotments.iter().map(|it| &it.project)).collect();
        match name.filter(|name| !known.contains(name)) {
            None => Ok(()),
            Some(name) => Err(Error::not_found(format!("no project is named {name}")).hint(
                if known.is_empty() {
                    "`berth project add` registers one.".into()
                } else {
                    format!("The projects are {}.", list(known))
                },
            )),
        }
    }

    fn outlines(&self, caller: &Caller, ports: BTreeSet<Port>) -> Vec<PortRecord> {
        let records = ports.into_iter().map(|port| self.outline(caller, port));
        records.filter(|record| record.state != State::Free).collect()
    }

    fn known_ports(&self) -> BTreeSet<Port> {
        self.probe.survey();
        let declared = self.policy.projects.iter().flat_map(|project| &project.declared);
        let shared = self.policy.shared.values().flat_map(|stack| stack.ports.values());
        let listed = declared.chain(shared).chain(self.probe.bound()).copied();
        // Other UDP sockets are mostly those of clients, and come and go by the second.
        let udp = self.probe.udp_bound().iter().copied().filter(|port| {
            let is_allocatable = self.policy.in_pool(*port) || self.block_of(*port).is_some();
            is_allocatable && !self.policy.ephemeral.contains(*port)
        });
        let listed = listed.chain(udp).chain(self.probe.inventory().published(Protocol::Udp));
        listed.chain(self.leases().map(|lease| lease.port)).collect()
    }

    /// The ports of the caller's checkout that are leased or bound, and any others on which a
    /// server was left behind there.
    pub fn ports_here(&self, caller: &Caller) -> BTreeSet<Port> {
        let allotment = caller
            .checkout
            .as_ref()
            .and_then(|checkout| self.registry.allotments.get(&checkout.id));
        let Some(allotment) = allotment else { return BTreeSet::new() };
        let leased =
            self.leases().filter(|lease| lease.checkout.as_ref() == Some(&allotment.checkout.id));
        let roles = self.ports(allotment).ports.into_iter().map(|entry| entry.port);
        let roles: BTreeSet<Port> = roles.collect();
        let published = self.probe.inventory().published(Protocol::Udp);
        let udp = published.filter(|port| roles.contains(port));
        let is_left_here = |it: &Listener| {
            is_from(it, Some(&allotment.checkout.id)) == Some(true) && self.is_left_behind(it)
        };
        // Every session's start asks this, so the servers of people and live agents are not read.
        let may_be_left = |lineage: &Lineage| match lineage.agent(self.registry) {
            Some(agent) => self.process_lives(&agent) != Some(true),
            None => lineage.0.first().is_none_or(|process| process.markers.is_none()),
        };
        let mut left = self.probe.bound_from_if(&allotment.checkout, &may_be_left);
        left.retain(|port| self.probe.listeners(*port).iter().any(is_left_here));
        self.probe
            .bound_among(&roles)
            .into_iter()
            .chain(left)
            .chain(udp)
            .chain(leased.map(|lease| lease.port))
            .collect()
    }

    /// A process that the policy ignores, and that collides with nothing.
    fn is_ignorable(&self, record: &PortRecord) -> bool {
        !record.attention
            && record.kind.is_none()
            && record.lease.is_none()
            && self.users_of(record.port).iter().all(|it| self.is_ignored(it))
    }

    /// Whether a listener on an ephemeral port is nobody's, or only a helper of a server that is
    /// listed, as workerd's many are.
    fn is_incidental(&self, listener: &Listener) -> bool {
        let holder = self.holder(listener);
        let allotment = listener
            .location
            .checkout
            .as_ref()
            .and_then(|checkout| self.registry.allotments.get(&checkout.id));
        let commands = allotment.into_iter().flat_map(|allotment| self.leases_of(allotment));
        let mut commands =
            commands.filter(|it| self.is_bound(it.port)).flat_map(|it| it.commands());
        (holder.project.is_none() && holder.session_id.is_none())
            || commands.any(|command| listener.lineage().is_some_and(|it| it.includes(command)))
    }

    fn is_noise(&self, record: &PortRecord) -> bool {
        let idle_declared = record.state == State::Idle
            && record.kind == Some(Kind::Declared)
            && record.lease.is_none();
        let unrelated = record.state == State::Unmanaged
            && record.kind.is_none()
            && self.policy.ephemeral.contains(record.port)
            && self.users_of(record.port).iter().all(|it| self.is_incidental(it));
        idle_declared || (unrelated && !record.attention) || self.is_ignorable(record)
    }
}
