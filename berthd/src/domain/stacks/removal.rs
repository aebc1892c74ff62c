//! The one command that removes a checkout's stack. berth prints it, and never runs it.
//!
//! It names each container, volume and network. Compose's own `down -v` goes by the project's name,
//! which another checkout may share.

use std::collections::BTreeSet;
use std::path::Path;

use berth_proto::text::{count, list, shell_word};

use crate::domain::facts::Listener;
use crate::domain::facts::containers::{Cli, Container, Phase};
use crate::domain::registry::{Allotment, Checkout, Layout};
use crate::domain::world::World;

/// What a checkout has in the container engines.
#[derive(Debug, Default)]
pub struct Removal {
    containers: BTreeSet<(Cli, String)>,
    pods: BTreeSet<(Cli, String)>,
    volumes: BTreeSet<(Cli, String)>,
    networks: BTreeSet<(Cli, String)>,
    /// The volumes that stay, because another checkout may keep its data in them.
    spared: BTreeSet<String>,
    is_published: bool,
    /// One of the containers has not stopped.
    pub is_running: bool,
}

impl Removal {
    /// What [`Removal::command`] does. It ends with a colon.
    pub fn text(&self) -> String {
        let spared = match self.spared.is_empty() {
            true => String::new(),
            false => format!("Another checkout may use {}, which will stay. ", list(&self.spared)),
        };
        let containers = count(self.containers.len(), "container");
        let volumes = list(self.volumes.iter().map(|(_, name)| name));
        match (self.containers.is_empty(), volumes.is_empty()) {
            (_, true) => format!("{spared}This removes the stack's {containers}, and no volume:"),
            (true, false) => format!("{spared}This deletes the data in {volumes}:"),
            (false, false) => format!(
                "{spared}This removes the stack's {containers}, and deletes the data in {volumes}:"
            ),
        }
    }

    pub fn command(&self) -> String {
        let steps = [
            ("rm -f", &self.containers),
            ("pod rm", &self.pods),
            ("volume rm", &self.volumes),
            ("network rm", &self.networks),
        ];
        let commands = steps.into_iter().flat_map(|(verb, things)| {
            [Cli::Docker, Cli::Podman].into_iter().filter_map(move |cli| {
                let names = things.iter().filter(|(of, _)| *of == cli);
                let names: Vec<_> = names.map(|(_, name)| shell_word(name)).collect();
                (!names.is_empty()).then(|| format!("{cli} {verb} {}", names.join(" ")))
            })
        });
        commands.collect::<Vec<_>>().join(" && ")
    }
}

impl<'a> World<'a> {
    /// All that the checkout has in the engines, whether or not the checkout still exists.
    /// None if that is nothing.
    pub fn removal(&self, checkout: &Checkout) -> Option<Removal> {
        let inventory = self.probe.inventory();
        let is_here = |container: &Container| {
            self.probe
                .location_of_container(container)
                .checkout
                .is_some_and(|it| it.id == checkout.id)
        };
        let (own, others): (Vec<&Container>, Vec<&Container>) =
            inventory.containers.iter().map(AsRef::as_ref).partition(|it| is_here(it));
        let recorded =
            self.registry.allotments.get(&checkout.id).into_iter().flat_map(|it| it.stacks.keys());
        let projects: BTreeSet<&String> =
            own.iter().filter_map(|it| it.project.as_ref()).chain(recorded).collect();
        let is_private = |project: &str| {
            self.is_named_for(checkout, project)
                && others.iter().all(|it| it.project.as_deref() != Some(project))
        };
        // A volume or a network with a fixed name serves every checkout, whichever made it.
        let is_named_after = |name: &str, project: &str| name.contains(project);

        let mut removal = Removal::default();
        let mut sort = |cli: Cli, volume: &String, is_own: bool| {
            match is_own && !others.iter().any(|it| it.volumes.contains(volume)) {
                true => removal.volumes.insert((cli, volume.clone())),
                false => removal.spared.insert(volume.clone()),
            };
        };
        for volume in inventory.volumes.iter().filter(|it| projects.contains(&it.project)) {
            let is_own =
                is_private(&volume.project) && is_named_after(&volume.name, &volume.project);
            sort(volume.cli, &volume.name, is_own);
        }
        for container in &own {
            // Compose hands a container's anonymous volumes on to the one that replaces it.
            let is_own = container.project.as_deref().is_some_and(is_private);
            for volume in container.volumes.iter().filter(|name| is_anonymous(name)) {
                sort(container.cli, volume, is_own);
            }
        }
        // podman-compose keeps each project's containers in a pod of this name.
        let pods = projects.iter().filter(|it| is_private(it)).map(|it| format!("pod_{it}"));
        removal.pods =
            pods.filter(|it| inventory.pods.contains(it)).map(|it| (Cli::Podman, it)).collect();
        for container in own {
            removal.containers.insert((container.cli, container.name.clone()));
            removal.is_published |= !container.published.is_empty();
            removal.is_running |= container.phase != Phase::Stopped;
            let Some(project) = container.project.as_deref().filter(|it| is_private(it)) else {
                continue;
            };
            let networks = container.networks.iter().filter(|name| {
                is_named_after(name, project) && !others.iter().any(|it| it.networks.contains(name))
            });
            removal.networks.extend(networks.map(|name| (container.cli, name.clone())));
        }
        (!removal.containers.is_empty() || !removal.volumes.is_empty()).then_some(removal)
    }

    /// The removal of the stack that a container is in, if its checkout was deleted.
    pub(in crate::domain) fn removal_with(&self, listener: &Listener) -> Option<Removal> {
        let checkout = listener.location.checkout.as_ref().filter(|_| listener.location.deleted)?;
        self.probe.presence(checkout).is_deleted().then(|| self.removal(checkout))?
    }

    /// Whether a Compose project's name is this checkout's alone: berth gave it, or Compose took it
    /// from a worktree's directory that no other checkout is named like.
    fn is_named_for(&self, checkout: &Checkout, project: &str) -> bool {
        let is_called = |path: &Path| {
            let plain =
                |text: &str| text.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
            path.file_name().is_some_and(|name| plain(&name.to_string_lossy()) == plain(project))
        };
        let allotment = self.registry.allotments.get(&checkout.id);
        let mut others = self.registry.allotments.iter().filter(|it| it.checkout.id != checkout.id);
        let is_after_directory = checkout.layout != Layout::Main
            && is_called(&checkout.root)
            && !is_called(&checkout.repository)
            && !others.any(|it| is_called(&it.checkout.root));
        (is_after_directory || allotment.is_some_and(|it| it.stacks.contains_key(project)))
            && self.bearers_of(project).all(|it| it.checkout.id == checkout.id)
    }

    /// Whether a checkout has left anything in the engines.
    pub(in crate::domain) fn has_remains(&self, allotment: &Allotment) -> bool {
        self.removal(&allotment.checkout).is_some()
    }

    /// The stacks of deleted worktrees that publish no port, and so have no advice of their own.
    pub(super) fn silent_remains(&self) -> Vec<(&'a Path, Removal)> {
        let inventory = self.probe.inventory();
        if inventory.containers.is_empty() && inventory.volumes.is_empty() {
            return Vec::new();
        }
        let linked =
            self.registry.allotments.iter().filter(|it| it.checkout.layout != Layout::Main);
        let gone = linked.filter(|allotment| self.probe.presence(&allotment.checkout).is_deleted());
        let remains = gone.filter_map(|it| Some((&*it.checkout.root, self.removal(&it.checkout)?)));
        remains.filter(|(_, removal)| !removal.is_published).collect()
    }
}

/// Engines name an anonymous volume with 64 hexadecimal digits.
fn is_anonymous(volume: &str) -> bool {
    volume.len() == 64 && volume.bytes().all(|byte| byte.is_ascii_hexdigit())
}
