//! Operations that take, give up and clear ports.

use super::{Exported, replies, requests};
use crate::records::{Lease, PortRecord, Worktree};
use crate::{Name, Note, Port};

requests! {
    /// Leases ports, all or nothing. Takes exactly one of `role`, `extra`, `dynamic` and `port`.
    #[derive(Default)]
    pub struct Claim {
        pub role: Option<Name>,
        /// One of the project's extras, added to it if it is new.
        pub extra: Option<Name>,
        /// This many ports from the dynamic pool.
        pub dynamic: Option<u32>,
        pub port: Option<Port>,
        pub note: Option<Note>,
        /// Take it from another owner. Human-only.
        #[serde(default)]
        pub force: bool,
    }

    /// Gives up leases. Takes exactly one of `port` and `all`.
    #[derive(Default)]
    pub struct Release {
        pub port: Option<Port>,
        #[serde(default)]
        pub all: bool,
        /// Release another owner's. Human-only.
        #[serde(default)]
        pub force: bool,
    }

    /// Leases the port of a running listener.
    pub struct Adopt {
        pub port: Port,
        pub owner: Adopter,
        pub role: Option<Name>,
        pub note: Option<Note>,
    }

    #[derive(Copy, PartialEq)]
    pub enum Adopter {
        Session,
        /// Human-only.
        Human,
    }

    /// Leases a port for as long as the calling process lives, and returns its variables.
    pub struct Run {
        pub port: RunPort,
    }

    pub enum RunPort {
        /// The role that `apps` gives the directory, else web.
        Default,
        Role(Name),
        Dynamic,
        /// Lease nothing. `PORT` is the default role's.
        NoClaim,
    }

    /// Signals the processes that listen on a port. Fails unless the port ends up free.
    pub struct Free {
        pub port: Port,
        /// Follow with SIGKILL, and do not spare a live agent's server.
        #[serde(default)]
        pub force: bool,
    }

    /// Releases stale leases and unbound orphans, and prunes tombstones. Signals nothing.
    #[derive(Default)]
    pub struct Tidy {
        pub project: Option<Name>,
        #[serde(default)]
        pub dry_run: bool,
    }
}

replies! {
    pub struct Claimed {
        pub claimed: Vec<Lease>,
    }

    pub struct Released {
        pub released: Vec<Port>,
        pub refused: Vec<Port>,
        /// Why each refused port was refused.
        pub reasons: Vec<String>,
    }

    pub struct Launch {
        /// What `PORT` is set to.
        pub port: Option<Port>,
        pub role: Option<Name>,
        /// This checkout's server is already listening there, and nothing was leased.
        pub already_up: Option<PortRecord>,
        #[serde(flatten)]
        pub exported: Exported,
    }

    pub struct Freed {
        pub port: Port,
        pub signalled: Vec<Signalled>,
    }

    pub struct Signalled {
        pub pid: u32,
        pub name: String,
        /// `SIGTERM` or `SIGKILL`: the last that it was sent.
        pub signal: String,
    }

    pub struct Tidied {
        pub dry_run: bool,
        pub released: Vec<Lease>,
        pub pruned: Vec<Worktree>,
        /// Ports that need a person's decision.
        pub undecided: Vec<PortRecord>,
        /// Those of `undecided` whose server was left behind.
        #[serde(default)]
        pub left_behind: Vec<PortRecord>,
    }
}
