//! Leases, and the people and agents who hold them.

use std::fmt;

use berth_programs::agents::UNKNOWN_OWNER;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HUMAN, Kind};
use crate::text::shorten;
use crate::{Name, Note, Port};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    pub port: Port,
    pub project: Option<Name>,
    pub worktree: Option<u8>,
    pub role: Option<Name>,
    pub kind: Option<Kind>,
    pub owner: Owner,
    pub cwd: Option<String>,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    pub note: Option<Note>,
}

/// An agent session, or the human user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    pub session_id: Option<String>,
    pub tool: String,
    /// The agent's process.
    pub pid: Option<u32>,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe_owner(&self.tool, self.session_id.as_deref()))?;
        match (&self.session_id, self.pid) {
            (None, Some(pid)) => write!(f, " (pid {pid})"),
            _ => Ok(()),
        }
    }
}

pub(super) fn describe_owner(tool: &str, session: Option<&str>) -> String {
    match session {
        Some(id) => format!("{tool} session {}", shorten(id, 40)),
        None if tool == HUMAN => "a human".into(),
        None if tool == UNKNOWN_OWNER => "an unknown owner".into(),
        None => tool.into(),
    }
}

/// All that berth says about one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    /// Null for an agent that has no session id.
    pub id: Option<String>,
    pub tool: String,
    pub pid: Option<u32>,
    pub alive: bool,
    pub project: Option<Name>,
    pub worktree: Option<u8>,
    pub cwd: Option<String>,
    pub leases: Vec<Port>,
    /// Ports on which its servers listen.
    pub listening: Vec<Port>,
    #[serde(default)]
    pub liveness: Liveness,
    /// The ids that the same agent had before, as it has after `/clear`.
    #[serde(default)]
    pub earlier_ids: Vec<String>,
    /// The root of the checkout in which it last worked.
    pub checkout: Option<String>,
    /// Tells that checkout from an earlier or a later one at the same path.
    pub checkout_id: Option<String>,
}

/// Whether an agent still runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Liveness {
    Running,
    Ended,
    /// berth knows no process of it. Its leases and servers are treated as a running agent's.
    #[default]
    Unknown,
}
