//! Which ports move where, and the override file that says so.

use berth_proto::records::CheckoutPorts;
use berth_proto::{Name, Port};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::separation::{Separation, Settings};
use super::to_host::RealPorts;
use crate::compose::model::mapping::{Host, Mapping, write_range};
use crate::compose::model::project::Project;
use crate::compose::model::roles::{Published, movable};
use crate::compose::model::service::{PortEntry, Service};

/// The role of each host port that moves.
#[derive(Default)]
pub struct Plan {
    pub roles: IndexMap<Published, Name>,
    /// The roles of the ports that only the checkout's other projects publish.
    pub others: Vec<Name>,
    pub on_host: RealPorts,
}

impl Plan {
    /// Plans to move each port in `roles` that `project` publishes, except for those in `staying`.
    pub fn new(project: &Project, mut roles: IndexMap<Published, Name>, staying: &[Port]) -> Self {
        let published = project.services.values().flat_map(|service| {
            service.mappings().flat_map(|(_, mapping)| movable(mapping, service))
        });
        let mut moving: IndexSet<Published> = published.map(|(host, _)| host).collect();
        let others = roles.iter().filter(|(host, _)| !moving.contains(*host));
        let others = others.map(|(_, role)| role.clone()).collect();
        moving.retain(|host| !staying.iter().any(|port| *host == Published::Port(port.get())));
        roles.retain(|host, _| moving.contains(host));
        Self { roles, others, on_host: RealPorts::default() }
    }

    /// The numbers that the repository publishes, and that move.
    pub fn old_ports(&self) -> Vec<Port> {
        let number = |host: &Published| match host {
            Published::Port(port) => Port::new(*port),
            Published::Variable(_) => None,
        };
        self.roles.keys().filter_map(number).collect()
    }

    pub fn moves(&self, service: &Service) -> bool {
        let mut hosts = service.mappings().flat_map(|(_, mapping)| movable(mapping, service));
        hosts.any(|(host, _)| self.roles.contains_key(&host))
    }

    /// The override file's text.
    pub fn write(&self, project: &Project, checkout: &CheckoutPorts, apart: &Separation) -> String {
        let mut services = String::new();
        for service in project.services.values() {
            let mut lines = apart.services.get(&service.name).map(keys).unwrap_or_default();
            if self.moves(service) {
                // Without `!override` Compose appends, and the old ports stay published. With it,
                // the entries that do not move must be repeated.
                lines += "    ports: !override\n";
                let ports = service.ports.iter().flat_map(|it| self.rewrite(it, service, checkout));
                lines.extend(ports.collect::<IndexSet<String>>());
            }
            let environment = self.on_host.environment(service);
            if !environment.is_empty() {
                lines += &format!("    environment: {}\n", Value::from(environment));
            }
            if !lines.is_empty() {
                services += &format!("  {}:\n{lines}", Value::from(&*service.name));
            }
        }
        format!("services:{}\n{services}", if services.is_empty() { " {}" } else { "" })
            + &section("volumes", &apart.volumes)
            + &section("networks", &apart.networks)
    }

    /// The override's lines for `entry`. Each value is written as JSON, which is valid YAML and
    /// quotes any text safely.
    fn rewrite(
        &self,
        entry: &PortEntry,
        service: &Service,
        checkout: &CheckoutPorts,
    ) -> Vec<String> {
        let line = |value: Value, comment: &str| format!("      - {value}{comment}\n");
        let Ok(mapping) = &entry.mapping else { return vec![line(entry.written.clone(), "")] };
        let parts = movable(mapping, service);
        if parts.is_empty() {
            return vec![line(restate(entry, service, mapping), "")];
        }
        let lines = parts.into_iter().map(|(host, container)| {
            let moved =
                self.roles.get(&host).and_then(|it| Some((it, checkout.port(it.as_str())?)));
            let (port, comment) = match (moved, host) {
                (Some((role, port)), _) => (port.get(), format!(" # {role}")),
                (None, Published::Port(port)) => (port, String::new()),
                (None, Published::Variable(_)) => return line(entry.written.clone(), ""),
            };
            let (host, container) = (Host::Fixed(port..=port), container..=container);
            line(restate(entry, service, &Mapping { host, container, ..mapping.clone() }), &comment)
        });
        lines.collect()
    }
}

fn section(title: &str, settings: &Settings) -> String {
    let entry = |(name, fields): (&String, _)| format!("  {}:\n{}", json!(name), keys(fields));
    let entries: String = settings.iter().map(entry).collect();
    if entries.is_empty() { entries } else { format!("{title}:\n{entries}") }
}

/// The lines that set `fields` on one service, volume or network.
fn keys(fields: &Map<String, Value>) -> String {
    fields.iter().map(|(key, value)| format!("    {key}: {value}\n").replace('$', "$$")).collect()
}

/// Writes `mapping` in the same syntax as `entry`, short or long, and keeps the entry's other
/// attributes.
fn restate(entry: &PortEntry, service: &Service, mapping: &Mapping) -> Value {
    let ports = write_range(&mapping.container);
    let container = match service.followed_variable(entry) {
        Some(name) => format!("${{{name}:-{ports}}}"),
        None => ports,
    };
    let address = mapping.address.as_ref().map(|address| address.replace('$', "$$"));
    let Value::Object(mut fields) = entry.written.clone() else {
        return Mapping { address, ..mapping.clone() }.written_with(&container).into();
    };
    fields.retain(|key, _| !matches!(key.as_str(), "host_ip" | "published"));
    fields.extend(address.map(|address| ("host_ip".into(), address.into())));
    fields.extend(mapping.host.fixed().map(|it| ("published".into(), write_range(&it).into())));
    fields.insert("target".into(), container.parse::<u16>().map_or(container.into(), Value::from));
    fields.insert("protocol".into(), mapping.protocol.as_str().into());
    fields.into()
}
