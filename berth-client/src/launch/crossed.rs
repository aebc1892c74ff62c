//! Settings that would send this checkout's clients to the wrong server, or to none.

use std::collections::BTreeMap;
use std::path::Path;

use berth_proto::git::{GitCheckout, same_repository};
use berth_proto::ops::{Exported, Routing, Who};
use berth_proto::records::{CheckoutPorts, Holder, Kind, PortRecord};
use berth_proto::roles::speaks_http;
use berth_proto::{Name, Port};
use futures_util::future::join_all;

use crate::context::Context;
use crate::repo::findings::{local_ports, number};
use crate::repo::scan::clients::Client;
use crate::repo::scan::{Reading, is_for_other_machines};

/// The daemon is asked about this many ports at most, so that the command starts soon.
const MOST_PORTS: usize = 32;
/// A warning names this many lines, and counts the rest.
const MOST_LINES: usize = 4;

/// Why a port is the wrong one for this checkout's clients.
enum Crossing<'a> {
    /// A server that runs in this other checkout listens there.
    Held(&'a Holder, &'a str),
    /// The port is one of this other checkout's own.
    Allotted(&'a str),
    /// The command moves its server from there to this port.
    Moving(Port),
    /// Nothing of this checkout listens there, and the role has a server on this port.
    Moved(&'a Name, Port),
}

/// The numbers that isolation leads to the caller's checkout, so that naming one is right.
pub fn routed(isolated: &[Routing]) -> Vec<Port> {
    let numbers = isolated.iter().filter(|project| project.here).flat_map(|it| &it.numbers);
    numbers.filter(|it| it.held_by.is_none()).map(|it| it.number).collect()
}

/// Returns a warning for each port that a setting names, and that another checkout holds or that
/// has moved. `moves` holds the old and the new port of each server that the command moves.
/// The numbers in `routed` get none.
///
/// The warnings are only advice, so a port that the daemon cannot describe is passed over.
pub async fn warnings(
    cx: &Context,
    exported: &Exported,
    directory: &Path,
    moves: &[(Port, Port)],
    routed: &[Port],
) -> Vec<String> {
    let Some(checkout) = &exported.checkout else { return Vec::new() };
    let reading = Reading::near(Path::new(&checkout.worktree), directory);
    let mut by_port: BTreeMap<Port, Vec<Client>> = BTreeMap::new();
    for client in reading
        .clients()
        .into_iter()
        .filter(|it| !routed.contains(&it.port) && is_in_force(it, exported))
    {
        by_port.entry(client.port).or_default().push(client);
    }
    if by_port.is_empty() {
        return Vec::new();
    }
    let roles: BTreeMap<Port, Name> =
        reading.served().into_iter().map(|it| (it.port, it.role)).collect();

    let daemon = cx.daemon.clone().quiet();
    let who = async |port| daemon.call(&Who { port }).await.ok();
    let warning = async |port: Port, clients: &[Client]| {
        let record = who(port).await?;
        let role = roles.get(&port);
        let moving = moves.iter().find(|(old, new)| *old == port && *new != port);
        let crossing = match (crossing(&record, checkout, role.is_some()), moving) {
            (Some(crossing), _) => crossing,
            (None, Some((_, new))) => Crossing::Moving(*new),
            (None, None) if record.stack.is_some() || is_served_by(&record, checkout) => {
                return None;
            }
            (None, None) => {
                let own = checkout.port(role?.as_str())?;
                is_served_by(&who(own).await?, checkout).then_some(Crossing::Moved(role?, own))?
            }
        };
        let claimed = moving.and_then(|(_, new)| checkout.ports.iter().find(|it| it.port == *new));
        let role = claimed.map(|it| &it.role).or(role).or(record.role.as_ref());
        let role = role.filter(|role| checkout.port(role.as_str()).is_some());
        Some(crossing.describe(port, clients, cx) + &remedy(clients, role, &checkout.project))
    };
    let mut ports: Vec<_> = by_port.iter().collect();
    // If there are too many, those that the repository serves matter most.
    ports.sort_by_key(|(port, _)| !roles.contains_key(port));
    let warnings =
        ports.into_iter().take(MOST_PORTS).map(|(port, clients)| warning(*port, clients));
    join_all(warnings).await.into_iter().flatten().collect()
}

/// Whether the command will use the setting as it is written.
fn is_in_force(client: &Client, exported: &Exported) -> bool {
    let is_overridden = client.variable.as_ref().is_some_and(|name| {
        let value = exported.variables.get(name).cloned().or_else(|| std::env::var(name).ok());
        value.is_some_and(|it| !local_ports(&it).chain(number(&it)).any(|port| port == client.port))
    });
    !is_overridden && !is_for_other_machines(Path::new(&client.at.file))
}

fn is_served_by(record: &PortRecord, checkout: &CheckoutPorts) -> bool {
    record.holders().any(|holder| holder.checkout.as_ref() == Some(&checkout.worktree))
}

/// Finds the other checkout that has the port. Another project's server may be the one that the
/// setting means, so it counts only if this repository serves that number itself.
fn crossing<'a>(
    record: &'a PortRecord,
    checkout: &CheckoutPorts,
    is_served_here: bool,
) -> Option<Crossing<'a>> {
    let is_rival = |root: &str, project: &Option<Name>| {
        root != checkout.worktree && (is_served_here || project.as_ref() == Some(&checkout.project))
    };
    let held = record.holders().find_map(|holder| {
        let root = holder.checkout.as_deref().filter(|root| is_rival(root, &holder.project))?;
        Some(Crossing::Held(holder, root))
    });
    let allotted = record.checkout.as_deref().filter(|root| {
        matches!(record.kind, Some(Kind::Block | Kind::Overflow)) && is_rival(root, &record.project)
    });
    held.or(allotted.map(Crossing::Allotted)).filter(|_| record.stack.is_none())
}

impl Crossing<'_> {
    fn describe(&self, port: Port, clients: &[Client], cx: &Context) -> String {
        let lines = lines(clients);
        let whose = |root: &str| {
            let is_main = || GitCheckout::at(Path::new(root)).is_some_and(|git| !git.is_linked());
            let is_ours = || cx.directory().is_ok_and(|it| same_repository(it, Path::new(root)));
            let kind = match cx.warily(|| (is_ours(), is_main())) {
                None => "another checkout's",
                Some((true, true)) => "the main checkout's",
                Some((true, false)) => "another worktree's",
                Some((false, _)) => "another project's",
            };
            format!("{kind} ({})", cx.paths.abbreviate(root))
        };
        match self {
            Self::Held(holder, root) => format!(
                "{port} is {}, and it is written in {lines}, so this checkout would talk to that \
                 one's {}.",
                whose(root),
                holder.process()
            ),
            Self::Allotted(root) => {
                format!("{port} is {}, but it is written in {lines}.", whose(root))
            }
            Self::Moving(new) => {
                format!("{port} moves to {new}, but it is still written in {lines}.")
            }
            Self::Moved(role, own) => format!(
                "{port} is written in {lines}, but this checkout's {role} listens on {own}."
            ),
        }
    }
}

fn lines(clients: &[Client]) -> String {
    let mut lines: Vec<String> = clients.iter().map(|client| client.at.to_string()).collect();
    lines.dedup();
    let more = lines.len().saturating_sub(MOST_LINES);
    lines.truncate(MOST_LINES);
    lines.extend((more > 0).then(|| format!("{more} more (see `berth scan`)")));
    match lines.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => lines.concat(),
    }
}

/// The sentence that says how the settings can follow the checkout.
fn remedy(clients: &[Client], role: Option<&Name>, project: &Name) -> String {
    let Some(role) = role else { return String::new() };
    let named = clients.iter().find_map(|client| client.variable.clone());
    let variable = named.unwrap_or_else(|| format!("{}_URL", role.shouted()));
    let template = if variable.ends_with("PORT") {
        format!("{variable} = \"{{{role}}}\"")
    } else if speaks_http(role) {
        format!("{variable} = \"http://localhost:{{{role}}}\"")
    } else {
        format!("{variable}, with {{{role}}} for its port,")
    };
    let table =
        format!("`env` in the policy's [projects.{}]", toml_edit::Key::new(project.as_str()));
    if clients.iter().all(|client| client.variable.is_some()) {
        format!(" Add {template} to {table}.")
    } else {
        format!(" Read {variable} there instead, and add {template} to {table}.")
    }
}
