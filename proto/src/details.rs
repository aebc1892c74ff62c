//! Released records, together with the keys that later releases added to their JSON.
//!
//! Rust programs build and match on the types in [`crate::records`], so those never gain a field.
//! Each type here wraps one of them, and may grow.

use std::collections::BTreeMap;
use std::ops::Deref;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::records::{Containers, PortRecord, Project, Report, Session, Summary};
use crate::{Name, Port};

/// All that berth says about one port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PortDetail {
    #[serde(flatten)]
    pub record: PortRecord,
    /// The servers that asked for this number and were moved to a port of their checkout.
    #[serde(default)]
    pub routes: Vec<Route>,
    /// The listener is berth's switchboard, which passes each connection to one of `routes`.
    #[serde(default)]
    pub switchboard: bool,
    /// The port that stands for this number in the caller's checkout.
    pub moved_to: Option<Port>,
    /// The number that this port stands for in its checkout.
    pub moved_from: Option<Port>,
}

impl From<PortRecord> for PortDetail {
    fn from(record: PortRecord) -> Self {
        Self { record, routes: Vec::new(), switchboard: false, moved_to: None, moved_from: None }
    }
}

impl Deref for PortDetail {
    type Target = PortRecord;

    fn deref(&self) -> &PortRecord {
        &self.record
    }
}

/// One checkout's running server for a moved number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Route {
    /// The checkout's root.
    pub checkout: String,
    /// The port that the server really listens on.
    pub port: Port,
    /// Browsers, and programs outside any checkout, reach this server.
    pub focus: bool,
}

impl Route {
    pub fn new(checkout: String, port: Port, focus: bool) -> Self {
        Self { checkout, port, focus }
    }
}

/// Everything that is leased, declared, shared or listening.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReportDetail {
    /// The daemon's release.
    pub version: String,
    pub generated_at: Timestamp,
    pub ports: Vec<PortDetail>,
    pub sessions: Vec<Session>,
    pub warnings: Vec<String>,
    pub summary: Summary,
    pub containers: Containers,
}

impl ReportDetail {
    /// The report, with what `detail` adds to each of its ports.
    pub fn new(report: Report, detail: impl FnMut(PortRecord) -> PortDetail) -> Self {
        let Report { version, generated_at, ports, sessions, warnings, summary, containers } =
            report;
        let ports = ports.into_iter().map(detail).collect();
        Self { version, generated_at, ports, sessions, warnings, summary, containers }
    }
}

/// All that the policy says about one project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProjectDetail {
    #[serde(flatten)]
    pub project: Project,
    /// Its servers are moved to their checkout's ports, and the switchboard answers for them.
    #[serde(default)]
    pub isolate: bool,
    /// The role of each number that the repository serves without berth.
    #[serde(default)]
    pub usual: BTreeMap<Port, Name>,
}

impl From<Project> for ProjectDetail {
    fn from(project: Project) -> Self {
        Self { project, isolate: false, usual: BTreeMap::new() }
    }
}

impl Deref for ProjectDetail {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}
