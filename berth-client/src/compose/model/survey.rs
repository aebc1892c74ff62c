//! Every Compose project in a checkout.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use berth_proto::records::Variables;
use indexmap::IndexSet;

use super::discovery::{DEFAULT_NAMES, Invocation, Named, add_env_file, default_files};
use super::generated;
use super::mapping::Host;
use super::project::Project;
use super::roles::Ranked;
use super::service::unknown_because_unset;
use crate::pattern::regex;
use crate::repo::findings::{Findings, Listener, Problem};
use crate::repo::syntax::{read_text, yaml};
use crate::repo::walk::{is_aside, is_under, name_of};

/// Directories in which any YAML file may be a Compose file.
const COMPOSE_DIRECTORIES: [&str; 6] =
    ["docker", ".docker", "compose", ".compose", "docker-compose", ".devcontainer"];

#[derive(Default)]
pub struct Survey {
    /// The projects that a bare `docker compose up` starts, shallowest first. Those of examples and
    /// tests are left out.
    everyday: Vec<Project>,
    /// The file that each project starts from.
    pub entry_files: Vec<PathBuf>,
    /// Variables that only containers use, each with its project's directory.
    inside: HashSet<(PathBuf, String)>,
}

impl Survey {
    /// Loads the Compose projects among `files`, and adds the ports that they publish to
    /// `findings`. This process's environment is not used, because it is not part of the
    /// repository.
    pub fn of(root: &Path, files: &[PathBuf], findings: &mut Findings) -> Self {
        let is_default = |file: &&PathBuf| DEFAULT_NAMES.contains(&&*name_of(file));
        let defaults = files.iter().filter(is_default).map(|file| (file, true));
        let others = files.iter().filter(|file| is_compose(file, root)).map(|file| (file, false));
        let mut survey = Self::default();
        let (mut loaded, mut outside) = (HashSet::new(), HashSet::new());
        for (file, by_default) in defaults.chain(others) {
            if file.canonicalize().is_ok_and(|real| loaded.contains(&real)) {
                continue;
            }
            let mut project = load(file, by_default, root);
            loaded.extend(project.files.iter().cloned());
            note(&mut project, findings);
            let placed = |name: &str| (project.directory.clone(), name.to_owned());
            for service in project.services.values().filter(|it| it.host_network.is_none()) {
                survey.inside.extend(service.inside_variables().map(placed));
                outside.extend(service.outside_variables().map(placed));
            }
            survey.entry_files.push(file.clone());
            if by_default && !is_aside(file, root) {
                survey.everyday.push(project);
            }
        }
        survey.inside.retain(|variable| !outside.contains(variable));
        survey
    }

    /// Whether `listener` is a variable, in a `.env` beside a Compose file, that only a container
    /// uses. Such a port is not one of the host's.
    pub fn is_inside_container(&self, listener: &Listener) -> bool {
        let Listener { place, service: variable, .. } = listener;
        let directory = place.file.parent().filter(|_| name_of(&place.file).starts_with(".env"));
        directory.is_some_and(|it| self.inside.contains(&(it.into(), variable.clone())))
    }

    pub fn everyday(&self) -> &[Project] {
        &self.everyday
    }

    /// The services that share the checkout's roles.
    pub fn services(&self) -> Vec<Ranked<'_>> {
        let projects = self.everyday.iter().enumerate();
        let ranked = projects.flat_map(|(rank, project)| {
            project.services.values().map(move |service| Ranked { rank, service })
        });
        ranked.collect()
    }

    /// Like [`Survey::services`], but with the services of `project` too. Each takes the place of
    /// the service whose container it would replace, or else comes last.
    pub fn services_with<'a>(&'a self, project: &'a Project) -> Vec<Ranked<'a>> {
        let mut services = self.services();
        for service in project.services.values() {
            let is_same = |it: &&mut Ranked<'_>| {
                it.service.name == service.name
                    && self
                        .everyday
                        .get(it.rank)
                        .is_some_and(|it| it.directory == project.directory)
            };
            match services.iter_mut().find(is_same) {
                Some(same) => same.service = service,
                None => services.push(Ranked { rank: self.everyday.len(), service }),
            }
        }
        services
    }
}

/// The directories among `files` in which a bare `docker compose up` starts a project of the
/// checkout's own. The root is one if its `.env` names the files.
pub fn everyday_directories(root: &Path, files: &[PathBuf]) -> IndexSet<PathBuf> {
    let at_root = Invocation::at(root, root, &Named::default(), Variables::new());
    let at_root = at_root.is_ok_and(|it| !it.files.is_empty()).then_some(root);
    let defaults =
        files.iter().filter(|it| DEFAULT_NAMES.contains(&&*name_of(it)) && !is_aside(it, root));
    at_root.into_iter().chain(defaults.filter_map(|it| it.parent())).map(Into::into).collect()
}

fn is_compose(file: &Path, root: &Path) -> bool {
    let name = name_of(file);
    let has_services = || {
        let documents = read_text(file).and_then(|text| yaml::parse(&text)).unwrap_or_default();
        documents.iter().any(|it| it.entries_at("services").next().is_some())
    };
    regex!(r"\.ya?ml$").is_match(&name)
        && (regex!(r"(?i)(^|[._-])compose[._-]").is_match(&name)
            || is_under(file, root, &COMPOSE_DIRECTORIES) && has_services())
        && !generated::is_override(file)
}

fn load(file: &Path, by_default: bool, root: &Path) -> Project {
    let directory = file.parent().unwrap_or(root);
    let with_override =
        Some(default_files(directory)).filter(|it| by_default && it.contains(&file.into()));
    let files = with_override.unwrap_or_else(|| vec![file.into()]);
    let named = Named { files, ..Named::default() };
    // A broken `.env` is reported where it is read for its own ports.
    let invocation = Invocation::at(directory, root, &named, Variables::new());
    let mut variables = invocation.map(|it| it.variables).unwrap_or_default();
    if !by_default {
        // A file with another name is usually laid over the root's Compose file, or run with
        // `--env-file .env`, so the root's variables apply to it.
        let _ = add_env_file(&root.join(".env"), &mut variables);
    }
    Project::load(&Invocation { files: named.files, directory: directory.into(), variables })
}

fn note(project: &mut Project, findings: &mut Findings) {
    findings.problems.append(&mut project.errors);
    findings.problems.append(&mut project.gaps);
    for service in project.services.values() {
        findings.problems.extend(service.unreadable_ports());
        for (entry, mapping) in service.mappings() {
            match &mapping.host {
                Host::Any => {}
                Host::Unset(name) => {
                    findings.problems.push(Problem::at(&entry.place, unknown_because_unset(name)));
                }
                Host::Fixed(ports) => findings.listeners.push(Listener {
                    ports: ports.clone(),
                    protocol: mapping.protocol.clone(),
                    place: entry.place.clone(),
                    service: service.name.clone(),
                }),
            }
        }
    }
}
