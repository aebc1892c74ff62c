//! Finding the caller's checkout, and getting it ready for a write that may seat it.

use std::path::Path;

use berth_proto::Result;
use berth_proto::trail::{Cause, Unseen};

use super::Call;
use crate::domain::policy::edit::Addition;
use crate::domain::registry::{Registry, Site};
use crate::domain::seats::Need;
use crate::domain::world::World;
use crate::observe::checkouts::{Locator, Marking};
use crate::observe::looks;
use crate::observe::looks::questions::Around;
use crate::store::policy_file::Loaded;

impl Call<'_> {
    /// Makes the request one about `directory`. If that cannot be looked at, reads go by the
    /// checkout that is on record there.
    pub fn enter(&mut self, directory: &Path) {
        let setting = self.looks.insist(&Around(directory.into()));
        let real = setting.as_ref().map_or(directory, |setting| &setting.path).to_owned();
        let locator =
            Locator { looks: &self.looks, policy: &self.loaded.policy, registry: &self.registry };
        let site = setting.and_then(|it| match it.is_directory {
            true => locator.locate(directory, Marking::ReadOnly),
            false => Ok(None),
        });
        self.caller.site = site.clone().unwrap_or_else(|_| locator.last_known(&real));
        (self.caller.directory, self.unseen) = (Some(real), site.err());
    }

    /// Fails if the caller's checkout is unknown. A directory that this user may not read counts as
    /// no checkout, since `su` and `sudo` leave people in one.
    pub fn require_seen(&self) -> Result<()> {
        let unseen = self.unseen.iter().find(|unseen| unseen.cause != Cause::Forbidden);
        unseen.map_or(Ok(()), |unseen| Err(self.explain(unseen)))
    }

    pub(super) fn explain(&self, unseen: &Unseen) -> berth_proto::Error {
        looks::explain(unseen, &self.engine.paths)
    }

    /// The caller's directory, if it exists and can be looked at.
    pub(super) fn existing_directory(&self) -> Option<&Path> {
        let exists =
            |it: &&Path| self.looks.ask(&Around((*it).into())).is_ok_and(|it| it.is_directory);
        self.directory().filter(exists)
    }

    /// Marks the caller's checkout if it is about to be seated, and lets the policy follow a
    /// repository that has moved.
    pub(super) fn prepare_checkout(
        &self,
        mut loaded: Loaded,
        registry: &Registry,
        need: Need,
    ) -> Result<(Loaded, Option<Site>)> {
        // Usually the gate has found a checkout that is seated where the policy says it is. Using
        // that spares a second look at the disk.
        let is_settled = |site: &&Site| {
            registry.seats.get(&site.id).is_some_and(|seat| seat.site == **site)
                && loaded.is_same(&self.loaded)
                && loaded.policy.project_at(&site.repository).is_some()
        };
        if let Some(site) = self.caller.site.as_ref().filter(is_settled) {
            return Ok((loaded, Some(site.clone())));
        }
        let Some(directory) = self.existing_directory() else { return Ok((loaded, None)) };
        let locate = |loaded: &Loaded, marking| {
            let locator = Locator { looks: &self.looks, policy: &loaded.policy, registry };
            locator.locate(directory, marking).map_err(|unseen| self.explain(&unseen))
        };
        let mut site = locate(&loaded, Marking::ReadOnly)?;
        if site.as_ref().is_none_or(|site| loaded.policy.project_at(&site.repository).is_none()) {
            loaded = self.engine.policy.refreshed();
            site = locate(&loaded, Marking::ReadOnly)?;
            self.warn_of_copy(&loaded, registry, directory);
        }
        let Some(mut site) = site else { return Ok((loaded, None)) };
        let snapshot = self.snapshot(&loaded.policy, registry);
        let world = World::new(&loaded.policy, registry, &snapshot);
        if registry.seats.get(&site.id).is_none() && world.wants_seat(&site, need) {
            loaded.require_sound()?;
            site = locate(&loaded, Marking::Mark)?.unwrap_or(site);
        }
        Ok((self.follow_move(&world, &site).unwrap_or(loaded.clone()), Some(site)))
    }

    /// A repository that was restored from a backup looks like any other copy.
    fn warn_of_copy(&self, loaded: &Loaded, registry: &Registry, directory: &Path) {
        let locator = Locator { looks: &self.looks, policy: &loaded.policy, registry };
        let project =
            locator.original_of(directory).and_then(|it| loaded.policy.project_at(&it.repository));
        if let Some(project) = project.filter(|project| !project.exists) {
            let (name, path) = (&project.name, project.path.as_deref().unwrap_or_default());
            self.warn(format!(
                "this is a copy of {name}, whose directory {path} is missing; if it is to take that \
                 one's place, change the path of {name} in the policy"
            ));
        }
    }

    /// A policy that cannot be written still works: the seats remember the project's name.
    fn follow_move(&self, world: &World, site: &Site) -> Option<Loaded> {
        let project = world.project_of(site).filter(|project| !project.exists)?;
        // A path that a person changed, while the repository stayed, is theirs to keep.
        let mut seats = world.registry.seats.iter().map(|seat| &seat.site);
        seats.find(|it| {
            it.repository_nonce() == site.repository_nonce()
                && self.looks.is_missing(&it.repository)
        })?;
        let policy = &self.engine.policy;
        let moved =
            Addition { path: Some(policy.spell(&site.repository).ok()?), ..Addition::default() };
        self.engine.edit_policy(&project.name, &moved).ok()?;
        self.warn(format!("{} has moved, and its path in the policy is updated", project.name));
        Some(policy.latest())
    }
}
