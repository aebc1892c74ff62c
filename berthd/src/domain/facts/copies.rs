//! The facts about the machine's database servers, and about worktrees' copies of them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use berth_proto::ops::DataEngine;
use berth_proto::{Name, Port};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::registry::{Checkout, ProcessId};

/// The ports that packages give to the machine's Postgres clusters.
pub const POSTGRES_PORTS: std::ops::RangeInclusive<u16> = 5432..=5439;

/// A Postgres, Redis or other database server that is a process of this machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Original {
    pub engine: DataEngine,
    /// Its port. A Postgres that has only a Unix socket has that number in the socket's name.
    pub number: Port,
    /// Its Unix sockets, by each path that clients may use.
    pub sockets: Vec<PathBuf>,
    /// Its program, where that can be read.
    pub program: Option<PathBuf>,
    pub uid: u32,
    pub process: ProcessId,
}

/// What is on record about a copy. It is stored beside the data: add only optional fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrivateCopy {
    #[serde(rename = "site")]
    pub checkout: Checkout,
    pub project: Name,
    pub engine: DataEngine,
    /// The original's number, and its Unix sockets.
    pub number: Port,
    pub sockets: Vec<PathBuf>,
    /// The port of its door.
    pub port: Port,
    pub stage: Stage,
    /// The server's program when it last started.
    pub program: Option<PathBuf>,
    /// The databases that were copied whole.
    pub copied: BTreeSet<String>,
    /// The databases that the worktree made itself. Neither kind is ever copied again.
    pub created: BTreeSet<String>,
    /// A database whose copy was begun and is not known to be whole.
    pub unfinished: Option<String>,
    #[serde(skip)]
    pub door: Door,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// No client has been served, so nothing in its directory is worth keeping.
    Unmade,
    /// It holds the worktree's data, which must not reach the original from now on.
    Made { at: Timestamp },
    /// The first copy could not be made, so the worktree works on the original.
    Shared { cause: String },
}

/// Who answers at a copy's door.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Door {
    /// Nobody: its port could not be bound, and may be a stranger's.
    #[default]
    Closed,
    /// The daemon, which starts a keeper for the first client.
    Watched,
    /// The copy's keeper, which needs no daemon.
    Kept,
}

/// What a copy takes up just now.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub bytes: u64,
    pub is_running: bool,
}

impl PrivateCopy {
    pub fn new(checkout: Checkout, project: Name, original: &Original, port: Port) -> Self {
        let stage = match is_copied(original.engine) {
            true => Stage::Unmade,
            false => Stage::Shared { cause: "berth copies only Postgres and Redis".into() },
        };
        Self {
            checkout,
            project,
            engine: original.engine,
            number: original.number,
            sockets: original.sockets.clone(),
            port,
            stage,
            program: None,
            copied: BTreeSet::new(),
            created: BTreeSet::new(),
            unfinished: None,
            door: Door::Closed,
        }
    }

    pub fn is_made(&self) -> bool {
        matches!(self.stage, Stage::Made { .. })
    }

    /// The line that says that the worktree works on the original, if it does.
    pub fn sharing(&self) -> Option<String> {
        let Stage::Shared { cause } = &self.stage else { return None };
        Some(format!("shares the machine's {} on {} with main: {cause}", self.engine, self.number))
    }
}

/// Whether berth can give a worktree its own server of this kind.
pub fn is_copied(engine: DataEngine) -> bool {
    matches!(engine, DataEngine::Postgres | DataEngine::Redis)
}

/// The engine that a process of this name serves.
pub fn engine_named(process: &str) -> Option<DataEngine> {
    match process {
        "postgres" | "postmaster" => Some(DataEngine::Postgres),
        "redis-server" | "valkey-server" => Some(DataEngine::Redis),
        "mysqld" | "mariadbd" => Some(DataEngine::Mysql),
        "mongod" => Some(DataEngine::Mongodb),
        _ => None,
    }
}
