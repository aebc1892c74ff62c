//! The wire's records of ports, listeners and leases.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use berth_proto::Port;
use berth_proto::events::{Event, EventKind};
use berth_proto::records::{self, Holder, Kind, PortRecord, Protocol};
use berth_proto::roles::speaks_http;
use jiff::Unit;

use super::states::is_dashboard;
use crate::domain::facts::Listener;
use crate::domain::facts::containers::Container;
use crate::domain::identity::Caller;
use crate::domain::numbering::assignment::Assignment;
use crate::domain::policy::Project;
use crate::domain::registry::Lease;
use crate::domain::world::{World, text};

impl World<'_> {
    pub fn record(&self, caller: &Caller, port: Port) -> PortRecord {
        self.complete(caller, self.outline(caller, port))
    }

    /// Fills in what an outline leaves out.
    pub(super) fn complete(&self, caller: &Caller, mut record: PortRecord) -> PortRecord {
        self.add_routes(caller, &mut record);
        let it = self.situation(record.port);
        let Some(live) = it.listeners.first() else { return record };
        record.protocol = Some(live.protocol);
        record.container = live.container().map(Container::detail);
        // A socket that cannot be read is only suspect where there are containers at all.
        record.may_be_container = live.may_be_containers()
            && (live.source.process().is_some() || !self.probe.inventory().containers.is_empty());
        record.ours = it.listeners.iter().all(|listener| self.serves(caller, &it, listener));
        record.left_behind = it.listeners.iter().any(|listener| self.is_left_behind(listener));

        let subject = it.listeners.iter().find(|it| self.is_left_behind(it)).unwrap_or(live);
        record.started = self.known_start(subject).and_then(|time| time.round(Unit::Second).ok());
        // A person owns most servers, and has `free --tree`, so their commands are not read.
        if record.left_behind || (!caller.is_human() && self.owns_listener(caller, subject)) {
            record.command = self.command_of(caller, subject).map(|it| self.command_detail(&it));
        }
        record
    }

    /// A record without the keys from `routes` on, which are slow to find. It is enough to filter
    /// by, or for an event, and is never sent as it is.
    pub fn outline(&self, caller: &Caller, port: Port) -> PortRecord {
        let it = &self.situation(port);
        let finding = self.finding(it);
        let state = finding.state();
        let attention = self.needs_attention(it, state);
        let live = it.listeners.first();
        let mine = match live {
            Some(_) => it.listeners.iter().any(|own| self.owns_listener(caller, own)),
            None => it.lease.is_some_and(|lease| self.owns_lease(caller, lease)),
        };

        // Failing the numbering and a lease, a port goes with the checkout that binds it.
        let allotment = it.assignment.allotment().or_else(|| self.allotment_of(it.lease?));
        let bound_from = live.and_then(|live| live.location.checkout.as_ref());
        let declared_from = bound_from.filter(|checkout| {
            self.project_of(checkout).is_some_and(|project| project.declared.contains(&it.port))
        });
        let (project, checkout, slot) = match (it.assignment, allotment) {
            (Assignment::Shared { stack, .. }, _) => {
                (self.policy.shared.get(stack).and_then(|it| it.owner.as_ref()), None, None)
            }
            (Assignment::Block { project, at, allotment: None, .. }, _) => {
                (Some(&project.name), None, Some(at.w))
            }
            (_, Some(allotment)) => (
                self.project_name(&allotment.checkout),
                Some(&allotment.checkout),
                self.slot(allotment),
            ),
            _ => match (it.assignment, declared_from) {
                (Assignment::Declared, Some(checkout)) => {
                    let allotment = self.registry.allotments.get(&checkout.id);
                    (
                        self.project_name(checkout),
                        Some(checkout),
                        allotment.and_then(|allotment| self.slot(allotment)),
                    )
                }
                // A number is not filed under a project while something unrelated holds it.
                _ if live.is_some_and(|live| !live.is_switchboard()) => {
                    let uses = |project: &&Project| project.usual.contains_key(&it.port);
                    let project =
                        bound_from.and_then(|checkout| self.project_of(checkout)).filter(uses);
                    (project.map(|project| &project.name), None, None)
                }
                _ => (self.project_using(caller, it.port).map(|it| &it.name), None, None),
            },
        };
        let usual = || self.policy.project(project?)?.usual.get(&it.port);
        let role = it.assignment.role().or_else(|| it.lease?.role.as_ref()).or_else(usual);
        let is_server = it.lease.is_some()
            || bound_from.is_some()
            || live.is_some_and(Listener::is_switchboard);
        let has_url = role.map_or(is_server && !live.is_some_and(is_dashboard), speaks_http)
            && live.is_none_or(|live| live.protocol == Protocol::Tcp);
        let kind = it.assignment.kind();
        let mut holders = it.listeners.iter().map(|listener| self.holder(listener));
        let record = PortRecord {
            port: it.port,
            state,
            attention,
            mine,
            project: project.cloned(),
            worktree: slot,
            checkout: checkout.map(|checkout| text(&checkout.root)),
            role: role.cloned(),
            stack: match it.assignment {
                Assignment::Shared { stack, .. } => Some(stack.clone()),
                _ => None,
            },
            url: has_url.then(|| url(it.port, live)),
            kind,
            decoded: self
                .policy
                .decode(it.port)
                .filter(|_| matches!(kind, None | Some(Kind::Block))),
            lease: it.lease.map(|lease| self.lease_record(lease)),
            live: holders.next(),
            others: holders.collect(),
            evidence: self.evidence(it, &finding),
            advisory: attention.then(|| self.advice(caller, it, &finding)),
            routes: Vec::new(),
            switchboard: false,
            moved_to: None,
            moved_from: None,
            protocol: None,
            container: None,
            may_be_container: false,
            ours: false,
            left_behind: false,
            started: None,
            command: None,
        };
        self.with_data(caller, record)
    }

    /// A `listening` event for each listener that the port has now. The daemon does not watch UDP
    /// sockets, so it would never see one close, and only containers count for UDP.
    pub fn listening_events(&self, port: Port) -> Vec<Event> {
        let mut listeners = self.users_of(port).to_vec();
        listeners.retain(|it| it.protocol == Protocol::Tcp || it.container().is_some());
        let record = (!listeners.is_empty()).then(|| self.outline(&Caller::OPERATOR, port));
        let event = |(listener, record): (&Listener, &PortRecord)| Event {
            port: Some(port),
            project: record.project.clone(),
            worktree: record.worktree,
            role: record.role.clone(),
            checkout_id: listener
                .location
                .checkout
                .as_ref()
                .map(|checkout| checkout.id.to_string()),
            state: Some(record.state),
            holder: Some(self.holder(listener)),
            owner: record.lease.as_ref().map(|lease| lease.owner.clone()),
            ..Event::new(self.probe.now(), EventKind::Listening, self.describe(listener))
        };
        listeners.iter().zip(record.iter().cycle()).map(event).collect()
    }

    pub fn holder(&self, listener: &Listener) -> Holder {
        let process = listener.source.process();
        let container = listener.container().map(|container| container.name.clone());
        let owner = self.owner_of(listener).map(|owner| owner.record());
        let checkout = listener.location.checkout.as_ref();
        let is_starters = |lease: &Lease| {
            self.starter(listener).is_some_and(|it| self.registry.same_owner(&it, &lease.owner))
        };
        Holder {
            holder: container.clone().or(listener.title().map(Into::into)),
            pid: process.map(|(id, _)| id.pid),
            addresses: listener.addresses.iter().map(ToString::to_string).collect(),
            cwd: listener.location.cwd.as_deref().map(text),
            project: checkout.and_then(|checkout| self.project_name(checkout)).cloned(),
            checkout: checkout.map(|checkout| text(&checkout.root)),
            checkout_id: checkout.map(|checkout| checkout.id.to_string()),
            session_id: owner.as_ref().and_then(|owner| owner.session_id.clone()),
            tool: owner.map(|owner| owner.tool),
            container,
            left_behind: self.is_left_behind(listener),
            adopted: self.adoption_of(listener).is_some_and(|lease| !is_starters(lease)),
        }
    }

    pub fn lease_record(&self, lease: &Lease) -> records::Lease {
        let allotment = self.allotment_of(lease);
        records::Lease {
            port: lease.port,
            project: allotment
                .and_then(|allotment| self.project_name(&allotment.checkout))
                .cloned(),
            worktree: allotment.and_then(|allotment| self.slot(allotment)),
            role: lease.role.clone(),
            kind: lease.kind,
            owner: lease.owner.record(),
            cwd: lease.cwd.as_deref().map(text),
            created: lease.created,
            expires: lease.expires,
            note: lease.note.clone(),
        }
    }
}

/// `localhost` does not reach a server that listens only on another address, such as 127.0.0.2.
fn url(port: Port, server: Option<&Listener>) -> String {
    let addresses = server.map_or(&[][..], |it| &it.addresses);
    let is_elsewhere = |address: &SocketAddr| {
        let ip = address.ip().to_canonical();
        !ip.is_unspecified() && ip != Ipv4Addr::LOCALHOST && ip != Ipv6Addr::LOCALHOST
    };
    match addresses.first().filter(|_| addresses.iter().all(is_elsewhere)) {
        Some(address) => format!("http://{address}"),
        None => port.url(),
    }
}
