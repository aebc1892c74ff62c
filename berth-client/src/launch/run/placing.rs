//! Putting a command's servers on their ports, and telling the person what became of each.

use std::collections::BTreeMap;
use std::path::Path;

use berth_proto::ops::{Exported, Routing, Run, RunPort, Vacate, Who};
use berth_proto::{Name, Port, Result};

use super::advice::{self, Advisor, Line};
use super::changes::{self, Changes};
use crate::daemon::Daemon;
use crate::repo::command::Analysis;
use crate::repo::command::class::{Class, Offer, classify};
use crate::term::output;

/// A claim, and the command that it is for.
pub struct Placing<'a> {
    pub daemon: &'a Daemon,
    pub analysis: &'a Analysis,
    pub port: Port,
    pub role: Option<&'a Name>,
    pub exported: &'a Exported,
    pub here: &'a Path,
}

impl Placing<'_> {
    fn advisor(&self) -> Advisor<'_> {
        let Self { port, role, exported, here, .. } = *self;
        Advisor { port, role, exported, here, records: BTreeMap::new() }
    }

    /// Moves each server by a flag or a variable where that can be done, in a project that is not
    /// isolated. Returns the old and the new port of each that moves. `isolated` are the projects
    /// whose numbers the others may need.
    pub async fn move_servers(
        &self,
        isolated: &[Routing],
        changes: &mut Changes,
    ) -> Result<Vec<(Port, Port)>> {
        let (servers, mut advisor) = (&self.analysis.servers, self.advisor());
        let offer = Offer {
            port: self.port,
            role: self.role.map(Name::as_str),
            variables: &self.exported.variables,
        };
        let classes = classify(servers, &offer);
        let (mut moves, mut staying) = (Vec::new(), Vec::new());
        for (server, class) in servers.iter().zip(&classes) {
            changes.move_server(server, class);
            match (server.port().and_then(|value| value.number), class) {
                (Some(number), Class::Moved(port, _)) => moves.push((number, *port)),
                (number, _) => staying.extend(number),
            }
        }
        for port in advice::stepped_ports(servers, self.port) {
            advisor.records.insert(port, self.daemon.call(&Who { port }).await?);
        }
        tell(advisor.about(self.analysis, &classes));
        make_way(self.daemon, isolated, &staying).await.map(|()| moves)
    }

    /// Moves each debugger and other second port to a dynamic port, where that can be done. A server
    /// of the app on one of the `routed` numbers is left to its preload.
    pub async fn move_seconds(&self, routed: &[Port], changes: &mut Changes) {
        for (server, second, means) in changes::seconds(&self.analysis.servers) {
            let is_preloaded = second.row.role.is_some() && server.preload_obstacle().is_none();
            let default = || Port::new(second.row.default_port);
            let number = second.argument.as_ref().map_or_else(default, |it| it.number);
            if is_preloaded && number.is_some_and(|it| routed.contains(&it)) {
                continue;
            }
            // A full pool must not keep the server from starting, so it only leads to a warning.
            let lease = match means {
                Some(_) => self.daemon.call(&Run { port: RunPort::Dynamic }).await.ok(),
                None => None,
            };
            let moved = lease.and_then(|it| it.port).zip(means.as_ref());
            if let Some((port, means)) = moved {
                changes.move_second(means, port);
            }
            tell(self.advisor().second(server, second, moved));
        }
    }
}

/// Makes the switchboard let go of the numbers that servers will bind as they are, or warns that
/// it cannot because a running server is behind one.
pub async fn make_way(daemon: &Daemon, isolated: &[Routing], staying: &[Port]) -> Result<()> {
    let numbers =
        isolated.iter().flat_map(|project| project.numbers.iter().map(move |it| (project, it)));
    let wanted = numbers.filter(|(_, it)| it.switchboard && staying.contains(&it.number));
    let (idle, busy): (Vec<_>, Vec<_>) = wanted.partition(|(_, it)| it.routes.is_empty());
    for (project, it) in busy {
        output::warn(&format!(
            "{} is held by berth's switchboard for the servers of {}, so this one cannot bind it",
            it.number, project.project
        ));
    }
    if !idle.is_empty() {
        daemon.call(&Vacate { ports: idle.iter().map(|(_, it)| it.number).collect() }).await?;
    }
    Ok(())
}

pub fn tell(lines: impl IntoIterator<Item = Line>) {
    for line in lines {
        match line {
            Line::Note(text) => output::note(&text),
            Line::Warning(text) => output::warn(&text),
        }
    }
}
