//! The state of a port. The first rule that matches wins.

use std::sync::Arc;

use berth_proto::records::{Kind, Protocol, State};
use berth_proto::{Name, Port};

use crate::domain::facts::{Listener, Source, is_from};
use crate::domain::numbering::assignment::Assignment;
use crate::domain::registry::{Allotment, Lease, Owner};
use crate::domain::world::World;

/// Everything that bears on one port.
pub struct Situation<'a> {
    pub port: Port,
    pub assignment: Assignment<'a>,
    pub lease: Option<&'a Lease>,
    pub listeners: Arc<[Listener]>,
}

/// A state, with its reason.
pub enum Finding<'a> {
    Crowded,
    TakenFromLessee,
    OrphanListener,
    OrphanLease,
    Squatter,
    Overstay,
    /// The lessee's server listens on another port.
    Strayed {
        server: Box<Listener>,
    },
    /// A server of an isolated project sits on a hardcoded number, because no mover reached it.
    Unmoved,
    /// The listener holds a number that the switchboard should answer for.
    Shadowing,
    /// The switchboard holds a number that other checkouts serve, and the one in focus does not.
    Unanswered {
        focus: Option<&'a Allotment>,
        /// One of the checkouts that do serve it.
        serving: &'a Allotment,
    },
    /// The switchboard holds a number that no checkout serves, to span a restart.
    Unserved,
    /// A container runs under the Compose project name of `owner`, another checkout.
    Recreated {
        owner: &'a Allotment,
    },
    /// A container publishes a number that its checkout's Compose override moves.
    OnOldPort,
    Misfit,
    PartlyUp {
        stack: &'a Name,
    },
    Stale,
    Ok,
    Idle,
    Unmanaged,
    Free,
}

impl Finding<'_> {
    pub fn state(&self) -> State {
        match self {
            Self::Crowded | Self::TakenFromLessee | Self::Shadowing | Self::Recreated { .. } => {
                State::Conflict
            }
            Self::OrphanListener | Self::OrphanLease => State::Orphan,
            Self::Squatter => State::Squatter,
            Self::Overstay => State::Overstay,
            Self::Strayed { .. }
            | Self::Unmoved
            | Self::Unanswered { .. }
            | Self::OnOldPort
            | Self::Misfit
            | Self::PartlyUp { .. } => State::Drift,
            Self::Stale => State::Stale,
            Self::Ok => State::Ok,
            Self::Idle | Self::Unserved => State::Idle,
            Self::Unmanaged => State::Unmanaged,
            Self::Free => State::Free,
        }
    }
}

impl<'a> World<'a> {
    pub fn situation(&self, port: Port) -> Situation<'a> {
        let listeners = self.users_of(port);
        Situation { port, assignment: self.assignment(port), lease: self.lease(port), listeners }
    }

    pub(super) fn finding(&self, it: &Situation<'a>) -> Finding<'a> {
        // It has loopback, and so the number's callers, whatever listens beside it.
        if it.listeners.iter().any(Listener::is_switchboard) {
            return self.switchboard_finding(it.port);
        }
        if let [listener] = &it.listeners[..] {
            let is_tcp = listener.protocol == Protocol::Tcp;
            let isolation = || is_tcp.then(|| self.isolation_finding(it, listener))?;
            if let Some(finding) = self.stack_finding(it, listener).or_else(isolation) {
                return finding;
            }
        }
        match (&it.listeners[..], it.lease) {
            ([_, _, ..], _) => Finding::Crowded,
            ([listener], Some(lease)) => self.leased_and_bound(lease, listener),
            ([listener], None) => self.bound(it, listener),
            ([], Some(lease)) => self.leased(lease),
            ([], None) => self.vacant(it),
        }
    }

    pub(super) fn needs_attention(&self, it: &Situation, state: State) -> bool {
        match state {
            _ if it.listeners.iter().any(|listener| self.is_left_behind(listener)) => true,
            State::Conflict | State::Squatter | State::Overstay | State::Drift => true,
            State::Orphan => !it.listeners.is_empty(),
            State::Unmanaged => {
                matches!(it.assignment, Assignment::Block { .. }) || self.policy.in_pool(it.port)
            }
            State::Stale | State::Ok | State::Idle | State::Free => false,
        }
    }

    fn leased_and_bound(&self, lease: &Lease, listener: &Listener) -> Finding<'a> {
        let is_lessee = |owner: &Owner| self.registry.same_owner(owner, &lease.owner);
        let by_rival = self.live_agent_of(listener).is_some_and(|agent| !is_lessee(&agent));
        let roams = lease.kind == Some(Kind::Dynamic) && self.comes_from(listener, &lease.owner);
        let same_checkout = is_from(listener, lease.checkout.as_ref());
        if by_rival || (same_checkout == Some(false) && !roams) {
            Finding::TakenFromLessee
        } else if listener.location.deleted {
            Finding::OrphanListener
        } else if same_checkout != Some(true) && self.is_orphaned(lease) {
            Finding::OrphanLease
        } else if self.has_expired(lease) && !self.claimer_is_present(lease) {
            Finding::Overstay
        } else if !self.fits(lease) {
            Finding::Misfit
        } else {
            Finding::Ok
        }
    }

    fn bound(&self, it: &Situation<'a>, listener: &Listener) -> Finding<'a> {
        let checkout = listener.location.checkout.as_ref();
        let at_home = match it.assignment {
            Assignment::Shared { stack, .. } => Some(!self.squats_on(stack, listener)),
            assignment => checkout.and_then(|checkout| self.belongs_to(assignment, checkout)),
        };
        let project = checkout.and_then(|checkout| self.project_of(checkout));
        let expected = project.is_some_and(|project| project.declared.contains(&it.port))
            || self.policy.is_reserved(it.port)
            || self.policy.lint.contains(&it.port)
            || is_dashboard(listener);
        match at_home {
            _ if listener.location.deleted && !is_dashboard(listener) => Finding::OrphanListener,
            Some(false) => Finding::Squatter,
            Some(true) => Finding::Ok,
            None if expected => Finding::Ok,
            None => Finding::Unmanaged,
        }
    }

    fn leased(&self, lease: &Lease) -> Finding<'a> {
        if self.is_orphaned(lease) {
            Finding::OrphanLease
        } else if let Some(server) = self.stray_server(lease) {
            Finding::Strayed { server: server.into() }
        } else if !self.fits(lease) {
            Finding::Misfit
        } else if self.is_stale(lease) {
            Finding::Stale
        } else {
            Finding::Idle
        }
    }

    fn vacant(&self, it: &Situation<'a>) -> Finding<'a> {
        match it.assignment {
            Assignment::Shared { stack, .. } if self.is_partly_up(stack) => {
                Finding::PartlyUp { stack }
            }
            Assignment::Shared { .. } => Finding::Idle,
            _ if self.policy.declaring(it.port).next().is_some() => Finding::Idle,
            _ => Finding::Free,
        }
    }

    pub fn squats_on(&self, stack: &Name, listener: &Listener) -> bool {
        let owner = self.policy.shared.get(stack).and_then(|shared| shared.owner.as_ref());
        let owner = owner.and_then(|owner| self.policy.project(owner));
        owner
            .zip(listener.location.checkout.as_ref())
            .is_some_and(|(owner, checkout)| !self.is_in(owner, checkout))
    }

    fn is_partly_up(&self, stack: &Name) -> bool {
        !self.servers_of(stack).is_empty()
    }

    /// The services of a shared stack that are up.
    pub(super) fn servers_of(&self, stack: &Name) -> Vec<Listener> {
        let ports = self.policy.shared.get(stack).into_iter().flat_map(|it| it.ports.values());
        let listeners = ports.flat_map(|port| self.users_of(*port).to_vec());
        listeners.filter(|it| !self.squats_on(stack, it)).collect()
    }

    /// Whether the lease's checkout was deleted.
    pub fn is_orphaned(&self, lease: &Lease) -> bool {
        lease.checkout.is_some()
            && self
                .allotment_of(lease)
                .is_none_or(|allotment| self.probe.presence(&allotment.checkout).is_gone())
    }

    /// Whether the lease's owner is gone or its time is up. It may still be bound.
    pub fn is_stale(&self, lease: &Lease) -> bool {
        !self.is_running(lease)
            && (self.has_expired(lease) || !self.is_alive(&lease.owner, lease.created))
    }

    fn has_expired(&self, lease: &Lease) -> bool {
        let agent_lives =
            || lease.owner.agent().and_then(|it| self.process_lives(it)) == Some(true);
        lease.expires.is_some_and(|expires| expires <= self.probe.now())
            && !self.is_running(lease)
            && !agent_lives()
    }

    fn is_running(&self, lease: &Lease) -> bool {
        lease.process.is_some() && self.has_running_command(lease)
    }

    fn claimer_is_present(&self, lease: &Lease) -> bool {
        lease.owner.agent().is_some() && self.is_alive(&lease.owner, lease.created)
    }

    /// Whether the policy still gives the port to what the lease says it is for.
    fn fits(&self, lease: &Lease) -> bool {
        let assignment = self.assignment(lease.port);
        let project =
            self.allotment_of(lease).and_then(|allotment| self.project_of(&allotment.checkout));
        match lease.kind {
            None => assignment.allotment().is_none(),
            Some(Kind::Declared) => project.is_some_and(|it| it.declared.contains(&lease.port)),
            Some(Kind::Shared) => matches!(assignment, Assignment::Shared { .. }),
            Some(Kind::Dynamic) => {
                matches!(assignment, Assignment::Dynamic)
                    && self.policy.forbids(lease.port, None).is_none()
            }
            Some(Kind::Block | Kind::Overflow) => {
                assignment.allotment().map(|allotment| &allotment.checkout.id)
                    == lease.checkout.as_ref()
                    && (lease.role.is_none() || lease.role.as_ref() == assignment.role())
                    && self.forbids(lease.port, project).is_none()
            }
        }
    }

    pub fn is_ignored(&self, listener: &Listener) -> bool {
        // Linux keeps 15 bytes of a process's name.
        let matches = |ignored: &String, name: &str| {
            ignored == name || (name.len() == 15 && ignored.starts_with(name))
        };
        let mut names =
            listener.source.process().map(|(_, name)| name).into_iter().chain(listener.title());
        names.any(|name| self.policy.ignore_processes.iter().any(|ignored| matches(ignored, name)))
    }
}

/// The client listens only to serve the dashboard.
pub fn is_dashboard(listener: &Listener) -> bool {
    matches!(&listener.source, Source::Process { name, .. } if name == "berth")
}
