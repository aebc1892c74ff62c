//! What is wrong, or looks wrong, in a policy that parses.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use berth_proto::text::{excerpt, is_variable_name, list};
use berth_proto::{Name, Port};

use super::parse::Source;
use super::range::Range;
use super::{FIRST_UNPRIVILEGED, Policy, Problem, Project, template};

impl Policy {
    /// Refuses what would give two things one port, or one variable.
    pub(super) fn check(&self, source: &Source) -> Result<(), Problem> {
        if self.worktree_max > 9 {
            let message = "worktree_max must be at most 9: a project has ten slots of 100 ports";
            return Err(source.problem(&["scheme", "worktree_max"], message));
        }
        check_roles(&BTreeMap::new(), &self.roles)
            .map_err(|(role, why)| source.problem(&["scheme", "roles", role.as_str()], why))?;
        let mut numbers = HashMap::new();
        for project in &self.projects {
            let name = project.name.as_str();
            let problem = |keys: &[&str], message: String| {
                source.problem(&[&["projects", name], keys].concat(), message)
            };
            if let Some(number) = project.number {
                if let Some(other) = numbers.insert(number, name) {
                    return Err(problem(
                        &["P"],
                        format!("{other} and {name} both have P = {number}"),
                    ));
                }
                if self.block(project, 0).is_none() {
                    return Err(problem(&["P"], format!("P = {number} puts its ports past 65535")));
                }
            }
            check_roles(&self.roles, &project.extras)
                .map_err(|(role, why)| problem(&["extras", role.as_str()], why))?;
            for (number, role) in &project.usual {
                if let Some(why) = self.usual_fault(project, *number, role) {
                    return Err(problem(&["usual", &number.to_string()], why));
                }
            }
            for (variable, value) in &project.env {
                if !is_variable_name(variable) || value.contains('\0') {
                    let message =
                        format!("`{}` cannot be an environment variable", excerpt(variable));
                    return Err(problem(&["env", variable], message));
                }
            }
        }
        Ok(())
    }

    fn usual_fault(&self, project: &Project, number: Port, role: &Name) -> Option<String> {
        let twin = project.usual.iter().find(|(other, it)| **other < number && *it == role);
        if number.get() < FIRST_UNPRIVILEGED {
            Some(format!(
                "{number} cannot be a usual port: only root may listen below {FIRST_UNPRIVILEGED}"
            ))
        } else if !self.has_role(Some(project), role) {
            let roles = list(self.roles_of(Some(project)).into_iter().map(|(name, _)| name));
            Some(format!(
                "`{role}` is no role or extra of {}: add it to `extras`, or use one of {roles}",
                project.name
            ))
        } else {
            twin.map(|(other, _)| {
                format!("{other} and {number} both have the role {role}, which is one port: give each its own")
            })
        }
    }

    /// What is obeyed or skipped, but is probably not what was meant.
    pub(super) fn doubts(&self, source: &Source) -> Vec<Problem> {
        let mut doubts = Vec::new();
        for project in &self.projects {
            let name = project.name.as_str();
            let mut doubt = |keys: &[&str], message: String| {
                doubts.push(source.problem(&[&["projects", name], keys].concat(), message));
            };
            if project.number.is_some_and(|number| number > self.project_max) {
                doubt(&["P"], format!("the P of {name} is above project_max"));
            }
            let block =
                self.block(project, 0).map(|first| Range::new(first, first.saturating_add(999)));
            if block.is_some_and(|it| it.overlaps(self.dynamic) || it.overlaps(self.overflow)) {
                doubt(&["P"], format!("the block of {name} overlaps a pool"));
            }
            let first =
                self.projects.iter().find(|it| it.path.is_some() && it.path == project.path);
            if let Some(other) = first.filter(|it| it.name != project.name) {
                doubt(&["path"], format!("{} has this path too", other.name));
            }
            let unknown = |role: &Name| !self.has_role(Some(project), role);
            for (directory, role) in project.apps.iter().filter(|(_, role)| unknown(role)) {
                doubt(&["apps", directory], format!("`{role}` is no role or extra of {name}"));
            }
            for (variable, text) in &project.env {
                let roles: BTreeSet<_> = template::roles(text)
                    .filter(|it| unknown(it) && it.as_str() != template::CHECKOUT)
                    .collect();
                for role in roles {
                    let why =
                        format!("{variable} is not set: `{role}` is no role or extra of {name}");
                    doubt(&["env", variable], why);
                }
            }
        }
        for (stack, shared) in &self.shared {
            let mut doubt = |key, message| {
                doubts.push(source.problem(&["shared", stack.as_str(), key], message))
            };
            if let Some(owner) = shared.owner.as_ref().filter(|it| self.project(it).is_none()) {
                doubt("owner", format!("no project is named {owner}"));
            }
            for port in shared.ports.values() {
                if let Some((other, service)) =
                    self.shared_service(*port).filter(|it| it.0 != stack)
                {
                    doubt("ports", format!("{port} is already {service} in {other}"));
                }
            }
        }
        doubts
    }
}

fn check_roles<'a>(
    known: &BTreeMap<Name, u8>,
    added: &'a BTreeMap<Name, u8>,
) -> Result<(), (&'a Name, String)> {
    let mut seen: Vec<(&Name, u8)> = known.iter().map(|(name, offset)| (name, *offset)).collect();
    for (role, &offset) in added {
        let variable = role.port_variable();
        let why = if offset > 99 {
            format!("the offset of {role} must be at most 99")
        } else if let Some((other, _)) = seen.iter().find(|(_, it)| *it == offset) {
            format!("{other} and {role} both have the offset {offset}")
        } else if let Some((other, _)) = seen.iter().find(|(it, _)| it.port_variable() == variable)
        {
            format!("{other} and {role} would both be exported as {variable}")
        } else {
            seen.push((role, offset));
            continue;
        };
        return Err((role, why));
    }
    Ok(())
}
