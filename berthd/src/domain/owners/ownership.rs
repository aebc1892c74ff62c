//! Whose a server or a lease is. Every answer in berth that says "yours" is decided here.
//!
//! A wrong "yours" gets a server killed, so the answer to any doubt is that the owner is unknown.

use berth_proto::records::Kind;
use berth_proto::roles::speaks_http;
use jiff::Timestamp;

use crate::domain::facts::{Lineage, Listener, Source, is_from};
use crate::domain::identity::{Caller, Doubt, Provenance};
use crate::domain::numbering::assignment::Assignment;
use crate::domain::ports::states::{Situation, is_dashboard};
use crate::domain::registry::{Checkout, CheckoutId, Lease, Owner, ProcessId, Uptime};
use crate::domain::world::World;

/// A server that forks into the background under `berth run` starts within this time of the run.
const DAEMONISING_MILLIS: u64 = 10_000;

impl<'a> World<'a> {
    /// What a listener's processes prove about who started it. A container was started by whoever
    /// ran its command, which is unknown if the commands of several owners could have done it.
    pub fn provenance(&self, listener: &Listener) -> Provenance {
        match &listener.source {
            Source::Process { lineage, .. } => self.provenance_of(lineage),
            Source::Container(container) => {
                let mut all = container.launchers.iter().map(|it| self.provenance_of(&it.lineage));
                let first = all.next().unwrap_or(Provenance::Hidden);
                let agrees = |other: Provenance| match (&first, &other) {
                    (Provenance::Proven(a), Provenance::Proven(b)) => {
                        self.registry.same_owner(a, b)
                    }
                    _ => first == other,
                };
                if all.all(agrees) { first } else { Provenance::Hidden }
            }
            _ => Provenance::Hidden,
        }
    }

    fn provenance_of(&self, lineage: &Lineage) -> Provenance {
        let Some(process) = lineage.0.first() else { return Provenance::Hidden };
        let decide = || match lineage.provenance(self.registry) {
            // A host may listen for what it runs, as pm2 does for a cluster.
            Provenance::Proven(Owner::Agent(_)) if process.is_host => {
                Provenance::Doubtful { doubt: Doubt::Host(process.host_name()), pane: process.id }
            }
            // A system service has no agent's markers, and no person started it either.
            Provenance::Proven(Owner::Human) if !lineage.has_login() => Provenance::Hidden,
            // A detached command has left its agent's process, but its run knows which that was.
            Provenance::Proven(Owner::Agent(agent)) if agent.is_anonymous() => {
                let run = self.run_of(lineage).filter(|run| run.owner.is_known_agent());
                Provenance::Proven(run.map_or(Owner::Agent(agent), |run| run.owner.clone()))
            }
            provenance => provenance,
        };
        self.provenances.borrow_mut().entry(process.id).or_insert_with(decide).clone()
    }

    /// Who is proven to have started a listener.
    pub fn starter(&self, listener: &Listener) -> Option<Owner> {
        self.provenance(listener).proven()
    }

    /// Whose a listener is: its adopter's, else its starter's. None means that nobody can tell.
    pub fn owner_of(&self, listener: &Listener) -> Option<Owner> {
        let adopter = self.adoption_of(listener).map(|lease| lease.owner.clone());
        adopter.or_else(|| match self.provenance(listener) {
            Provenance::Hidden => self.run_behind(listener).map(|lease| lease.owner.clone()),
            provenance => provenance.proven(),
        })
    }

    /// Whether a listener is `owner`'s, or comes from the very pane that `owner` stands for.
    pub fn comes_from(&self, listener: &Listener, owner: &Owner) -> bool {
        let source = self.owner_of(listener).or_else(|| self.provenance(listener).acts_as());
        source.is_some_and(|it| self.registry.same_owner(&it, owner))
    }

    /// The latest lease with which someone took over a listener's command or container.
    pub fn adoption_of(&self, listener: &Listener) -> Option<&'a Lease> {
        let covers = |lease: &&Lease| match (&listener.source, lease.process) {
            (Source::Process { lineage, .. }, Some(command)) => {
                // An agent or a host that the command went on to start is no part of it.
                let mut own =
                    lineage.below_host().iter().take_while(|it| !it.is_agent(self.registry));
                own.any(|it| it.id == command)
            }
            (Source::Container(container), None) => {
                container.published.iter().any(|it| it.port == lease.port)
                    && first_process(listener).is_none_or(|it| lease.since.follows(it.started))
            }
            _ => false,
        };
        self.registry.leases.adopted().filter(covers).max_by_key(|lease| lease.created)
    }

    /// The lease of the `berth run` that started a server which has kept no other sign of it.
    fn run_behind(&self, listener: &Listener) -> Option<&'a Lease> {
        let is_from_run = |lease: &&Lease| {
            let is_prompt = |it: ProcessId| {
                let delay = it.started.millis.checked_sub(lease.since.millis);
                it.started.boot == lease.since.boot
                    && delay.is_some_and(|it| it < DAEMONISING_MILLIS)
            };
            let has_no_rival = listener.container().is_some_and(|it| it.launchers.is_empty());
            lease.process.is_some()
                && !lease.adopted
                && lease.guests.is_empty()
                && is_from(listener, lease.checkout.as_ref()) != Some(false)
                && (has_no_rival
                    || listener.lineage().and(first_process(listener)).is_some_and(is_prompt))
        };
        self.registry.leases.get(&listener.port).filter(is_from_run)
    }

    /// When a listener's process started, or a container's command, by the wall clock.
    pub fn known_start(&self, listener: &Listener) -> Option<Timestamp> {
        first_process(listener).map(|_| self.start_time(listener))
    }

    /// Like [`World::known_start`], with the machine's boot for a start that is unknown.
    pub fn start_time(&self, listener: &Listener) -> Timestamp {
        let boot = Uptime { millis: 0, ..self.probe.uptime() };
        self.time_of(first_process(listener).map_or(boot, |id| id.started))
    }

    fn time_of(&self, moment: Uptime) -> Timestamp {
        let millis = self.probe.uptime().millis.saturating_sub(moment.millis);
        let age = std::time::Duration::from_millis(millis);
        self.probe.now().checked_sub(age).unwrap_or(Timestamp::MIN)
    }

    /// The live agent whose listener this is.
    pub fn live_agent_of(&self, listener: &Listener) -> Option<Owner> {
        let is_live =
            |it: &Owner| it.is_known_agent() && self.is_alive(it, self.start_time(listener));
        self.owner_of(listener).filter(is_live)
    }

    /// Whether a server has outlived its agent or its checkout. A shared stack is meant to.
    pub fn is_left_behind(&self, listener: &Listener) -> bool {
        let is_server = || match &listener.source {
            Source::Process { lineage, .. } => {
                let is_tooling =
                    lineage.0.first().is_some_and(|it| it.program.is_some() || it.is_host);
                !is_tooling && !is_dashboard(listener) && !self.is_ignored(listener)
            }
            source => matches!(source, Source::Container(_)),
        };
        let has_lost_agent = || {
            let since =
                self.adoption_of(listener).map_or(self.start_time(listener), |it| it.created);
            self.owner_of(listener)
                .is_some_and(|it| it.is_known_agent() && !self.is_alive(&it, since))
                && self.policy.shared_service(listener.port).is_none()
        };
        (listener.location.deleted || has_lost_agent()) && is_server()
    }

    /// Whether something of `owner`'s in `checkout` is the caller's. Subagents share their
    /// parent's id, so an agent inside a checkout owns nothing in another that still exists.
    pub(super) fn is_callers(
        &self,
        caller: &Caller,
        owner: &Owner,
        checkout: Option<&CheckoutId>,
    ) -> bool {
        let elsewhere =
            caller.checkout.as_ref().zip(checkout).is_some_and(|(checkout, id)| checkout.id != *id);
        self.registry.same_owner(&caller.owner, owner) && (caller.is_human() || !elsewhere)
    }

    pub fn owns_listener(&self, caller: &Caller, listener: &Listener) -> bool {
        let checkout = listener.location.checkout.as_ref().filter(|_| !listener.location.deleted);
        // Two agents that show neither a session nor a process look alike.
        let is_distinct = |it: &Owner| it.agent().is_none_or(|it| !it.is_anonymous());
        self.owner_of(listener).filter(is_distinct).is_some_and(|owner| {
            self.is_callers(caller, &owner, checkout.map(|checkout| &checkout.id))
        })
    }

    pub fn owns_lease(&self, caller: &Caller, lease: &Lease) -> bool {
        self.is_callers(caller, &lease.owner, lease.checkout.as_ref())
            || (self.registry.same_owner(&caller.owner, &lease.owner) && self.is_orphaned(lease))
    }

    /// Whether a listener serves the caller's checkout, whoever started it. Tests may use such a
    /// server, and a second one is not needed.
    pub fn serves(&self, caller: &Caller, it: &Situation, listener: &Listener) -> bool {
        let is_callers = || self.comes_from(listener, &caller.owner);
        let lease = it.lease.filter(|lease| self.comes_from(listener, &lease.owner));
        // A directory that was deleted is not this checkout, even if the path is the same.
        if listener.location.deleted || listener.is_switchboard() {
            return false;
        }
        if let Assignment::Shared { stack, .. } = it.assignment {
            return !self.squats_on(stack, listener);
        }
        // The owner of a dynamic port may bind it from any directory.
        if lease.is_some_and(|it| it.kind == Some(Kind::Dynamic) && self.owns_lease(caller, it)) {
            return true;
        }
        match (&caller.checkout, &listener.location.checkout) {
            (Some(here), Some(checkout)) => self.is_part_of(checkout, here),
            // A database runs in its data directory, which is seldom inside the checkout.
            (Some(here), None) => {
                let is_own_port = it
                    .assignment
                    .allotment()
                    .is_some_and(|allotment| allotment.checkout.id == here.id);
                let is_service = it.assignment.role().is_some_and(|role| !speaks_http(role));
                lease.is_some_and(|lease| lease.checkout.as_ref() == Some(&here.id))
                    || (is_own_port && (is_service || !caller.is_human()) && is_callers())
            }
            (None, Some(_)) => false,
            (None, None) => {
                let directories = listener.location.cwd.as_ref().zip(caller.directory.as_ref());
                directories.is_some_and(|(cwd, here)| cwd.starts_with(here))
            }
        }
    }

    /// A submodule is a checkout of its own to git, but it is part of the one around it.
    pub fn is_part_of(&self, inner: &Checkout, outer: &Checkout) -> bool {
        inner.id == outer.id
            || (inner.repository != outer.repository
                && self.project_of(inner).is_none()
                && inner.root.starts_with(&*outer.root))
    }
}

/// A listener's process, or that of the command which started its container.
fn first_process(listener: &Listener) -> Option<ProcessId> {
    let launcher = || Some(listener.container()?.launchers.first()?.lineage.0.first()?.id);
    listener.source.process().map(|(id, _)| id).or_else(launcher)
}
