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

    /// Records that the calling process is about to become a command, and returns its variables.
    pub struct Run {
        /// A random number, by which the command's processes name it.
        pub id: u64,
        pub port: RunPort,
        /// A digest of the command's words. The words themselves may hold secrets.
        pub command: String,
        /// What people know the command by, with none of its other arguments.
        pub name: String,
        /// The file that gets its output, if it is detached.
        pub log: Option<String>,
        /// The command uses `$PORT`, and gives it no default.
        pub needs_port: bool,
        /// No mover reaches the command.
        pub is_unreached: bool,
        /// The command is a server that a flag or a variable can move.
        pub server: Option<KnownServer>,
        /// The caller can scan the repository, if it must be registered first.
        pub may_register: bool,
    }

    pub struct KnownServer {
        /// The number that it listens on when nothing moves it.
        pub number: Option<Port>,
    }

    pub enum RunPort {
        /// The role that `apps` gives the directory, else web.
        Default,
        Role(Name),
        Dynamic,
        /// Take no role. `PORT`, where it is needed, is the default role's.
        NoClaim,
    }

    /// Signals the processes that listen on a port. Fails unless the port ends up free.
    pub struct Free {
        pub port: Port,
        /// Follow with SIGKILL, and do not spare a live agent's server.
        #[serde(default)]
        pub force: bool,
    }

    /// Releases stale leases and unbound orphans, prunes tombstones, and forgets projects whose
    /// repository was deleted. Signals nothing.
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

    pub enum Launch {
        /// Nothing was done, because the repository must first be added as a project.
        Unregistered,
        Ready(Box<Start>),
    }

    pub struct Start {
        /// The port for the known server's flag or variable, if nothing else will move it.
        pub server_port: Option<Port>,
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
        /// The private database servers of removed worktrees.
        #[serde(default)]
        pub copies: Vec<super::DataCopy>,
        /// Ports that need a person's decision.
        pub undecided: Vec<PortRecord>,
        /// Those of `undecided` whose server was left behind.
        #[serde(default)]
        pub left_behind: Vec<PortRecord>,
        /// The projects whose repository was deleted.
        #[serde(default)]
        pub forgotten: Vec<Name>,
        /// Where the policy was copied before those projects were taken out of it.
        pub backup: Option<String>,
    }
}
