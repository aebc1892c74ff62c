//! Giving checkouts their slots and sticky ports.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use berth_proto::ops::MoveRoles;
use berth_proto::records::{CheckoutPorts, Decoded, RolePort};
use berth_proto::{Code, Error, Name, Port, RawPath, Result};

use crate::domain::draft::Draft;
use crate::domain::identity::Caller;
use crate::domain::policy::range::Range;
use crate::domain::policy::{EXTRA_OFFSETS, Forbidden, Policy, Project};
use crate::domain::registry::{Allotment, Checkout, GitMarks, Layout, Slot};
use crate::domain::world::World;

/// How much a request asks for a checkout.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// Every role's port, if the repository is registered or has been claimed in.
    PortsIfKnown,
    /// Every role's port, registered or not.
    Ports,
    /// A record of the checkout, and its slot, but no port from a pool.
    Slot,
}

impl<'a> World<'a> {
    /// The slot that is in force: the project may have lost its number since it was given.
    pub fn slot(&self, allotment: &Allotment) -> Option<u8> {
        let numbered = self.project_of(&allotment.checkout).is_some_and(|it| it.number.is_some());
        match allotment.slot {
            Slot::Number(slot) if numbered && slot <= self.policy.worktree_max => Some(slot),
            _ => None,
        }
    }

    /// The role's port in the checkout's block, if it has a block and may use that port.
    pub fn computed_port(&self, allotment: &Allotment, offset: u8) -> Option<Port> {
        let project = self.project_of(&allotment.checkout)?;
        let port = self.policy.encode(Decoded {
            p: project.number?,
            w: self.slot(allotment)?,
            r: offset,
        })?;
        let binds =
            |why| !matches!(why, Forbidden::Declared(_)) || !self.was_given(allotment, offset);
        let taken = self.policy.forbids(port, Some(project)).is_some_and(binds)
            || self.registry.allotments.overflow_holder(port).is_some();
        (!taken).then_some(port)
    }

    /// The checkout's roles, by offset. An unregistered repository has no table to keep
    /// extras in, so the names that its Compose override moves stand in for them.
    pub(super) fn roles_at<'s>(&self, allotment: &'s Allotment) -> Vec<(&'s Name, u8)>
    where
        'a: 's,
    {
        let project = self.project_of(&allotment.checkout);
        let mut roles = self.policy.roles_of(project);
        let extras = allotment
            .moved
            .iter()
            .filter(|it| project.is_none() && !self.policy.has_role(None, it));
        roles.extend(extras.zip(EXTRA_OFFSETS));
        roles
    }

    pub fn has_every_port(&self, allotment: &Allotment) -> bool {
        self.roles_at(allotment)
            .into_iter()
            .all(|(role, _)| self.port_of(allotment, role).is_some())
    }

    /// The port of one of the checkout's roles.
    pub fn port_of(&self, allotment: &Allotment, role: &Name) -> Option<Port> {
        let extra = || self.project_of(&allotment.checkout)?.extras.get(role);
        let offset = self.policy.roles.get(role).or_else(extra);
        let computed = offset.and_then(|offset| self.computed_port(allotment, *offset));
        computed.or_else(|| allotment.overflow.get(role).copied())
    }

    pub fn ports(&self, allotment: &Allotment) -> CheckoutPorts {
        let project = self.project_of(&allotment.checkout);
        let slot = self.slot(allotment);
        let ports = self.roles_at(allotment).into_iter().filter_map(|(role, offset)| {
            let port =
                self.computed_port(allotment, offset).or(allotment.overflow.get(role).copied())?;
            Some(RolePort { role: role.clone(), offset, port, env: role.port_variable() })
        });
        CheckoutPorts {
            project: project.map_or(&allotment.project, |project| &project.name).clone(),
            number: project.and_then(|project| project.number),
            slot,
            worktree: allotment.checkout.root.to_string_lossy().into(),
            block: project.zip(slot).and_then(|(project, slot)| self.policy.block(project, slot)),
            ports: ports.collect(),
        }
    }

    /// Ports of a pool that are nobody's, whether or not they are leased.
    pub fn unclaimed_in(&self, pool: Range) -> impl Iterator<Item = Port> {
        pool.ports().filter(|port| self.is_unclaimed(*port))
    }

    pub fn is_unclaimed(&self, port: Port) -> bool {
        self.registry.allotments.tagged(&port).is_empty()
            && self.registry.leases.get(&port).is_none_or(|lease| lease.moved_from.is_none())
            && !self.is_bound(port)
            && self.policy.forbids(port, None).is_none()
            && self.block_of(port).is_none()
            && !self.probe.is_secretly_bound(port)
    }

    pub fn wants_allotment(&self, checkout: &Checkout, need: Need) -> bool {
        checkout.layout != Layout::BareRoot
            && (need != Need::PortsIfKnown
                || self.project_of(checkout).is_some()
                || self
                    .registry
                    .allotments
                    .iter()
                    .any(|it| it.checkout.repository == checkout.repository)
                || self.registry.allotments.get(&checkout.id).is_some())
    }

    /// Why the caller's directory has no ports.
    pub fn no_ports(&self, caller: &Caller) -> Error {
        let Some(here) = caller.directory.as_ref().map(|it| self.probe.show(it)) else {
            return Error::new(Code::NoPorts, "no ports here: the current directory was deleted")
                .hint("Change to a checkout, or pass --cwd DIR.");
        };
        let (why, hint) = match &caller.checkout {
            None => (
                format!("{here} is not in a git checkout or a registered project"),
                "`berth claim --dynamic 1` works anywhere; `berth project add --allow-non-git` \
                 registers a plain directory.",
            ),
            Some(checkout) if checkout.layout == Layout::BareRoot => {
                (format!("{here} is a bare repository"), "Run this in one of its worktrees.")
            }
            Some(checkout) => (
                format!("{} is not registered", self.probe.show(&checkout.repository)),
                "Run `berth project add` in it.",
            ),
        };
        Error::new(Code::NoPorts, format!("no ports here: {why}")).hint(hint)
    }

    fn choose_slot(&self, checkout: &Checkout, project: &Project) -> Slot {
        let others =
            self.allotments_of(project).filter(|allotment| allotment.checkout.id != checkout.id);
        let taken: Vec<Slot> = others.map(|allotment| allotment.slot).collect();
        let first = match checkout.layout {
            Layout::Main | Layout::BareRoot => return Slot::Number(0),
            _ if self.policy.is_throwaway(&checkout.root) => return Slot::Overflow,
            Layout::LinkedToBare => 0,
            Layout::Linked => 1,
        };
        let slots = (first..=self.policy.worktree_max).map(Slot::Number);
        let mut free = slots.filter(|slot| !taken.contains(slot)).peekable();
        if free.peek().is_none() {
            return Slot::Overflow;
        }
        // A store that was restored from a backup knows less than the worktrees' own notes do.
        let (own, all) = (self.probe.noted_slot(checkout), self.probe.noted_slots(checkout));
        let noted = free.clone().find(|slot| Some(*slot) == own);
        noted.or_else(|| free.find(|slot| !all.contains(slot))).unwrap_or(Slot::Overflow)
    }

    /// Tells a checkout that is allotted as new, though it has had ports, that those have changed.
    fn amnesia_warning(&self, allotment: &Allotment) -> Option<String> {
        let had = self.probe.noted_slot(&allotment.checkout)?;
        (had != allotment.slot || had == Slot::Overflow).then(|| {
            format!(
                "berth has no record of the ports that {} had, as after its state is restored from a \
                 backup, so they may have changed; restart its servers",
                self.probe.show(&allotment.checkout.root)
            )
        })
    }

    /// Where sticky ports come from, in order. Before a registered project takes the second half of
    /// the dynamic pool from claims, it borrows the blocks that new projects get last.
    fn sticky_pools(&self, is_registered: bool) -> impl Iterator<Item = Port> {
        let Policy { overflow, dynamic, .. } = *self.policy;
        let lent = Range::new(dynamic.first, dynamic.first.midpoint(dynamic.last));
        let numbers = (1..=self.policy.project_max)
            .rev()
            .filter(move |it| is_registered && self.policy.project_numbered(*it).is_none());
        let blocks = numbers.filter_map(|p| self.policy.encode(Decoded { p, w: 0, r: 0 }));
        let blocks = blocks.map(|first| Range::new(first.get(), first.get().saturating_add(999)));
        let spare = blocks.flat_map(move |block| block.without(&[overflow, dynamic]));
        let pools = [overflow]
            .into_iter()
            .chain(lent.without(&[overflow]))
            .chain(spare)
            .chain(dynamic.without(&[overflow, lent]));
        pools.flat_map(|pool| self.unclaimed_in(pool))
    }

    /// A name for an unregistered repository that no other goes by.
    fn provisional_name(&self, checkout: &Checkout) -> Name {
        let elsewhere =
            |allotment: &&Allotment| allotment.checkout.repository != checkout.repository;
        super::projects::unique_name(&checkout.repository, |name| {
            self.policy.project(name).is_some()
                || self
                    .registry
                    .allotments
                    .iter()
                    .filter(elsewhere)
                    .any(|allotment| allotment.project == *name)
        })
    }
}

impl Draft<'_> {
    /// Gives the caller's checkout what it lacks, and returns its allotment if it is to have one.
    pub fn allot(&mut self, caller: &Caller, need: Need) -> Result<Option<Allotment>> {
        let Some(checkout) =
            caller.checkout.as_ref().filter(|it| self.world().wants_allotment(it, need))
        else {
            return Ok(None);
        };
        self.follow_move(checkout);
        let mut allotment = self.placed(checkout);
        self.evict_rivals(&allotment);
        let world = self.world();
        let offsets = world.roles_at(&allotment).into_iter().map(|(_, offset)| offset);
        let given: Vec<u8> =
            offsets.filter(|it| world.computed_port(&allotment, *it).is_some()).collect();
        // What it has stays its own through a policy that is half saved.
        if world.slot(&allotment).is_some() {
            allotment.given.get_or_insert_default().extend(given);
        }
        if self.registry.allotments.get(&checkout.id).is_none() {
            let is_crowded_out =
                allotment.slot == Slot::Overflow && !self.policy.is_throwaway(&checkout.root);
            let project = world.project_of(checkout).filter(|_| is_crowded_out);
            let warnings =
                [world.amnesia_warning(&allotment), project.and_then(|it| world.slot_warning(it))];
            self.warnings.extend(warnings.into_iter().flatten());
        }
        if need != Need::Slot {
            self.fill_overflow(&mut allotment)?;
        }
        self.registry.allotments.put(allotment.clone());
        Ok(Some(allotment))
    }

    pub fn require_allotment(&mut self, caller: &Caller, need: Need) -> Result<Allotment> {
        self.allot(caller, need)?.ok_or_else(|| self.world().no_ports(caller))
    }

    /// Records the roles that a Compose override moves, and gives each a port.
    pub fn move_roles(&mut self, caller: &Caller, request: &MoveRoles) -> Result<Allotment> {
        let allotment = self.require_allotment(caller, Need::Slot)?;
        let kept = request.others.iter().filter(|role| allotment.moved.contains(*role));
        let moved = request.roles.iter().chain(kept).cloned().collect();
        self.registry.allotments.put(Allotment { moved, ..allotment });
        self.require_allotment(caller, Need::Ports)
    }

    fn placed(&self, checkout: &Checkout) -> Allotment {
        let world = self.world();
        let known = self.registry.allotments.get(&checkout.id);
        let project = world.project_of(checkout);
        let slot =
            match (known.map(|allotment| allotment.slot), project.filter(|it| it.number.is_some()))
            {
                (None | Some(Slot::Waiting), Some(project)) => world.choose_slot(checkout, project),
                (slot, _) => slot.unwrap_or(Slot::Waiting),
            };
        let name = project.map(|project| &project.name).or_else(|| {
            known
                .map(|allotment| &allotment.project)
                .filter(|name| self.policy.project(name).is_none())
        });
        Allotment {
            checkout: checkout.clone(),
            project: name.cloned().unwrap_or_else(|| world.provisional_name(checkout)),
            registered: project.is_some(),
            slot,
            overflow: known.map_or_else(BTreeMap::new, |allotment| allotment.overflow.clone()),
            given: known
                .filter(|allotment| allotment.slot == slot)
                .map_or(Some(BTreeSet::new()), |allotment| allotment.given.clone()),
            moved: known.map_or_else(BTreeSet::new, |allotment| allotment.moved.clone()),
            gets_copies: known.is_none_or(|allotment| allotment.gets_copies),
            missing_since: None,
            focus: known.and_then(|allotment| allotment.focus),
            stacks: known.map_or_else(BTreeMap::new, |allotment| allotment.stacks.clone()),
        }
    }

    /// When a repository has moved, so have the administrative directories of its worktrees.
    fn follow_move(&mut self, checkout: &Checkout) {
        let Some(git) = &checkout.git else { return };
        let allotments = self.registry.allotments.clone();
        let has_moved = |old: &&GitMarks| {
            old.common_dir != git.common_dir || old.common_inode != git.common_inode
        };
        for allotment in allotments
            .iter()
            .filter(|it| it.checkout.repository_nonce() == checkout.repository_nonce())
        {
            let Some(old) = allotment.checkout.git.as_deref().filter(has_moved) else {
                continue;
            };
            let marks = GitMarks {
                git_dir: rebase(&old.git_dir, &old.common_dir, &git.common_dir),
                common_dir: git.common_dir.clone(),
                common_inode: git.common_inode,
                ..old.clone()
            };
            let checkout = Checkout {
                root: rebase(
                    &allotment.checkout.root,
                    &allotment.checkout.repository,
                    &checkout.repository,
                ),
                repository: checkout.repository.clone(),
                git: Some(marks.into()),
                ..allotment.checkout.clone()
            };
            self.registry.allotments.put(Allotment { checkout, ..allotment.clone() });
        }
    }

    /// A fresh clone at a project's path takes slot 0 from the clone that it replaced.
    fn evict_rivals(&mut self, allotment: &Allotment) {
        let world = self.world();
        let (Slot::Number(_), Some(project)) =
            (allotment.slot, world.project_of(&allotment.checkout))
        else {
            return;
        };
        let is_rival =
            |it: &&Allotment| it.slot == allotment.slot && it.checkout.id != allotment.checkout.id;
        let rivals: Vec<Allotment> =
            world.allotments_of(project).filter(is_rival).cloned().collect();
        for rival in rivals {
            self.registry.allotments.put(Allotment { slot: Slot::Overflow, ..rival });
        }
    }

    fn fill_overflow(&self, allotment: &mut Allotment) -> Result<()> {
        let (world, policy) = (self.world(), &self.policy);
        let project = world.project_of(&allotment.checkout);
        let mut available =
            world.sticky_pools(project.is_some()).filter(|port| world.lease(*port).is_none());
        let before = allotment.clone();
        for (role, offset) in world.roles_at(&before) {
            let sticks = |port: &Port| world.forbids(*port, project).is_none();
            if world.computed_port(allotment, offset).is_some()
                || allotment.overflow.get(role).is_some_and(sticks)
            {
                continue;
            }
            let port = available.next().ok_or_else(|| {
                let pools = format!("{} and {}", policy.overflow, policy.dynamic);
                Error::new(Code::Exhausted, format!("no port for {role}: the pools {pools} are full"))
                    .hint("Remove unused worktrees and run `berth compact`, or widen pools.overflow in the policy.")
            })?;
            allotment.overflow.insert(role.clone(), port);
        }
        Ok(())
    }
}

/// Where `path` is once the directory `from` has become `to`.
fn rebase(path: &Path, from: &Path, to: &Path) -> RawPath {
    match path.strip_prefix(from) {
        Ok(rest) => RawPath(to.components().chain(rest.components()).collect()),
        Err(_) => path.into(),
    }
}
