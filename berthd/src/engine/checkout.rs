//! Finding the caller's checkout, and getting it ready for a write that may give it ports.

use std::path::Path;

use berth_disk::trail::{Cause, Unseen};
use berth_proto::Result;

use super::Call;
use crate::domain::numbering::allotments::Need;
use crate::domain::policy::edit::Addition;
use crate::domain::registry::{Checkout, Registry};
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
        let checkout = setting.and_then(|it| match it.is_directory {
            true => locator.locate(directory, Marking::ReadOnly),
            false => Ok(None),
        });
        self.caller.checkout = checkout.clone().unwrap_or_else(|_| locator.last_known(&real));
        (self.caller.directory, self.unseen) = (Some(real), checkout.err());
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

    /// Marks the caller's checkout if it is about to be given ports, and lets the policy follow a
    /// repository that has moved.
    pub(super) fn prepare_checkout(
        &self,
        mut loaded: Loaded,
        registry: &Registry,
        need: Need,
    ) -> Result<(Loaded, Option<Checkout>)> {
        // Usually the gate has found a checkout that has ports, and is where the policy says it is.
        // Using that spares a second look at the disk.
        let is_settled = |checkout: &&Checkout| {
            registry
                .allotments
                .get(&checkout.id)
                .is_some_and(|allotment| allotment.checkout == **checkout)
                && loaded.is_same(&self.loaded)
                && loaded.policy.project_at(&checkout.repository).is_some()
        };
        if let Some(checkout) = self.caller.checkout.as_ref().filter(is_settled) {
            return Ok((loaded, Some(checkout.clone())));
        }
        let Some(directory) = self.existing_directory() else { return Ok((loaded, None)) };
        let locate = |loaded: &Loaded, marking| {
            let locator = Locator { looks: &self.looks, policy: &loaded.policy, registry };
            locator.locate(directory, marking).map_err(|unseen| self.explain(&unseen))
        };
        let mut checkout = locate(&loaded, Marking::ReadOnly)?;
        if checkout
            .as_ref()
            .is_none_or(|checkout| loaded.policy.project_at(&checkout.repository).is_none())
        {
            loaded = self.engine.policy.refreshed();
            checkout = locate(&loaded, Marking::ReadOnly)?;
            self.warn_of_copy(&loaded, registry, directory);
        }
        let Some(mut checkout) = checkout else { return Ok((loaded, None)) };
        let snapshot = self.snapshot(&loaded.policy, registry);
        let world = World::new(&loaded.policy, registry, &snapshot);
        if registry.allotments.get(&checkout.id).is_none() && world.wants_allotment(&checkout, need)
        {
            loaded.require_sound()?;
            checkout = locate(&loaded, Marking::Mark)?.unwrap_or(checkout);
        }
        Ok((self.follow_move(&world, &checkout).unwrap_or(loaded.clone()), Some(checkout)))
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

    /// A policy that cannot be written still works: the allotments remember the project's name.
    fn follow_move(&self, world: &World, checkout: &Checkout) -> Option<Loaded> {
        let project = world.project_of(checkout).filter(|project| !project.exists)?;
        // A path that a person changed, while the repository stayed, is theirs to keep.
        let mut allotments = world.registry.allotments.iter().map(|allotment| &allotment.checkout);
        allotments.find(|it| {
            it.repository_nonce() == checkout.repository_nonce()
                && self.looks.is_missing(&it.repository)
        })?;
        let policy = &self.engine.policy;
        let moved = Addition {
            path: Some(policy.spell(&checkout.repository).ok()?),
            ..Addition::default()
        };
        self.engine.edit_policy(&project.name, &moved).ok()?;
        self.warn(format!("{} has moved, and its path in the policy is updated", project.name));
        Some(policy.latest())
    }
}
