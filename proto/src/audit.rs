//! An entry of the audit log: one decision on something human-only.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allowed,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Checker {
    Client,
    Daemon,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    pub time: Timestamp,
    pub decision: Decision,
    pub by: Checker,
    pub argv: Vec<String>,
    /// The name of the marker that gave an agent away.
    pub agent: Option<String>,
    pub session: Option<String>,
    pub stdin_tty: bool,
    pub stdout_tty: bool,
    #[serde(rename = "override")]
    pub overridden: bool,
    pub pid: Option<u32>,
    pub cwd: Option<String>,
    pub reason: String,
}
