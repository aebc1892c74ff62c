//! What berth adds to a command, and to its environment, to move its servers.

use std::ffi::OsString;

use berth_proto::Port;
use berth_proto::records::Variables;
use berth_tools::{Argument, Variable, fill};

use crate::repo::command::class::{Class, Means, SecondMeans, second_means};
use crate::repo::command::server::{Reach, SecondPort, Server, Spot};

#[derive(Default)]
pub struct Changes {
    replaced: Option<(usize, String)>,
    /// Only the last command of a script can be reached, so all the words go to one place.
    added: Option<(Reach, Vec<String>)>,
    variables: Vec<(Variable, String)>,
}

/// Returns the host that a moved server binds: the one that it would have bound anyway.
pub fn host(server: &Server) -> &str {
    let default = server.tool.and_then(|tool| tool.server()).map_or("", |row| row.default_host);
    server.host.as_deref().unwrap_or(default)
}

/// Returns the words that put a server on `port`, and keep it from trying the next one.
pub fn words(server: &Server, argument: Argument, port: &str) -> Vec<String> {
    let strict = server.checked_row().and_then(|row| row.strict).filter(|_| !server.is_strict);
    argument.words(host(server), port).into_iter().chain(strict.map(Into::into)).collect()
}

/// Returns how each second port of each server is moved. A variable can move only one of them.
pub fn seconds(servers: &[Server]) -> Vec<(&Server, &SecondPort, Option<SecondMeans>)> {
    let mut found: Vec<(&Server, &SecondPort, Option<SecondMeans>)> = Vec::new();
    for server in servers {
        for second in &server.seconds {
            let means = second_means(server, second);
            let is_spent = found.iter().any(|(.., earlier)| *earlier == means);
            found.push((server, second, means.filter(|_| !is_spent)));
        }
    }
    found
}

impl Changes {
    pub fn move_server(&mut self, server: &Server, class: &Class) {
        let Class::Moved(port, means) = class else { return };
        let port = port.to_string();
        match means {
            Means::Added(argument, reach) => self.add(*reach, words(server, *argument, &port)),
            Means::Replaced(argument, index) => {
                self.replaced = Some((*index, fill(argument.form, host(server), &port)));
            }
            Means::Set(variable) => self.set(*variable, host(server), &port),
            Means::Reads(_) | Means::AlreadyThere => {}
        }
    }

    pub fn move_second(&mut self, means: &SecondMeans, port: Port) {
        match means {
            SecondMeans::Added(flag, at) => self.add(*at, vec![flag.to_string(), port.to_string()]),
            SecondMeans::Set(variable) => self.set(*variable, "", &port.to_string()),
        }
    }

    /// Keeps a server on loopback if `PORT` alone would put it on every interface. This is needed
    /// even when nothing was claimed, since `PORT` is set then too.
    pub fn keep_private(&mut self, server: &Server, port: Port) {
        let Some(row) = server.checked_row().filter(|row| row.is_exposed_by_port) else { return };
        let reads_ours = server.port().is_some_and(|value| {
            value.variable.as_deref() == Some("PORT") && value.step == 0 && value.place().is_none()
        });
        if let Some(variable) = row.variable.filter(|_| reads_ours && server.argument.is_none()) {
            self.set(variable, row.default_host, &port.to_string());
        }
    }

    fn add(&mut self, reach: Reach, words: Vec<String>) {
        self.added.get_or_insert((reach, Vec::new())).1.extend(words);
    }

    fn set(&mut self, variable: Variable, host: &str, port: &str) {
        if self.variables.iter().all(|(earlier, _)| earlier.name != variable.name) {
            self.variables.push((variable, fill(variable.form, host, port)));
        }
    }

    pub fn apply(&self, command: &mut Vec<OsString>) {
        if let Some((index, value)) = &self.replaced {
            // The value may be attached to its flag, as in `-Slocalhost:8000`.
            let typed = command[*index].to_string_lossy();
            let flag = typed.get(..2).filter(|it| it.starts_with('-')).unwrap_or_default();
            command[*index] = format!("{flag}{value}").into();
        }
        let Some((reach, words)) = &self.added else { return };
        let words = [&vec!["--".into(); reach.separators][..], words].concat();
        match reach.spot {
            Spot::End => command.extend(words.iter().map(Into::into)),
            Spot::Before(index) => drop(command.splice(index..index, words.iter().map(Into::into))),
            Spot::Inside(index) => command[index].push(format!(" {}", quoted(&words))),
        }
    }

    /// Returns the variables to set. `inherited` gives the user's own value, whose options stay.
    pub fn variables(&self, inherited: impl Fn(&str) -> Option<String>) -> Variables {
        let value = |variable: &Variable, ours: &String| match inherited(variable.name) {
            Some(theirs) if variable.holds_options() => format!("{theirs} {ours}"),
            _ => ours.clone(),
        };
        self.variables.iter().map(|(it, ours)| (it.name.into(), value(it, ours))).collect()
    }
}

/// Joins words for a shell, which may still fill in a variable in them.
pub fn quoted(words: &[String]) -> String {
    let quote = |word: &String| {
        if word.contains([' ', '[']) { format!("\"{word}\"") } else { word.clone() }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}
