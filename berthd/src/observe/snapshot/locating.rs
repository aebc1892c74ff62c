//! Which checkout a process or a container is in, even one that was deleted or moved.

use std::path::{Path, PathBuf};

use super::Snapshot;
use crate::domain::facts::containers::Container;
use crate::domain::facts::{Listener, Location, Presence, Probe};
use crate::domain::registry::Checkout;
use crate::observe::checkouts::{Locator, Marking};
use crate::observe::listeners::Surroundings;
use crate::observe::looks::questions::Around;
use crate::observe::platform::{Directory, Platform};
use crate::observe::scanner::Holding;

/// The checkout around a directory.
#[derive(Clone)]
pub(super) enum Located {
    Seen(Option<Checkout>),
    /// The directory cannot be looked at, and this is what is on record there.
    LastKnown(Option<Checkout>),
}

impl Snapshot<'_> {
    pub(super) fn locate(&self, directory: &Path) -> Located {
        self.checkouts.get(directory.into(), || {
            let locator =
                Locator { looks: self.looks, policy: &self.policy, registry: &self.registry };
            let seen = locator.locate(directory, Marking::ReadOnly);
            seen.map_or_else(|_| Located::LastKnown(locator.last_known(directory)), Located::Seen)
        })
    }

    /// The checkout whose command holds this port, if git has dropped it. A worktree manager moves
    /// a worktree to its trash before it deletes it, and the server's directory goes along.
    pub(super) fn dropped_checkout(&self, listener: &Listener) -> Option<Checkout> {
        let lease = self.registry.leases.get(&listener.port)?;
        let checkout = &self.registry.allotments.get(lease.checkout.as_ref()?)?.checkout;
        let (lineage, location) = (listener.lineage()?, &listener.location);
        let is_in_trash = location.checkout.as_ref().is_none_or(|it| it.id != checkout.id)
            && lease.commands().any(|command| lineage.includes(command));
        (is_in_trash && self.presence(checkout) == Presence::Dropped).then(|| checkout.clone())
    }

    pub(super) fn find_container(&self, container: &Container) -> Location {
        let Some(directory) = container.directory() else { return Location::default() };
        let found = self.looks.ask(&Around(directory.as_path().into()));
        if let Some(real) =
            found.map_or(Some(directory.clone()), |it| it.is_directory.then_some(it.path.0))
        {
            return Location { checkout: self.checkout(&real), cwd: Some(real), deleted: false };
        }
        // The directory may never have been on this machine.
        let location = self.deleted_location(directory.clone(), Some(None));
        // A container keeps its labels when its checkout is moved.
        let moved = || {
            let project = container.project.as_ref().filter(|_| !location.deleted)?;
            let allotment =
                self.registry.allotments.iter().find(|it| it.stacks.contains_key(project))?;
            let Presence::At(root) = self.presence(&allotment.checkout) else { return None };
            Some(Location { checkout: self.checkout(&root), cwd: Some(root.0), deleted: false })
        };
        moved().unwrap_or(location)
    }

    /// The location of something whose directory is gone. `seen_in` is the checkout that it was
    /// last seen in, if it has been seen.
    pub(super) fn deleted_location(
        &self,
        cwd: PathBuf,
        seen_in: Option<Option<PathBuf>>,
    ) -> Location {
        let around = match self.locate(&cwd) {
            Located::Seen(around) => around,
            Located::LastKnown(checkout) => {
                return Location { cwd: Some(cwd), checkout, deleted: false };
            }
        };
        let encloses = |root: &Path| around.as_ref().is_none_or(|it| root.starts_with(&*it.root));
        let gone = self.registry.allotments.iter().map(|allotment| &allotment.checkout).filter(
            |checkout| {
                cwd.starts_with(&*checkout.root)
                    && encloses(&checkout.root)
                    && self.presence(checkout).is_gone()
            },
        );
        if let Some(checkout) = gone.max_by_key(|checkout| checkout.root.as_os_str().len()) {
            return Location { cwd: Some(cwd), checkout: Some(checkout.clone()), deleted: true };
        }
        // A deleted build directory in a living checkout makes no orphan.
        let deleted = match (seen_in, &around) {
            (_, Some(around)) if *around.root == *cwd => true,
            (Some(Some(root)), Some(around)) => root != *around.root,
            (Some(Some(_)) | None, None) => true,
            (Some(None), _) | (None, Some(_)) => false,
        };
        Location { cwd: Some(cwd), checkout: around.filter(|_| !deleted), deleted }
    }
}

impl Surroundings for Snapshot<'_> {
    fn location_of_process(&self, holding: &Holding, pid: u32) -> Location {
        let directory = match pid == holding.sighting.process.pid {
            true => holding.directory.clone(),
            false => self.scanner.host.directory(pid),
        };
        let Some(Directory { path, deleted, .. }) = directory.map(|it| self.looks.settle(it))
        else {
            return Location::default();
        };
        let seen_in = || holding.sighting.last_checkout.lock();
        if deleted {
            let seen_in = seen_in().clone();
            return self.deleted_location(path, seen_in);
        }
        let checkout = match self.locate(&path) {
            Located::Seen(checkout) => checkout,
            Located::LastKnown(checkout) => {
                return Location { cwd: Some(path), checkout, deleted: false };
            }
        };
        let former = seen_in().clone().flatten();
        if let Some(former) =
            former.filter(|it| checkout.as_ref().is_none_or(|now| *now.root != **it))
        {
            let mut checkouts =
                self.registry.allotments.iter().map(|allotment| &allotment.checkout);
            let is_dropped =
                |it: &&Checkout| *it.root == *former && self.presence(it) == Presence::Dropped;
            if let Some(dropped) = checkouts.find(is_dropped) {
                return Location {
                    cwd: Some(path),
                    checkout: Some(dropped.clone()),
                    deleted: true,
                };
            }
        }
        let mut seen_in = seen_in();
        // While a checkout is being deleted its `.git` may go before the directory does.
        if checkout.is_some() || seen_in.is_none() {
            *seen_in = Some(checkout.as_ref().map(|checkout| checkout.root.0.clone()));
        }
        Location { cwd: Some(path), checkout, deleted: false }
    }

    fn is_switchboard(&self, pid: u32) -> bool {
        self.switchboard == Some(pid)
    }
}
