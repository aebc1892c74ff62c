//! Operations that answer questions.

use std::collections::BTreeMap;

use super::{replies, requests};
use crate::records::{CheckoutPorts, Project, State, Variables};
use crate::{Name, Port};

requests! {
    /// Reports on every port that is leased, declared, shared or listening.
    #[derive(Default)]
    pub struct Check {
        /// Leave out what container engines say.
        #[serde(default)]
        pub no_docker: bool,
    }

    /// Lists ports by project, worktree and role.
    #[derive(Default)]
    pub struct Ls {
        pub project: Option<Name>,
        pub state: Option<State>,
        /// Include idle declared ports, ignored processes and unrelated ephemeral listeners.
        #[serde(default)]
        pub all: bool,
        /// Only the ports of the checkout at `cwd`.
        #[serde(default)]
        pub here: bool,
    }

    /// Describes one port, whether or not anything holds it.
    pub struct Who {
        pub port: Port,
    }

    /// Returns every port and variable of the checkout at `cwd`, giving it a slot if it has none.
    pub struct Env {}

    /// Returns the variables that are set automatically at `cwd`: those of the roles in use.
    /// Outside a checkout with ports, only the shared ones.
    pub struct Exports {}

    /// Returns the policy in force, with defaults filled in.
    pub struct ShowPolicy {}

    /// Returns past events, oldest first.
    #[derive(Default)]
    pub struct History {
        pub port: Option<Port>,
        /// Only this many of the newest.
        pub limit: Option<usize>,
    }

    /// Returns the audit log, oldest first.
    pub struct Audit {}
}

replies! {
    pub struct Environment {
        #[serde(flatten)]
        pub checkout: CheckoutPorts,
        /// Every role's variable, the `BERTH_*` ones and the filled-in templates.
        pub variables: Variables,
    }

    pub struct Exported {
        pub checkout: Option<CheckoutPorts>,
        /// The checkout's repository is in the policy.
        pub registered: bool,
        /// The project's `apps`: directory, relative to the checkout, to role.
        pub apps: BTreeMap<String, Name>,
        pub variables: Variables,
    }

    pub struct PolicyView {
        pub path: String,
        pub exists: bool,
        /// Why the file is broken. The rest is then the last good policy.
        pub error: Option<String>,
        pub base: u16,
        pub project_max: u8,
        pub worktree_max: u8,
        pub throwaway: Vec<String>,
        pub roles: BTreeMap<Name, u8>,
        /// A range, such as `61000-61999`.
        pub dynamic: String,
        pub overflow: String,
        pub ttl_hours: f64,
        pub reserved_ranges: Vec<String>,
        pub reserved_ports: Vec<Port>,
        pub lint: Vec<Port>,
        pub ignore_processes: Vec<String>,
        pub names_provider: NamesProvider,
        pub shared: BTreeMap<Name, SharedStack>,
        pub projects: Vec<Project>,
    }

    #[derive(Copy, Default)]
    pub enum NamesProvider {
        #[default]
        Portless,
        None,
    }

    /// Services that run once for every project.
    #[derive(Default)]
    #[serde(default)]
    pub struct SharedStack {
        pub owner: Option<Name>,
        pub ports: BTreeMap<Name, Port>,
        pub note: Option<String>,
    }
}
