//! `run` in an isolated project, where a preload moves most servers and nothing is added for them.

use std::path::Path;

use berth_proto::ops::{Exported, MovedNumber, Routing};
use berth_proto::{Name, Port};
use berth_tools::Runtime;

use super::advice::{Advisor, Line, at, name};
use super::changes::Changes;
use crate::repo::command::Analysis;
use crate::repo::command::class::{Class, Means, Offer, classify};
use crate::repo::command::server::{Barrier, PreloadObstacle, Server};

/// A command that is about to start in an isolated checkout.
pub struct Start<'a> {
    pub analysis: &'a Analysis,
    pub routing: &'a Routing,
    pub exported: &'a Exported,
    /// The port that was claimed, with its role unless it is a dynamic one.
    pub claim: Option<(Port, Option<&'a Name>)>,
    /// The person typed `--role` or `--dynamic`, and so wants a server on that port.
    pub is_chosen: bool,
    pub here: &'a Path,
}

fn number(server: &Server) -> Option<Port> {
    server.port()?.number
}

fn usual<'a>(server: &Server, routing: &'a Routing) -> Option<&'a MovedNumber> {
    let number = number(server)?;
    routing.numbers.iter().find(|it| it.number == number && it.role.is_some())
}

fn reads_port(server: &Server) -> bool {
    server.port().is_some_and(|value| value.variable.as_deref() == Some("PORT"))
}

/// The role to claim for a command: that of its servers' usual ports, and web before any other.
pub fn role_of(analysis: &Analysis, routing: &Routing) -> Option<Name> {
    let roles = analysis.servers.iter().filter_map(|it| usual(it, routing)?.role.as_ref());
    roles.min_by_key(|role| **role != Name::web()).cloned()
}

/// Whether `PORT` is left out of the automatic exports, because the preloads move the web server.
pub fn moves_web(routing: &Routing) -> bool {
    routing.numbers.iter().any(|it| it.role == Some(Name::web()))
}

impl Start<'_> {
    /// The value for `PORT`. It is set only for a server that no preload moves, and never if that
    /// would also put another server on the same port.
    pub fn port_variable(&self) -> Option<Port> {
        let claimed = self.claim.map(|(port, _)| port);
        if self.is_chosen || !moves_web(self.routing) {
            return claimed;
        }
        let servers = &self.analysis.servers;
        let needs_it = |it: &&Server| {
            it.preload_obstacle().is_some() || reads_port(it) && number(it).is_none()
        };
        let (needy, preloaded): (Vec<&Server>, Vec<&Server>) = servers.iter().partition(needs_it);
        let would_stray = preloaded.iter().any(|it| reads_port(it) || !it.is_certain());
        let first = needy.into_iter().find(|it| reads_port(it) || !it.is_certain());
        let first = first.filter(|_| !would_stray && self.analysis.unread_runner.is_none())?;
        self.target(first).map(|(port, _)| port)
    }

    /// The port that a server should be on, with its role.
    fn target(&self, server: &Server) -> Option<(Port, Option<&Name>)> {
        let own = |it: &Server| {
            let role = usual(it, self.routing)?.role.as_ref()?;
            Some((self.exported.checkout.as_ref()?.port(role.as_str())?, Some(role)))
        };
        let is_free = |(port, _): &(Port, _)| {
            self.analysis.servers.iter().filter_map(own).all(|(taken, _)| taken != *port)
        };
        match self.is_chosen {
            true => self.claim,
            false => own(server).or(self.claim.filter(is_free)),
        }
    }

    /// Adds what moves the servers that no preload reaches, and says what becomes of each server.
    pub fn place_servers(&self, changes: &mut Changes) -> Vec<Line> {
        let (mut lines, mut given) = (Vec::new(), Vec::new());
        let mut variables = self.exported.variables.clone();
        variables.remove("PORT");
        variables.extend(self.port_variable().map(|port| ("PORT".into(), port.to_string())));
        for server in &self.analysis.servers {
            let target = self.target(server).filter(|(port, _)| !given.contains(port));
            let by_table = target.and_then(|(port, role)| {
                let offer = Offer { port, role: role.map(Name::as_str), variables: &variables };
                let class = classify(std::slice::from_ref(server), &offer).pop()?;
                let records = [].into();
                Some((
                    Advisor { port, role, exported: self.exported, here: self.here, records },
                    class,
                ))
            });
            let obstacle = server.preload_obstacle();
            match by_table {
                Some((advisor, class @ Class::Moved(port, _)))
                    if obstacle.is_some() || self.is_chosen || is_by_variable(&class) =>
                {
                    changes.move_server(server, &class);
                    given.push(port);
                    lines.push(advisor.line(server, &class, false));
                }
                by_table => match obstacle {
                    None => lines.push(self.preloaded(server)),
                    Some(obstacle) => {
                        let edit =
                            by_table.map(|(advisor, class)| advisor.line(server, &class, false));
                        lines.extend(self.out_of_reach(server, &obstacle, edit));
                    }
                },
            }
        }
        lines.extend(self.about_numbers());
        lines
    }

    /// The numbers that no preload moves, and that their servers may therefore bind as they are.
    pub fn beyond_preloads(&self) -> Vec<Port> {
        let unreached = self.analysis.servers.iter().filter(|it| it.preload_obstacle().is_some());
        unreached.filter(|it| it.tool.is_none() && !reads_port(it)).filter_map(number).collect()
    }

    fn preloaded(&self, server: &Server) -> Line {
        let name = name(server, self.here);
        let usual = usual(server, self.routing).and_then(|it| it.role.as_ref());
        let own = usual
            .and_then(|role| Some((role, self.exported.checkout.as_ref()?.port(role.as_str())?)));
        let has_role = self.claim.is_some_and(|(_, role)| role.is_some());
        let is_stepped =
            server.port().is_some_and(|it| it.step > 0) && self.port_variable().is_some();
        match (number(server).filter(|_| !is_stepped), own) {
            (Some(number), Some((role, port))) => Line::Note(format!(
                "{role}: {name} is moved from {number} to {port} by the preload"
            )),
            (Some(number), None) if has_role => Line::Note(format!(
                "{name} is moved from {number} by the preload, which says where to"
            )),
            (Some(number), None) => Line::Warning(format!(
                "{name} will not move unless another checkout has {number}, which is not a usual \
                 port; start it with --role and a role that is free"
            )),
            (None, _) => Line::Note(format!(
                "it is unknown which port {name} asks for: the preload says so if it moves one"
            )),
        }
    }

    /// Names a server that no preload reaches. `edit` is what would be said of it in a project
    /// that is not isolated.
    fn out_of_reach(
        &self,
        server: &Server,
        obstacle: &PreloadObstacle,
        edit: Option<Line>,
    ) -> Vec<Line> {
        let name = name(server, self.here);
        let why = match obstacle {
            PreloadObstacle::Runtime(Some(Runtime::Bun)) => "Bun loads no preload".into(),
            PreloadObstacle::Runtime(Some(Runtime::Deno)) => "Deno loads no preload".into(),
            PreloadObstacle::Runtime(Some(_)) => "it is not a Node, Python or Ruby program".into(),
            // Nothing is known of it, so it may well be a script that a preload reaches.
            PreloadObstacle::Runtime(None) if !server.is_certain() => {
                let unknown = format!(
                    "it is unknown whether {name} listens, or whether a preload reaches it"
                );
                return vec![
                    edit.filter(|_| self.port_variable().is_some()).unwrap_or(Line::Note(unknown)),
                ];
            }
            PreloadObstacle::Runtime(None) => "it is not a Node, Python or Ruby program".into(),
            PreloadObstacle::Option(option) => {
                format!("`{option}` keeps the preload out; leave it out")
            }
            PreloadObstacle::Variable(variable, Barrier::DroppedBy("turbo")) => format!(
                "turbo drops {variable}; list it under `globalPassThroughEnv` in turbo.json"
            ),
            PreloadObstacle::Variable(variable, Barrier::DroppedBy(program)) => {
                format!("{program} drops {variable}; let it through")
            }
            PreloadObstacle::Variable(variable, Barrier::Overwritten(place)) => {
                let place = place.map(|it| at(it, self.here));
                let place = place.unwrap_or_else(|| "the command".into());
                format!(
                    "{place} overwrites {variable}; keep ${variable} in the value that it assigns"
                )
            }
        };
        let stays = number(server).map(|it| format!(" from {it}")).unwrap_or_default();
        let warning =
            Line::Warning(format!("{name} is not isolated, and no preload moves it{stays}: {why}"));
        // Where the preload can be let in, that is the one change. Else the port itself must change.
        let edit = edit.filter(|_| matches!(obstacle, PreloadObstacle::Runtime(_)));
        [warning].into_iter().chain(edit).collect()
    }

    /// What a person must know about the old numbers of the command's servers.
    fn about_numbers(&self) -> Vec<Line> {
        let numbers: Vec<&MovedNumber> =
            self.analysis.servers.iter().filter_map(|it| usual(it, self.routing)).collect();
        let held = numbers.iter().filter_map(|it| {
            Some(Line::Warning(format!(
                "{} is held by {}, so browsers and programs with no preload reach that server",
                it.number,
                it.held_by.as_ref()?
            )))
        });
        let is_exposed =
            |it: &&Server| matches!(it.host.as_deref(), Some("0.0.0.0" | "::" | "[::]"));
        let exposed = self.analysis.servers.iter().filter(is_exposed).filter_map(|it| {
            Some(Line::Note(format!(
                "{} answers on this machine only, so a phone or a container must use {}",
                number(it)?,
                self.target(it)?.0
            )))
        });
        let suspended = (self.routing.suspended && !numbers.is_empty()).then(|| {
            Line::Warning(
                "the usual ports do not answer until a person runs `berth focus` again".into(),
            )
        });
        held.chain(exposed).chain(suspended).collect()
    }
}

fn is_by_variable(class: &Class) -> bool {
    matches!(class, Class::Moved(_, Means::Reads(_)))
}
