//! What two checkouts' stacks would share besides ports and the project's name.
//!
//! A linked worktree's override gives such a thing a name of its own where that is safe. The rest
//! are warnings. The main checkout keeps every name, and so its data.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::compose::model::PROJECT_NAME;
use crate::compose::model::discovery::tidy;
use crate::compose::model::project::Project;
use crate::compose::model::resource::Resources;
use crate::compose::model::service::{Outside, Service};
use crate::pattern::regex;
use crate::repo::findings::{Problem, SourceLine};

/// The keys that an override sets on each service, volume or network.
pub type Settings = IndexMap<String, Map<String, Value>>;

#[derive(Default)]
pub struct Separation {
    pub services: Settings,
    pub volumes: Settings,
    pub networks: Settings,
    pub warnings: Vec<Problem>,
}

pub struct Separator<'a> {
    pub project: &'a Project,
    /// The checkout's Compose projects, which may refer to what this one creates.
    pub siblings: &'a [Project],
    pub root: &'a Path,
    /// The project's name in a linked worktree. None in the main checkout.
    pub prefix: Option<&'a str>,
}

impl Separation {
    fn warn(&mut self, place: &SourceLine, why: String) {
        self.warnings.push(Problem::at(place, why));
    }

    fn set(&mut self, service: &Service, key: &str, value: impl Into<Value>) {
        self.services.entry(service.name.clone()).or_default().insert(key.into(), value.into());
    }
}

impl Separator<'_> {
    pub fn separate(&self) -> Separation {
        let mut all = Separation::default();
        for service in self.project.services.values() {
            self.container_name(service, &mut all);
            self.image(service, &mut all);
            self.ties(service, &mut all);
        }
        all.volumes = self.resources("volume", |it| &it.volumes, &mut all);
        all.networks = self.resources("network", |it| &it.networks, &mut all);
        all
    }

    /// Like [`Separator::separate`], and every volume has its name spelled out. The volumes then
    /// stay the worktree's own even if Compose runs under the main checkout's project name.
    pub fn separate_volumes(&self) -> Separation {
        let mut all = self.separate();
        let unnamed = self
            .project
            .volumes
            .iter()
            .filter(|(_, it)| it.external.is_none() && it.fixed_name.is_none());
        for (key, prefix) in unnamed.filter_map(|(key, _)| Some((key, self.prefix?))) {
            all.volumes
                .entry(key.clone())
                .or_default()
                .insert("name".into(), format!("{prefix}_{key}").into());
        }
        all
    }

    fn projects(&self) -> impl Iterator<Item = &Project> {
        self.siblings.iter().chain([self.project])
    }

    fn container_name(&self, service: &Service, all: &mut Separation) {
        let Some((fixed, place)) = &service.container_name else { return };
        let name = &service.name;
        let mut ties = self.projects().flat_map(|it| it.services.values()).flat_map(|it| &it.ties);
        if ties.any(|tie| tie.to == Outside::Container(fixed.clone())) {
            let why = format!(
                "{name} has the fixed container_name `{fixed}`, which another service refers to, \
                 so it runs in only one checkout at a time; refer to the service instead"
            );
            return all.warn(place, why);
        }
        let Some(prefix) = self.prefix else { return };
        let own = format!("{prefix}-{fixed}");
        all.set(service, "container_name", own);
        if service.has_network_mode {
            return;
        }
        // The stack's other containers may use the name as a host's. On a network that checkouts
        // share, the alias would answer for the main checkout's container too.
        let default = service.networks.is_empty().then_some("default");
        let joined = service.networks.iter().map(String::as_str).chain(default);
        let own = joined.filter(|key| !self.is_shared(|it| &it.networks, key));
        let aliases: Map<_, _> = own.map(|key| (key.into(), json!({"aliases": [fixed]}))).collect();
        if !aliases.is_empty() {
            all.set(service, "networks", aliases);
        }
    }

    fn image(&self, service: &Service, all: &mut Separation) {
        let Some(place) = service.fixed_image.as_ref().filter(|_| service.is_built) else { return };
        let Service { name, image, .. } = service;
        let untagged = |image: &str| image.trim_end_matches(":latest").to_owned();
        let uses = |it: &&Service| untagged(&it.image) == untagged(image);
        let others = self.siblings.iter().filter(|it| it.directory != self.project.directory);
        let is_used_elsewhere = others.flat_map(|it| it.services.values()).any(|it| uses(&it));
        // A name with a registry or an account in it is there to be pushed or pulled.
        if image.contains('/') || is_used_elsewhere {
            let why = format!(
                "{name} is built as the image `{image}` in every checkout, so one may run \
                 another's code; use `up --build`, or put `${{{PROJECT_NAME}}}` in its name"
            );
            return all.warn(place, why);
        }
        let Some(prefix) = self.prefix else { return };
        let own = format!("{}-{image}", regex!("[_-]+").replace_all(prefix, "-"));
        let why = format!(
            "{name} is built as `{own}` here; outside this stack, as in `docker run` or a \
             Dockerfile, `{image}` is the main checkout's image"
        );
        all.warn(place, why);
        self.project.services.values().filter(uses).for_each(|it| all.set(it, "image", &*own));
    }

    fn ties(&self, service: &Service, all: &mut Separation) {
        let name = &service.name;
        for tie in &service.ties {
            let why = match &tie.to {
                Outside::Path(path) if self.is_shared_path(path, &tie.place) => format!(
                    "{name} may write to {path}, which is outside the checkout, so checkouts \
                     share what is there"
                ),
                Outside::Path(_) => continue,
                Outside::Container(container) => {
                    format!(
                        "{name} uses the container `{container}`, whichever checkout that is in"
                    )
                }
                Outside::Tag(tag) => {
                    format!("{name} is tagged `{tag}` by whichever checkout built it last")
                }
                Outside::Route(rule) => format!(
                    "{name} has the Traefik rule {rule} in every checkout, so a request may reach \
                     any of them; put `${{{PROJECT_NAME}}}` in the router's name and the host's"
                ),
            };
            all.warn(&tie.place, why);
        }
    }

    /// Sockets, devices and the system's own files are meant to be shared.
    fn is_shared_path(&self, path: &str, place: &SourceLine) -> bool {
        let is_systems =
            regex!(r"^/(dev|etc|lib|proc|run|sys|var/run|tmp/\.X11-unix)(/|$)|\.sock$");
        let is_inside = !path.starts_with('~')
            && tidy(&place.file.with_file_name("").join(path)).starts_with(self.root);
        !is_inside && !is_systems.is_match(path)
    }

    /// Whether every checkout uses one volume or network for `key`, whatever the override says.
    fn is_shared(&self, of: fn(&Project) -> &Resources, key: &str) -> bool {
        let Some(resource) = of(self.project).get(key) else { return false };
        let is_borrowed = |name: &str| {
            self.projects().flat_map(of).any(|(key, it)| it.external_name(key) == Some(name))
        };
        resource.external.is_some()
            || resource.fixed_name.as_ref().is_some_and(|(name, _)| is_borrowed(name))
    }

    fn resources(
        &self,
        kind: &str,
        of: fn(&Project) -> &Resources,
        all: &mut Separation,
    ) -> Settings {
        let (harm, same_backing) = match kind {
            "volume" => ("share its data", "share its data"),
            _ => ("reach each other's services by name", "cannot be up at once"),
        };
        let mut renamed = Settings::new();
        for (key, resource) in of(self.project) {
            if let Some((backing, place)) = &resource.backing
                && (kind == "network" || self.is_shared_path(backing, place))
            {
                let why =
                    format!("the {kind} `{key}` is on {backing}, so checkouts {same_backing}");
                all.warn(place, why);
            }
            match (&resource.external, &resource.fixed_name, self.prefix) {
                (Some(place), ..) => {
                    all.warn(place, format!("the {kind} `{key}` is external, so checkouts {harm}"));
                }
                (None, Some((name, place)), _) if self.is_shared(of, key) => {
                    let why = format!(
                        "the {kind} `{name}` has a fixed name that another Compose project refers \
                         to, so checkouts {harm}"
                    );
                    all.warn(place, why);
                }
                (None, Some((name, place)), Some(prefix)) => {
                    let own = format!("{prefix}_{name}");
                    let why =
                        format!("the {kind} `{name}` is the main checkout's, and `{own}` here");
                    all.warn(place, why);
                    renamed.entry(key.clone()).or_default().insert("name".into(), own.into());
                }
                (None, ..) => {}
            }
        }
        renamed
    }
}
