//! Writing the movers' table whenever what it says has changed.

use std::sync::Arc;

use berth_proto::{Result, files};

use crate::domain::policy::Policy;
use crate::domain::registry::Registry;
use crate::domain::world::World;
use crate::engine::Engine;
use crate::locks::lock;
use crate::observe::looks::Looks;
use crate::observe::platform::Platform;

/// The table as it was last written, and what it was made from.
#[derive(Default)]
pub struct Published {
    table: Vec<u8>,
    policy: Option<Arc<Policy>>,
    registry: Registry,
}

impl Published {
    fn has_checkouts_of(&self, policy: &Arc<Policy>, registry: &Registry) -> bool {
        self.policy.as_ref().is_some_and(|it| Arc::ptr_eq(it, policy))
            && self.registry.seats.is(&registry.seats)
    }
}

impl Engine {
    /// Writes the table, and gives `answer` the same look at the machine. Also returns why the
    /// table could not be written, if it could not.
    pub(super) fn publish<T>(
        &self,
        answer: impl FnOnce(&World) -> T,
    ) -> Result<(T, Option<String>)> {
        let (policy, registry, looks) =
            (self.policy.current().policy, self.registry(), Looks::default());
        let snapshot = self.snapshot(&policy, &registry, &looks);
        let world = World::new(&policy, &registry, &snapshot);
        let is_needed = policy.projects.iter().any(|project| project.isolate);
        let table = is_needed.then(|| world.mover_table(self.scanner.host.network_names()));
        let answer = answer(&world);
        snapshot.verify()?;

        let path = self.paths.state.join(berth_mover::table::FILE);
        let table = table.unwrap_or_default();
        let is_current = lock(&self.router.published).table == table && path.exists();
        let written = if is_current { Ok(()) } else { files::replace_unsynced(&path, &table) };
        let trouble = written.err().map(|cause| {
            // With no table the movers ask, where an old one could mislead them.
            let _ = std::fs::remove_file(&path);
            format!("cannot write {}: {cause}", self.paths.abbreviate(&path))
        });
        *lock(&self.router.published) =
            Published { table, policy: Some(policy.clone()), registry: registry.clone() };
        Ok((answer, trouble.filter(|_| is_needed)))
    }

    /// Returns once the table has every checkout, for a caller that is about to start programs.
    pub(in crate::engine) fn publish_checkouts(&self) {
        let (policy, registry) = (self.policy.latest().policy, self.registry());
        if !lock(&self.router.published).has_checkouts_of(&policy, &registry) {
            self.catch_up();
        }
    }

    /// Asks for a new table soon, if a request has changed what it is made from.
    pub(in crate::engine) fn notice_changes(&self) {
        let (policy, registry) = (self.policy.latest().policy, self.registry());
        let published = lock(&self.router.published);
        let has_leases =
            published.registry.leases.is(&registry.leases) || published.table.is_empty();
        if !published.has_checkouts_of(&policy, &registry) || !has_leases {
            self.router.wake();
        }
    }
}
