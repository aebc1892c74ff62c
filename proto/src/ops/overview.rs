//! The whole machine at one moment, as the dashboard draws it.

use super::{PolicyView, Routing, replies, requests};
use crate::records::{PortRecord, Project, Report, RolePort, WorktreeStatus};
use crate::{Name, Port};

requests! {
    /// Describes every port, agent and checkout from one look at the machine. Whoever asks, the
    /// answer is written for a person: its advice and `mine` are theirs.
    #[derive(Default)]
    pub struct Overview {
        /// Describe this port too, whether or not anything holds it.
        pub port: Option<Port>,
    }
}

replies! {
    pub struct Machine {
        pub report: Report,
        /// The port that the request named.
        pub asked: Option<PortRecord>,
        pub checkouts: Vec<Checkout>,
        pub routing: Vec<Routing>,
        pub settings: Settings,
        /// It changes whenever the history may have.
        pub history_mark: String,
    }

    /// The policy in force.
    pub struct Settings {
        pub policy: PolicyView,
        pub projects: Vec<Project>,
        /// The chat users and rooms that may use berth.
        pub system_actors: Vec<String>,
        pub trusted_rooms: Vec<String>,
    }

    /// A checkout that has ports, that git lists for a project, or that a server runs in.
    #[derive(Default)]
    pub struct Checkout {
        pub root: String,
        /// The root of its repository.
        pub repository: String,
        pub project: Option<Name>,
        /// It is the repository's main checkout, not a linked worktree.
        pub main: bool,
        pub removed: bool,
        pub branch: Option<String>,
        /// The commit that it is at, if it is on no branch.
        pub commit: Option<String>,
        /// Null if it has no ports yet.
        pub status: Option<WorktreeStatus>,
        pub slot: Option<u8>,
        pub roles: Vec<RolePort>,
        /// The report's ports that are numbered or leased for it, whatever listens there.
        pub ports: Vec<Port>,
        /// The listeners that serve it, whosever ports they are on.
        pub servers: Vec<ServerAt>,
    }

    /// One listener in the report.
    pub struct ServerAt {
        pub port: Port,
        /// 0 for the port's `live`, and from 1 for its `others`.
        pub holder: usize,
    }
}
