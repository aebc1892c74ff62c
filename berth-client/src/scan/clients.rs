//! The settings that tell a client which port of this machine its server is on.

use std::collections::BTreeSet;
use std::path::Path;

use berth_proto::Port;
use serde::Serialize;

use super::Line;
use crate::repo::findings::{Findings, Setting, SourceLine, local_ports, number};
use crate::repo::walk::is_example;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Client {
    pub port: Port,
    #[serde(flatten)]
    pub at: Line,
    /// The environment variable that overrides the setting, if one does. The setting's value is
    /// not kept, because a database's URL holds its password.
    pub variable: Option<String>,
}

/// Returns the clients in order of port, file and line.
pub fn of(findings: &Findings, root: &Path) -> Vec<Client> {
    // `bind = "localhost:8000"` looks like an address to connect to.
    let by_config = findings.listeners.iter().map(|it| (&it.place, *it.ports.start()));
    let by_source = findings.literals.iter().map(|it| (&it.place, it.port.get()));
    let mut listening: BTreeSet<(&SourceLine, u16)> = by_config.chain(by_source).collect();
    // But one script may start a server and then wait for it.
    for probe in &findings.probes {
        listening.remove(&(&probe.place, probe.port.get()));
    }

    let mut clients = BTreeSet::new();
    for Setting { variable, value, place } in &findings.settings {
        for port in local_ports(value).chain(number(value)) {
            if !listening.contains(&(place, port.get())) && !is_example(&place.file, root) {
                clients.insert(Client {
                    port,
                    at: Line::of(place, root),
                    variable: variable.clone(),
                });
            }
        }
    }
    clients.into_iter().collect()
}
