//! The role or extra that each published port stands for.

use std::collections::HashSet;

use berth_proto::Name;
use berth_proto::roles::{STANDARD, by_customary_port};
use indexmap::IndexMap;

use super::mapping::{Host, Mapping};
use super::service::Service;
use crate::pattern::regex;

/// The widest range of ports that is moved. A wider one would use up a project's extras.
pub const WIDEST_MOVED_RANGE: usize = 20;

/// Debuggers' ports, which are never a service's main one.
const DEBUGGERS: [u16; 5] = [2345, 5005, 5678, 9003, 9229];

pub fn is_standard(name: &Name) -> bool {
    STANDARD.contains(&name.as_str())
}

/// The role that a service's or directory's name plainly means.
///
/// `app` is left out: it is as often the API behind a front end that runs outside Compose.
pub fn synonym(name: &str) -> Option<&'static str> {
    match name {
        "web" | "frontend" | "front" | "www" | "webapp" | "client" => Some("web"),
        "api" | "backend" | "server" => Some("api"),
        "db" | "database" => Some("db"),
        _ => STANDARD.into_iter().find(|role| *role == name),
    }
}

/// A host port. Entries that share one, for another address or protocol, move together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Published {
    Port(u16),
    /// The port was left to this variable, which is not set.
    Variable(String),
}

/// The host ports of `mapping` that can move, each with the container's port behind it.
pub fn movable(mapping: &Mapping, service: &Service) -> Vec<(Published, u16)> {
    let container = mapping.container.clone();
    match &mapping.host {
        Host::Unset(name) if container.len() == 1 => {
            vec![(Published::Variable(name.clone()), *container.start())]
        }
        // A scaled service's range stays as it is, because each replica takes a free port of it.
        Host::Fixed(ports) if service.scaled && ports.len() > container.len() => Vec::new(),
        Host::Fixed(ports) if container.len() <= WIDEST_MOVED_RANGE => {
            ports.clone().map(Published::Port).zip(container).collect()
        }
        _ => Vec::new(),
    }
}

/// A service and the rank of its Compose project. A lower rank has first pick of the standard
/// roles.
pub struct Ranked<'a> {
    pub rank: usize,
    pub service: &'a Service,
}

struct Candidate<'a> {
    owner: &'a Ranked<'a>,
    published: Published,
    container: u16,
    label: Option<&'a str>,
    /// Whether this is the service's first port that is not a debugger's.
    is_main: bool,
}

/// Gives each host port a distinct name. The names depend on the files alone, so every checkout
/// agrees on them.
pub fn assign(services: &[Ranked<'_>]) -> IndexMap<Published, Name> {
    let mut candidates: Vec<Candidate<'_>> = services.iter().flat_map(candidates).collect();
    candidates.sort_by_key(|Candidate { owner: Ranked { rank, service }, .. }| {
        let is_for_tests = regex!("test|e2e|shadow|replica").is_match(&service.name);
        (*rank, !STANDARD.contains(&&*service.name), service.optional, is_for_tests)
    });
    let mut taken = Taken::default();
    let mut names = IndexMap::new();
    for candidate in &candidates {
        names.entry(candidate.published.clone()).or_insert_with(|| candidate.name(&mut taken));
    }
    names
}

fn candidates<'a>(owner: &'a Ranked<'a>) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::new();
    let mut has_main = false;
    for (entry, mapping) in owner.service.mappings() {
        for (published, container) in movable(mapping, owner.service) {
            let is_main = !has_main && !DEBUGGERS.contains(&container);
            has_main |= is_main;
            candidates.push(Candidate {
                owner,
                published,
                container,
                label: entry.name(),
                is_main,
            });
        }
    }
    candidates
}

impl Candidate<'_> {
    fn name(&self, taken: &mut Taken) -> Name {
        let service = &self.owner.service.name;
        let by_name = synonym(&service.to_lowercase()).filter(|_| self.is_main);
        let role = self.well_known().or(by_name).and_then(|role| taken.role(role));
        role.unwrap_or_else(|| {
            let numbered = format!("{service}-{}", self.container);
            let labelled = self.label.map(|label| format!("{service}-{label}"));
            let wishes = [self.is_main.then_some(service), labelled.as_ref(), Some(&numbered)];
            taken.extra(&wishes.into_iter().flatten().collect::<Vec<_>>())
        })
    }

    fn well_known(&self) -> Option<&'static str> {
        let Service { name, image, .. } = self.owner.service;
        let catches_mail = || {
            regex!("mail(catcher|crab|dev|hog|pit)|smtp4dev|inbucket|papercut")
                .is_match(&format!("{name} {image}"))
        };
        match self.container {
            2500 | 2525 if catches_mail() => Some("smtp"),
            80 | 1080 | 9000 if catches_mail() => Some("mail-ui"),
            port => by_customary_port(port),
        }
    }
}

/// The names given out so far.
#[derive(Default)]
pub struct Taken(HashSet<Name>);

impl Taken {
    /// Takes the standard role `role`, if it is still free.
    pub fn role(&mut self, role: &str) -> Option<Name> {
        role.parse().ok().filter(|name: &Name| self.0.insert(name.clone()))
    }

    /// Takes the first of `wishes` that is free and is not a standard role. If there is none, it
    /// takes the last wish with a number added.
    pub fn extra(&mut self, wishes: &[impl AsRef<str>]) -> Name {
        // Separators become dashes, or `a_b` and `A.b` would share the variable `A_B_PORT`.
        let plain =
            |wish: &str| Name::nearest(&wish.to_lowercase().replace(['_', '.'], "-"), "port");
        let last = plain(wishes.last().map_or("", AsRef::as_ref));
        let numbered = (2..).map(|suffix| last.numbered(suffix));
        let mut names = wishes.iter().map(|wish| plain(wish.as_ref())).chain(numbered);
        names.find(|name| !is_standard(name) && self.0.insert(name.clone())).unwrap_or(last.clone())
    }
}

#[cfg(test)]
mod tests {
    use berth_proto::records::Variables;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::compose::model::service::ComposeFile;
    use crate::repo::syntax::yaml;
    use crate::testing::seeded;

    fn names(services: &str) -> IndexMap<Published, Name> {
        let source = ComposeFile { file: "compose.yaml".into(), variables: &Variables::new() };
        let document = yaml::parse(services).unwrap().remove(0);
        let services = document.entries().map(|(name, definition)| {
            let mut service = Service::named(name);
            service.apply(definition, &source);
            service
        });
        let services: Vec<_> = services.collect();
        assign(&services.iter().map(|service| Ranked { rank: 0, service }).collect::<Vec<_>>())
    }

    #[test]
    fn ports_get_the_role_that_they_plainly_are() {
        let names = names(
            "
            pg-test: {ports: ['5433:5432']}
            legacy: {ports: ['3306:3306'], profiles: [old]}
            postgres: {ports: ['127.0.0.1:5432:5432', '::1:5432:5432']}
            webmail: {image: nginx, ports: ['80:80']}
            smtp: {ports: ['8025:8025', '1025:1025']}
            backend: {ports: ['9229:9229', '8080:80']}
            Min_IO: {ports: ['9000:9000', {name: console, published: 9001, target: 9001}]}
            ",
        );
        for (port, name) in [
            (5432, "db"),
            (5433, "pg-test"),
            (3306, "legacy"),
            (80, "webmail"),
            (8025, "mail-ui"),
            (1025, "smtp"),
            (8080, "api"),
            (9229, "backend-9229"),
            (9000, "min-io"),
            (9001, "min-io-console"),
        ] {
            assert_eq!(names[&Published::Port(port)].as_str(), name);
        }
        assert_eq!(names.len(), 10);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_two_host_ports_share_a_variable(services in prop::collection::btree_map(
            "(db|web|a|A|é|mail)([._-](ui|80|2))?",
            prop::collection::vec((1u16..30, "80|5432|8025"), 0..4),
            0..8,
        )) {
            let hosts: HashSet<_> = services.values().flatten().map(|(host, _)| *host).collect();
            let document = services.iter().map(|(name, ports)| {
                let ports: Vec<_> = ports.iter().map(|(a, b)| format!("{a}:{b}")).collect();
                (name, json!({ "ports": ports }))
            });
            let names = names(&document.collect::<serde_json::Value>().to_string());
            let variables: HashSet<_> = names.values().map(Name::port_variable).collect();
            prop_assert_eq!(variables.len(), hosts.len());
        }
    }
}
