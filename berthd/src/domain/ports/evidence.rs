//! Why a port is in its state, in plain lines. None holds a relative time, so that an
//! unchanged machine gives an unchanged report.

use berth_proto::records::{Liveness, Protocol};
use berth_proto::text::list;

use super::states::{Finding, Situation, is_dashboard};
use crate::domain::facts::{Listener, Source, is_container_forwarder};
use crate::domain::identity::{Doubt, Provenance};
use crate::domain::numbering::assignment::Assignment;
use crate::domain::registry::{Allotment, Lease, Owner};
use crate::domain::world::World;

impl World<'_> {
    pub fn evidence(&self, it: &Situation, finding: &Finding) -> Vec<String> {
        let mut lines = Vec::new();
        for listener in it.listeners.iter() {
            lines.push(self.listening(listener));
            lines.extend(self.origin(listener));
            lines.extend(self.abandonment(listener));
            lines.extend(listener.container().and_then(|it| it.detail().trouble()));
        }
        if it.listeners.is_empty() {
            lines.push("nothing listens on it".into());
        }
        lines.extend(
            it.lease.filter(|lease| !self.is_implied(lease, it)).map(|it| self.leasing(it)),
        );
        lines.extend(self.purpose(it));
        lines.extend(self.route_evidence(it.port));
        lines.extend(self.reason(it, finding));
        lines
    }

    /// Whether the lines about a port's only server already say all that its lease would.
    fn is_implied(&self, lease: &Lease, it: &Situation) -> bool {
        let [server] = &it.listeners[..] else { return false };
        lease.note.is_none()
            && lease.cwd.as_deref() == server.location.cwd.as_deref()
            && self.owner_of(server).is_some_and(|it| self.registry.same_owner(&it, &lease.owner))
    }

    /// `node (pid 41), started by a human in ~/code/shop`.
    pub fn describe(&self, listener: &Listener) -> String {
        let mut process = self.holder(listener).process();
        if listener.protocol == Protocol::Udp {
            process += " for UDP";
        }
        self.origin(listener).map_or(process.clone(), |origin| format!("{process}, {origin}"))
    }

    fn listening(&self, listener: &Listener) -> String {
        let (who, mut on) = (self.holder(listener).process(), list(&listener.addresses));
        if listener.protocol == Protocol::Udp {
            on += " (UDP)";
        }
        match &listener.source {
            _ if is_dashboard(listener) => format!("berth's dashboard, {who}, listens on {on}"),
            Source::Process { .. } => format!("{who} listens on {on}"),
            Source::Switchboard { .. } => {
                format!("{who} listens on {on}, and passes each connection to a checkout")
            }
            Source::Container(container) if container.published.is_empty() => {
                format!("{who} is on the host's network, and listens on {on}")
            }
            Source::Container(_) => format!("{who} publishes it on {on}"),
            Source::Forwarder { name, .. } if !is_container_forwarder(name) => {
                format!("{who} listens on {on} from inside an unknown container")
            }
            Source::Forwarder { .. } => format!("{who} forwards {on} to an unknown container"),
            Source::Foreign { uid: Some(uid), process: Some(_) } => {
                format!("{who} of another user (uid {uid}) listens on {on}")
            }
            Source::Foreign { uid, .. } => {
                let uid = uid.map(|uid| format!(" (uid {uid})")).unwrap_or_default();
                format!("in use on {on}, owner unknown{uid}")
            }
        }
    }

    fn origin(&self, listener: &Listener) -> Option<String> {
        let named = |owner: &Owner, since| {
            let remark = match self.liveness(owner, since) {
                Liveness::Running => "",
                Liveness::Ended => " (gone)",
                _ => " (unknown whether it still runs)",
            };
            format!("{}{remark}", owner.record())
        };
        let adoption = self.adoption_of(listener);
        let starter =
            if adoption.is_some() { self.starter(listener) } else { self.owner_of(listener) };
        let mut line = String::new();
        if let Some(owner) = &starter {
            line += &format!(" by {}", named(owner, self.start_time(listener)));
        }
        if let Some(cwd) = &listener.location.cwd {
            let deleted = if listener.location.deleted { ", which was deleted" } else { "" };
            line += &format!(" in {}{deleted}", self.probe.show(cwd));
        }
        let is_starters = |it: &&Lease| {
            starter.as_ref().is_some_and(|by| self.registry.same_owner(by, &it.owner))
        };
        match (adoption.filter(|it| !is_starters(it)), self.provenance(listener)) {
            (Some(lease), _) => {
                line += &format!(", and adopted by {}", named(&lease.owner, lease.created))
            }
            (None, Provenance::Doubtful { doubt: Doubt::Host(host), .. }) => {
                line += &format!(", owner unknown: under {host}, a person and an agent look alike");
            }
            (None, Provenance::Doubtful { doubt: Doubt::Nested, .. }) => {
                line += ", owner unknown: it could be either of two agents";
            }
            (None, _) => {}
        }
        (!line.is_empty()).then(|| format!("started{line}"))
    }

    fn abandonment(&self, listener: &Listener) -> Option<String> {
        let what = if listener.location.deleted { "checkout" } else { "agent" };
        self.is_left_behind(listener).then(|| format!("it was left behind: its {what} is gone"))
    }

    pub fn leasing(&self, lease: &Lease) -> String {
        let mut line = format!("claimed by {}", lease.owner.record());
        if !self.is_alive(&lease.owner, lease.created) {
            line += " (gone)";
        }
        if let Some(cwd) = &lease.cwd {
            line += &format!(" in {}", self.probe.show(cwd));
        }
        if let Some(note) = &lease.note {
            line += &format!(": {}", note.as_str());
        }
        line
    }

    pub fn purpose(&self, it: &Situation) -> Vec<String> {
        let of = |allotment: &Allotment| self.probe.show(&allotment.checkout.root);
        let mut lines = Vec::from_iter(match it.assignment {
            Assignment::Shared { stack, service } => {
                let owner = self.policy.shared.get(stack).and_then(|it| it.owner.as_ref());
                let owner = owner.map(|owner| format!(", which {owner} runs")).unwrap_or_default();
                Some(format!("it is {service} in the shared stack {stack}{owner}"))
            }
            Assignment::Overflow { allotment, role }
            | Assignment::Block { allotment: Some(allotment), role: Some(role), .. } => {
                Some(format!("it is the {role} port of {}", of(allotment)))
            }
            Assignment::Block { allotment: Some(allotment), .. } => {
                Some(format!("it is one of the ports of {}", of(allotment)))
            }
            Assignment::Block { project, .. } => {
                Some(format!("it is kept for a checkout of {} that has no ports yet", project.name))
            }
            Assignment::Dynamic => Some("it is one of berth's spare ports".into()),
            Assignment::Declared => None,
            Assignment::Unassigned => match self.policy.forbids(it.port, None) {
                Some(why) => Some(format!("it is {why}")),
                None => {
                    self.policy.in_pool(it.port).then(|| "it is kept for further worktrees".into())
                }
            },
        });
        let declaring = list(self.policy.declaring(it.port).map(|project| &project.name));
        if !declaring.is_empty() {
            lines.push(format!("it is hardcoded in {declaring}"));
        }
        lines
    }

    fn reason(&self, it: &Situation, finding: &Finding) -> Option<String> {
        let expires = it.lease.and_then(|lease| lease.expires).filter(|at| *at <= self.probe.now());
        Some(match finding {
            Finding::Crowded => "unrelated processes share it: a client may reach any".into(),
            Finding::TakenFromLessee => "the server is not that of whoever claimed the port".into(),
            Finding::OrphanLease => "the checkout that claimed it was deleted".into(),
            Finding::Squatter => "the server runs in another checkout".into(),
            Finding::Overstay | Finding::Stale => format!("the claim ran out at {:.0}", expires?),
            Finding::Strayed { server } => {
                let (owner, name, port) = (it.lease?.owner.record(), server.title()?, server.port);
                format!("{owner} claimed {}, but its {name} is on {port}", it.port)
            }
            Finding::Unmoved => {
                "it was not moved, so no other checkout can have this number".into()
            }
            Finding::Unanswered { focus: Some(allotment), .. } => format!(
                "{} is in focus and has no server for it, so browsers reach nothing",
                self.probe.show(&allotment.checkout.root)
            ),
            Finding::Unanswered { .. } => {
                "no checkout is in focus, so browsers reach nothing".into()
            }
            Finding::Unserved => "no checkout serves it, so connections are reset".into(),
            Finding::Shadowing => "browsers reach this server, and not a checkout's".into(),
            Finding::Recreated { owner } => format!(
                "its Compose project, {}, is that of {}, whose volumes it uses",
                it.listeners.first()?.container()?.project.as_ref()?,
                self.probe.show(&owner.checkout.root)
            ),
            Finding::OnOldPort => {
                "the stack was started without berth, so it is on its old ports".into()
            }
            Finding::Misfit => "the policy no longer gives this port to whoever claimed it".into(),
            Finding::PartlyUp { stack } => format!("other services of {stack} are up"),
            _ => return None,
        })
    }
}
