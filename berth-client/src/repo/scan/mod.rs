//! Finding the ports that a repository hardcodes. Nothing from the repository is executed.

mod apps;
pub mod formats;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use berth_proto::Port;
use berth_proto::ops::Proposal;
use serde::Serialize;

use crate::repo::compose::roles;
use crate::repo::compose::survey::Survey;
use crate::repo::findings::{Findings, Listener, Problem, relative};
use crate::repo::walk;

/// A wider range is a media relay's, and declaring it would take whole blocks from others.
const WIDEST_RANGE: usize = 1024;
const MOST_FOUND: usize = 1 << 16;
/// Leaves most of a project's 90 extras to people. An override adds any more that it needs.
const MOST_EXTRAS: usize = 30;

#[derive(Serialize)]
pub struct Scan {
    pub found: Vec<Found>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Found {
    pub port: Port,
    pub protocol: String,
    /// Relative to the checkout.
    pub file: String,
    pub line: usize,
    pub service: String,
    /// The project's table lists it.
    pub declared: bool,
}

impl Scan {
    pub fn ports(&self) -> Vec<Port> {
        let ports: BTreeSet<Port> = self.found.iter().map(|found| found.port).collect();
        ports.into_iter().collect()
    }
}

/// Everything that a checkout's files say.
pub struct Reading {
    files: Vec<PathBuf>,
    pub compose: Survey,
    pub findings: Findings,
}

impl Reading {
    pub fn of(root: &Path) -> Self {
        let mut findings = Findings::default();
        let files = walk::files(root, &mut findings.problems);
        let compose = Survey::of(root, &files, &mut findings);
        files.iter().for_each(|file| formats::read(file, &mut findings));
        findings.listeners.retain(|listener| !compose.is_inside_container(listener));
        Self { files, compose, findings }
    }
}

/// The host ports that the checkout at `root` hardcodes, none yet marked as declared.
pub fn scan(root: &Path) -> Scan {
    summarise(Reading::of(root).findings, root)
}

/// What `project add` should register for the checkout at `root`, and warnings about files.
pub fn propose(root: &Path) -> (Proposal, Vec<String>) {
    let Reading { files, compose, findings } = Reading::of(root);
    let scan = summarise(findings, root);
    let names = roles::assign(&compose.services()).into_values();
    let extras = names.filter(|name| !roles::is_standard(name)).take(MOST_EXTRAS).collect();
    (Proposal { declared: scan.ports(), extras, apps: apps::propose(root, &files) }, scan.warnings)
}

fn summarise(Findings { listeners, mut problems, .. }: Findings, root: &Path) -> Scan {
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
    Scan { found: found.into_iter().collect(), warnings: warnings.into_iter().collect() }
}
