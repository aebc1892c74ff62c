//! Released records, together with the keys that later releases added to their JSON.
//!
//! Rust programs build and match on the types in [`crate::records`], so those never gain a field.
//! Each type here wraps one of them, and may grow.

use std::collections::BTreeMap;
use std::ops::Deref;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ops::Tidied;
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
    /// What `live` has the port for. It is UDP only if nothing listens there for TCP.
    pub protocol: Option<Protocol>,
    /// More about `live`, if that is a container.
    pub container: Option<ContainerDetail>,
    /// `live` may forward for a container that no engine has told of, as when one is starting.
    #[serde(default)]
    pub may_be_container: bool,
    /// Whatever listens there serves the caller's checkout, whoever started it.
    #[serde(default)]
    pub ours: bool,
    /// The listener's agent is gone, or its checkout is.
    #[serde(default)]
    pub left_behind: bool,
    /// When the listener started.
    pub started: Option<Timestamp>,
    /// The listener's whole command, if it was left behind or is the calling agent's own.
    pub command: Option<CommandDetail>,
}

impl From<PortRecord> for PortDetail {
    fn from(record: PortRecord) -> Self {
        Self {
            record,
            routes: Vec::new(),
            switchboard: false,
            moved_to: None,
            moved_from: None,
            protocol: None,
            container: None,
            may_be_container: false,
            ours: false,
            left_behind: false,
            started: None,
            command: None,
        }
    }
}

impl Deref for PortDetail {
    type Target = PortRecord;

    fn deref(&self) -> &PortRecord {
        &self.record
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Protocol {
    Tcp,
    Udp,
}

/// A listener with its launcher, watchers and workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CommandDetail {
    /// Parents come before their children.
    pub pids: Vec<u32>,
    /// The sum of the processes' resident memory.
    pub memory_bytes: u64,
}

impl CommandDetail {
    pub fn new(pids: Vec<u32>, memory_bytes: u64) -> Self {
        Self { pids, memory_bytes }
    }

    /// The shell command with which its owner stops it.
    pub fn kill(&self) -> String {
        self.pids.iter().fold("kill".into(), |line, pid| format!("{line} {pid}"))
    }
}

/// A container that holds a port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ContainerDetail {
    pub name: String,
    /// Its Compose project.
    pub project: Option<String>,
    /// Its Compose service.
    pub service: Option<String>,
    /// Null if it has no health check.
    pub health: Option<Health>,
    pub paused: bool,
}

impl ContainerDetail {
    pub fn new(name: String) -> Self {
        Self { name, project: None, service: None, health: None, paused: false }
    }

    /// Why the container cannot serve, if its engine says that it cannot.
    pub fn trouble(&self) -> Option<String> {
        let what = match self.health {
            _ if self.paused => "is paused",
            Some(Health::Starting) => "has not passed its health check yet",
            Some(Health::Unhealthy) => "is failing its health check",
            Some(Health::Healthy) | None => return None,
        };
        Some(format!("container {} {what}", self.name))
    }
}

/// The result of a container's health check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Health {
    Starting,
    Healthy,
    Unhealthy,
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

/// All that berth says about one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionDetail {
    #[serde(flatten)]
    pub session: Session,
    #[serde(default)]
    pub liveness: Liveness,
    /// The ids that the same agent had before, as it has after `/clear`.
    #[serde(default)]
    pub earlier_ids: Vec<String>,
    /// The root of the checkout in which it last worked.
    pub checkout: Option<String>,
}

impl From<Session> for SessionDetail {
    fn from(session: Session) -> Self {
        Self { session, liveness: Liveness::Unknown, earlier_ids: Vec::new(), checkout: None }
    }
}

impl Deref for SessionDetail {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

/// Whether an agent still runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Liveness {
    Running,
    Ended,
    /// berth knows no process of it. Its leases and servers are treated as a running agent's.
    #[default]
    Unknown,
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
    pub sessions: Vec<SessionDetail>,
    pub warnings: Vec<String>,
    pub summary: Summary,
    pub containers: Containers,
}

impl ReportDetail {
    /// The report with these `sessions`, and with what `detail` adds to each of its ports.
    pub fn new(
        report: Report,
        sessions: Vec<SessionDetail>,
        detail: impl FnMut(PortRecord) -> PortDetail,
    ) -> Self {
        let Report { version, generated_at, ports, warnings, summary, containers, .. } = report;
        let ports = ports.into_iter().map(detail).collect();
        Self { version, generated_at, ports, sessions, warnings, summary, containers }
    }
}

/// What `tidy` did, and the servers that it must leave to a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TidiedDetail {
    #[serde(flatten)]
    pub tidied: Tidied,
    /// Those of `undecided` whose server was left behind.
    #[serde(default)]
    pub left_behind: Vec<PortDetail>,
}

impl TidiedDetail {
    pub fn new(tidied: Tidied, left_behind: Vec<PortDetail>) -> Self {
        Self { tidied, left_behind }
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
