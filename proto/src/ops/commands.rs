//! Finding and stopping whole commands: a server with its launcher, watchers and workers.

use super::{RunPort, Signalled, replies, requests};
use crate::Port;
use crate::records::{Advisory, Holder};

requests! {
    /// Lists commands that `berth run` started, oldest first. Of those that have ended, it has only
    /// the detached ones.
    pub struct Commands {
        pub which: WhichCommands,
    }

    pub enum WhichCommands {
        /// Those of the checkout at `cwd`.
        Here,
        Id(u64),
        /// Those that were started at `cwd` with this digest of their words, for this port.
        Same { command: String, port: RunPort },
    }

    /// Asks what a command is doing at this instant, besides serving these ports.
    pub struct Activity {
        pub id: u64,
        pub ports: Vec<Port>,
    }

    /// Signals whole commands. Takes exactly one of `port`, `checkout` and `leftBehind`.
    #[derive(Default)]
    pub struct FreeCommands {
        /// The command behind this port.
        pub port: Option<Port>,
        /// Every command of the checkout whose root is this real path. It may have been deleted.
        pub checkout: Option<String>,
        /// Every command whose agent or checkout is gone.
        #[serde(default)]
        pub left_behind: bool,
        /// Only say what would be signalled.
        #[serde(default)]
        pub dry_run: bool,
        /// Follow with SIGKILL, and spare neither a live agent's server nor a shared stack's.
        #[serde(default)]
        pub force: bool,
    }
}

replies! {
    /// About a command's processes that are not a server, nor its launcher, nor its worker.
    pub struct Portless {
        pub count: usize,
        /// One of them is at work, or a database that it may be waiting for is.
        pub is_busy: bool,
    }

    #[derive(Default)]
    pub struct FreedCommands {
        pub dry_run: bool,
        pub commands: Vec<FreedCommand>,
        /// What was asked for and still runs, or would after a dry run.
        pub remaining: Vec<Remaining>,
        /// How to remove the checkout's stopped containers and its volumes, if nothing of its stack
        /// runs.
        #[serde(default)]
        pub stopped_stack: Option<Advisory>,
    }

    pub struct FreedCommand {
        pub ports: Vec<Port>,
        /// The listener on the first of `ports`, or the command itself if it has none.
        pub holder: Holder,
        pub memory_bytes: u64,
        /// Each process, with the signal that it was sent or, in a dry run, would be.
        pub signalled: Vec<Signalled>,
    }

    pub struct Remaining {
        pub ports: Vec<Port>,
        /// The processes that are left, if the command was signalled.
        #[serde(default)]
        pub pids: Vec<u32>,
        /// Why it was not stopped, and the command that would stop it.
        #[serde(flatten)]
        pub advisory: Advisory,
    }
}
