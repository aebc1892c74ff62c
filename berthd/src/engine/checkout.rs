//! Getting the caller's checkout ready for a write that may seat it.

use berth_proto::Result;

use super::Call;
use crate::domain::policy::edit::{self, Addition};
use crate::domain::registry::{Registry, Site};
use crate::domain::seats::Need;
use crate::domain::world::World;
use crate::observe::checkouts::{self, Marking};
use crate::store::policy_file::Loaded;

impl Call<'_> {
    /// Finds the caller's checkout afresh, marks it if it is about to be seated, and lets the
    /// policy follow a repository that has moved.
    pub(super) fn prepare_checkout(
        &self,
        registry: &Registry,
        need: Need,
    ) -> Result<(Loaded, Option<Site>)> {
        let engine = self.engine;
        // The usual case: the gate found a checkout that is seated where the policy says it is.
        let is_settled = |site: &&Site| {
            registry.seats.get(&site.id).is_some_and(|seat| seat.site == **site)
                && self.loaded.policy.project_at(&site.repository).is_some()
        };
        let mut loaded = engine.policy.current();
        if let Some(site) =
            self.caller.site.as_ref().filter(is_settled).filter(|_| loaded.is_same(&self.loaded))
        {
            return Ok((loaded, Some(site.clone())));
        }
        let Some(directory) = self.directory().filter(|it| it.is_dir()) else {
            return Ok((loaded, None));
        };
        let locate = |loaded: &Loaded, marking| {
            checkouts::locate(directory, &loaded.policy, registry, marking)
        };
        let mut site = locate(&loaded, Marking::ReadOnly);
        if site.as_ref().is_none_or(|site| loaded.policy.project_at(&site.repository).is_none()) {
            loaded = engine.policy.refreshed();
            site = locate(&loaded, Marking::ReadOnly);
        }
        let Some(site) = site else { return Ok((loaded, None)) };
        let snapshot = engine.snapshot(&loaded.policy, registry);
        let world = World::new(&loaded.policy, registry, &snapshot);
        if registry.seats.get(&site.id).is_none() && world.wants_seat(&site, need) {
            loaded.require_sound()?;
            let marked = locate(&loaded, Marking::Mark).unwrap_or(site);
            return Ok((self.follow_move(&world, &marked).unwrap_or(loaded.clone()), Some(marked)));
        }
        Ok((self.follow_move(&world, &site).unwrap_or(loaded.clone()), Some(site)))
    }

    /// A policy that cannot be written still works: the seats remember the project's name.
    fn follow_move(&self, world: &World, site: &Site) -> Option<Loaded> {
        let project = world.project_of(site).filter(|project| !project.exists)?;
        // A path that a person changed, while the repository stayed, is theirs to keep.
        let mut seats = world.registry.seats.iter().map(|seat| &seat.site);
        seats.find(|it| {
            it.repository_nonce() == site.repository_nonce() && !it.repository.exists()
        })?;
        let policy = &self.engine.policy;
        let loaded = policy.current();
        loaded.require_sound().ok()?;
        let moved =
            Addition { path: Some(policy.spell(&site.repository).ok()?), ..Addition::default() };
        let written = policy.write(&edit::add(loaded.text()?, &project.name, &moved).ok()?).ok()?;
        self.warn(format!("{} has moved, and its path in the policy is updated", project.name));
        Some(written)
    }
}
