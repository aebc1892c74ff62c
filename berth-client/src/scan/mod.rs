//! Finding the ports that a repository serves and connects to. Nothing from it is executed.

mod apps;
pub mod clients;
mod code;
mod config;
mod formats;
pub mod served;

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use berth_proto::Port;
use berth_proto::ops::{Proposal, UsualPort};
use serde::Serialize;

use self::clients::Client;
use self::formats::source::SourceFile;
use self::served::{Origin, Served};
use crate::compose::model::roles;
use crate::compose::model::survey::Survey;
use crate::repo::findings::{Findings, Listener, Problem, SourceLine, relative};
use crate::repo::syntax::read_text;
use crate::repo::walk::{self, is_aside, name_of};

/// A wider range is a media relay's, and declaring it would take whole blocks from others.
const WIDEST_RANGE: usize = 1024;
const MOST_FOUND: usize = 1 << 16;
/// This limit leaves most of a project's 90 extras to people. An override adds more if it must.
const MOST_EXTRAS: usize = 30;
/// This is far more than a project has roles, and keeps the request within the daemon's limit.
const MOST_USUAL: usize = 1024;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scan {
    /// The ports that configs and scripts tell something to listen on.
    pub found: Vec<Found>,
    pub served: Vec<Served>,
    pub clients: Vec<Client>,
    pub probes: Vec<Probe>,
    /// The lines that read `PORT` and give it no default.
    pub port_reads: Vec<Line>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Found {
    pub port: Port,
    pub protocol: String,
    /// The path is relative to the checkout.
    pub file: String,
    pub line: usize,
    pub service: String,
    /// The project's table lists the port.
    pub declared: bool,
}

/// A [`SourceLine`] as people are shown it, with a path that is relative to the checkout.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Line {
    pub file: String,
    pub line: usize,
}

/// A command such as `nc -z` that asks whether a port of this machine is open.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Probe {
    pub port: Port,
    #[serde(flatten)]
    pub at: Line,
    pub program: String,
}

impl Line {
    fn of(place: &SourceLine, root: &Path) -> Self {
        Self { file: relative(&place.file, root), line: place.line }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Scan {
    pub fn ports(&self) -> Vec<Port> {
        let ports: BTreeSet<Port> = self.found.iter().map(|found| found.port).collect();
        ports.into_iter().collect()
    }
}

/// What a checkout's files say.
pub struct Reading {
    root: PathBuf,
    files: Vec<PathBuf>,
    pub compose: Survey,
    pub findings: Findings,
    /// This many of the listeners, from the first on, are ports that Compose publishes.
    published: usize,
}

impl Reading {
    /// Reads every config and script, but no source.
    pub fn of(root: &Path) -> Self {
        Self::read(root, 0)
    }

    fn with_source(root: &Path) -> Self {
        Self::read(root, usize::MAX)
    }

    fn read(root: &Path, most_sources: usize) -> Self {
        let mut findings = Findings::default();
        let files = walk::files(root, &mut findings.problems);
        let compose = Survey::of(root, &files, &mut findings);
        let published = findings.listeners.len();
        let others: Vec<_> =
            files.iter().filter(|file| !formats::read(file, &mut findings)).collect();
        let sources = others.into_iter().filter_map(|file| SourceFile::at(file, root));
        sources.take(most_sources).for_each(|source| source.read(&mut findings));

        let mut reading = Self { root: root.into(), files, compose, findings, published };
        let by_scripts = reading.findings.listeners.split_off(published);
        let on_host: Vec<_> = by_scripts.into_iter().filter(|it| reading.is_on_host(it)).collect();
        reading.findings.listeners.extend(on_host);
        reading
    }

    /// A `.env` beside a Compose file often configures only containers. Its variable names a host
    /// port if that port is published, or if a program outside Compose may read the variable.
    fn is_on_host(&self, listener: &Listener) -> bool {
        let Listener { place, service: variable, ports, .. } = listener;
        let name = name_of(&place.file);
        let is_dotenv = name == ".env" || name.starts_with(".env.");
        let Some(directory) = place.file.parent().filter(|_| is_dotenv) else { return true };
        let beside = self.compose.entry_files.iter().filter(|it| it.parent() == Some(directory));
        let compose_files: Vec<_> = beside.filter_map(|file| read_text(file).ok()).collect();
        if compose_files.is_empty() {
            return true;
        }
        if self.compose.is_inside_container(listener) {
            return false;
        }
        let is_published =
            self.findings.listeners.iter().any(|it| it.ports.contains(ports.start()))
                || self.compose.services().iter().any(|it| it.service.host_network.is_some());
        let mut starts = self.findings.starts.iter().filter(|it| it.runtime.is_some());
        let has_app = starts.any(|start| start.directory.starts_with(directory))
            || self
                .files
                .iter()
                .filter_map(|it| apps::marked(it))
                .any(|it| it.1.starts_with(directory));
        let is_for_containers =
            compose_files.iter().any(|text| text.contains("env_file") || text.contains(variable));
        // Most servers read `PORT` in their framework's code, where berth does not see it.
        let may_read = !is_for_containers || variable == "PORT";
        is_published || has_app && (may_read || self.findings.read_variables.contains(variable))
    }

    pub fn served(&self) -> Vec<Served> {
        served::of(self)
    }

    pub fn clients(&self) -> Vec<Client> {
        clients::of(&self.findings, &self.root)
    }
}

/// Whether a file's name says that it configures production, or only shows what could be set.
pub fn is_for_other_machines(file: &Path) -> bool {
    let name = name_of(file).to_lowercase();
    let parts: HashSet<&str> = name.split(['.', '-', '_']).collect();
    ["prod", "production", "staging", "ci", "example", "sample", "template", "dist"]
        .iter()
        .any(|word| parts.contains(word))
}

/// Everything that the checkout at `root` says about ports. No port is marked as declared yet.
pub fn scan(root: &Path) -> Scan {
    let reading = Reading::with_source(root);
    let (served, clients) = (reading.served(), reading.clients());
    let probes =
        reading.findings.probes.iter().filter(|it| !walk::is_example(&it.place.file, root));
    let probes: BTreeSet<_> = probes
        .map(|it| Probe {
            port: it.port,
            at: Line::of(&it.place, root),
            program: it.program.clone(),
        })
        .collect();
    let reads = reading.findings.port_reads.iter().filter(|it| !is_aside(&it.file, root));
    let reads: BTreeSet<_> = reads.map(|place| Line::of(place, root)).collect();
    let (found, warnings) = summarise(reading.findings, root);
    let (probes, port_reads) = (probes.into_iter().collect(), reads.into_iter().collect());
    Scan { found, served, clients, probes, port_reads, warnings }
}

/// What `project add` should register for the checkout at `root`, and warnings about files.
pub fn propose(root: &Path) -> (Proposal, Vec<String>) {
    let reading = Reading::with_source(root);
    // A debugger's port needs no role. It moves to the pool like any other number.
    let served = reading.served().into_iter().filter(|it| it.origin != Origin::Second);
    let usual =
        served.map(|it| UsualPort { port: it.port, role: it.role }).take(MOST_USUAL).collect();
    let Reading { files, compose, findings, .. } = reading;
    let apps = apps::propose(root, &files, &findings.starts);
    let (found, warnings) = summarise(findings, root);
    let declared: BTreeSet<Port> = found.iter().map(|found| found.port).collect();
    let names = roles::assign(&compose.services()).into_values();
    let extras = names.filter(|name| !roles::is_standard(name)).take(MOST_EXTRAS).collect();
    (Proposal { declared: declared.into_iter().collect(), extras, apps, usual }, warnings)
}

/// Returns each hardcoded port, and the warnings about files.
fn summarise(
    Findings { listeners, mut problems, .. }: Findings,
    root: &Path,
) -> (Vec<Found>, Vec<String>) {
    let mut found = BTreeSet::new();
    for Listener { ports, protocol, place, service } in listeners {
        if found.len() > MOST_FOUND {
            problems.push(Problem::at(&place, format!("the scan stops at {MOST_FOUND} ports")));
            break;
        }
        if ports.len() > WIDEST_RANGE {
            let range = format!("{}-{}", ports.start(), ports.end());
            let why = format!("{range} is left out: the limit for a range is {WIDEST_RANGE} ports");
            problems.push(Problem::at(&place, why));
            continue;
        }
        found.extend(ports.filter_map(Port::new).map(|port| Found {
            port,
            protocol: protocol.clone(),
            file: relative(&place.file, root),
            line: place.line,
            service: service.clone(),
            declared: false,
        }));
    }
    let warnings: BTreeSet<String> = problems.iter().map(|it| it.describe(root)).collect();
    (found.into_iter().collect(), warnings.into_iter().collect())
}
