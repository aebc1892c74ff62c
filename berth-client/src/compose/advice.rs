//! Warnings about what a Compose override cannot put right by itself.

use std::collections::HashSet;

use berth_proto::ops::Environment;
use berth_proto::{Name, Port};
use regex_lite::Captures;

use super::plan::Plan;
use crate::compose::model::mapping::write_range;
use crate::compose::model::project::Project;
use crate::compose::model::roles::{Published, WIDEST_MOVED_RANGE, movable};
use crate::compose::model::service::sole_variable;
use crate::pattern::regex;
use crate::repo::findings::{Problem, Setting, number};

/// The ports of `project` that an override cannot move.
pub fn unmoved(project: &Project) -> Vec<Problem> {
    let mut problems = Vec::new();
    for service in project.services.values() {
        let name = &service.name;
        problems.extend(service.unreadable_ports());
        if let Some(place) = &service.host_network {
            let why = format!("{name} is on the host's network, so its ports cannot be moved");
            problems.push(Problem::at(place, why));
        }
        for (entry, mapping) in service.mappings() {
            if let Some(ports) = mapping.host.fixed()
                && ports.len() == mapping.container.len()
                && movable(mapping, service).is_empty()
            {
                let why = format!(
                    "{} is not moved: the limit for a range is {WIDEST_MOVED_RANGE} ports",
                    write_range(&ports)
                );
                problems.push(Problem::at(&entry.place, why));
            }
        }
    }
    problems
}

/// podman-compose applies `extends` after it has merged the files, too late for `!override`.
pub fn beyond_podman_compose(project: &Project, plan: &Plan) -> Vec<Problem> {
    let moved = project.services.values().filter(|service| plan.moves(service));
    let problems = moved.filter_map(|service| {
        let why = format!(
            "{} gets ports through `extends`, and podman-compose cannot replace those; write them \
             in the service itself, or use docker-compose with Podman's socket",
            service.name
        );
        Some(Problem::at(service.inherits_ports.as_ref()?, why))
    });
    problems.collect()
}

/// Finds the settings that still name a port which moved.
pub struct Clients<'a> {
    pub plan: &'a Plan,
    pub environment: &'a Environment,
}

impl Clients<'_> {
    /// Warns about each setting in the repository's own files that names a moved port. A variable
    /// is warned about once, at the first place that sets it, and example files come last.
    /// The numbers in `routed` still lead to this checkout's containers, so they are right.
    pub fn on_host(&self, settings: &[Setting], routed: &[Port]) -> Vec<Problem> {
        let mut settings: Vec<&Setting> = settings.iter().collect();
        let is_example = regex!(r"\.(example|sample|template|dist)$");
        settings.sort_by_key(|it| is_example.is_match(&it.place.file.to_string_lossy()));
        let mut warned = HashSet::new();
        let problems = settings.into_iter().filter_map(|setting| {
            let (stale, template) = self.stale(&setting.value, routed)?;
            let why = match &setting.variable {
                Some(name) if self.is_given(name) || !warned.insert(name) => return None,
                Some(name) => format!("{name} {stale}; add {}", self.policy_entry(name, &template)),
                None => {
                    let name = format!("{}_URL", stale.role.shouted());
                    let entry = self.policy_entry(&name, &template);
                    format!("this line {stale}; read it from the environment, and add {entry}")
                }
            };
            Some(Problem::at(&setting.place, why))
        });
        problems.collect()
    }

    /// Warns about URLs in a container's environment that name a moved port on the host.
    pub fn in_containers(&self, project: &Project) -> Vec<Problem> {
        let settings = project.services.values().flat_map(|service| {
            let replaced = self.plan.on_host.environment(service);
            service.environment.iter().filter(move |(name, _)| !replaced.contains_key(*name))
        });
        let problems = settings.filter_map(|(name, Setting { value, place, .. })| {
            // Only URLs count, because a bare number here is a port on the containers' own network.
            let (stale, template) = self.stale(value, &[]).filter(|_| value.contains("://"))?;
            let why = match regex!(r"^\$\{(\w+):?-(.*)\}$").captures(&template) {
                Some(parts) if self.is_given(&parts[1]) => return None,
                Some(parts) => {
                    format!("{name} {stale}; add {}", self.policy_entry(&parts[1], &parts[2]))
                }
                None => {
                    let entry = self.policy_entry(name, &template);
                    format!("{name} {stale}; write `${{{name}:-{value}}}` there, and add {entry}")
                }
            };
            Some(Problem::at(place, why))
        });
        problems.collect()
    }

    /// Warns about containers that are handed a moved host port through a variable that berth
    /// exports.
    pub fn handed_host_ports(&self, project: &Project) -> Vec<Problem> {
        // If the container's own port follows the variable too, both sides agree and all is well.
        let following = project.services.values().flat_map(|service| {
            service.ports.iter().filter_map(|entry| service.followed_variable(entry))
        });
        let following: HashSet<&str> = following.collect();
        let moved: HashSet<String> = self.plan.roles.values().map(Name::port_variable).collect();
        let settings = project.services.values().flat_map(|service| {
            let replaced = self.plan.on_host.environment(service);
            service.environment.iter().filter(move |(name, _)| !replaced.contains_key(*name))
        });
        let problems = settings.filter_map(|(name, Setting { value, place, .. })| {
            let variable =
                sole_variable(value).filter(|it| moved.contains(*it) && !following.contains(it))?;
            let why = format!(
                "{name} takes ${variable}, which berth sets to the port on the host; if the \
                 container listens or reaches another service there, write the container's port"
            );
            Some(Problem::at(place, why))
        });
        problems.collect()
    }

    /// Whether berth exports `variable`, as a role's port or from a template.
    fn is_given(&self, variable: &str) -> bool {
        self.environment.variables.contains_key(variable)
    }

    fn policy_entry(&self, variable: &str, template: &str) -> String {
        let project = toml_edit::Key::new(self.environment.checkout.project.as_str());
        let (key, value) = (toml_edit::Key::new(variable), toml_edit::Value::from(template));
        format!("to the policy's [projects.{project}] env: {key} = {value}")
    }

    /// The first moved port in `value`, and a template of `value` in which `{role}` stands for each
    /// moved port.
    fn stale(&self, value: &str, routed: &[Port]) -> Option<(Stale<'_>, String)> {
        let local = regex!(
            r"(?ix) ( ^ | \b (?: localhost | 127\.0\.0\.1 | 0\.0\.0\.0 | host\.docker\.internal )
                             (?: [:,] | [;\ ]\ *port\ *=\ * )
                    | \[::1\]: ) (\d+) \b"
        );
        let mut first = None;
        let template = local.replace_all(value, |parts: &Captures<'_>| {
            let is_port = !parts[1].is_empty() || number(value).is_some();
            match self.moved(&parts[2], routed).filter(|_| is_port) {
                Some(stale) => {
                    let template = format!("{}{{{}}}", &parts[1], stale.role);
                    first.get_or_insert(stale);
                    template
                }
                None => parts[0].to_owned(),
            }
        });
        Some((first?, template.into()))
    }

    fn moved(&self, digits: &str, routed: &[Port]) -> Option<Stale<'_>> {
        let old = number(digits).filter(|it| !routed.contains(it))?;
        let role = self.plan.roles.get(&Published::Port(old.get()))?;
        let new = self.environment.checkout.port(role.as_str())?;
        (new != old).then_some(Stale { old: old.get(), new: new.get(), role })
    }
}

struct Stale<'a> {
    old: u16,
    new: u16,
    role: &'a Name,
}

impl std::fmt::Display for Stale<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "still names {}, which moved to {} ({})", self.old, self.new, self.role)
    }
}
