//! The policy, the registry and the machine, seen together at one moment.

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::sync::Arc;

use berth_proto::{Name, Port};
use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap as HashMap;

use super::facts::{Lineage, Listener, Probe};
use super::identity::Provenance;
use super::policy::{Policy, Project};
use super::registry::{Allotment, Checkout, Lease, ProcessId, Registry};

/// A path as the wire has it.
pub(super) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub struct World<'a> {
    pub policy: &'a Policy,
    pub registry: &'a Registry,
    pub probe: &'a dyn Probe,
    pub(super) provenances: RefCell<HashMap<ProcessId, Provenance>>,
    /// Each request has one caller, whose ancestors are read once.
    pub(super) callers_lineage: OnceCell<Lineage>,
}

impl<'a> World<'a> {
    pub fn new(policy: &'a Policy, registry: &'a Registry, probe: &'a dyn Probe) -> Self {
        Self {
            policy,
            registry,
            probe,
            provenances: RefCell::default(),
            callers_lineage: OnceCell::new(),
        }
    }

    pub fn age(&self, then: Timestamp) -> SignedDuration {
        self.probe.now().duration_since(then)
    }

    /// The checkout's leases, with those that have run out.
    pub fn leases_of(&self, allotment: &Allotment) -> impl Iterator<Item = &'a Lease> + use<'a> {
        self.registry.leases.of_checkout(&allotment.checkout.id).iter().map(Arc::as_ref)
    }

    /// The project that a checkout belongs to: the one at its repository's path or, if the
    /// repository has moved, the one that it was last seen under.
    pub fn project_of(&self, checkout: &Checkout) -> Option<&'a Project> {
        self.policy.project_at(&checkout.repository).or_else(|| {
            let nonce = checkout.repository_nonce()?;
            let mut allotments =
                self.registry.allotments.iter().filter(|allotment| allotment.registered);
            let allotment = allotments
                .find(|allotment| allotment.checkout.repository_nonce() == Some(nonce))?;
            self.policy
                .project(&allotment.project)
                .filter(|project| !project.exists || project.is_unseen)
        })
    }

    pub fn allotments_of(&self, project: &Project) -> impl Iterator<Item = &'a Allotment> {
        let belongs = move |allotment: &&Allotment| {
            project.root.as_deref() == Some(&allotment.checkout.repository)
                || (allotment.project == project.name
                    && self
                        .project_of(&allotment.checkout)
                        .is_some_and(|it| it.name == project.name))
        };
        self.registry.allotments.iter().filter(belongs)
    }

    /// The name that a checkout's ports go by, whether or not its repository is registered.
    pub fn project_name(&self, checkout: &Checkout) -> Option<&'a Name> {
        let allotted = || Some(&self.registry.allotments.get(&checkout.id)?.project);
        self.project_of(checkout).map(|project| &project.name).or_else(allotted)
    }

    pub fn allotment_of(&self, lease: &Lease) -> Option<&'a Allotment> {
        self.registry.allotments.get(lease.checkout.as_ref()?)
    }

    /// The lease on a port. One that `run` or `adopt` took is gone once its commands are and the
    /// port is unbound, whether or not housekeeping has noticed.
    pub fn lease(&self, port: Port) -> Option<&'a Lease> {
        self.registry.leases.get(&port).filter(|lease| !self.has_run_out(lease))
    }

    pub fn leases(&self) -> impl Iterator<Item = &'a Lease> {
        self.registry.leases.iter().filter(|lease| !self.has_run_out(lease))
    }

    pub fn has_run_out(&self, lease: &Lease) -> bool {
        // A server that started after the adoption is another one, which the lease is not for.
        let is_later = |it: &Listener| {
            it.source.process().is_some_and(|(id, _)| !lease.since.follows(id.started))
        };
        let is_replaced = || lease.adopted && self.users_of(lease.port).iter().all(is_later);
        (lease.process.is_some() || lease.adopted)
            && (!self.is_bound(lease.port) || is_replaced())
            && !self.has_running_command(lease)
    }

    pub fn has_running_command(&self, lease: &Lease) -> bool {
        lease.commands().any(|command| self.probe.is_running(command))
    }

    /// Whether the port is in use, for TCP or for UDP.
    pub fn is_bound(&self, port: Port) -> bool {
        self.probe.is_bound(port) || self.probe.udp_bound().contains(&port)
    }

    /// What listens on a port or, if nothing does, what has it for UDP. Two programs that have one
    /// number for different protocols are not in each other's way.
    pub fn users_of(&self, port: Port) -> Arc<[Listener]> {
        let listeners = self.probe.listeners(port);
        if listeners.is_empty() { self.probe.udp_listeners(port) } else { listeners }
    }
}
