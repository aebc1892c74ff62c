//! What the daemon remembers. These types are the store's format: add only optional fields.

pub mod table;
mod tags;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_proto::records::{self, HUMAN, Kind};
use berth_proto::{Name, Note, Port, RawPath};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::table::Table;

#[derive(Clone, Default)]
pub struct Registry {
    pub leases: Table<Lease>,
    pub allotments: Table<Allotment>,
    pub sessions: Table<Session>,
    pub runs: Table<Run>,
}

impl Registry {
    /// Whether nothing changed since one was copied from the other.
    pub fn is(&self, other: &Self) -> bool {
        self.is_but_for_runs(other) && self.runs.is(&other.runs)
    }

    pub fn is_but_for_runs(&self, other: &Self) -> bool {
        self.leases.is(&other.leases)
            && self.allotments.is(&other.allotments)
            && self.sessions.is(&other.sessions)
    }

    /// Whether a checkout has a slot or sticky ports that it did not have `before`.
    pub fn allocates_beyond(&self, before: &Self) -> bool {
        let mut changed =
            self.allotments.changes(&before.allotments).into_iter().filter_map(|(_, it)| it);
        changed.any(|allotment| {
            let old = before.allotments.get(&allotment.checkout.id);
            old.is_none_or(|old| old.slot != allotment.slot || old.overflow != allotment.overflow)
        })
    }
}

/// A moment by the clock that times processes. Setting the date does not move it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Uptime {
    /// Tells one boot from another.
    pub boot: u64,
    pub millis: u64,
}

impl Uptime {
    /// Whether this came no earlier than `past`. Moments on record never lie in a later boot.
    pub fn follows(self, past: Self) -> bool {
        self.boot != past.boot || self.millis >= past.millis
    }
}

/// A process, as distinct from a later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    pub started: Uptime,
}

impl ProcessId {
    /// Stands for a process that was gone before anyone looked at it.
    pub fn departed(pid: u32) -> Self {
        Self { pid, started: Uptime { boot: 0, millis: 0 } }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Human,
    Agent(Agent),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Agent {
    pub tool: String,
    pub session: Option<String>,
    pub process: Option<ProcessId>,
}

impl Owner {
    pub fn agent(&self) -> Option<&Agent> {
        match self {
            Self::Human => None,
            Self::Agent(agent) => Some(agent),
        }
    }

    pub fn record(&self) -> records::Owner {
        let agent = self.agent();
        records::Owner {
            session_id: agent.and_then(|agent| agent.session.clone()),
            tool: agent.map_or(HUMAN, |agent| &agent.tool).into(),
            pid: agent.and_then(|agent| agent.process).map(|process| process.pid),
        }
    }
}

/// Names a checkout for as long as it exists, wherever it is moved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckoutId(pub Arc<str>);

impl std::fmt::Display for CheckoutId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// A checkout, and where it was found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub id: CheckoutId,
    pub root: RawPath,
    /// The directory that stands for the whole repository, as a project's `path` does.
    pub repository: RawPath,
    pub layout: Layout,
    /// None when the checkout is known by its path alone.
    pub git: Option<Arc<GitMarks>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// A repository's main checkout, or a plain directory.
    Main,
    Linked,
    /// A worktree of a repository that has no main checkout.
    LinkedToBare,
    /// The directory around a `.bare`: part of the project, but no checkout.
    BareRoot,
}

/// The nonces that berth left in git's administrative directories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitMarks {
    pub common_dir: RawPath,
    /// A move keeps it and a copy does not. The first release did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub common_inode: Option<Inode>,
    pub repository_nonce: String,
    pub git_dir: RawPath,
    pub checkout_nonce: String,
}

/// One particular file or directory, wherever on its disk it is moved.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
    /// When it was made, on file systems that keep that.
    pub born: Option<Timestamp>,
}

impl Inode {
    /// A disk may have another device number each time it is mounted.
    pub fn is(self, other: Self) -> bool {
        (self.number, self.born) == (other.number, other.born)
            && (self.born.is_some() || self.device == other.device)
    }
}

impl Checkout {
    pub fn repository_nonce(&self) -> Option<&str> {
        self.git.as_ref().map(|git| git.repository_nonce.as_str())
    }
}

/// What a checkout has been given: its slot and its ports, and what goes with them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allotment {
    #[serde(rename = "site")]
    pub checkout: Checkout,
    /// The project's name when it was last seen, which finds the project after a move.
    pub project: Name,
    pub registered: bool,
    pub slot: Slot,
    /// The sticky port of each role that has none in a block.
    pub overflow: BTreeMap<Name, Port>,
    /// The offsets in its block that it has been given. The first release did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<BTreeSet<u8>>,
    /// The roles that a Compose override moves.
    pub moved: BTreeSet<Name>,
    pub missing_since: Option<Timestamp>,
    /// Set on at most one checkout of an isolated project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub focus: Option<Focus>,
    /// The checkout's Compose projects by name, each with the ports that its override moves away
    /// from.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stacks: BTreeMap<String, BTreeSet<Port>>,
    /// It gets copies of the machine's databases. One that had ports before berth made any has been
    /// working on the originals, and goes on doing so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gets_copies: bool,
}

/// A project's focus, as it is recorded on one of its checkouts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Focus {
    pub kind: FocusKind,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FocusKind {
    /// Nobody chose this checkout: it served while no other was in focus.
    FirstToServe,
    /// A person chose this checkout, with `berth focus` or by starting a server in it.
    Chosen,
    /// A person asked that no checkout of the project be in focus.
    Suspended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Slot {
    Number(u8),
    /// No slot was left, or the worktree is throwaway. It stays so, to keep its ports stable.
    Overflow,
    /// The project has no number, or is not registered. It gets a slot once that changes.
    Waiting,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub port: Port,
    pub owner: Owner,
    /// None for an adopted port that berth's numbering does not give to its checkout.
    pub kind: Option<Kind>,
    pub checkout: Option<CheckoutId>,
    pub role: Option<Name>,
    pub cwd: Option<RawPath>,
    pub created: Timestamp,
    /// Servers that start from this moment on may have been meant for this port.
    pub since: Uptime,
    pub expires: Option<Timestamp>,
    pub note: Option<Note>,
    /// The command that bound the port, asked for it, or was adopted. The lease ends with it and
    /// its guests.
    pub process: Option<ProcessId>,
    /// The other commands that took the port while this lease stood.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guests: Vec<ProcessId>,
    /// The number that a server asked for when it was given this port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<Port>,
    /// It was taken for a server that was already running. That server is the lessee's from then
    /// on, and the lease ends with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

impl Lease {
    /// Every command that was started on this lease. Some may have ended.
    pub fn commands(&self) -> impl Iterator<Item = ProcessId> {
        self.process.iter().chain(&self.guests).copied()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub tool: String,
    /// Shared by ids that are one agent, as before and after `/clear`.
    pub group: String,
    pub process: Option<ProcessId>,
    /// Orders the sessions that the session-start hook reported for `process`.
    pub hook_order: Option<u64>,
    pub seen: Timestamp,
    pub ended: bool,
    pub cwd: Option<RawPath>,
    pub checkout: Option<CheckoutId>,
    /// The checkout whose ports its model was last told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub briefed: Option<CheckoutId>,
    /// What its commands left running, for an agent whose markers name no session.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<ProcessId>,
}

/// A command that `berth run` started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: u64,
    /// The process that `berth run` was, and that became the command.
    pub process: ProcessId,
    pub owner: Owner,
    pub checkout: Option<CheckoutId>,
    pub cwd: Option<RawPath>,
    /// A digest of its words.
    pub command: String,
    pub role: Option<Name>,
    /// Its role's port, or its dynamic one.
    pub port: Option<Port>,
    /// `--role` or `--dynamic` asked for that port.
    pub is_typed: bool,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub started: Timestamp,
    /// Its checkout's root, for when the checkout is no longer on record.
    pub root: Option<RawPath>,
    /// The pids of its ancestors. One of them gets each process that loses its parent.
    #[serde(default)]
    pub above: BTreeSet<u32>,
    /// The file that gets its output, if it is detached.
    pub log: Option<RawPath>,
    /// When a detached command was found to have ended.
    pub ended: Option<Timestamp>,
}
