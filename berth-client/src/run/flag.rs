//! Telling a known server its port by its flag or its variable, where no mover does it.

use std::ffi::OsString;
use std::path::Path;

use berth_programs::{Call, Evidence, Server, Variable, fill, host_in, port_in};
use berth_proto::Port;
use berth_proto::ops::KnownServer;

use super::configured;
use super::script::Script;
use crate::env::inherited::Undo;

/// How the server that a command comes down to is told a port.
pub struct Flag {
    server: &'static Server,
    number: Option<Port>,
    /// The host that it would bind anyway, so that a move exposes nothing.
    host: String,
    place: Position,
    /// It has the flag that keeps it from trying the next port.
    is_strict: bool,
}

enum Position {
    /// The flag is added at the end, perhaps after a `--`.
    End { needs_separator: bool },
    /// The flag is added before this word of the typed command.
    Before(usize),
    /// This word of the typed command ends with the port, after this many bytes.
    Replacing { word: usize, kept: usize },
    /// No flag would reach it, so it has only its variable.
    Nowhere,
}

impl Flag {
    /// `words` are those that `call` was found in: the typed command's, or else the script's.
    pub fn of(
        call: &Call<String>,
        words: &[String],
        script: Option<&Script>,
        is_unreached: bool,
        here: &Path,
    ) -> Option<Self> {
        let tool = call.tool.filter(|tool| tool.evidence != Evidence::Unchecked)?;
        let (server, given) = (tool.server()?, tool.given_port(call.arguments));
        let first = words.len() - call.arguments.len();
        let at_end = Position::End { needs_separator: script.is_some_and(|it| it.needs_separator) };
        let place = match (given, script) {
            // A shell fills the port in, from a variable that berth sets.
            (Some(given), _) if port_in(given.value).is_none() => return None,
            // A port that was typed is a choice, unless nothing else would move it.
            (Some(_), None) if !is_unreached && !server.needs_port => return None,
            (Some(given), None) => {
                let word = first + given.index;
                Position::Replacing { word, kept: words[word].len() - given.value.len() }
            }
            (Some(_), Some(_)) if !server.last_flag_wins => return None,
            _ if server.argument.is_none() => Position::Nowhere,
            (None, None) if server.options_first => Position::Before(first),
            (None, Some(_)) if server.options_first => Position::Nowhere,
            _ => at_end,
        };
        let number = given
            .and_then(|it| port_in(it.value))
            .or_else(|| configured::number(call, script.map_or(here, |it| &it.directory)));
        if number.is_none() && configured::must_be_found(call) {
            return None;
        }
        let can_be_told =
            !matches!(place, Position::Nowhere) || server.variable.is_some() || server.reads_port;
        can_be_told.then(|| Self {
            number: number.and_then(Port::new),
            host: given.and_then(|it| host_in(it.value)).unwrap_or(server.default_host).into(),
            is_strict: call.arguments.iter().any(|word| Some(word.as_str()) == server.strict),
            server,
            place,
        })
    }

    pub fn server(&self) -> KnownServer {
        KnownServer { number: self.number }
    }

    /// Puts the server on `port`, if there is one, and returns the variables that this takes.
    /// `port_variable` is the value that `PORT` will have.
    pub fn apply(
        &self,
        command: &mut Vec<OsString>,
        port: Option<Port>,
        port_variable: Option<Port>,
    ) -> Undo {
        let Some(port) = port else {
            // `PORT` alone would take this server from loopback to every interface.
            let exposing = port_variable.filter(|_| self.server.is_exposed_by_port);
            return self.by_variable(exposing);
        };
        let number = port.to_string();
        let named =
            self.server.argument.map(|it| it.words(&self.host, &number)).unwrap_or_default();
        let strict = self.server.strict.filter(|_| !self.is_strict).map(OsString::from);
        let added = named.iter().map(OsString::from).chain(strict);
        match self.place {
            Position::End { needs_separator } => {
                command.extend(needs_separator.then(|| "--".into()).into_iter().chain(added));
            }
            Position::Before(word) => drop(command.splice(word..word, added)),
            Position::Replacing { word, kept } => {
                let typed = command[word].to_string_lossy();
                let form = self.server.argument.map_or("{port}", |it| it.form);
                let value = fill(form, &self.host, &number);
                command[word] = format!("{}{value}", &typed[..kept]).into();
            }
            Position::Nowhere => return self.by_variable(Some(port)),
        }
        Undo::new()
    }

    fn by_variable(&self, port: Option<Port>) -> Undo {
        let set = |(variable, port): (Variable, Port)| {
            let ours = fill(variable.form, &self.host, &port.to_string());
            let theirs = std::env::var(variable.name).ok().filter(|_| variable.holds_options());
            let value = theirs.map_or(ours.clone(), |theirs| format!("{theirs} {ours}"));
            (variable.name.to_owned(), Some(value))
        };
        self.server.variable.zip(port).map(set).into_iter().collect()
    }
}
