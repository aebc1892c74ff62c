//! Giving leases and slots back: `release`, `tidy` and `worktrees prune`.

use berth_proto::events::EventKind;
use berth_proto::ops::{Ls, Release, Released, WorktreesPrune};
use berth_proto::records::{PortRecord, WorktreeStatus};
use berth_proto::text::count;
use berth_proto::{Error, Name, Result};

use crate::domain::draft::Draft;
use crate::domain::facts::Presence;
use crate::domain::identity::Caller;
use crate::domain::policy::Project;
use crate::domain::registry::{Allotment, Lease, Slot};
use crate::domain::world::World;

/// Tombstones, split by whether something still listens on their ports.
pub struct Tombstones {
    pub silent: Vec<Allotment>,
    pub listening: Vec<Allotment>,
}

impl World<'_> {
    pub fn status(&self, allotment: &Allotment) -> WorktreeStatus {
        let presence = self.probe.presence(&allotment.checkout);
        match (presence.is_gone(), allotment.slot, self.slot(allotment)) {
            // These allotments are what finds the project again, once it turns up elsewhere.
            (true, _, Some(_)) if presence == Presence::Displaced => WorktreeStatus::Missing,
            (true, Slot::Number(_), _) => WorktreeStatus::Tombstone,
            (true, ..) => WorktreeStatus::Gone,
            (false, _, Some(_)) => WorktreeStatus::Active,
            (false, _, None) => WorktreeStatus::Overflow,
        }
    }

    /// Whether anything is bound in the checkout's block or on its sticky ports.
    fn has_listener(&self, allotment: &Allotment) -> bool {
        let block = (0..100).filter_map(|offset| self.computed_port(allotment, offset));
        block.chain(allotment.overflow.values().copied()).any(|port| self.is_bound(port))
    }

    pub fn is_of(&self, allotment: &Allotment, project: Option<&Name>) -> bool {
        project.is_none() || self.project_name(&allotment.checkout) == project
    }

    pub fn tombstones(&self, filter: &WorktreesPrune) -> Result<Tombstones> {
        self.require_project(filter.project.as_ref())?;
        let chosen = self.registry.allotments.iter().filter(|allotment| {
            self.is_of(allotment, filter.project.as_ref())
                && filter.w.is_none_or(|slot| allotment.slot == Slot::Number(slot))
        });
        let (dead, living): (Vec<&Allotment>, Vec<&Allotment>) =
            chosen.partition(|allotment| self.status(allotment) == WorktreeStatus::Tombstone);
        if let (Some(slot), [], [allotment, ..]) = (filter.w, &dead[..], &living[..]) {
            let root = self.probe.show(&allotment.checkout.root);
            return Err(Error::conflict(format!("worktree {slot} was not removed: it is {root}"))
                .hint("Remove the worktree with `git worktree remove` first."));
        }
        let (listening, silent) = dead.into_iter().cloned().partition(|it| self.has_listener(it));
        Ok(Tombstones { silent, listening })
    }

    /// The projects whose repository was here and has been deleted, each with its allotments. One
    /// that still has a server, or that owns a shared stack, stays.
    pub fn deleted_projects(&self, only: Option<&Name>) -> Vec<(Name, Vec<Allotment>)> {
        let chosen = self.policy.projects.iter().filter(|it| {
            let owns_stack =
                self.policy.shared.values().any(|stack| stack.owner.as_ref() == Some(&it.name));
            !it.is_unseen && !owns_stack && only.is_none_or(|name| *name == it.name)
        });
        let is_gone = |allotment: &Allotment| {
            self.probe.presence(&allotment.checkout) == Presence::Displaced
                && !self.has_listener(allotment)
                && self.probe.is_repository_deleted(&allotment.checkout)
        };
        let allotted =
            chosen.map(|it| (it.name.clone(), Vec::from_iter(self.allotments_of(it).cloned())));
        // A policy that is shared between machines also names projects that were never here.
        allotted
            .filter(|(_, allotments)| !allotments.is_empty() && allotments.iter().all(is_gone))
            .collect()
    }

    /// Says so if tombstones keep a project's new worktrees from getting a slot.
    pub fn slot_warning(&self, project: &Project) -> Option<String> {
        let linked =
            || self.allotments_of(project).filter(|it| self.slot(it).is_some_and(|slot| slot > 0));
        let is_full = linked().count() >= self.policy.worktree_max.into();
        let rivals = || linked().filter(|_| is_full);
        rivals().for_each(|it| self.probe.expect_presence(&it.checkout));
        let tombstones = rivals().filter(|it| self.status(it) == WorktreeStatus::Tombstone).count();
        (tombstones > 0).then(|| {
            format!(
                "{} has used up its ports, so new worktrees get scattered ones; a human's \
             `berth tidy` frees the ports of its {}",
                project.name,
                count(tombstones, "removed worktree")
            )
        })
    }

    /// Unbound leases whose owner or checkout is gone.
    pub fn abandoned_leases(&self, project: Option<&Name>) -> Vec<Lease> {
        let abandoned = self.leases().filter(|lease| {
            self.allotment_of(lease)
                .map_or(project.is_none(), |allotment| self.is_of(allotment, project))
                && !self.is_bound(lease.port)
                && (self.is_stale(lease) || self.is_orphaned(lease))
        });
        abandoned.cloned().collect()
    }

    pub fn undecided(&self, caller: &Caller, project: Option<Name>) -> Result<Vec<PortRecord>> {
        let mut records = self.list(caller, &Ls { project, all: true, ..Ls::default() })?;
        records.retain(|record| record.attention);
        Ok(records)
    }
}

impl Draft<'_> {
    pub fn release(&mut self, caller: &Caller, request: &Release) -> Result<Released> {
        let world = self.world();
        let is_own = |lease: &Lease| self.registry.same_owner(&lease.owner, &caller.owner);
        let is_here = |lease: &Lease| {
            caller
                .checkout
                .as_ref()
                .is_none_or(|checkout| lease.checkout.as_ref() == Some(&checkout.id))
        };
        let chosen: Vec<&Lease> = match (request.port, request.all) {
            (Some(port), false) => world.lease(port).into_iter().collect(),
            (None, true) => world
                .leases()
                .filter(|it| world.owns_lease(caller, it) || (request.force && is_here(it)))
                .collect(),
            _ => return Err(Error::invalid("give exactly one of port and all")),
        };
        let (released, refused): (Vec<Lease>, Vec<Lease>) =
            chosen.into_iter().cloned().partition(|lease| request.force || is_own(lease));
        let way_forward =
            if caller.is_human() { "--force releases it" } else { "only a human can release it" };
        let reason = |it: &Lease| {
            let way_forward =
                if world.is_stale(it) { "it is stale, and blocks no claim" } else { way_forward };
            format!("{} is {}; {way_forward}", it.port, world.leasing(it))
        };
        let reply = Released {
            released: released.iter().map(|lease| lease.port).collect(),
            refused: refused.iter().map(|lease| lease.port).collect(),
            reasons: refused.iter().map(reason).collect(),
        };
        let forced: Vec<bool> = released.iter().map(|lease| !is_own(lease)).collect();
        for (lease, forced) in released.iter().zip(forced) {
            let how = if forced { "was released by force" } else { "was released" };
            self.drop_lease(lease, EventKind::Released, how);
        }
        Ok(reply)
    }

    pub fn tidy_away(&mut self, leases: &[Lease]) {
        for lease in leases {
            self.drop_lease(lease, EventKind::Released, "was tidied away");
        }
    }

    /// Frees the allotments, with the unbound leases of their checkouts.
    pub fn prune(&mut self, allotments: &[Allotment]) {
        let leases = self.registry.leases.clone();
        for allotment in allotments {
            for lease in
                leases.iter().filter(|it| it.checkout.as_ref() == Some(&allotment.checkout.id))
            {
                if !self.world().is_bound(lease.port) {
                    self.drop_lease(lease, EventKind::Released, "went with its removed worktree");
                }
            }
            self.registry.allotments.remove(&allotment.checkout.id);
        }
    }
}
