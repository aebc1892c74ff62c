//! What a test asks of an actor's process, over that actor's socket.
//!
//! The actor answers with two lines: the pid of what it started, then its exit code.

use std::collections::BTreeMap;

use berth_proto::RawPath;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub argv: Vec<RawPath>,
    pub environment: BTreeMap<String, String>,
    pub cwd: RawPath,
    pub stdin: RawPath,
    pub stdout: RawPath,
    pub stderr: RawPath,
}
