//! What `run` says about a command: which servers moved, which will not, and which are unknown.

use std::collections::BTreeMap;
use std::path::Path;

use berth_proto::ops::Exported;
use berth_proto::records::{PortRecord, RolePort};
use berth_proto::roles::speaks_http;
use berth_proto::text::list;
use berth_proto::{Name, Port};
use berth_tools::{PROCFILE_STEP, Remedy, Variable, fill};

use super::changes::{host, quoted, words};
use super::separately;
use crate::repo::command::Analysis;
use crate::repo::command::class::{Cause, Class, Means, SecondMeans};
use crate::repo::command::server::{Barrier, SecondPort, Server};
use crate::repo::command::value::{Value, Written, stepped};
use crate::repo::findings::{Place, relative};

const ISOLATION: &str = "or a human can run `berth project add --isolate`, which moves Node, \
    Python and Ruby servers with no edit";

#[derive(Debug, PartialEq)]
pub enum Line {
    Note(String),
    Warning(String),
}

/// The claim that the advice is about.
pub struct Advisor<'a> {
    pub port: Port,
    pub role: Option<&'a Name>,
    pub exported: &'a Exported,
    /// The directory in which the command was typed.
    pub here: &'a Path,
    /// The records of the ports that [`stepped_ports`] returns.
    pub records: BTreeMap<Port, PortRecord>,
}

/// Returns the ports, outside the checkout's own, that a Procfile's runner hands to `servers`.
pub fn stepped_ports(servers: &[Server], port: Port) -> Vec<Port> {
    servers.iter().filter_map(|server| stepped_port(server, port)).collect()
}

fn stepped_port(server: &Server, port: Port) -> Option<Port> {
    let value = server.port_variable();
    stepped(port, value.step).filter(|_| value.step > 0 && value.variable.is_some())
}

impl Advisor<'_> {
    /// `classes` are those of the analysis's servers.
    pub fn about(&self, analysis: &Analysis, classes: &[Class]) -> Vec<Line> {
        let classed = || analysis.servers.iter().zip(classes);
        let certain: Vec<&Server> = analysis.servers.iter().filter(|it| it.is_certain()).collect();
        let is_one_of_several = certain.len() > 1;
        let mut lines: Vec<Line> =
            classed().map(|(server, class)| self.line(server, class, is_one_of_several)).collect();
        let wants_commands = classed().any(|(server, class)| match class {
            Class::WillNotMove(cause) => starts_separately(server, cause, is_one_of_several),
            _ => false,
        });
        let mut commands = Vec::new();
        if let Some(runner) = analysis.unread_runner {
            lines.push(Line::Warning(format!(
                "cannot pass a port flag through {runner}, and it is unknown whether its servers \
                 ignore or share PORT={}",
                self.port
            )));
            commands = separately::for_apps(self.exported, self.here);
        } else if wants_commands {
            commands = separately::for_servers(&certain, self.exported, self.here);
        } else if lines.is_empty() {
            lines.push(Line::Note(self.unknown_whether("the command listens there")));
        }
        if !commands.is_empty() {
            lines.push(Line::Note("to give each server its own port, start it by itself:".into()));
            lines.extend(commands.iter().map(|command| Line::Note(format!("  {command}"))));
        }
        if classed().any(|(server, class)| isolation_would_move(server, class)) {
            lines.push(Line::Note(ISOLATION.into()));
        }
        lines
    }

    /// What is said of one server.
    pub fn line(&self, server: &Server, class: &Class, is_one_of_several: bool) -> Line {
        match class {
            Class::Moved(port, means) => Line::Note(self.moved(server, *port, means)),
            Class::WillNotMove(cause) => {
                Line::Warning(self.stays(server, cause, is_one_of_several))
            }
            Class::Unknown => Line::Note(self.unknown(server)),
        }
    }

    fn moved(&self, server: &Server, port: Port, means: &Means) -> String {
        let number = port.to_string();
        let how = match means {
            Means::Added(argument, _) => {
                format!("by adding `{}`", quoted(&words(server, *argument, &number)))
            }
            Means::Replaced(argument, _) => {
                let words = quoted(&argument.words(host(server), &number));
                format!("by `{words}`, in place of the port that you typed")
            }
            Means::Set(variable) => format!("by {}", assignment(*variable, server, &number)),
            Means::Reads(variable) => match server.port().and_then(Value::place) {
                Some(place) => format!("because {} reads {variable}", self.at(place)),
                None => format!("because it reads {variable}"),
            },
            Means::AlreadyThere => "because that is the port that it names".into(),
        };
        let target = if port == self.port { "there".into() } else { format!("to {port}") };
        format!("{}; {} is moved {target} {how}", self.claim(), self.name(server))
    }

    fn unknown(&self, server: &Server) -> String {
        let name = self.name(server);
        if let Some(port) = stepped_port(server, self.port).filter(|_| server.argument.is_none()) {
            let (runner, whose) = (server.runner().unwrap_or_default(), self.whose(port));
            return format!(
                "{runner} gives {name} PORT={port}, {whose}; it is unknown whether it listens there"
            );
        }
        if let Some(Barrier::DroppedBy(program)) = server.barrier("PORT") {
            return self
                .unknown_whether(&format!("{name} listens there, and {program} drops PORT"));
        }
        let told = self.unknown_whether(&format!("{name} listens there"));
        let is_unchecked = server.checked_row().is_none() && server.argument.is_none();
        match self.setting(server, &self.port.to_string()).filter(|_| is_unchecked) {
            Some(setting) => format!("{told}. If it does not, try {setting}"),
            None => told,
        }
    }

    fn unknown_whether(&self, what: &str) -> String {
        let target = self.role.map_or(self.port.to_string(), |role| format!("--role {role}"));
        format!("{}; it is unknown whether {what}: `berth wait {target}` will tell", self.claim())
    }

    fn stays(&self, server: &Server, cause: &Cause, is_one_of_several: bool) -> String {
        let (name, port) = (self.name(server), self.port);
        let runner = server.runner().unwrap_or("the script");
        let value = server.port();
        let variable = value.and_then(|it| it.variable.as_deref()).unwrap_or("PORT");
        let usual = value.and_then(|it| it.number);
        let stays =
            usual.map_or("it takes no port from berth".into(), |it| format!("it stays on {it}"));
        let why = match (cause, value.map(|it| &it.written)) {
            (Cause::Stepped(taken), _) => format!(
                "{runner} adds {PROCFILE_STEP} to PORT for each process, so it takes {taken}, {}",
                self.whose(*taken)
            ),
            (Cause::TakesAnothersPort, _) => {
                let port =
                    self.role.map_or(port.to_string(), |it| format!("{port}, the {it} port"));
                let reader = value.and_then(Value::place).map_or("it".into(), |it| self.at(it));
                format!(
                    "{reader} reads {variable}, so it takes {port}, which is meant for another server"
                )
            }
            (Cause::Dropped(program), _) => format!("{program} drops {variable}, so {stays}"),
            (Cause::Fixed, Some(Written::Typed)) => {
                let typed = usual.map(|it| format!(", {it}")).unwrap_or_default();
                format!("it keeps the port that you typed{typed}")
            }
            (Cause::Fixed, _) => match value.and_then(Value::place) {
                Some(place) => format!("{stays}, which is written at {}", self.at(place)),
                None if usual.is_some() => format!("{stays}, its default"),
                None => stays,
            },
        };
        if starts_separately(server, cause, is_one_of_several) {
            // Starting it by itself does not help a server whose source names its port.
            let is_in_source = value.is_some_and(|it| matches!(it.written, Written::Source(_)));
            let edit = (is_in_source && *cause == Cause::Fixed).then(|| self.edit(server, cause));
            let edit = edit.map(|it| format!("; {it}")).unwrap_or_default();
            return format!("{name} will not move to a port of its own: {why}{edit}");
        }
        format!("{name} will not move to {port}: {why}; {}", self.edit(server, cause))
    }

    /// Returns the one change that would move a command's only server.
    fn edit(&self, server: &Server, cause: &Cause) -> String {
        let port = self.port;
        let value = server.port();
        let number = value.and_then(|it| it.number).map(|it| it.to_string()).unwrap_or_default();
        let variable = value.and_then(|it| it.variable.as_deref()).unwrap_or("PORT");
        let is_make = |place: &Place| {
            let name = place.file.to_string_lossy();
            name.ends_with("akefile") || name.ends_with(".mk")
        };
        let dollar = |place| if is_make(place) { "$$" } else { "$" };
        match (cause, value.map_or(&Written::Default, |it| &it.written)) {
            (Cause::Dropped("sudo"), _) => format!("write `sudo --preserve-env={variable}`"),
            (Cause::Dropped(_), _) => format!("let {variable} through"),
            (_, Written::Typed) => format!("leave it out to get {port}"),
            (_, Written::Assignment(place)) if is_make(place) => "assign it with `?=` there".into(),
            (_, Written::Assignment(place)) if place.file.ends_with(".env") => {
                "remove that line".into()
            }
            (_, Written::Argument(place) | Written::Assignment(place)) => {
                format!("write {}{{PORT:-{number}}} there", dollar(place))
            }
            (_, Written::Source(place)) => {
                let expression = Remedy::expression_for(&place.file.to_string_lossy());
                format!("listen on `{}` there", expression.unwrap_or("PORT"))
            }
            (_, Written::Config { .. } | Written::Default) => {
                let has_flag = server.tool.and_then(|it| it.server()?.argument).is_some();
                match (server.place(), self.setting(server, &port.to_string())) {
                    (Some(place), _) if has_flag => {
                        let setting = self.setting(server, &format!("{}PORT", dollar(place)));
                        let is_first = server.checked_row().is_some_and(|it| it.options_first);
                        let to = if is_first { "before its other arguments" } else { "to it" };
                        format!("add {} {to} at {}", setting.unwrap_or_default(), self.at(place))
                    }
                    (_, Some(setting)) => format!("give it {setting}"),
                    (_, None) => format!("set {port} in its config"),
                }
            }
        }
    }

    /// Returns the flag, variable or config key that puts a server on `port`.
    fn setting(&self, server: &Server, port: &str) -> Option<String> {
        let row = server.tool?.server()?;
        let argument = row.host_argument.filter(|_| server.host.is_some()).or(row.argument);
        let by_flag = argument.map(|it| format!("`{}`", quoted(&words(server, it, port))));
        by_flag.or_else(|| Some(assignment(row.variable?, server, port))).or_else(|| {
            let config = row.configs.first()?;
            let (file, keys) = (config.files.first()?, list(config.keys.iter()));
            Some(format!("ports from `berth env`, under {keys} in {file}"))
        })
    }

    /// Says where a second port has moved to, or that it has not.
    pub fn second(
        &self,
        server: &Server,
        second: &SecondPort,
        moved: Option<(Port, &SecondMeans)>,
    ) -> Option<Line> {
        let (name, purpose) = (self.name(server), second.row.name);
        if let Some((port, means)) = moved {
            let how = match means {
                SecondMeans::Added(flag, _) => format!("adding `{flag} {port}`"),
                SecondMeans::Set(variable) => assignment(*variable, server, &port.to_string()),
            };
            return Some(Line::Note(format!(
                "the {purpose} of {name} is moved to {port} by {how}"
            )));
        }
        let (port, edit) = match &second.argument {
            // Someone who computes the port has thought about it.
            Some(value) if value.variable.is_some() => return None,
            Some(value) => (value.number?.get(), "leave the number out".into()),
            None => (
                second.row.default_port,
                match (second.row.flag, second.row.variable) {
                    (Some(flag), _) => format!("give it `{flag}` with a free port"),
                    (None, Some(it))
                        if matches!(server.barrier(it.name), Some(Barrier::Overwritten(_))) =>
                    {
                        format!("keep ${0} in the value that is assigned to {0}", it.name)
                    }
                    _ => "give it a free port".into(),
                },
            ),
        };
        Some(Line::Warning(format!(
            "the {purpose} of {name} will not move: it stays on {port}, which other checkouts use too; {edit}"
        )))
    }

    fn claim(&self) -> String {
        format!("{}: PORT={}", self.role.map_or("dynamic", Name::as_str), self.port)
    }

    fn name(&self, server: &Server) -> String {
        name(server, self.here)
    }

    fn at(&self, place: &Place) -> String {
        at(place, self.here)
    }

    fn whose(&self, port: Port) -> String {
        let record = self.records.get(&port);
        let role =
            record.and_then(|it| it.role.as_ref()).map_or("a".into(), |it| format!("the {it}"));
        match record.map(|it| (&it.checkout, &it.project, it.decoded)) {
            Some((Some(checkout), ..)) => format!("which is {role} port of {checkout}"),
            Some((None, Some(project), Some(decoded))) => {
                format!("which is kept for worktree {} of {project}", decoded.w)
            }
            _ => "which is not this checkout's".into(),
        }
    }
}

/// Warns of each port variable that a server reads, and that this checkout's role would fill, but
/// that the server will not get. `is_inherited` says whether the user has set a variable.
pub fn unset_variables(
    servers: &[Server],
    exported: &Exported,
    here: &Path,
    is_inherited: impl Fn(&str) -> bool,
) -> Vec<Line> {
    let Some(checkout) = &exported.checkout else { return Vec::new() };
    // A database that has not moved is rightly found on its usual port.
    let roles = checkout.ports.iter().filter(|it| it.env != "PORT" && speaks_http(&it.role));
    let warning = |entry: &RolePort| {
        let (variable, role) = (&entry.env, &entry.role);
        let (server, mention) = servers.iter().find_map(|server| {
            Some((server, server.mentions.iter().find(|it| it.variable == *variable)?))
        })?;
        let reads = format!("{} reads {variable}", at(&mention.place, here));
        if !exported.variables.contains_key(variable) && !is_inherited(variable) {
            return Some(format!(
                "{reads}, which is not set because no {role} server is running yet; to set it \
                 always, put `env = {{ {variable} = \"{{{role}}}\" }}` in the project's table of \
                 the policy"
            ));
        }
        let is_told = server.port().is_some_and(|it| it.variable.as_ref() == Some(variable));
        match server.barrier(variable).filter(|_| !is_told)? {
            Barrier::DroppedBy("turbo") => Some(format!(
                "{reads}, which turbo drops; list it under `globalPassThroughEnv` in turbo.json"
            )),
            Barrier::DroppedBy(program) => Some(format!("{reads}, which {program} drops")),
            Barrier::Overwritten(_) => None,
        }
    };
    roles.filter_map(warning).map(Line::Warning).collect()
}

/// Whether the advice is to start the servers one by one, since no one edit would move this one.
fn starts_separately(server: &Server, cause: &Cause, is_one_of_several: bool) -> bool {
    is_one_of_several
        || matches!(cause, Cause::Stepped(_))
        || server.barrier("PORT") == Some(Barrier::DroppedBy("turbo"))
}

pub fn isolation_would_move(server: &Server, class: &Class) -> bool {
    let is_typed = server.port().is_some_and(|it| it.written == Written::Typed);
    matches!(class, Class::WillNotMove(_)) && !is_typed && server.preload_obstacle().is_none()
}

fn assignment(variable: Variable, server: &Server, port: &str) -> String {
    format!("`{}={}`", variable.name, fill(variable.form, host(server), port))
}

/// Under a task runner, several servers may have one name, so their lines tell them apart.
pub(super) fn name(server: &Server, here: &Path) -> String {
    match server.place().filter(|_| server.runner().is_some()) {
        Some(place) => format!("{} ({})", server.name, at(place, here)),
        None => server.name.clone(),
    }
}

pub(super) fn at(place: &Place, here: &Path) -> String {
    format!("{}:{}", relative(&place.file, here), place.line)
}
