//! The shape of the policy file. Every table and key is optional.

use std::collections::{BTreeMap, BTreeSet};

use berth_proto::ops::{NamesProvider, SharedStack};
use berth_proto::records::Variables;
use berth_proto::{Name, Port};
use serde::Deserialize;

use super::Actors;
use super::range::Range;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct File {
    pub scheme: Scheme,
    pub pools: Pools,
    pub reserved: Reserved,
    pub names: Names,
    pub actors: Actors,
    pub shared: BTreeMap<Name, SharedStack>,
    pub projects: BTreeMap<Name, Project>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a table")]
pub struct Scheme {
    pub base: Option<Port>,
    pub project_max: Option<u8>,
    pub worktree_max: Option<u8>,
    pub throwaway: Option<Vec<String>>,
    pub roles: Option<BTreeMap<Name, u8>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a table")]
pub struct Pools {
    pub dynamic: Option<Range>,
    pub overflow: Option<Range>,
    pub ttl_hours: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a table")]
pub struct Reserved {
    pub ranges: Option<Vec<Range>>,
    pub ports: Option<BTreeSet<Port>>,
    pub lint: Option<BTreeSet<Port>>,
    pub ignore_processes: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a table")]
pub struct Names {
    pub provider: NamesProvider,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a table")]
pub struct Project {
    #[serde(rename = "P")]
    pub number: Option<u8>,
    pub path: Option<String>,
    pub declared: BTreeSet<Port>,
    pub extras: BTreeMap<Name, u8>,
    pub apps: BTreeMap<String, Name>,
    pub env: Variables,
    pub isolate: Option<bool>,
    pub data: Data,
    pub copy: Option<Vec<String>>,
    /// TOML's keys are text, so these are made ports later, where a bad one can be given its line.
    pub usual: Option<BTreeMap<String, Name>>,
    pub note: Option<String>,
}

/// Whose data a project's linked worktrees work on.
#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Data {
    #[default]
    Private,
    Shared,
}
