//! Compose stacks: which checkout each project name belongs to, and what has gone wrong with one.

mod removal;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_proto::ops::{RecordStack, StackNames};
use berth_proto::records::Advisory;
use berth_proto::text::{list, shell_word};
use berth_proto::{Error, Result};

use super::draft::Draft;
use super::facts::Listener;
use super::facts::containers::{Cli, Container};
use super::identity::Caller;
use super::numbering::allotments::Need;
use super::ports::advice::advise;
use super::ports::states::{Finding, Situation};
use super::registry::{Allotment, Checkout, Layout};
use super::world::World;

const LONGEST_NAME: usize = 255;

impl<'a> World<'a> {
    /// The checkouts that exist, and whose Compose project has this name.
    fn bearers_of(&self, project: &str) -> impl Iterator<Item = &'a Allotment> {
        let named =
            self.registry.allotments.iter().filter(move |it| it.stacks.contains_key(project));
        named.filter(|allotment| !self.probe.presence(&allotment.checkout).is_gone())
    }

    /// The checkout in whose Compose project `checkout` has started a container, if that is
    /// another's.
    fn displaced_by(&self, checkout: &Checkout, project: &str) -> Option<&'a Allotment> {
        let bearers: Vec<&Allotment> = self.bearers_of(project).collect();
        bearers.first().copied().filter(|_| bearers.iter().all(|it| it.checkout.id != checkout.id))
    }

    /// How a container differs from what its checkout's Compose override says, if it does.
    pub(super) fn stack_finding(&self, it: &Situation, listener: &Listener) -> Option<Finding<'a>> {
        let project = listener.container()?.project.as_ref()?;
        let checkout =
            listener.location.checkout.as_ref().filter(|_| !listener.location.deleted)?;
        // A shared stack runs once for every checkout, from whichever of them starts it.
        if self.policy.shared_service(it.port).is_some() {
            return None;
        }
        if let Some(owner) = self.displaced_by(checkout, project) {
            return Some(Finding::Recreated { owner });
        }
        let mut stacks = self.registry.allotments.get(&checkout.id)?.stacks.values();
        let is_moved = stacks.any(|old_ports| old_ports.contains(&it.port));
        (is_moved && it.lease.is_none()).then_some(Finding::OnOldPort)
    }

    /// Advice for the findings of [`World::stack_finding`].
    pub(super) fn about_stack(
        &self,
        caller: &Caller,
        finding: &Finding,
        listener: &Listener,
    ) -> Advisory {
        let (Some(container), Some(checkout)) = (listener.container(), &listener.location.checkout)
        else {
            return advise("Start the stack again with `berth run`.", "berth ls");
        };
        let project = container.project.as_deref().unwrap_or_default();
        let directory = listener.location.cwd.as_deref().unwrap_or(&checkout.root);
        let within = directory.strip_prefix(&*checkout.root).unwrap_or(directory);
        let up = |root: &std::path::Path| {
            let directory: std::path::PathBuf = root.iter().chain(within).collect();
            let compose = match container.cli {
                Cli::Docker => "docker compose",
                Cli::Podman => "podman-compose",
            };
            let directory = directory.to_string_lossy();
            format!("berth run --cwd {} -- {compose} up -d", shell_word(&directory))
        };
        let is_named_rightly =
            self.bearers_of(project).any(|allotment| allotment.checkout.id == checkout.id);
        let (text, command) = match finding {
            Finding::Recreated { owner } => (
                format!(
                    "Plain Compose in {} has recreated the stack of {}, and `down -v` there would \
                     delete its volumes. `berth compose --write` there prevents both. This gives \
                     the stack back:",
                    self.probe.show(&checkout.root),
                    self.probe.show(&owner.checkout.root)
                ),
                up(&owner.checkout.root),
            ),
            _ if is_named_rightly => (
                "Start the stack again on this checkout's ports. `berth compose --write` makes \
                 plain Compose commands keep them."
                    .into(),
                up(&checkout.root),
            ),
            _ => (
                format!(
                    "It runs as the Compose project {project}, which is not the name that berth \
                     gives this checkout's stack. Stop it, and start the stack with `berth run -- \
                     COMMAND`, which uses volumes of its own."
                ),
                container.stop_command(),
            ),
        };
        let is_own = self.owns_listener(caller, listener);
        match caller.is_human() || (is_own && !matches!(finding, Finding::Recreated { .. })) {
            true => advise(text, command),
            false => advise(
                "Leave it running, do not run `down -v`, and ask a human to run `berth check`.",
                "berth compose",
            ),
        }
    }

    /// Which Compose projects are in use, as the caller's checkout sees them.
    pub fn stack_names(&self, caller: &Caller) -> StackNames {
        let Some(here) = &caller.checkout else { return StackNames::default() };
        let inventory = self.probe.inventory();
        let started = inventory.containers.iter().filter_map(|container| {
            Some((
                container.project.as_ref()?,
                self.probe.location_of_container(container).checkout?,
            ))
        });
        let allotments = self.registry.allotments.iter();
        let recorded =
            allotments.flat_map(|it| it.stacks.keys().map(|name| (name, it.checkout.clone())));
        let users: Vec<(&String, Checkout)> = started.chain(recorded).collect();
        let with_volumes = inventory.volumes.iter().map(|it| &it.project);
        let stocked = with_volumes.chain(inventory.containers.iter().flat_map(|it| &it.project));
        let is_own = |name: &&String| {
            users.iter().all(|(it, checkout)| it != name || checkout.id == here.id)
        };
        let is_main = |checkout: &Checkout| {
            checkout.repository == here.repository && checkout.layout == Layout::Main
        };
        let own_allotment = self.registry.allotments.get(&here.id);
        StackNames {
            is_known: false,
            recorded: own_allotment.into_iter().flat_map(|it| it.stacks.keys().cloned()).collect(),
            stocked: stocked.collect::<BTreeSet<_>>().into_iter().filter(is_own).cloned().collect(),
            mains: users.iter().filter(|(_, it)| is_main(it)).map(|it| it.0.clone()).collect(),
        }
    }

    /// What is wrong with stacks, and shows on no port.
    pub fn stack_warnings(&self, caller: &Caller) -> Vec<String> {
        let mut bearers: BTreeMap<&str, Vec<&Allotment>> = BTreeMap::new();
        for allotment in self.registry.allotments.iter() {
            allotment
                .stacks
                .keys()
                .for_each(|name| bearers.entry(name).or_default().push(allotment));
        }
        let shared = bearers.into_iter().filter(|(_, allotments)| allotments.len() > 1);
        let shared = shared.filter_map(|(project, _)| {
            let roots: Vec<String> = self
                .bearers_of(project)
                .map(|allotment| self.probe.show(&allotment.checkout.root))
                .collect();
            (roots.len() > 1).then(|| {
                format!(
                    "{} share the Compose project {project}, so `down -v` in one removes the \
                     containers and volumes of all; set COMPOSE_PROJECT_NAME in the .env of one",
                    list(roots)
                )
            })
        });
        let remains = self.silent_remains().into_iter().map(|(root, removal)| {
            let what =
                format!("{} was deleted, but its stack is still there", self.probe.show(root));
            match caller.is_human() {
                true => format!("{what}. {} {}", removal.text(), removal.command()),
                false => format!("{what}. A human's `berth check` says how to remove it"),
            }
        });
        shared.chain(remains).collect()
    }
}

impl Draft<'_> {
    /// Remembers the name of a Compose project of the caller's checkout.
    pub fn record_stack(&mut self, caller: &Caller, request: &RecordStack) -> Result<()> {
        if request.project.is_empty() || request.project.len() > LONGEST_NAME {
            let why = format!("a Compose project's name has 1 to {LONGEST_NAME} bytes");
            return Err(Error::invalid(why));
        }
        let mut allotment = self.require_allotment(caller, Need::Slot)?;
        let moved = allotment.stacks.entry(request.project.clone()).or_default();
        if let Some(ports) = &request.moved {
            *moved = ports.iter().copied().collect();
        }
        let inventory = self.probe.inventory();
        let is_here = |container: &Arc<Container>| {
            self.probe
                .location_of_container(container)
                .checkout
                .is_some_and(|it| it.id == allotment.checkout.id)
        };
        // A worktree's name leads to its volumes after the worktree is deleted.
        let has_volumes = |name: &String| {
            allotment.checkout.layout != Layout::Main
                && inventory.volumes.iter().any(|it| it.project == *name)
        };
        allotment.stacks.retain(|name, _| {
            *name == request.project
                || request.others.contains(name)
                || inventory.of_project(name).any(is_here)
                || has_volumes(name)
        });
        self.registry.allotments.put(allotment);
        Ok(())
    }
}
