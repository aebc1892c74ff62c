//! Operations on the daemon itself, and on agent sessions.

use jiff::Timestamp;

use super::{Exported, replies, requests};
use crate::rail::Tier;
use crate::records::{Containers, Variables};

requests! {
    /// Says which daemon this is. Works across all releases.
    pub struct Hello {}

    /// Describes the running daemon.
    pub struct Status {}

    /// Stops the daemon. Works across all releases.
    pub struct Stop {}

    /// Passes the gate for something that the client does itself, such as editing a settings
    /// file. The daemon does nothing but decide and audit.
    pub struct Authorize {
        pub tier: Tier,
    }

    /// Fails with `timeout` if the checkout at `cwd` is on a mount that does not answer. A program
    /// that touched it first might never be able to exit.
    pub struct Reach {}

    /// Does the housekeeping now, and shrinks the store.
    pub struct Compact {}

    /// Records the calling agent's session, gives its checkout a slot, and returns the
    /// automatic exports. Scans no socket's owner.
    pub struct SessionStart {
        /// The id in the hook's input. The caller's own environment wins over it.
        pub session_id: Option<String>,
    }

    /// Marks the calling agent's session as ended. Signals nothing.
    pub struct SessionEnd {
        /// The id in the hook's input. The caller's own environment wins over it.
        pub session_id: Option<String>,
    }

    /// Records what a hook has learned about the calling agent's session, which may be nothing,
    /// and says what the daemon knows of it.
    #[derive(Default)]
    pub struct SessionUpdate {
        /// The pids that one of its commands left running. Those that carry this agent's markers,
        /// and name no session, become this session's.
        #[serde(default)]
        pub jobs: Vec<u32>,
        /// Its model has not been told its checkout's ports after all.
        #[serde(default)]
        pub unbriefed: bool,
    }
}

replies! {
    pub struct Done {}

    pub struct Started {
        #[serde(flatten)]
        pub exported: Exported,
        /// Some of the checkout's ports are leased or bound, or a command may be running there.
        pub busy: bool,
    }

    pub struct SessionFacts {
        /// The session's last `session-start` was about the checkout at `cwd`.
        pub briefed: bool,
        /// The working directory of the agent's own process.
        pub directory: Option<String>,
    }

    pub struct Greeting {
        pub version: String,
        pub protocol: u32,
        pub pid: u32,
    }

    pub struct DaemonStatus {
        pub version: String,
        pub protocol: u32,
        pub pid: u32,
        pub started: Timestamp,
        pub socket: String,
        pub policy: String,
        /// How listeners are found, such as `sock_diag`.
        pub scanner: String,
        pub containers: Containers,
        /// The container engines' sockets that exist.
        pub engines: Vec<String>,
        /// A service manager handed it its socket.
        pub activated: bool,
        pub leases: usize,
        pub warnings: Vec<String>,
    }

    pub struct Stopping {
        pub pid: u32,
        /// What the next daemon's environment should keep from this one's.
        pub inherit: Variables,
    }

    pub struct Compacted {
        pub dropped_leases: usize,
        pub returned_ports: usize,
        pub dropped_sessions: usize,
        pub bytes_before: u64,
        pub bytes_after: u64,
    }
}
