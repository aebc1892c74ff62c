//! Operations on isolated projects: moving servers, and choosing whom the old numbers reach.

use super::{ProjectAdd, Registered, replies, requests};
use crate::records::Route;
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
        /// The numbers to add to `usual`. The first to ask for a role gets it.
        pub usual: Vec<UsualPort>,
    }

    /// A number that a repository serves without berth, and the role that suits it.
    #[derive(PartialEq)]
    pub struct UsualPort {
        pub port: Port,
        pub role: Name,
    }

    /// Says which port the calling process gets when it binds this number. The preloads ask this.
    pub struct Bind {
        pub port: Port,
    }

    /// Says which port the calling process reaches when it connects to this number on loopback.
    /// The preloads ask this.
    pub struct Connect {
        pub port: Port,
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

    /// Makes the switchboard let go of those of these numbers that no running server is behind.
    #[derive(Default)]
    pub struct Vacate {
        pub ports: Vec<Port>,
    }
}

replies! {
    pub struct Isolated {
        #[serde(flatten)]
        pub registered: Registered,
        /// Why each proposed number that is not in `usual` was left out.
        pub left_out: std::collections::BTreeMap<Port, String>,
    }

    /// The port to use. It is the one that was asked for unless that is moved.
    pub struct Redirect {
        pub port: Port,
        /// One line for the program to print.
        pub note: Option<String>,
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
    }
}
