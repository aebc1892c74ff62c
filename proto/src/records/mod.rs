//! What berth says about ports, leases, sessions and checkouts.

mod checkouts;
mod owners;
mod states;

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::checkouts::*;
pub use self::owners::*;
pub use self::states::*;
use crate::{Name, Port};

/// The `tool` of a person.
pub const HUMAN: &str = "human";

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

/// Where a port's number comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Block,
    Overflow,
    Dynamic,
    Declared,
    Shared,
}

/// A port as `base + 1000·P + 100·W + R`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub struct Decoded {
    pub p: u8,
    pub w: u8,
    pub r: u8,
}

/// Everything that is leased, declared, shared or listening.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The daemon's release.
    pub version: String,
    pub generated_at: Timestamp,
    pub ports: Vec<PortRecord>,
    pub sessions: Vec<Session>,
    /// Every command that `berth run` started and that still runs, with a port or without.
    #[serde(default)]
    pub commands: Vec<CommandRecord>,
    pub warnings: Vec<String>,
    pub summary: Summary,
    pub containers: Containers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub ports: usize,
    pub attention: usize,
    pub live_sessions: usize,
    pub by_state: BTreeMap<State, usize>,
}

/// Whether an answer includes facts from a container engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Containers {
    /// An engine is connected.
    Known,
    /// No engine's socket exists.
    Absent,
    /// An engine's socket exists, but it has not answered.
    Unavailable,
    /// The caller asked to leave containers out.
    Skipped,
}

/// All that berth says about one port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PortRecord {
    pub port: Port,
    pub state: State,
    pub attention: bool,
    /// The caller owns the listener or, if there is none, the lease.
    pub mine: bool,
    pub project: Option<Name>,
    /// The slot number; null in overflow.
    pub worktree: Option<u8>,
    /// The root of the checkout that the port belongs to.
    pub checkout: Option<String>,
    pub role: Option<Name>,
    /// The shared stack that the port belongs to.
    pub stack: Option<Name>,
    pub url: Option<String>,
    pub kind: Option<Kind>,
    pub decoded: Option<Decoded>,
    pub lease: Option<Lease>,
    pub live: Option<Holder>,
    /// Unrelated listeners on the same port.
    pub others: Vec<Holder>,
    pub evidence: Vec<String>,
    pub advisory: Option<Advisory>,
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

impl PortRecord {
    /// Where a client finds its server: the URL, or a host and port if it has none.
    pub fn address(&self) -> String {
        self.url.clone().unwrap_or_else(|| format!("localhost:{}", self.port))
    }

    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.live.iter().chain(&self.others)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
}

/// A command that `berth run` started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandRecord {
    pub id: u64,
    /// Its program, with its script or verb. Other arguments may hold secrets, and are not kept.
    pub name: String,
    /// Its outermost process. Null once its last process has ended.
    pub pid: Option<u32>,
    /// The process that `berth run` became has ended, and others that it started run on.
    pub is_forked: bool,
    pub started: Timestamp,
    pub cwd: Option<String>,
    pub project: Option<Name>,
    /// The root of the checkout that it was started in.
    pub checkout: Option<String>,
    /// Tells that checkout from an earlier or a later one at the same path.
    pub checkout_id: Option<String>,
    pub role: Option<Name>,
    /// Whoever started it, or has adopted it since.
    pub owner: Owner,
    pub mine: bool,
    /// Its agent is gone, or its checkout is.
    pub left_behind: bool,
    /// The ports that it listens on. A worker has none.
    pub ports: Vec<Port>,
    pub urls: Vec<String>,
    /// The file that has its output, if it was detached.
    pub log: Option<String>,
    /// All of its processes. A report has them if it was left behind or is the calling agent's own.
    pub command: Option<CommandDetail>,
}

impl From<CommandRecord> for Holder {
    fn from(record: CommandRecord) -> Self {
        let CommandRecord { name, pid, cwd, project, checkout, checkout_id, owner, .. } = record;
        let (holder, session_id, tool) = (Some(name), owner.session_id, Some(owner.tool));
        let rest = Self { left_behind: record.left_behind, ..Self::default() };
        Self { holder, pid, cwd, project, checkout, checkout_id, session_id, tool, ..rest }
    }
}

/// A listener with its launcher, watchers and workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandDetail {
    /// Parents come before their children.
    pub pids: Vec<u32>,
    /// The sum of the processes' resident memory.
    pub memory_bytes: u64,
}

impl CommandDetail {
    /// The shell command with which its owner stops it.
    pub fn kill(&self) -> String {
        self.pids.iter().fold("kill".into(), |line, pid| format!("{line} {pid}"))
    }
}

/// A container that holds a port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
pub enum Health {
    Starting,
    Healthy,
    Unhealthy,
}

/// One checkout's running server for a moved number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Route {
    /// The checkout's root.
    pub checkout: String,
    /// The port that the server really listens on.
    pub port: Port,
    /// Browsers, and programs outside any checkout, reach this server.
    pub focus: bool,
}

/// What to do about a port. `command` is one that the caller may run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Advisory {
    pub text: String,
    pub command: Option<String>,
}

/// A listener: a process with its workers, or a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    /// The process's or container's name; null when it cannot be read.
    pub holder: Option<String>,
    pub pid: Option<u32>,
    pub addresses: Vec<String>,
    pub cwd: Option<String>,
    pub project: Option<Name>,
    /// The root of the checkout that it runs in.
    pub checkout: Option<String>,
    /// Tells that checkout from an earlier or a later one at the same path.
    pub checkout_id: Option<String>,
    pub session_id: Option<String>,
    pub tool: Option<String>,
    /// The container's name.
    pub container: Option<String>,
    /// Its agent is gone, or its checkout is.
    #[serde(default)]
    pub left_behind: bool,
    /// `tool` and `sessionId` are those of whoever adopted it, and not of its starter.
    #[serde(default)]
    pub adopted: bool,
}

impl Holder {
    /// `node (pid 41)`, `container shop-db-1` or `an unknown owner`.
    pub fn process(&self) -> String {
        match (&self.container, &self.holder, self.pid) {
            (Some(container), ..) => format!("container {container}"),
            (None, Some(name), Some(pid)) => format!("{name} (pid {pid})"),
            (None, Some(name), None) => name.clone(),
            (None, None, _) => "an unknown owner".into(),
        }
    }

    /// Whose it is, if that is known: whoever adopted it, or else whoever started it.
    pub fn owner(&self) -> Option<String> {
        Some(describe_owner(self.tool.as_deref()?, self.session_id.as_deref()))
    }
}
