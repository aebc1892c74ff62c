//! Loading Compose files as Compose does: merged in order, with `include` and `extends`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use berth_proto::records::Variables;
use berth_proto::text::excerpt;
use indexmap::IndexMap;

use super::PROJECT_NAME;
use super::discovery::{Invocation, add_env_file, value};
use super::resource::Resources;
use super::service::{ComposeFile, Service};
use crate::pattern::regex;
use crate::repo::findings::{Problem, SourceLine};
use crate::repo::syntax::{Fault, Merge, Node, read_text, yaml};

/// The most files and `extends` that one project may load. Files that include each other several
/// times over can multiply the work without forming a cycle.
const MOST_STEPS: usize = 2000;
const LONGEST_CHAIN: usize = 32;

#[derive(Default)]
pub struct Project {
    pub directory: PathBuf,
    /// The name in `COMPOSE_PROJECT_NAME`, or else the top-level `name`.
    pub name: Option<String>,
    pub services: IndexMap<String, Service>,
    pub volumes: Resources,
    pub networks: Resources,
    /// The real path of every file that was read for this project.
    pub files: Vec<PathBuf>,
    /// The problems that would stop Compose from loading the project too.
    pub errors: Vec<Problem>,
    /// The parts that Compose can load and berth does not, such as a remote `include`.
    pub gaps: Vec<Problem>,
}

impl Project {
    /// Loads as much as can be read, and reports the rest in `errors` and `gaps`.
    pub fn load(Invocation { files, directory, variables }: &Invocation) -> Self {
        let mut loader = Loader::default();
        let mut project = Self { directory: directory.into(), ..Self::default() };
        for file in files {
            loader.file(&mut project, file, variables, None);
        }
        let Loader { documents, errors, gaps, .. } = loader;
        let name = value(variables, PROJECT_NAME).map(Into::into).or(project.name.take());
        Self { name, files: documents.into_keys().collect(), errors, gaps, ..project }
    }
}

#[derive(Default)]
struct Loader {
    documents: HashMap<PathBuf, Vec<Node>>,
    /// The files and services that are being loaded, outermost first. A repeat is a cycle.
    chain: Vec<(PathBuf, Option<String>)>,
    steps: usize,
    errors: Vec<Problem>,
    gaps: Vec<Problem>,
}

impl Loader {
    /// A file's real path and documents. `from` is the line that names it.
    fn read(&mut self, file: &Path, from: Option<&SourceLine>) -> Option<(PathBuf, Vec<Node>)> {
        let real = match (file.canonicalize(), from) {
            (Ok(real), _) => real,
            (Err(cause), Some(from)) => {
                let name = crate::repo::walk::name_of(file);
                self.errors.push(Problem::at(from, format!("cannot read {name}: {cause}")));
                return None;
            }
            (Err(_), None) => file.into(),
        };
        let documents = self.documents.entry(real.clone()).or_insert_with(|| {
            read_text(&real).and_then(|text| yaml::parse(&text)).unwrap_or_else(|fault: Fault| {
                self.errors.push(Problem { file: real.clone(), fault });
                Vec::new()
            })
        });
        Some((real, documents.clone()))
    }

    /// Runs `load` as the next link of the chain, unless that would form a cycle or pass a limit.
    fn enter(
        &mut self,
        link: (PathBuf, Option<String>),
        from: Option<&SourceLine>,
        load: impl FnOnce(&mut Self),
    ) {
        let keyword = if link.1.is_some() { "extends" } else { "include" };
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return;
        }
        let why = if self.chain.contains(&link) {
            format!("this `{keyword}` forms a cycle")
        } else if self.chain.len() > LONGEST_CHAIN {
            format!("`{keyword}` is nested past the limit of {LONGEST_CHAIN}")
        } else if self.steps == MOST_STEPS {
            format!("`include` and `extends` are used past the limit of {MOST_STEPS} times")
        } else {
            self.chain.push(link);
            load(self);
            self.chain.pop();
            return;
        };
        self.errors.extend(from.map(|from| Problem::at(from, why)));
    }

    fn file(
        &mut self,
        project: &mut Project,
        file: &Path,
        variables: &Variables,
        from: Option<&SourceLine>,
    ) {
        let Some((file, documents)) = self.read(file, from) else { return };
        let source = ComposeFile { file: file.clone(), variables };
        self.enter((file, None), from, |loader| {
            documents.iter().for_each(|document| loader.document(project, document, &source));
        });
    }

    fn document(&mut self, project: &mut Project, document: &Node, source: &ComposeFile<'_>) {
        for item in document.items_at("include") {
            self.include(project, item, source);
        }
        let name = document.get("name").map(|node| source.text(node));
        project.name = name.filter(|name| !name.is_empty()).or(project.name.take());
        for (name, definition) in document.entries_at("services") {
            if definition.merge != Merge::Combine {
                project.services.shift_remove(name);
            }
            if definition.merge != Merge::Remove {
                let service = project.services.entry(name.into());
                let service = service.or_insert_with(|| Service::named(name));
                self.define(service, definition, document, source, &project.directory);
            }
        }
        for (section, resources) in
            [("volumes", &mut project.volumes), ("networks", &mut project.networks)]
        {
            for (key, definition) in document.entries_at(section) {
                resources.entry(key.into()).or_default().apply(definition, source);
            }
        }
    }

    /// Loads one item of `include`. An included project has its own directory and `.env`.
    fn include(&mut self, project: &mut Project, item: &Node, source: &ComposeFile<'_>) {
        let place = source.place(item);
        let resolve = |node: &Node| project.directory.join(source.text(node));
        let paths = item.get("path").unwrap_or(item).items();
        if paths.iter().any(|path| is_remote(&source.text(path))) {
            return self.gaps.push(Problem::at(&place, "a remote `include` is not fetched"));
        }
        let files: Vec<PathBuf> = paths.iter().map(resolve).collect();
        let beside_first = || files.first()?.parent().map(Path::to_owned);
        let directory = item.get("project_directory").map(resolve).or_else(beside_first);
        let mut included =
            Project { directory: directory.unwrap_or_default(), ..Project::default() };

        let mut env_files: Vec<PathBuf> = item.items_at("env_file").iter().map(resolve).collect();
        if env_files.is_empty() {
            env_files.push(included.directory.join(".env"));
        }
        let mut variables = source.variables.clone();
        for file in env_files.iter().rev() {
            self.errors.extend(add_env_file(file, &mut variables).err());
        }
        for file in &files {
            self.file(&mut included, file, &variables, Some(&place));
        }
        // Compose lays an included service over one of the same name from an earlier file.
        for (name, service) in included.services {
            project
                .services
                .entry(name)
                .or_insert_with_key(|it| Service::named(it))
                .absorb(service);
        }
        project.volumes.extend(included.volumes);
        project.networks.extend(included.networks);
    }

    /// Applies to `service` whatever `definition` extends, and then `definition` itself.
    fn define(
        &mut self,
        service: &mut Service,
        definition: &Node,
        document: &Node,
        source: &ComposeFile<'_>,
        directory: &Path,
    ) {
        if let Some(extends) = definition.get("extends") {
            let earlier = service.ports.len();
            self.extend(service, extends, document, source, directory);
            if service.ports.len() > earlier {
                service.inherits_ports = Some(source.place(extends));
            }
        }
        service.apply(definition, source);
    }

    fn extend(
        &mut self,
        service: &mut Service,
        extends: &Node,
        document: &Node,
        source: &ComposeFile<'_>,
        directory: &Path,
    ) {
        let place = source.place(extends);
        let name = source.text(extends.get("service").unwrap_or(extends));
        let other = extends.get("file").map(|file| source.text(file));
        if other.as_deref().is_some_and(is_remote) {
            return self.gaps.push(Problem::at(&place, "a remote `extends` is not fetched"));
        }
        let other = other.map(|file| directory.join(file));
        let loaded = match &other {
            Some(file) => self.read(file, Some(&place)),
            None => Some((source.file.clone(), vec![document.clone()])),
        };
        let Some((file, documents)) = loaded else { return };
        let base = documents.iter().find_map(|it| Some((it, it.get("services")?.get(&name)?)));
        let Some((document, base)) = base else {
            let why = format!("there is no service `{}` to extend", excerpt(&name));
            return self.errors.push(Problem::at(&place, why));
        };
        let directory = other.as_deref().and_then(Path::parent).unwrap_or(directory);
        let source = ComposeFile { file: file.clone(), variables: source.variables };
        self.enter((file, Some(name)), Some(&place), |loader| {
            loader.define(service, base, document, &source, directory);
        });
    }
}

fn is_remote(path: &str) -> bool {
    regex!(r"^(\w+://|git@)").is_match(path)
}
