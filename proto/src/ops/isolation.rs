//! Operations on isolated projects: moving servers, and choosing whom the old numbers reach.

use super::{ProjectAdd, replies, requests};
use crate::records::{CommandRecord, PortRecord, Route};
use crate::{Name, Port};

/// Exported as `1` in the checkouts of an isolated project.
pub const ISOLATED: &str = "BERTH_ISOLATED";
/// Exported as the checkout's name, which `{checkout}` stands for in a template.
pub const CHECKOUT: &str = "BERTH_CHECKOUT";

requests! {
    /// Registers the repository at `cwd` as `project-add` does, and turns its isolation on or off.
    #[derive(Default)]
    #[serde(default)]
    pub struct ProjectIsolate {
        pub project: ProjectAdd,
        pub isolate: bool,
    }


    /// Says which port a process of the checkout at `cwd` gets when it binds this number, and
    /// leases it. The movers ask this.
    pub struct Bind {
        pub port: Port,
        /// The id of the `berth run` that the process is under.
        pub run: Option<u64>,
        /// The process's group. A command is told of each of its servers only once.
        pub group: Option<u32>,
    }

    /// Says which port a process of the checkout at `cwd` reaches when it connects to this number
    /// on loopback. The movers ask this.
    pub struct Connect {
        pub port: Port,
    }

    /// Finds a server of the checkout at `cwd`, wherever it was moved: by the number that it asked
    /// for, else by its role, else by the role of the directory.
    pub struct Locate {
        pub port: Option<Port>,
        pub role: Option<Name>,
    }

    /// Describes the moved numbers and the focus of each isolated project.
    #[derive(Default)]
    pub struct Routes {}

    /// Puts the checkout at `cwd` in focus, so that browsers reach its servers.
    #[derive(Default)]
    pub struct Focus {
        /// Make the switchboard let go of the project's numbers instead, until the next focus.
        #[serde(default)]
        pub none: bool,
    }

}

replies! {

    pub struct Redirect {
        /// The port to use. A connection to 0 is refused.
        pub port: u16,
        /// One line to print if the bind succeeds.
        pub note: Option<String>,
        /// One line to print if the port is in use.
        pub rival: Option<String>,
    }

    pub struct Located {
        /// The record of the port where the server is, or is expected.
        pub server: PortRecord,
        /// The role that was looked for.
        pub role: Option<Name>,
        pub project: Option<Name>,
        /// The checkout's name, as `BERTH_CHECKOUT` gives it.
        pub checkout: Option<String>,
        /// A server that is meant, but that no mover reached.
        pub unmoved: Option<PortRecord>,
        /// While nothing listens, the numbers that the checkout does serve.
        pub served: Vec<Port>,
        /// While nothing listens, the command that was to, if that has ended.
        pub ended: Option<CommandRecord>,
    }

    /// Where the numbers of one isolated project lead.
    pub struct Routing {
        pub project: Name,
        /// `cwd` is in a checkout of this project.
        pub here: bool,
        /// The root of the checkout in focus.
        pub focus: Option<String>,
        /// A person ran `berth focus --none`, so the switchboard answers for none of its numbers.
        pub suspended: bool,
        pub numbers: Vec<MovedNumber>,
    }

    /// A usual port, or another number that is moved just now.
    pub struct MovedNumber {
        pub number: Port,
        /// Null for a number that is not in `usual`.
        pub role: Option<Name>,
        /// The port that stands for it in the checkout at `cwd`.
        pub moved_to: Option<Port>,
        pub routes: Vec<Route>,
        /// The switchboard listens on the number.
        pub switchboard: bool,
        /// What else listens on the number itself, and so gets the connections of browsers.
        pub held_by: Option<String>,
        /// Where the switchboard sends a caller that follows the focus. Projects may share a
        /// number, so this may be in another project.
        pub leads_to: Option<Destination>,
    }

    pub struct Destination {
        pub project: Name,
        /// The checkout's root.
        pub checkout: String,
        /// The port of its server. Null if it has none, and connections are then reset.
        pub port: Option<Port>,
    }
}
