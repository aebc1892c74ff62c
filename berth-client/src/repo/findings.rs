//! What reading a repository's files turns up.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use berth_proto::Port;

use super::syntax::{Fault, Node};
use crate::pattern::regex;

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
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
    pub fn at(place: &Place, message: impl ToString) -> Self {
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
    pub place: Place,
    /// What the file calls it: a service, script, variable or profile.
    pub service: String,
}

/// A value that may tell a client where a server on this machine is.
#[derive(Clone, Debug)]
pub struct Setting {
    /// The environment variable that overrides it, if one does.
    pub variable: Option<String>,
    pub value: String,
    pub place: Place,
}

#[derive(Default)]
pub struct Findings {
    pub listeners: Vec<Listener>,
    pub settings: Vec<Setting>,
    pub problems: Vec<Problem>,
}

/// Where one file's reader puts what it finds.
pub struct Notes<'a> {
    pub file: &'a Path,
    pub findings: &'a mut Findings,
}

impl Notes<'_> {
    fn place(&self, line: usize) -> Place {
        Place { file: self.file.into(), line }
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

    pub fn setting(&mut self, variable: Option<&str>, value: &str, line: usize) {
        let (variable, place) = (variable.map(Into::into), self.place(line));
        self.findings.settings.push(Setting { variable, value: value.into(), place });
    }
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
