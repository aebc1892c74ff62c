//! Operations on the private Postgres and Redis servers of worktrees.

use jiff::Timestamp;

use super::{replies, requests};
use crate::Port;

requests! {
    /// Lists each worktree's copies of the machine's databases.
    pub struct Data {}

    /// Discards the copies of the worktree at `cwd`, so that its next connection copies afresh.
    pub struct DataReset {}

    /// Says whose data the checkout at `cwd` works on.
    #[derive(Default)]
    pub struct DataHere {
        /// Also give it an address for each of the machine's servers, for drivers that no mover
        /// reaches. Nothing is copied until one connects.
        #[serde(default)]
        pub open: bool,
    }

    /// Like `connect`, for the Unix socket of the machine's database server on this number. Any
    /// other port stands for the socket of the copy that has it. The movers ask this.
    pub struct ConnectSocket {
        pub port: Port,
    }
}

replies! {
    /// A kind of database server.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    pub enum DataEngine {
        Postgres,
        /// Redis or Valkey.
        Redis,
        /// MySQL or MariaDB, which berth does not copy.
        Mysql,
        /// berth does not copy it.
        Mongodb,
    }

    /// A worktree's private server, with its data.
    pub struct DataCopy {
        /// The worktree's root.
        pub checkout: String,
        pub engine: DataEngine,
        /// Where any program of this user reaches the copy.
        pub port: Port,
        /// The port of the machine's server, which the copy stands in for.
        pub original: Port,
        /// The databases that were copied. Redis starts empty.
        pub databases: Vec<String>,
        /// The room that it takes on disk.
        pub bytes: u64,
        /// When it was made.
        pub copied: Timestamp,
        pub running: bool,
        /// Its worktree was removed, so `berth tidy` deletes it.
        pub removed: bool,
    }

    /// Whose data a checkout works on.
    #[derive(Default)]
    pub struct CheckoutData {
        /// The machine's servers for which it has a private one, or gets one when it connects.
        pub own: Vec<DataAddress>,
        /// Those that it shares although it should not, each as a line with the cause.
        pub shared: Vec<String>,
        /// The room that its copies take on disk.
        pub bytes: u64,
    }

    pub struct DataAddress {
        pub engine: DataEngine,
        /// The port of the machine's server.
        pub original: Port,
        /// The private server's port, once it has one.
        pub port: Option<Port>,
        /// The directory that holds the private server's Unix socket, once it has one.
        pub directory: Option<String>,
    }
}

impl DataEngine {
    /// Its name in JSON and in paths.
    pub fn key(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Redis => "redis",
            Self::Mysql => "mysql",
            Self::Mongodb => "mongodb",
        }
    }
}

impl std::fmt::Display for DataEngine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Postgres => "Postgres",
            Self::Redis => "Redis",
            Self::Mysql => "MySQL",
            Self::Mongodb => "MongoDB",
        })
    }
}
