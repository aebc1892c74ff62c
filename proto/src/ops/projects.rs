//! Operations on the policy, projects and worktree slots.

use std::collections::BTreeMap;

use super::{replies, requests};
use crate::records::{Project, Worktree};
use crate::{Name, Note, Port, RawPath};

requests! {
    /// Writes the default policy.
    #[derive(Default)]
    pub struct Init {
        pub base: Option<Port>,
        /// The file that is meant. The daemon refuses if it uses another.
        pub policy: Option<RawPath>,
        /// Replace an existing policy, keeping a backup. Human-only.
        #[serde(default)]
        pub force: bool,
    }

    /// Registers the repository at `cwd`. Additive and idempotent.
    #[derive(Default)]
    #[serde(default)]
    pub struct ProjectAdd {
        pub name: Option<Name>,
        pub number: Option<u8>,
        pub allow_non_git: bool,
        pub note: Option<Note>,
        pub found: Proposal,
    }

    /// What a scan of the repository suggests for its table.
    #[derive(Default, PartialEq)]
    #[serde(default)]
    pub struct Proposal {
        pub declared: Vec<Port>,
        /// Names that are already roles are left as they are.
        pub extras: Vec<Name>,
        /// Directory, relative to the checkout, to role. An unknown role becomes an extra.
        pub apps: BTreeMap<String, Name>,
        /// The numbers that the repository serves. The first to ask for a role gets it.
        pub usual: Vec<UsualPort>,
    }

    /// A number that a repository serves without berth, and the role that suits it.
    #[derive(PartialEq)]
    pub struct UsualPort {
        pub port: Port,
        pub role: Name,
    }

    /// Adds ports to `declared` of the project at `cwd`.
    pub struct ProjectDeclare {
        pub ports: Vec<Port>,
    }

    /// Lists the registered projects.
    pub struct ProjectList {}

    /// Records which roles a Compose override moves in the checkout at `cwd`, replacing the
    /// earlier set. Unknown names become extras.
    pub struct MoveRoles {
        pub roles: Vec<Name>,
        /// The roles of the checkout's other Compose projects. Those that were moved stay so.
        #[serde(default)]
        pub others: Vec<Name>,
    }

    /// Lists slots, overflow checkouts and tombstones.
    #[derive(Default)]
    pub struct WorktreesList {
        pub project: Option<Name>,
    }

    /// Frees the slots of removed worktrees.
    #[derive(Default)]
    pub struct WorktreesPrune {
        pub project: Option<Name>,
        pub w: Option<u8>,
    }
}

replies! {
    pub struct Initialised {
        pub path: String,
        /// Where the replaced policy is kept.
        pub backup: Option<String>,
    }

    pub struct Registered {
        #[serde(flatten)]
        pub project: Project,
        /// The project is new.
        pub created: bool,
        /// The policy was changed.
        pub changed: bool,
        /// Why each proposed number that is not in `usual` was left out.
        pub left_out: BTreeMap<Port, String>,
    }

    pub struct Pruned {
        pub pruned: Vec<Worktree>,
        /// Tombstones that stay because something listens on their ports.
        pub kept: Vec<Worktree>,
    }
}
