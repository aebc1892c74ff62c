//! What `berthd --diagnose` prints: the facts for `berth doctor` that only the daemon's code
//! can gather, whether or not a daemon can start.

use serde::{Deserialize, Serialize};

use crate::ops::NamesProvider;
use crate::{Error, Name};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub version: String,
    /// How listeners are found, such as `sock_diag`.
    pub scanner: String,
    /// How many listening sockets it sees, or why it sees none.
    pub sockets: Result<usize, String>,
    /// Why this release may not open the store.
    pub store: Option<Error>,
    /// The policy, or what is wrong with its file.
    pub policy: Result<PolicyFacts, String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyFacts {
    pub exists: bool,
    pub warnings: Vec<String>,
    pub names_provider: NamesProvider,
    pub projects: usize,
    pub lost_projects: Vec<LostProject>,
    /// The system's range for outgoing connections.
    pub ephemeral: String,
    pub overlap: Option<Overlap>,
}

/// A project whose directory is gone.
#[derive(Debug, Serialize, Deserialize)]
pub struct LostProject {
    pub name: Name,
    pub path: String,
}

/// Ports that berth hands out, and that an outgoing connection could take first.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlap {
    /// Such as `the dynamic pool (40000-41999)`.
    pub parts: Vec<String>,
    /// The command that keeps outgoing connections off them, if that leaves them room.
    pub sysctl: Option<String>,
}
