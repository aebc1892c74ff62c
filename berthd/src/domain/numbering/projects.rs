//! Registering projects, and describing them.

use std::path::Path;

use berth_proto::ops::{PolicyView, ProjectAdd, Proposal};
use berth_proto::records::{self, Worktree};
use berth_proto::{Code, Error, Name, Result};

use crate::domain::facts::Presence;
use crate::domain::identity::Caller;
use crate::domain::policy::edit::Addition;
use crate::domain::policy::{EXTRA_OFFSETS, Policy, Project};
use crate::domain::registry::{Allotment, Checkout, Layout};
use crate::domain::world::World;
use crate::domain::world::text;

/// With the 30 extras that a scan may name for Compose, this many still leave some to people.
const MOST_APPS: usize = 50;

/// A name after the repository's directory that is not `taken`.
pub fn unique_name(repository: &Path, taken: impl Fn(&Name) -> bool) -> Name {
    let names = repository.iter().rev().map(|part| part.to_string_lossy());
    // `.bare` and `.git` say nothing about the project.
    let directory =
        names.into_iter().find(|it| !matches!(&**it, ".bare" | ".git")).unwrap_or_default();
    let name = Name::nearest(directory.trim_end_matches(".git"), "project");
    let mut candidates = std::iter::once(name.clone()).chain((2..).map(|it| name.numbered(it)));
    candidates.find(|candidate| !taken(candidate)).unwrap_or(name)
}

impl Policy {
    /// What of a proposal the project's table lacks. Extras that do not fit are an error.
    pub fn missing_from(&self, project: Option<&Project>, found: &Proposal) -> Result<Addition> {
        let mut addition = Addition::default();
        addition.declared.extend(found.declared.iter().filter(|port| {
            !project.is_some_and(|it| it.declared.contains(port))
                && self.shared_service(**port).is_none()
        }));
        addition.declared.sort();
        addition.declared.dedup();

        // A directory or a role that a person has already placed is left as it is.
        let is_placed = |(directory, role): &(&String, &Name)| {
            project
                .is_some_and(|it| it.apps.iter().any(|app| app.0 == *directory || app.1 == *role))
        };
        let apps = found.apps.iter().filter(|app| !is_placed(app));
        addition.apps = apps.map(|(directory, role)| (directory.clone(), role.clone())).collect();

        let mut roles: Vec<(Name, u8)> = self
            .roles_of(project)
            .into_iter()
            .map(|(role, offset)| (role.clone(), offset))
            .collect();
        for extra in found.extras.iter().chain(addition.apps.iter().map(|(_, role)| role)) {
            let variable = extra.port_variable();
            match roles.iter().find(|(role, _)| role.port_variable() == variable) {
                Some((role, _)) if role == extra => continue,
                Some((role, _)) => {
                    let why = format!("`{extra}` would be exported as {variable}, as `{role}` is");
                    return Err(Error::invalid(why).hint(format!("Use `{role}`, or another name.")));
                }
                None => {}
            }
            let offset =
                EXTRA_OFFSETS.into_iter().find(|it| roles.iter().all(|role| role.1 != *it));
            let offset = offset.ok_or_else(|| {
                Error::new(
                    Code::Exhausted,
                    format!("no offset is left for `{extra}`: a project has 90 extras"),
                )
                .hint("Remove an unused one from the policy, or claim a dynamic port.")
            })?;
            roles.push((extra.clone(), offset));
            addition.extras.push((extra.clone(), offset));
        }
        Ok(addition)
    }

    pub fn project_record(&self, project: &Project) -> records::Project {
        records::Project {
            name: project.name.clone(),
            number: project.number,
            block: self.block(project, 0),
            path: project.root.as_deref().map(text),
            exists: project.exists,
            declared: project.declared.iter().copied().collect(),
            extras: project.extras.clone(),
            apps: project.apps.clone(),
            env: project.env.clone(),
            note: project.note.clone(),
            isolate: project.isolate,
            usual: project.usual.clone(),
            copy: project.copy.clone(),
        }
    }

    /// By number; those without one come last.
    pub fn project_records(&self) -> Vec<records::Project> {
        let mut records: Vec<_> = self.projects.iter().map(|it| self.project_record(it)).collect();
        records.sort_by_key(|project| (project.number.is_none(), project.number));
        records
    }

    pub fn view(&self, path: &Path, exists: bool, error: Option<String>) -> PolicyView {
        PolicyView {
            path: text(path),
            exists,
            error,
            base: self.base,
            project_max: self.project_max,
            worktree_max: self.worktree_max,
            throwaway: self.throwaway.clone(),
            roles: self.roles.clone(),
            dynamic: self.dynamic.to_string(),
            overflow: self.overflow.to_string(),
            ttl_hours: self.ttl.as_secs_f64() / 3600.0,
            reserved_ranges: self.reserved_ranges.iter().map(ToString::to_string).collect(),
            reserved_ports: self.reserved_ports.iter().copied().collect(),
            lint: self.lint.iter().copied().collect(),
            ignore_processes: self.ignore_processes.clone(),
            names_provider: self.names_provider,
            shared: self.shared.clone(),
            projects: self.project_records(),
        }
    }

    /// Refuses a base that leaves no usable block.
    pub fn require_room(&self) -> Result<()> {
        if self.base < 1024 || u32::from(self.base) + 2000 > 65536 {
            return Err(Error::invalid(format!(
                "{} cannot be the base: use 1024 to 63536",
                self.base
            )));
        }
        Ok(())
    }

    fn number_for_new_project(&self, asked: Option<u8>) -> Result<Option<u8>> {
        let exists = |p: u8| u32::from(self.base) + 1000 * u32::from(p) <= u32::from(u16::MAX);
        let Some(number) = asked else {
            let free = |p: &u8| self.project_numbered(*p).is_none() && exists(*p);
            return Ok((1..=self.project_max).find(free));
        };
        if number > self.project_max || !exists(number) {
            let why =
                format!("{number} is no project number: they run from 0 to {}", self.project_max);
            return Err(Error::invalid(why));
        }
        match self.project_numbered(number) {
            Some(other) => {
                Err(Error::conflict(format!("number {number} belongs to {}", other.name))
                    .hint("Leave out --number to take the lowest free one."))
            }
            None => Ok(asked),
        }
    }
}

impl World<'_> {
    /// Those of `names` that are no role in the caller's checkout.
    pub fn missing_roles(&self, caller: &Caller, names: &[Name]) -> Vec<Name> {
        let project = caller.checkout.as_ref().and_then(|checkout| self.project_of(checkout));
        names.iter().filter(|name| !self.policy.has_role(project, name)).cloned().collect()
    }

    /// The project's name, and what to add to its table. `path` is the repository's as the
    /// policy should hold it.
    pub fn registration(
        &self,
        checkout: &Checkout,
        path: String,
        request: &ProjectAdd,
    ) -> Result<(Name, Addition)> {
        let known = self.project_of(checkout);
        // A monorepo may have more apps than a project has extras. The rest get pool ports.
        let apps = request.found.apps.clone().into_iter().take(MOST_APPS).collect();
        let found = Proposal { apps, ..request.found.clone() };
        let mut addition = self.policy.missing_from(known, &found)?;
        let note = request.note.as_ref().map(|note| note.as_str().to_owned());
        addition.note = note.filter(|note| known.is_none_or(|it| it.note.as_ref() != Some(note)));
        let Some(project) = known else {
            addition.number = self.policy.number_for_new_project(request.number)?;
            addition.path = Some(path);
            return Ok((self.name_for_new_project(checkout, request.name.as_ref())?, addition));
        };
        let name = &project.name;
        if request.name.as_ref().is_some_and(|asked| asked != name) {
            return Err(Error::conflict(format!(
                "this repository is already registered as {name}"
            ))
            .hint("To rename it, edit its table's name in the policy."));
        }
        match (project.number, request.number) {
            (Some(number), Some(asked)) if number != asked => {
                let why = format!(
                    "{name} has the number {number}, and no command changes a project's number"
                );
                return Err(Error::conflict(why));
            }
            (None, Some(_)) => {
                addition.number = self.policy.number_for_new_project(request.number)?
            }
            _ => {}
        }
        Ok((name.clone(), addition))
    }

    fn name_for_new_project(&self, checkout: &Checkout, asked: Option<&Name>) -> Result<Name> {
        let Some(name) = asked else {
            return Ok(unique_name(&checkout.repository, |name| {
                self.policy.project(name).is_some()
            }));
        };
        let Some(other) = self.policy.project(name) else { return Ok(name.clone()) };
        let at = other.root.as_ref().map(|root| format!(" at {}", self.probe.show(root)));
        Err(Error::conflict(format!(
            "the name {name} belongs to another project{}",
            at.unwrap_or_default()
        ))
        .hint(
            "Choose another --name. If this is that project, moved, edit its path in the policy.",
        ))
    }

    /// `branch` is the caller's to read: it lies in git's files.
    pub fn worktree_record(&self, allotment: &Allotment, branch: Option<String>) -> Worktree {
        let mut checkout = self.ports(allotment);
        if let Presence::At(root) = self.probe.presence(&allotment.checkout) {
            checkout.worktree = text(&root);
        }
        Worktree {
            main: allotment.checkout.layout == Layout::Main,
            status: self.status(allotment),
            in_use: self.roles_in_use(allotment).into_iter().collect(),
            checkout,
            branch,
        }
    }
}
