//! What reading a repository's files turns up.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use berth_programs::{Runtime, Second, Tool};
use berth_proto::Port;

use super::syntax::{Fault, Node};
use crate::pattern::regex;

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    pub file: PathBuf,
    pub line: usize,
}

pub fn relative(path: &Path, root: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).display().to_string()
}

/// Something wrong with a file.
#[derive(Debug)]
pub struct Problem {
    pub file: PathBuf,
    pub fault: Fault,
}

impl Problem {
    pub fn at(place: &SourceLine, message: impl ToString) -> Self {
        Self { file: place.file.clone(), fault: Fault::at(place.line, message) }
    }

    pub fn describe(&self, root: &Path) -> String {
        let line = self.fault.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", relative(&self.file, root), self.fault.message)
    }
}

/// Host ports that a line tells something to listen on.
#[derive(Debug)]
pub struct Listener {
    pub ports: RangeInclusive<u16>,
    pub protocol: String,
    pub place: SourceLine,
    /// What the file calls it: a service, script, variable or profile.
    pub service: String,
}

/// A value that may tell a client where a server on this machine is.
#[derive(Clone, Debug)]
pub struct Setting {
    /// The environment variable that overrides it, if one does.
    pub variable: Option<String>,
    pub value: String,
    pub place: SourceLine,
}

/// A command in a file that may start a server.
#[derive(Debug)]
pub struct Start {
    pub place: SourceLine,
    /// The name of its script, task, target or process.
    pub label: String,
    pub directory: PathBuf,
    /// The row of its program, if the table has one.
    pub tool: Option<&'static Tool>,
    pub runtime: Option<Runtime>,
    pub port: StartPort,
    /// The ports that it opens besides its main one, each with what it is for.
    pub seconds: Vec<(&'static Second, Port)>,
}

/// What a command says about its server's main port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartPort {
    Number(Port),
    /// It passes on a variable that has no value here, as in `--port $PORT`.
    Variable,
    Unnamed,
}

/// A port that a server's source listens on.
#[derive(Debug)]
pub struct Literal {
    pub port: Port,
    pub place: SourceLine,
    pub runtime: Runtime,
    /// The variable that overrides the number, if one does.
    pub variable: Option<String>,
}

/// A command that asks whether a port on this machine is open.
#[derive(Debug)]
pub struct Probe {
    pub port: Port,
    pub place: SourceLine,
    pub program: String,
}

#[derive(Default)]
pub struct Findings {
    pub listeners: Vec<Listener>,
    pub starts: Vec<Start>,
    pub literals: Vec<Literal>,
    pub probes: Vec<Probe>,
    /// The lines that read `PORT` and give it no default.
    pub port_reads: Vec<SourceLine>,
    /// The variables such as `API_PORT` that any script, config or source reads.
    pub read_variables: BTreeSet<String>,
    pub settings: Vec<Setting>,
    pub problems: Vec<Problem>,
}

/// Where one file's reader puts what it finds.
pub struct Notes<'a> {
    pub file: &'a Path,
    pub findings: &'a mut Findings,
}

impl Notes<'_> {
    pub fn place(&self, line: usize) -> SourceLine {
        SourceLine { file: self.file.into(), line }
    }

    pub fn listens(&mut self, port: Port, line: usize, service: &str) {
        self.listens_on(port.get()..=port.get(), "tcp", line, service);
    }

    pub fn listens_on(
        &mut self,
        ports: RangeInclusive<u16>,
        protocol: &str,
        line: usize,
        service: &str,
    ) {
        let (protocol, place, service) = (protocol.into(), self.place(line), service.into());
        self.findings.listeners.push(Listener { ports, protocol, place, service });
    }

    /// Notes the port that `node` holds, if it is there and holds one.
    pub fn listens_at(&mut self, node: Option<&Node>, service: &str) {
        if let Some(node) = node
            && let Some(port) = node.text().and_then(number)
        {
            self.listens(port, node.line, service);
        }
    }

    /// Notes the port variables that `code` reads.
    pub fn reads_variables_in(&mut self, code: &str) {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        for (offset, found) in code.match_indices("_PORT") {
            let (start, end) =
                (code[..offset].trim_end_matches(is_in_name).len(), offset + found.len());
            if !code[end..].starts_with(is_in_name) {
                self.findings.read_variables.insert(code[start..end].into());
            }
        }
    }

    pub fn setting(&mut self, variable: Option<&str>, value: &str, line: usize) {
        let (variable, place) = (variable.map(Into::into), self.place(line));
        self.findings.settings.push(Setting { variable, value: value.into(), place });
    }
}

/// The ports of this machine that `text` names in a URL, an address or a connection string.
pub fn local_ports(text: &str) -> impl Iterator<Item = Port> {
    let local = regex!(
        r"(?ix) (?: (?: \b(?:localhost | 127\.0\.0\.1 | host\.docker\.internal | 10\.0\.2\.2)
                      | //0\.0\.0\.0 | \[::1\] )
                    (?: [:,] | [;\ ]\ *port\ *=\ * ) ) (\d+) \b"
    );
    let found = Some(text).filter(|it| may_name_local_port(it)).into_iter();
    found.flat_map(|text| local.captures_iter(text)).filter_map(|parts| number(&parts[1]))
}

/// A quick test that saves most text from the slow pattern of [`local_ports`].
pub fn may_name_local_port(text: &str) -> bool {
    ["ocalhost", "127.0.0.1", "//0.0.0.0", "[::1]", "docker.internal", "10.0.2.2"]
        .iter()
        .any(|it| text.contains(it))
}

/// A port written as digits alone.
pub fn number(text: &str) -> Option<Port> {
    let digits = Some(text.trim()).filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()))?;
    Port::new(digits.parse().ok()?)
}

/// The port that `3000`, `:3000`, `[::]:3000` or `http://*:3000/` spells out.
pub fn address(text: &str) -> Option<Port> {
    let pattern = regex!(r"^(?:(?:\w+://)?(?:\[[^\]]*\]|[^:/\s]*):)?(\d+)(?:[/?]\S*)?$");
    number(&pattern.captures(text.trim())?[1])
}
