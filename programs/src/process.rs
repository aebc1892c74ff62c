//! What a running process's name and arguments tell about it.

use std::fmt;

use crate::{
    Call, Evidence, Kind, Names, Tool, all, fill, host_in, named, program, program_under, resolve,
};

/// Interpreters that run their file in a child, so that their own process is never the server.
const WATCHERS: Names = Names("nodemon ts-node-dev tsx");

/// Returns the name that people know a process by: `vite`, `next` or `server.js`.
///
/// `name` is the kernel's, which may be a thread's (`MainThread`) or be cut short. Of `argv`, only
/// the base name of a program, file or package is ever returned, so no secret in it can leak.
pub fn process_name<W: AsRef<str>>(name: &str, argv: &[W]) -> String {
    if let Some(tool) = by_title(name, argv) {
        return tool.name.into();
    }
    let mut programs = argv.iter().take(2).map(|word| program(word.as_ref()));
    if let Some(watcher) = programs.find(|it| WATCHERS.contains(it)) {
        return watcher.into();
    }
    let Some(call) = resolve(argv) else { return name.into() };
    let server = call
        .tool
        .into_iter()
        .chain(named(program_under(call.interpreter, call.word)))
        .find(|it| it.server().is_some());
    match (server, call.interpreter) {
        (Some(tool), _) => tool.name.into(),
        (None, Some(interpreter)) => source_name(call.word).unwrap_or(interpreter.name).into(),
        (None, None) if call.tool.is_some_and(|it| matches!(it.kind, Kind::Interpreter(_))) => {
            call.program.into()
        }
        (None, None) => name.into(),
    }
}

fn by_title<W: AsRef<str>>(name: &str, argv: &[W]) -> Option<&'static Tool> {
    let first = argv.first().map_or("", AsRef::as_ref);
    let titles = [name, first].map(|title| program(title.split(' ').next().unwrap_or_default()));
    all().find(|tool| titles.iter().any(|title| tool.titles.contains(title)))
}

/// Returns the package that a file in `node_modules` belongs to, or else the file's own name.
fn source_name(path: &str) -> Option<&str> {
    let file = path.rsplit('/').next()?;
    let package = path.rsplit_once("node_modules/").and_then(|(_, inside)| {
        // A scope, as in `@nuxt/cli`, says more than the package in it does.
        inside.split('/').find(|part| !part.starts_with('.')).map(|it| it.trim_start_matches('@'))
    });
    // Anything else may be the value of an option that berth does not know.
    let is_plain = |c: char| c.is_alphanumeric() || "._-".contains(c);
    Some(package.unwrap_or(file)).filter(|name| !name.is_empty() && name.chars().all(is_plain))
}

/// The one change that puts a server on another port. It is displayed as an imperative clause.
#[derive(Debug, PartialEq)]
pub enum PortChange {
    /// Start it with these words, in place of any port that it is given now.
    Argument(String),
    /// Start it with this `NAME=value`.
    Variable(String),
    /// Change this key of this file.
    Config { file: &'static str, key: &'static str, port: u16 },
    /// Make this source file read `PORT`, which this expression does in its language.
    Source { file: String, expression: &'static str },
}

impl fmt::Display for PortChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(words) | Self::Variable(words) => write!(f, "start it with `{words}`"),
            Self::Config { file, key, port } => write!(f, "set `{key}` to {port} in {file}"),
            Self::Source { file, expression } => {
                write!(f, "make {file} listen on `{expression}`, and start it with `berth run`")
            }
        }
    }
}

impl PortChange {
    /// Returns the expression that reads `PORT` in the language of a source file.
    pub fn expression_for(file: &str) -> Option<&'static str> {
        Some(match file.rsplit_once('.')?.1 {
            "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" | "jsx" | "tsx" => "process.env.PORT",
            "py" => r#"int(os.environ["PORT"])"#,
            "rb" => r#"ENV.fetch("PORT")"#,
            "go" => r#"os.Getenv("PORT")"#,
            "rs" => r#"std::env::var("PORT")"#,
            _ => return None,
        })
    }
}

/// Returns what would put this process on `port`, or none if berth does not know the program.
/// Like [`process_name`], it repeats nothing from `argv` but a base name and a host.
pub fn port_change<W: AsRef<str>>(name: &str, argv: &[W], port: u16) -> Option<PortChange> {
    let call = resolve(argv);
    let by_call = call.as_ref().and_then(|call| call.tool.filter(|it| it.server().is_some()));
    let Some(tool) = by_call.or_else(|| by_title(name, argv)) else {
        let Call { word, .. } = call.filter(|call| call.interpreter.is_some())?;
        let file = source_name(word).filter(|_| !word.contains("node_modules/"))?;
        return Some(PortChange::Source {
            file: file.into(),
            expression: PortChange::expression_for(file)?,
        });
    };
    let server = tool.server().filter(|_| tool.evidence != Evidence::Unchecked)?;
    let given = call.and_then(|call| tool.given_port(call.arguments));
    let host = given.and_then(|it| host_in(it.value)).filter(|host| !host.contains('@'));
    let (host, number) = (host.unwrap_or(server.default_host), port.to_string());
    if let Some(argument) = server.argument {
        let words = argument.words(host, &number).into_iter();
        let quoted = words.map(|it| if it.contains(' ') { format!("'{it}'") } else { it });
        return Some(PortChange::Argument(quoted.collect::<Vec<_>>().join(" ")));
    }
    if let Some(variable) = server.variable {
        return Some(PortChange::Variable(format!(
            "{}={}",
            variable.name,
            fill(variable.form, host, &number)
        )));
    }
    if server.reads_port {
        return Some(PortChange::Variable(format!("PORT={port}")));
    }
    let config = server.configs.first()?;
    Some(PortChange::Config { file: config.files.first()?, key: config.keys.first()?, port })
}
