//! The policy, projects and worktree slots.

use berth_proto::ops::{
    Environment, Init, Initialised, MoveRoles, ProjectAdd, ProjectDeclare, ProjectList, Proposal,
    Pruned, Registered, WorktreesList, WorktreesPrune,
};
use berth_proto::records::{Project, Worktree, WorktreeStatus};
use berth_proto::{Code, Error, Name, Result};

use super::Handle;
use crate::domain::numbering::allotments::Need;
use crate::domain::policy::edit::{self, Addition};
use crate::domain::policy::{self, Policy};
use crate::domain::registry::{Allotment, Checkout, Layout};
use crate::domain::world::World;
use crate::engine::Call;
use crate::engine::change::Change;
use crate::observe::checkouts::{self, Locator, Marking};
use crate::observe::looks::Looks;
use crate::observe::looks::questions::{Head, HeadOf, IsSameFile};

impl Handle for Init {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, call: &Call) -> Result<Initialised> {
        let (file, paths) = (&call.engine.policy, &call.engine.paths);
        let is_same = |meant| call.looks.ask(&IsSameFile(meant, paths.policy.as_path().into()));
        if self.policy.is_some_and(|meant| is_same(meant) != Ok(true)) {
            return Err(Error::conflict(
                "the running daemon uses another policy, so none was written",
            )
            .hint("Run `berth daemon restart` first."));
        }
        let base = self.base.map(|base| format!("scheme.base = {base}")).unwrap_or_default();
        let defaults = file.parse(&base, &call.looks)?;
        defaults.require_room()?;
        let backup = (self.force && call.loaded.exists()).then(|| file.back_up()).transpose()?;
        call.write_once(None, |it| {
            if it.loaded.exists() && !self.force {
                return Err(Error::conflict(format!(
                    "{} already exists",
                    paths.abbreviate(&paths.policy)
                ))
                .hint("Edit it, or have a human replace it with the defaults."));
            }
            it.replace_policy(edit::spelled_out(&defaults))?;
            Ok(Initialised {
                path: paths.policy.to_string_lossy().into(),
                backup: backup.as_ref().map(|path| path.to_string_lossy().into()),
            })
        })
    }
}

impl Handle for ProjectAdd {
    fn handle(self, call: &Call) -> Result<Registered> {
        register(call, &self, None)
    }
}

/// Registers the caller's repository. `isolate` turns its isolation on or off.
pub(super) fn register(
    call: &Call,
    request: &ProjectAdd,
    isolate: Option<bool>,
) -> Result<Registered> {
    let registered = call.write_once(Some(Need::Slot), |it| {
        let (name, created) = add_table(call, it, request)?;
        let policy = it.draft.policy.clone();
        let project = project_named(&policy, &name)?;
        let (addition, left_out) = match isolate.unwrap_or(project.isolate) {
            true => policy.sift(project, &request.found.usual),
            false => Default::default(),
        };
        let isolate = isolate.filter(|wanted| *wanted != project.isolate);
        it.add_to_policy(&name, &Addition { isolate, ..addition })?;
        // The allotment comes last, so that it is given the ports of the new extras.
        it.draft.allot(&it.caller, Need::Slot)?;
        Ok(Registered { left_out, ..registered(it, &name, created)? })
    })?;
    call.engine.catch_up();
    Ok(registered)
}

fn project_named<'a>(policy: &'a Policy, name: &Name) -> Result<&'a policy::Project> {
    policy.project(name).ok_or_else(|| Error::failed(format!("{name} is not in the policy")))
}

/// Returns the project's name, and whether it is new. The caller is then in its main checkout.
fn add_table(call: &Call, it: &mut Change, request: &ProjectAdd) -> Result<(Name, bool)> {
    let checkout = checkout_to_register(call, it, request.allow_non_git)?;
    let path = call.engine.policy.spell(&checkout.repository)?;
    let created = it.draft.world().project_of(&checkout).is_none();
    let (name, addition) = it.draft.world().registration(&checkout, path, request)?;
    it.add_to_policy(&name, &addition)?;
    // The main checkout's allotment is what finds the project again after a move.
    let (policy, registry) = (&it.draft.policy, &it.draft.registry);
    let main = Locator { looks: &call.looks, policy, registry }
        .locate(&checkout.repository, Marking::ReadOnly);
    it.caller.checkout = main.map_err(|unseen| call.explain(&unseen))?;
    Ok((name, created))
}

fn checkout_to_register(call: &Call, change: &Change, allow_non_git: bool) -> Result<Checkout> {
    let directory = call
        .existing_directory()
        .ok_or_else(|| Error::invalid("cwd must be a directory that exists"))?;
    let plain =
        checkouts::plain_checkout(&call.looks, directory).map_err(|it| call.explain(&it))?;
    match &change.caller.checkout {
        Some(checkout) => Ok(checkout.clone()),
        None if allow_non_git || plain.layout == Layout::BareRoot => Ok(plain),
        None => {
            let directory = change.draft.probe.show(directory);
            Err(Error::invalid(format!("{directory} is not in a git repository"))
                .hint("Run `git init` there, or pass --allow-non-git."))
        }
    }
}

fn registered(change: &mut Change, name: &Name, created: bool) -> Result<Registered> {
    let policy = change.draft.policy.clone();
    let project = project_named(&policy, name)?;
    let world = change.draft.world();
    let warnings = [world.declaration_warning(project), world.ephemeral_warning(project)];
    change.draft.warnings.extend(warnings.into_iter().flatten());
    Ok(Registered {
        project: policy.project_record(project),
        created,
        changed: change.edits_policy(),
        left_out: [].into(),
    })
}

/// Adds what the table of the caller's project lacks of `found`, and returns its name.
fn extend_project(change: &mut Change, found: &Proposal, purpose: &str) -> Result<Name> {
    let world = change.draft.world();
    let checkout = change.caller.checkout.as_ref().ok_or_else(|| world.no_ports(&change.caller))?;
    let project = world.project_of(checkout).ok_or_else(|| {
        let repository = world.probe.show(&checkout.repository);
        Error::new(Code::NoPorts, format!("{repository} is not registered, so it cannot {purpose}"))
            .hint("Run `berth project add` in it.")
    })?;
    let (name, addition) = (project.name.clone(), world.policy.missing_from(Some(project), found)?);
    change.add_to_policy(&name, &addition).map(|()| name)
}

/// Makes extras of the names that are no roles yet.
pub(super) fn add_extras(change: &mut Change, names: &[Name]) -> Result<()> {
    let missing = change.draft.world().missing_roles(&change.caller, names);
    if let Some(first) = missing.first() {
        let purpose = format!("have the extra `{first}`");
        extend_project(change, &Proposal { extras: missing, ..Proposal::default() }, &purpose)?;
    }
    Ok(())
}

pub(super) fn lacks_roles(call: &Call, names: &[Name]) -> bool {
    call.read(|world| Ok(world.missing_roles(&call.caller, names).is_empty())) != Ok(true)
}

impl Handle for ProjectDeclare {
    fn handle(self, call: &Call) -> Result<Registered> {
        call.write(Some(Need::PortsIfKnown), |it| {
            let found = Proposal { declared: self.ports.clone(), ..Proposal::default() };
            let name = extend_project(it, &found, "record its hardcoded ports")?;
            registered(it, &name, false)
        })
    }
}

impl Handle for ProjectList {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, call: &Call) -> Result<Vec<Project>> {
        Ok(call.engine.policy.refreshed().policy.project_records())
    }
}

impl Handle for MoveRoles {
    fn handle(self, call: &Call) -> Result<Environment> {
        call.write(Some(Need::Ports), |it| {
            let checkout = it.caller.checkout.as_ref();
            let is_registered =
                checkout.is_some_and(|checkout| it.draft.world().project_of(checkout).is_some());
            if is_registered {
                add_extras(it, &self.roles)?;
            }
            let allotment = it.draft.move_roles(&it.caller, &self)?;
            Ok(it.draft.world().environment(&allotment))
        })
    }

    fn writes_project(&self, call: &Call) -> bool {
        lacks_roles(call, &self.roles)
    }
}

impl Handle for WorktreesList {
    fn handle(self, call: &Call) -> Result<Vec<Worktree>> {
        call.read(|world| {
            world.require_project(self.project.as_ref())?;
            let allotments = world
                .registry
                .allotments
                .iter()
                .filter(|it| world.is_of(it, self.project.as_ref()));
            Ok(worktree_records(world, &call.looks, allotments))
        })
    }
}

impl Handle for WorktreesPrune {
    fn handle(self, call: &Call) -> Result<Pruned> {
        call.write_once(None, |it| {
            let world = it.draft.world();
            let tombstones = world.tombstones(&self)?;
            let pruned = worktree_records(&world, &call.looks, &tombstones.silent);
            let kept = worktree_records(&world, &call.looks, &tombstones.listening);
            it.draft.prune(&tombstones.silent);
            Ok(Pruned { pruned, kept })
        })
    }
}

/// By project, then slot, then path.
pub(super) fn worktree_records<'a>(
    world: &World,
    looks: &Looks,
    allotments: impl IntoIterator<Item = &'a Allotment>,
) -> Vec<Worktree> {
    let record = |allotment: &Allotment| {
        // git gives a removed worktree's administrative directory to the next of that name.
        let exists =
            matches!(world.status(allotment), WorktreeStatus::Active | WorktreeStatus::Overflow);
        let marks = allotment.checkout.git.as_ref().filter(|_| exists);
        let head = marks.and_then(|marks| looks.ask_apart(&HeadOf(marks.git_dir.clone())).ok()?);
        let branch = if let Some(Head::Branch(branch)) = head { Some(branch) } else { None };
        world.worktree_record(allotment, branch)
    };
    let mut records: Vec<Worktree> = allotments.into_iter().map(record).collect();
    records.sort_by_cached_key(|Worktree { checkout, .. }| {
        (checkout.project.clone(), checkout.slot.unwrap_or(u8::MAX), checkout.worktree.clone())
    });
    records
}
