//! What the daemon and the switchboard tell each other: one line of JSON for each message.
//!
//! A switchboard outlives an upgrade of the daemon, so messages only ever gain optional keys.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// The socket in the state directory on which the switchboard listens for a daemon.
pub const SOCKET: &str = "switchboard.sock";

/// Each number to hold, with the id of the checkout that is in focus for it.
pub type Numbers = BTreeMap<u16, Option<String>>;

/// From the daemon.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// Hold exactly these numbers. It is answered with [`Report::Holding`].
    Hold(Numbers),
    /// The answer to a [`Report::Call`]. Without a target the connection is reset.
    Connect { call: u64, target: Option<Target> },
}

#[derive(Serialize, Deserialize)]
pub struct Target {
    pub address: SocketAddr,
    /// The checkout's id, if it was chosen for being in focus.
    pub follows: Option<String>,
}

/// From the switchboard.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Report {
    /// Also the first message to a daemon that has just connected.
    Holding(Holding),
    /// A connection has come in.
    Call { call: u64, from: SocketAddr, to: SocketAddr },
}

#[derive(Serialize, Deserialize)]
pub struct Holding {
    pub pid: u32,
    pub numbers: Numbers,
    /// Each number that could not be bound, with the reason.
    pub refusals: Vec<(u16, String)>,
}

impl Holding {
    pub fn of(numbers: &Numbers, refusals: Vec<(u16, String)>) -> Self {
        Self { pid: std::process::id(), numbers: numbers.clone(), refusals }
    }
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}
