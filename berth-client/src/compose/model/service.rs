//! What berth needs of a Compose service, and how a later definition changes it.

use std::collections::HashSet;
use std::path::PathBuf;

use berth_proto::ops::CHECKOUT;
use berth_proto::records::Variables;
use berth_proto::text::excerpt;
use indexmap::{IndexMap, IndexSet};

use super::mapping::{Host, Mapping, parse_range};
use crate::pattern::regex;
use crate::repo::findings::{Problem, Setting, SourceLine};
use crate::repo::syntax::variables::expand;
use crate::repo::syntax::{Merge, Node};

#[derive(Clone, Debug, Default)]
pub struct Service {
    pub name: String,
    pub image: String,
    /// The line that names the image, if that name is the same in every Compose project.
    pub fixed_image: Option<SourceLine>,
    /// Whether Compose builds the image.
    pub is_built: bool,
    pub ports: Vec<PortEntry>,
    /// The `extends` that gives the service ports, if one does.
    pub inherits_ports: Option<SourceLine>,
    /// Whether the service starts only when one of its profiles is asked for.
    pub optional: bool,
    /// Whether the service has several replicas.
    pub scaled: bool,
    /// The container's name and where it is written, if it is the same in every Compose project.
    pub container_name: Option<(String, SourceLine)>,
    /// The line that puts the service on the host's network, if one does.
    pub host_network: Option<SourceLine>,
    /// Whether `network_mode` keeps the service off the project's networks.
    pub has_network_mode: bool,
    /// The networks that the service names. With none, it is on the one called `default`.
    pub networks: IndexSet<String>,
    pub ties: Vec<Tie>,
    /// The service's environment as it is written, with no variable expanded.
    pub environment: IndexMap<String, Setting>,
    /// The variables that reach the service from the shell, other than through `ports`.
    pub shell_variables: HashSet<String>,
}

/// Something outside its Compose project that a service names.
#[derive(Clone, Debug)]
pub struct Tie {
    /// The service's key under which it is written.
    key: String,
    pub to: Outside,
    pub place: SourceLine,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outside {
    /// A path on the host that the container may write to, as it is written.
    Path(String),
    /// A container, by its name in the engine.
    Container(String),
    /// A tag that a build gives its image.
    Tag(String),
    /// A rule by which a reverse proxy sends it requests.
    Route(String),
}

/// An item of `ports`.
#[derive(Clone, Debug)]
pub struct PortEntry {
    pub place: SourceLine,
    pub written: serde_json::Value,
    /// The mapping that the entry gives, or the reason why it cannot be read.
    pub mapping: Result<Mapping, String>,
    /// The variable that gives the container's port, if one does.
    pub container_variable: Option<String>,
}

/// A Compose file, with the variables that are expanded in it.
pub struct ComposeFile<'a> {
    pub file: PathBuf,
    pub variables: &'a Variables,
}

impl ComposeFile<'_> {
    pub fn place(&self, node: &Node) -> SourceLine {
        SourceLine { file: self.file.clone(), line: node.line }
    }

    pub fn text(&self, node: &Node) -> String {
        expand(node.text().unwrap_or_default(), self.variables).text.trim().into()
    }

    /// The name in `node` and its place, unless it is made from the name of the Compose project or
    /// of the checkout.
    pub fn fixed_name(&self, node: &Node) -> Option<(String, SourceLine)> {
        let varies =
            references(node.text()?).any(|it| [super::PROJECT_NAME, CHECKOUT].contains(&it));
        let is_fixed = node.merge != Merge::Remove && !varies;
        is_fixed.then(|| (self.text(node), self.place(node)))
    }
}

impl Service {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Lays `definition` over this service, by Compose's rules for merging.
    pub fn apply(&mut self, definition: &Node, source: &ComposeFile<'_>) {
        for (key, node) in definition.entries() {
            let is_set = node.merge != Merge::Remove;
            if key != "ports" {
                let written = node.to_json().to_string();
                self.shell_variables.extend(references(&written).map(Into::into));
            }
            if node.merge != Merge::Combine || key == "network_mode" {
                self.ties.retain(|tie| tie.key != key);
            }
            let ties = ties(key, node, source).into_iter().filter(|_| is_set);
            self.ties.extend(ties.map(|(to, place)| Tie { key: key.into(), to, place }));
            match key {
                "image" => {
                    self.image = source.text(node);
                    self.fixed_image = source.fixed_name(node).map(|(_, place)| place);
                }
                "build" => self.is_built = is_set,
                "container_name" => self.container_name = source.fixed_name(node),
                "network_mode" => {
                    let is_host = is_set && source.text(node) == "host";
                    self.host_network = is_host.then(|| source.place(node));
                    self.has_network_mode = is_set;
                }
                "networks" => {
                    if node.merge != Merge::Combine {
                        self.networks.clear();
                    }
                    let listed = node.items().iter().filter_map(Node::text);
                    let names = listed.chain(node.entries().map(|(name, _)| name));
                    self.networks.extend(names.filter(|_| is_set).map(Into::into));
                }
                "profiles" => self.optional = is_set && !node.items().is_empty(),
                "ports" => self.apply_ports(node, source),
                "environment" => self.apply_environment(node, source),
                _ => {}
            }
        }
        if let Some(replicas) = definition.at("deploy.replicas").or(definition.get("scale")) {
            self.scaled = source.text(replicas).parse().is_ok_and(|count: u32| count > 1);
        }
    }

    /// Lays a service that was loaded by itself over this one.
    pub fn absorb(&mut self, later: Self) {
        if !later.image.is_empty() {
            (self.image, self.fixed_image) = (later.image, later.fixed_image);
        }
        self.is_built |= later.is_built;
        self.ports.extend(later.ports);
        self.inherits_ports = later.inherits_ports.or(self.inherits_ports.take());
        self.optional |= later.optional;
        self.scaled |= later.scaled;
        self.container_name = later.container_name.or(self.container_name.take());
        self.host_network = later.host_network.or(self.host_network.take());
        self.has_network_mode |= later.has_network_mode;
        self.networks.extend(later.networks);
        self.ties.extend(later.ties);
        self.environment.extend(later.environment);
        self.shell_variables.extend(later.shell_variables);
    }

    fn apply_ports(&mut self, ports: &Node, source: &ComposeFile<'_>) {
        if ports.merge != Merge::Combine {
            self.ports.clear();
        }
        if ports.merge != Merge::Remove {
            self.ports.extend(ports.items().iter().map(|item| PortEntry::read(item, source)));
        }
    }

    fn apply_environment(&mut self, environment: &Node, source: &ComposeFile<'_>) {
        if environment.merge != Merge::Combine {
            self.environment.clear();
        }
        let bare = environment.items().iter().filter_map(Node::text).filter(|it| !it.contains('='));
        let empty = environment.entries().filter(|(_, it)| it.text().is_none()).map(|it| it.0);
        self.shell_variables.extend(bare.chain(empty).map(Into::into));
        let listed = environment.items().iter().filter_map(|item| {
            item.text()?.split_once('=').map(|(name, value)| (name, value, item))
        });
        let keyed = environment.entries().filter_map(|(name, it)| Some((name, it.text()?, it)));
        for (name, value, node) in listed.chain(keyed) {
            let (variable, place) = (Some(name.into()), source.place(node));
            self.environment.insert(name.into(), Setting { variable, value: value.into(), place });
        }
    }

    pub fn mappings(&self) -> impl Iterator<Item = (&PortEntry, &Mapping)> {
        self.ports.iter().filter_map(|entry| Some((entry, entry.mapping.as_ref().ok()?)))
    }

    /// The variable that `entry`'s container port follows. With `${PORT}:${PORT}`, the server in
    /// the container moves only if the shell's value reaches it. A server that gets the variable
    /// from an `env_file` stays where it is.
    pub fn followed_variable<'a>(&self, entry: &'a PortEntry) -> Option<&'a str> {
        entry.container_variable.as_deref().filter(|name| self.shell_variables.contains(*name))
    }

    /// The variables that give a port inside the container, or that the container is handed under
    /// their own names.
    pub fn inside_variables(&self) -> impl Iterator<Item = &str> {
        let handed =
            self.environment.iter().filter(|(name, it)| sole_variable(&it.value) == Some(name));
        let ports = self.ports.iter().filter_map(|entry| entry.container_variable.as_deref());
        ports.chain(handed.map(|(name, _)| name.as_str()))
    }

    /// The variables that give a host port or address.
    pub fn outside_variables(&self) -> impl Iterator<Item = &str> {
        self.ports.iter().flat_map(|entry| {
            let host = entry.written.get("published");
            let mut names: Vec<&str> =
                references(host.unwrap_or(&entry.written).as_str().unwrap_or_default()).collect();
            if host.is_none() && entry.container_variable.is_some() {
                names.pop();
            }
            names
        })
    }

    pub fn unreadable_ports(&self) -> impl Iterator<Item = Problem> {
        self.ports.iter().filter_map(|it| Some(Problem::at(&it.place, it.mapping.as_ref().err()?)))
    }
}

impl PortEntry {
    fn read(item: &Node, source: &ComposeFile<'_>) -> Self {
        let field = |key: &str| item.get(key).map(|node| source.text(node)).unwrap_or_default();
        let mapping = match item.text() {
            Some(_) => Mapping::parse(&source.text(item)),
            None => Host::parse(&field("published")).zip(parse_range(&field("target"))).and_then(
                |(host, container)| {
                    let protocol = Some(field("protocol")).filter(|it| !it.is_empty());
                    Mapping::new(
                        &field("host_ip"),
                        host,
                        container,
                        protocol.as_deref().unwrap_or("tcp"),
                    )
                },
            ),
        };
        let host = item.get("published").unwrap_or(item);
        let unset = expand(host.text().unwrap_or_default(), source.variables).unset;
        let written = item.to_json();
        let mapping = match (mapping, unset) {
            (Some(mapping), Some(name)) if mapping.host == Host::Any => {
                Ok(Mapping { host: Host::Unset(name), ..mapping })
            }
            (Some(mapping), _) => Ok(mapping),
            (None, Some(name)) => Err(unknown_because_unset(&name)),
            (None, None) => Err(format!("{} is not a port mapping", excerpt(&written.to_string()))),
        };
        let container_variable = mapping.as_ref().ok().and_then(|mapping| {
            container_variable(item.get("target").unwrap_or(item).text()?, mapping, source)
        });
        Self { place: source.place(host), written, mapping, container_variable }
    }

    /// The entry's `name`, which only the long syntax has.
    pub fn name(&self) -> Option<&str> {
        self.written.get("name")?.as_str()
    }
}

/// What the value of one of a service's keys names outside the project.
fn ties(key: &str, node: &Node, source: &ComposeFile<'_>) -> Vec<(Outside, SourceLine)> {
    let items: Vec<(Option<&str>, &Node)> = match key {
        "build" => node.items_at("tags").iter().map(|it| (None, it)).collect(),
        "labels" if node.entries().next().is_some() => {
            node.entries().map(|(name, it)| (Some(name), it)).collect()
        }
        "labels" | "volumes" | "volumes_from" | "external_links" | "network_mode" => {
            node.items().iter().map(|it| (None, it)).collect()
        }
        _ => Vec::new(),
    };
    let tie = |(label, item): (Option<&str>, &Node)| {
        let (text, place) = source.fixed_name(item.get("source").unwrap_or(item))?;
        let before_colon = |text: &str| text.split(':').next().unwrap_or_default().to_owned();
        let to = match key {
            "build" => Outside::Tag(text),
            "external_links" => Outside::Container(before_colon(&text)),
            "labels" => {
                let (name, rule) = label.map(|it| (it, &*text)).or(text.split_once('='))?;
                let is_rule = regex!(r"^traefik\.\w+\.routers\..+\.rule$").is_match(name);
                is_rule.then(|| Outside::Route(rule.into()))?
            }
            "volumes" => {
                let is_bind = item.text_at("type") == Some("bind") || text.contains(':');
                let is_read_only = item.text_at("read_only") == Some("true")
                    || regex!(r":(\w+,)*ro(,\w+)*$").is_match(&text);
                let is_path = text.starts_with(['/', '~', '.']);
                (is_bind && is_path && !is_read_only).then(|| Outside::Path(before_colon(&text)))?
            }
            _ => Outside::Container(before_colon(text.strip_prefix("container:")?)),
        };
        Some((to, place))
    };
    items.into_iter().filter_map(tie).collect()
}

/// The variables that `template` names, in order.
fn references(template: &str) -> impl Iterator<Item = &str> {
    let found = regex!(r"\$\$|\$\{?\w+").find_iter(template);
    found.map(|it| it.as_str().trim_start_matches(['$', '{'])).filter(|name| !name.is_empty())
}

/// The variable's name, if `template` is one variable and nothing else, such as `$A` or `${A:-1}`.
pub fn sole_variable(template: &str) -> Option<&str> {
    references(template).next().filter(|_| regex!(r"^\$(\w+|\{[^{}]*\})$").is_match(template))
}

pub fn unknown_because_unset(variable: &str) -> String {
    format!("the port is unknown, because {variable} is not set in .env and has no default")
}

fn container_variable(
    written: &str,
    mapping: &Mapping,
    source: &ComposeFile<'_>,
) -> Option<String> {
    let last = regex!(r"(\$\{(\w+)[^{}]*\}|\$(\w+))(?:/\w+)?\s*$").captures(written)?;
    let gives = parse_range(&expand(&last[1], source.variables).text)?;
    let name = last.get(2).or(last.get(3))?.as_str();
    let is_all_of_it = written.trim() == &last[0] || written.contains(&format!(":{}", &last[0]));
    (is_all_of_it && gives == mapping.container && gives.len() == 1).then(|| name.into())
}
