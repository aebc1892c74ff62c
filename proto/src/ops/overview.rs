//! The whole machine at one moment, as the dashboard draws it.

use super::{DataEngine, PolicyView, Routing, replies, requests};
use crate::records::{CommandRecord, PortRecord, Project, Report, RolePort, WorktreeStatus};
use crate::{Name, Port};

requests! {
    /// Describes every port, agent and checkout from one look at the machine. Whoever asks, the
    /// answer is written for a person: its advice and `mine` are theirs.
    #[derive(Default)]
    pub struct Overview {
        /// Describe this port too, whether or not anything holds it.
        pub port: Option<Port>,
        /// Say more about the checkout with this id.
        pub checkout: Option<String>,
    }
}

replies! {
    pub struct Machine {
        pub report: Report,
        /// The port that the request named.
        pub asked: Option<PortRecord>,
        /// The checkout that the request named.
        pub opened: Option<OpenedCheckout>,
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
        /// It changes whenever the policy's text does.
        pub mark: String,
    }

    /// What is too slow to find out for every checkout.
    pub struct OpenedCheckout {
        pub id: String,
        /// Its commands that run, and the last few detached ones that have ended.
        pub commands: Vec<CommandRecord>,
        /// The room that its copies of databases take on disk.
        pub data_bytes: u64,
    }

    /// A checkout that has ports, that git lists for a project, or that a server runs in.
    #[derive(Default)]
    pub struct Checkout {
        /// The `checkoutId` of its listeners, commands, agents and events.
        pub id: String,
        pub root: String,
        /// The root of its repository.
        pub repository: String,
        pub project: Option<Name>,
        /// It is the repository's main checkout, not a linked worktree.
        pub main: bool,
        pub removed: bool,
        /// It counts as removed only because its whole repository is gone, which may have been
        /// moved.
        pub displaced: bool,
        /// For a removed checkout, the last that berth saw it on.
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
        pub databases: Vec<DatabaseUse>,
    }

    /// One of the machine's database servers, as a checkout sees it.
    pub struct DatabaseUse {
        pub engine: DataEngine,
        pub port: Port,
        /// The checkout has a private one on this number, or gets one when it connects.
        pub own: bool,
    }

    /// One listener in the report.
    pub struct ServerAt {
        pub port: Port,
        /// 0 for the port's `live`, and from 1 for its `others`.
        pub holder: usize,
    }
}
