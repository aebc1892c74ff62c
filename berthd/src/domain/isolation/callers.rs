//! Who has connected to the switchboard, and which checkout they are in.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use berth_programs::agents::AGENTS;
use berth_programs::kinds::{BROWSERS, GRAPHICAL_EDITORS, is_never_moved};
use berth_proto::Name;

use super::plan::{Destination, Plan};
use crate::domain::facts::Lineage;
use crate::domain::registry::{CheckoutId, ProcessId};

/// The flags with which test tools start Chromium, Firefox and WebKit.
const AUTOMATION_FLAGS: [&str; 7] = [
    " --headless",
    " -headless",
    " --enable-automation",
    " --remote-debugging-",
    " --marionette",
    " -juggler-pipe",
    " --inspector-pipe",
];
/// An editor's remote server is a plain `node`, and only its directory gives it away.
const EDITOR_SERVERS: [&str; 5] = [
    "/.vscode-server",
    "/.cursor-server/",
    "/.windsurf-server/",
    "/.vscodium-server/",
    "/code-server/",
];

/// Whoever opened a connection.
#[derive(Clone, Debug, PartialEq)]
pub enum Client {
    /// Another machine or a container, at this address.
    Remote(IpAddr),
    /// Another user's program, or a forwarder. Where it runs says nothing about its wishes.
    Foreign,
    Browser(Browser),
    Program(Whereabouts),
}

/// One of this user's browsers.
#[derive(Clone, Debug, PartialEq)]
pub enum Browser {
    /// A person's.
    Window,
    /// One that `berth open --profile` started, with the name of its profile.
    Profile(String),
    Automated {
        agent: AgentSigns,
        started_in: Whereabouts,
    },
}

/// What a process and its ancestors show of the agent that they work for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentSigns {
    pub sessions: Vec<String>,
    pub processes: Vec<ProcessId>,
}

/// Where a process is. Only one that is proved to be elsewhere may follow the focus.
#[derive(Clone, Debug, PartialEq)]
pub enum Whereabouts {
    Checkout(CheckoutId),
    /// A checkout of this project that has no ports yet, and so no server.
    Project(Name),
    Elsewhere,
    Unknown,
}

/// What is known of a process's directory.
#[derive(Clone, Debug)]
pub enum Directory {
    /// The process has gone, or its directory cannot be looked at.
    Unreadable,
    /// It was deleted, or is in a worktree that git has lost. This is its path.
    Lost(PathBuf),
    /// The checkouts that git knows around this path, innermost first.
    Seen(PathBuf, Vec<GitCheckout>),
}

#[derive(Clone, Debug)]
pub struct GitCheckout {
    pub root: PathBuf,
    pub repository: PathBuf,
    pub repository_nonce: Option<String>,
    pub linked_nonce: Option<String>,
}

/// What kind of program a process is, as far as its name and its words tell.
#[derive(Debug, PartialEq)]
pub enum Kind {
    Window,
    ProfileBrowser(String),
    AutomatedBrowser,
    Forwarder,
    Program,
}

impl Kind {
    /// `browser` has the command line of the process and of each ancestor that is a browser too,
    /// since a browser's connections come from a helper and its flags are on an ancestor.
    pub fn of_browser(browser: &[String]) -> Self {
        if let Some(profile) = browser.iter().find_map(|it| berth_disk::paths::profile_in(it)) {
            return Self::ProfileBrowser(profile.into());
        }
        let is_automated = |line: &String| AUTOMATION_FLAGS.iter().any(|flag| line.contains(flag));
        if browser.iter().any(is_automated) { Self::AutomatedBrowser } else { Self::Window }
    }

    /// Gives nothing for a browser. `program` is the first of the process's words.
    pub fn of_other(name: &str, program: &str) -> Option<Self> {
        let is_forwarder = is_never_moved(name)
            || GRAPHICAL_EDITORS.contains(name)
            || EDITOR_SERVERS.iter().any(|directory| program.contains(directory));
        (!BROWSERS.contains(name)).then_some(if is_forwarder {
            Self::Forwarder
        } else {
            Self::Program
        })
    }
}

impl AgentSigns {
    pub fn of(lineage: &Lineage) -> Self {
        let own = lineage.below_host();
        let markers = own.iter().filter_map(|process| process.markers.as_ref());
        let sessions = markers.flat_map(|it| AGENTS.iter().filter_map(|agent| it.session(agent)));
        let processes = own.iter().flat_map(|it| it.named.iter().copied().chain([it.id]));
        Self { sessions: sessions.map(Into::into).collect(), processes: processes.collect() }
    }
}

impl Plan {
    /// The checkout that an agent is working in now.
    pub fn checkout_of_agent(&self, agent: &AgentSigns) -> Option<&CheckoutId> {
        let by_session =
            agent.sessions.iter().find_map(|id| self.agents.iter().find(|it| it.session == *id));
        let by_process = || {
            let process = |id: &ProcessId| self.agents.iter().find(|it| it.process == Some(*id));
            agent.processes.iter().find_map(process)
        };
        let worker = by_session.or_else(by_process)?;
        self.checkout(&worker.checkout).map(|checkout| &checkout.id)
    }

    /// Where a process is: by its own directory, else by the first of its ancestors' that is in a
    /// project. `directories` has them innermost first, and is read no further than needed.
    pub fn whereabouts(&self, directories: impl IntoIterator<Item = Directory>) -> Whereabouts {
        let mut places = directories.into_iter().map(|directory| self.whereabouts_of(&directory));
        let own = places.next().unwrap_or(Whereabouts::Unknown);
        match own {
            Whereabouts::Elsewhere => {
                places.find(|place| *place != Whereabouts::Elsewhere).unwrap_or(own)
            }
            _ => own,
        }
    }

    fn whereabouts_of(&self, directory: &Directory) -> Whereabouts {
        let (path, known) = match directory {
            Directory::Unreadable => return Whereabouts::Unknown,
            Directory::Lost(path) => (path, &[][..]),
            Directory::Seen(path, known) => (path, &known[..]),
        };
        let depth = |root: &Path| root.as_os_str().len();
        let around = self.checkouts.iter().filter(|checkout| path.starts_with(&*checkout.root));
        let listed = around.max_by_key(|checkout| depth(&checkout.root));
        let is_listed = |git: &GitCheckout, listed: &Destination| {
            git.root == *listed.root && (listed.nonce.is_none() || listed.nonce == git.linked_nonce)
        };
        // A new worktree may lie inside a listed checkout, or where a removed one was.
        let inner = known.iter().take_while(|git| {
            listed.is_none_or(|it| depth(&git.root) >= depth(&it.root) && !is_listed(git, it))
        });
        let mut unlisted = inner.filter_map(|git| {
            self.projects.iter().find(|project| {
                project.root.as_deref() == Some(&git.repository)
                    || (project.nonce.is_some() && project.nonce == git.repository_nonce)
            })
        });
        match (unlisted.next(), listed, directory) {
            (Some(project), ..) => Whereabouts::Project(project.name.clone()),
            // A removed worktree that was never listed may have lain inside this checkout.
            (None, Some(listed), Directory::Lost(_))
                if **path != *listed.root && listed.nonce.is_none() =>
            {
                Whereabouts::Unknown
            }
            (None, Some(listed), _) => Whereabouts::Checkout(listed.id.clone()),
            (None, None, Directory::Lost(_)) => Whereabouts::Unknown,
            (None, None, _) => Whereabouts::Elsewhere,
        }
    }
}
