//! What the daemon and the switchboard tell each other: one line of JSON for each message.

use std::sync::Arc;

use berth_proto::{Port, wire};
use serde::{Deserialize, Serialize};

use crate::domain::isolation::plan::Plan;

/// How the names of switchboards' sockets start. One whose socket is removed lets its numbers go.
pub const SOCKET_PREFIX: &str = "switchboard";

/// The socket in the state directory on which the switchboard listens for a daemon. Each release
/// has its own, so the messages are free to change.
pub fn socket_name() -> String {
    format!("{SOCKET_PREFIX}-{}.sock", wire::version())
}

/// From the daemon.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// Route by this plan from now on. It is answered with [`Report::Following`].
    Follow { serial: u64, plan: Arc<Plan> },
    /// The plan is as fresh as the [`Report::Doubt`] with this number asked for.
    Fresh(u64),
    /// The daemon was asked to stop, so it must not be started again.
    Farewell,
}

/// From the switchboard.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Report {
    /// It listens on the numbers of the plan with this serial, except for the refusals.
    Following { serial: u64, refusals: Vec<(Port, String)> },
    /// A caller or a listener may be one that the plan does not know yet.
    Doubt(u64),
    /// It is resetting this checkout's connections, because it is running out of descriptors.
    Crowded { checkout: String, open: usize },
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}
