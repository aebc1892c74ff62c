//! The plan: all that the switchboard must know to route a connection without the daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use berth_proto::{Name, Port, RawPath};
use serde::{Deserialize, Serialize};

use crate::domain::facts::containers::Bridge;
use crate::domain::registry::{CheckoutId, ProcessId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub lines: Lines,
    pub projects: Vec<Project>,
    pub checkouts: Vec<Arc<Destination>>,
    /// The agents that are at work, the latest first.
    pub agents: Vec<Worker>,
    /// There is a container engine, so a caller from the network may be a checkout's container.
    pub has_engine: bool,
    /// The networks on which every caller is a container.
    #[serde(default)]
    pub bridges: Vec<Bridge>,
    /// The addresses of the containers that are of no project's checkout, as far as is known.
    #[serde(default)]
    pub other_containers: BTreeMap<IpAddr, Origin>,
    /// The listening sockets that were known when the plan was made. A later one may be a
    /// stranger's.
    pub sockets: BTreeSet<u64>,
}

/// Where a container was started.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Elsewhere,
    /// It has no Compose labels, and the daemon did not see the command that started it.
    Unknown,
}

/// The numbers that the switchboard holds.
pub type Lines = BTreeMap<Port, Line>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// The addresses beyond loopback that its servers listen on. It has none unless they do.
    pub exposed: BTreeSet<IpAddr>,
    /// The checkout that a caller who follows the focus reaches.
    pub focus: Option<CheckoutId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub name: Name,
    pub root: Option<RawPath>,
    /// What berth left in its repository, which still tells it after a move.
    pub nonce: Option<String>,
    /// Every number that it serves itself, isolated or not.
    pub numbers: BTreeSet<Port>,
}

/// A checkout, as somewhere that a connection may be sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    pub id: CheckoutId,
    pub project: Name,
    pub root: RawPath,
    /// Its root as a message shows it.
    pub shown: String,
    /// What berth left in a linked worktree. Another worktree at the same path has another.
    pub nonce: Option<String>,
    /// The host of `berth url --named`.
    pub host: String,
    /// The name of its browser profile.
    pub profile: String,
    /// The real port of each of its numbers, except those where a stranger listens.
    pub moves: BTreeMap<Port, Port>,
    /// Its other real ports.
    pub ports: Vec<Port>,
    /// The addresses of its stacks' containers.
    pub containers: Vec<IpAddr>,
}

/// An agent, and the checkout that it is working in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub session: String,
    pub process: Option<ProcessId>,
    pub checkout: CheckoutId,
}

impl Plan {
    pub fn checkout(&self, id: &CheckoutId) -> Option<&Destination> {
        self.checkouts.iter().find(|checkout| checkout.id == *id).map(Arc::as_ref)
    }

    pub fn knows_container(&self, ip: IpAddr) -> bool {
        self.other_containers.contains_key(&ip)
            || self.checkouts.iter().any(|it| it.containers.contains(&ip))
    }

    pub fn uses(&self, project: &Name, number: Port) -> bool {
        self.projects.iter().any(|it| it.name == *project && it.numbers.contains(&number))
    }
}
