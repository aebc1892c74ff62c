//! Projects, and the ports of their checkouts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::Variables;
use crate::{Name, Port};

/// One checkout's ports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckoutPorts {
    pub project: Name,
    #[serde(rename = "P")]
    pub number: Option<u8>,
    #[serde(rename = "W")]
    pub slot: Option<u8>,
    /// The checkout's root.
    pub worktree: String,
    /// The first of the slot's hundred ports.
    pub block: Option<u16>,
    pub ports: Vec<RolePort>,
}

impl CheckoutPorts {
    pub fn port(&self, role: &str) -> Option<Port> {
        self.ports.iter().find(|entry| entry.role.as_str() == role).map(|entry| entry.port)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RolePort {
    pub role: Name,
    #[serde(rename = "R")]
    pub offset: u8,
    pub port: Port,
    /// The variable that carries it.
    pub env: String,
}

/// A checkout that has ports, or had them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    #[serde(flatten)]
    pub checkout: CheckoutPorts,
    pub status: WorktreeStatus,
    /// It is the repository's main checkout, not a linked worktree.
    pub main: bool,
    pub branch: Option<String>,
    /// Roles that are leased, in `apps` or a template, or moved by a Compose override.
    #[serde(rename = "inUse")]
    pub in_use: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WorktreeStatus {
    /// It has a slot.
    Active,
    /// Its ports come from the overflow pool.
    Overflow,
    /// It is gone, and its slot waits for a human to prune it.
    Tombstone,
    /// Its whole repository is gone. Its slot is kept while the project is in the policy.
    Missing,
    /// It is gone, and its overflow ports return to the pool unaided.
    Gone,
}

/// All that the policy says about one project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    pub name: Name,
    #[serde(rename = "P")]
    pub number: Option<u8>,
    /// The first of the project's thousand ports.
    pub block: Option<u16>,
    pub path: Option<String>,
    /// Its directory exists.
    pub exists: bool,
    pub declared: Vec<Port>,
    pub extras: BTreeMap<Name, u8>,
    /// Directory, relative to the checkout, to role.
    pub apps: BTreeMap<String, Name>,
    /// Variable to template.
    pub env: Variables,
    pub note: Option<String>,
    /// Its servers are moved to their checkout's ports, and the switchboard answers for them.
    #[serde(default)]
    pub isolate: bool,
    /// The role of each number that the repository serves without berth.
    #[serde(default, deserialize_with = "by_port")]
    pub usual: BTreeMap<Port, Name>,
    /// The ignored files that a new worktree gets. Null if the policy does not say.
    pub copy: Option<Vec<String>>,
}

/// Replies flatten a project, and serde then no longer reads a key as a number.
fn by_port<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<Port, Name>, D::Error> {
    let by_text = BTreeMap::<String, Name>::deserialize(input)?.into_iter();
    by_text.map(|(port, role)| Ok((port.parse().map_err(de::Error::custom)?, role))).collect()
}
