//! Giving checkouts their slots and sticky ports.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use berth_proto::ops::MoveRoles;
use berth_proto::records::{CheckoutPorts, Decoded, RolePort};
use berth_proto::{Code, Error, Name, Port, RawPath, Result};

use super::draft::Draft;
use super::identity::Caller;
use super::policy::range::Range;
use super::policy::{EXTRA_OFFSETS, Forbidden, Policy, Project};
use super::registry::{GitMarks, Layout, Seat, Site, Slot};
use super::world::World;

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
    pub fn slot(&self, seat: &Seat) -> Option<u8> {
        let numbered = self.project_of(&seat.site).is_some_and(|it| it.number.is_some());
        match seat.slot {
            Slot::Number(slot) if numbered && slot <= self.policy.worktree_max => Some(slot),
            _ => None,
        }
    }

    /// The role's port in the checkout's block, if it has a block and may use that port.
    pub fn computed_port(&self, seat: &Seat, offset: u8) -> Option<Port> {
        let project = self.project_of(&seat.site)?;
        let port =
            self.policy.encode(Decoded { p: project.number?, w: self.slot(seat)?, r: offset })?;
        let binds = |why| !matches!(why, Forbidden::Declared(_)) || !self.was_given(seat, offset);
        let taken = self.policy.forbids(port, Some(project)).is_some_and(binds)
            || self.overflow_holder(port).is_some();
        (!taken).then_some(port)
    }

    /// The checkout's roles, by offset. An unregistered repository has no table to keep
    /// extras in, so the names that its Compose override moves stand in for them.
    pub fn roles_at<'s>(&self, seat: &'s Seat) -> Vec<(&'s Name, u8)>
    where
        'a: 's,
    {
        let project = self.project_of(&seat.site);
        let mut roles = self.policy.roles_of(project);
        let extras =
            seat.moved.iter().filter(|it| project.is_none() && !self.policy.has_role(None, it));
        roles.extend(extras.zip(EXTRA_OFFSETS));
        roles
    }

    pub fn has_every_port(&self, seat: &Seat) -> bool {
        self.roles_at(seat).into_iter().all(|(role, _)| self.port_of(seat, role).is_some())
    }

    /// The port of one of the checkout's roles.
    pub fn port_of(&self, seat: &Seat, role: &Name) -> Option<Port> {
        let extra = || self.project_of(&seat.site)?.extras.get(role);
        let offset = self.policy.roles.get(role).or_else(extra);
        let computed = offset.and_then(|offset| self.computed_port(seat, *offset));
        computed.or_else(|| seat.overflow.get(role).copied())
    }

    pub fn ports(&self, seat: &Seat) -> CheckoutPorts {
        let project = self.project_of(&seat.site);
        let slot = self.slot(seat);
        let ports = self.roles_at(seat).into_iter().filter_map(|(role, offset)| {
            let port = self.computed_port(seat, offset).or(seat.overflow.get(role).copied())?;
            Some(RolePort { role: role.clone(), offset, port, env: role.port_variable() })
        });
        CheckoutPorts {
            project: project.map_or(&seat.project, |project| &project.name).clone(),
            number: project.and_then(|project| project.number),
            slot,
            worktree: seat.site.root.to_string_lossy().into(),
            block: project.zip(slot).and_then(|(project, slot)| self.policy.block(project, slot)),
            ports: ports.collect(),
        }
    }

    /// Ports of a pool that are nobody's, whether or not they are leased.
    pub fn unclaimed_in(&self, pool: Range) -> impl Iterator<Item = Port> {
        pool.ports().filter(|port| self.is_unclaimed(*port))
    }

    pub fn is_unclaimed(&self, port: Port) -> bool {
        self.overflow_holder(port).is_none()
            && self.registry.leases.get(&port).is_none_or(|lease| lease.moved_from.is_none())
            && !self.is_bound(port)
            && self.policy.forbids(port, None).is_none()
            && self.block_of(port).is_none()
            && !self.probe.is_secretly_bound(port)
    }

    pub fn wants_seat(&self, site: &Site, need: Need) -> bool {
        site.layout != Layout::BareRoot
            && (need != Need::PortsIfKnown
                || self.project_of(site).is_some()
                || self.registry.seats.iter().any(|it| it.site.repository == site.repository)
                || self.registry.seats.get(&site.id).is_some())
    }

    /// Why the caller's directory has no ports.
    pub fn no_ports(&self, caller: &Caller) -> Error {
        let Some(here) = caller.directory.as_ref().map(|it| self.probe.show(it)) else {
            return Error::new(Code::NoPorts, "no ports here: the current directory was deleted")
                .hint("Change to a checkout, or pass --cwd DIR.");
        };
        let (why, hint) = match &caller.site {
            None => (
                format!("{here} is not in a git checkout or a registered project"),
                "`berth claim --dynamic 1` works anywhere; `berth project add --allow-non-git` \
                 registers a plain directory.",
            ),
            Some(site) if site.layout == Layout::BareRoot => {
                (format!("{here} is a bare repository"), "Run this in one of its worktrees.")
            }
            Some(site) => (
                format!("{} is not registered", self.probe.show(&site.repository)),
                "Run `berth project add` in it.",
            ),
        };
        Error::new(Code::NoPorts, format!("no ports here: {why}")).hint(hint)
    }

    fn choose_slot(&self, site: &Site, project: &Project) -> Slot {
        let others = self.seats_of(project).filter(|seat| seat.site.id != site.id);
        let taken: Vec<Slot> = others.map(|seat| seat.slot).collect();
        let first = match site.layout {
            Layout::Main | Layout::BareRoot => return Slot::Number(0),
            _ if self.policy.is_throwaway(&site.root) => return Slot::Overflow,
            Layout::LinkedToBare => 0,
            Layout::Linked => 1,
        };
        let slots = (first..=self.policy.worktree_max).map(Slot::Number);
        let mut free = slots.filter(|slot| !taken.contains(slot)).peekable();
        if free.peek().is_none() {
            return Slot::Overflow;
        }
        // A store that was restored from a backup knows less than the worktrees' own notes do.
        let notes = self.probe.slot_notes(site);
        let noted = free.clone().find(|slot| Some(*slot) == notes.own);
        noted.or_else(|| free.find(|slot| !notes.others.contains(slot))).unwrap_or(Slot::Overflow)
    }

    /// Tells a checkout that is seated as new, though it has had ports, that those have changed.
    fn amnesia_warning(&self, seat: &Seat) -> Option<String> {
        let had = self.probe.slot_notes(&seat.site).own?;
        (had != seat.slot || had == Slot::Overflow).then(|| {
            format!(
                "berth has no record of the ports that {} had, as after its state is restored from a \
                 backup, so they may have changed; restart its servers",
                self.probe.show(&seat.site.root)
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
    fn provisional_name(&self, site: &Site) -> Name {
        let elsewhere = |seat: &&Seat| seat.site.repository != site.repository;
        super::projects::unique_name(&site.repository, |name| {
            self.policy.project(name).is_some()
                || self.registry.seats.iter().filter(elsewhere).any(|seat| seat.project == *name)
        })
    }
}

impl Draft<'_> {
    /// Gives the caller's checkout what it lacks, and returns its seat if it is to have one.
    pub fn seat(&mut self, caller: &Caller, need: Need) -> Result<Option<Seat>> {
        let Some(site) = caller.site.as_ref().filter(|it| self.world().wants_seat(it, need)) else {
            return Ok(None);
        };
        self.follow_move(site);
        let mut seat = self.placed(site);
        self.evict_rivals(&seat);
        let world = self.world();
        let offsets = world.roles_at(&seat).into_iter().map(|(_, offset)| offset);
        let given: Vec<u8> =
            offsets.filter(|it| world.computed_port(&seat, *it).is_some()).collect();
        // What it has stays its own through a policy that is half saved.
        if world.slot(&seat).is_some() {
            seat.given.get_or_insert_default().extend(given);
        }
        if self.registry.seats.get(&site.id).is_none() {
            let is_crowded_out =
                seat.slot == Slot::Overflow && !self.policy.is_throwaway(&site.root);
            let project = world.project_of(site).filter(|_| is_crowded_out);
            let warnings =
                [world.amnesia_warning(&seat), project.and_then(|it| world.slot_warning(it))];
            self.warnings.extend(warnings.into_iter().flatten());
        }
        if need != Need::Slot {
            self.fill_overflow(&mut seat)?;
        }
        self.registry.seats.put(seat.clone());
        Ok(Some(seat))
    }

    pub fn require_seat(&mut self, caller: &Caller, need: Need) -> Result<Seat> {
        self.seat(caller, need)?.ok_or_else(|| self.world().no_ports(caller))
    }

    /// Records the roles that a Compose override moves, and gives each a port.
    pub fn move_roles(&mut self, caller: &Caller, request: &MoveRoles) -> Result<Seat> {
        let seat = self.require_seat(caller, Need::Slot)?;
        let kept = request.others.iter().filter(|role| seat.moved.contains(*role));
        let moved = request.roles.iter().chain(kept).cloned().collect();
        self.registry.seats.put(Seat { moved, ..seat });
        self.require_seat(caller, Need::Ports)
    }

    fn placed(&self, site: &Site) -> Seat {
        let world = self.world();
        let known = self.registry.seats.get(&site.id);
        let project = world.project_of(site);
        let slot = match (known.map(|seat| seat.slot), project.filter(|it| it.number.is_some())) {
            (None | Some(Slot::Waiting), Some(project)) => world.choose_slot(site, project),
            (slot, _) => slot.unwrap_or(Slot::Waiting),
        };
        let name = project.map(|project| &project.name).or_else(|| {
            known.map(|seat| &seat.project).filter(|name| self.policy.project(name).is_none())
        });
        Seat {
            site: site.clone(),
            project: name.cloned().unwrap_or_else(|| world.provisional_name(site)),
            registered: project.is_some(),
            slot,
            overflow: known.map_or_else(BTreeMap::new, |seat| seat.overflow.clone()),
            given: known
                .filter(|seat| seat.slot == slot)
                .map_or(Some(BTreeSet::new()), |seat| seat.given.clone()),
            moved: known.map_or_else(BTreeSet::new, |seat| seat.moved.clone()),
            gets_copies: known.is_none_or(|seat| seat.gets_copies),
            missing_since: None,
            focus: known.and_then(|seat| seat.focus),
            stacks: known.map_or_else(BTreeMap::new, |seat| seat.stacks.clone()),
        }
    }

    /// When a repository has moved, so have the administrative directories of its worktrees.
    fn follow_move(&mut self, site: &Site) {
        let Some(git) = &site.git else { return };
        let seats = self.registry.seats.clone();
        let has_moved = |old: &&GitMarks| {
            old.common_dir != git.common_dir || old.common_inode != git.common_inode
        };
        for seat in seats.iter().filter(|it| it.site.repository_nonce() == site.repository_nonce())
        {
            let Some(old) = seat.site.git.as_ref().filter(has_moved) else {
                continue;
            };
            let marks = GitMarks {
                git_dir: rebase(&old.git_dir, &old.common_dir, &git.common_dir),
                common_dir: git.common_dir.clone(),
                common_inode: git.common_inode,
                ..old.clone()
            };
            let site = Site {
                root: rebase(&seat.site.root, &seat.site.repository, &site.repository),
                repository: site.repository.clone(),
                git: Some(marks),
                ..seat.site.clone()
            };
            self.registry.seats.put(Seat { site, ..seat.clone() });
        }
    }

    /// A fresh clone at a project's path takes slot 0 from the clone that it replaced.
    fn evict_rivals(&mut self, seat: &Seat) {
        let world = self.world();
        let (Slot::Number(_), Some(project)) = (seat.slot, world.project_of(&seat.site)) else {
            return;
        };
        let is_rival = |it: &&Seat| it.slot == seat.slot && it.site.id != seat.site.id;
        let rivals: Vec<Seat> = world.seats_of(project).filter(is_rival).cloned().collect();
        for rival in rivals {
            self.registry.seats.put(Seat { slot: Slot::Overflow, ..rival });
        }
    }

    fn fill_overflow(&self, seat: &mut Seat) -> Result<()> {
        let (world, policy) = (self.world(), &self.policy);
        let project = world.project_of(&seat.site);
        let mut available =
            world.sticky_pools(project.is_some()).filter(|port| world.lease(*port).is_none());
        let before = seat.clone();
        for (role, offset) in world.roles_at(&before) {
            let sticks = |port: &Port| world.forbids(*port, project).is_none();
            if world.computed_port(seat, offset).is_some()
                || seat.overflow.get(role).is_some_and(sticks)
            {
                continue;
            }
            let port = available.next().ok_or_else(|| {
                let pools = format!("{} and {}", policy.overflow, policy.dynamic);
                Error::new(Code::Exhausted, format!("no port for {role}: the pools {pools} are full"))
                    .hint("Remove unused worktrees and run `berth compact`, or widen pools.overflow in the policy.")
            })?;
            seat.overflow.insert(role.clone(), port);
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
