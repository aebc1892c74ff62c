//! What is true of the machine, as decisions see it.

pub mod containers;
pub(super) mod copies;
mod lineage;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use berth_proto::records::Protocol;
use berth_proto::{Port, RawPath};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::containers::{Container, Inventory};
use self::copies::{Footprint, Original, PrivateCopy};
pub use self::lineage::{Ancestor, FormerHost, Lineage};
use super::registry::{Checkout, CheckoutId, ProcessId, Slot, Uptime};

pub fn is_container_forwarder(name: &str) -> bool {
    berth_programs::kinds::CONTAINER_FORWARDERS.contains(name)
}

/// Answers about the machine. Each is looked up when first asked for, and holds for the
/// rest of one request, so that a question about one port does not pay for them all.
pub trait Probe {
    fn now(&self) -> Timestamp;
    fn uptime(&self) -> Uptime;
    /// Every port that something listens on or a container publishes, for TCP.
    fn bound(&self) -> &BTreeSet<Port>;
    /// Those of `ports` that are bound, which may cost less than all that are.
    fn bound_among(&self, ports: &BTreeSet<Port>) -> BTreeSet<Port> {
        self.bound() & ports
    }

    fn is_bound(&self, port: Port) -> bool {
        self.bound().contains(&port)
    }

    /// Whether a socket that the system hides from berth has this port.
    fn is_secretly_bound(&self, _: Port) -> bool {
        false
    }

    /// Whether this is the account of a person other than the daemon's user.
    fn is_other_person(&self, _uid: u32) -> bool {
        false
    }

    /// The slot that a linked worktree was last given. It keeps a note of that beside its nonce.
    fn noted_slot(&self, _: &Checkout) -> Option<Slot> {
        None
    }

    /// The same for all the linked worktrees of its repository.
    fn noted_slots(&self, _: &Checkout) -> Vec<Slot> {
        Vec::new()
    }

    /// Says that [`Probe::presence`] is about to be asked of this checkout, among others.
    fn expect_presence(&self, _: &Checkout) {}

    /// The database servers that are processes of this machine.
    fn database_servers(&self) -> &[Original] {
        &[]
    }

    /// The processes in linked worktrees that are connected to a database server.
    fn clients_of(&self, _: &Original) -> Vec<Ancestor> {
        Vec::new()
    }

    /// The checkout that the switchboard was last told is in focus on a number.
    fn focus_on(&self, _: Port) -> Option<&CheckoutId> {
        None
    }

    fn copies(&self) -> &[Arc<PrivateCopy>] {
        &[]
    }

    fn footprint(&self, _: &PrivateCopy) -> Footprint {
        Footprint::default()
    }

    /// The directory that holds the Unix socket of a copy's door.
    fn door_directory(&self, _: &PrivateCopy) -> PathBuf {
        PathBuf::new()
    }

    /// The unrelated listeners on a port, for TCP.
    fn listeners(&self, port: Port) -> Arc<[Listener]>;
    /// Like [`Probe::bound`], for UDP. Browsers and resolvers hold many such ports for a moment,
    /// so they are kept apart from servers.
    fn udp_bound(&self) -> &BTreeSet<Port>;
    /// Like [`Probe::listeners`], for UDP.
    fn udp_listeners(&self, port: Port) -> Arc<[Listener]>;
    fn inventory(&self) -> &Inventory;
    /// Where a container was started.
    fn location_of_container(&self, container: &Container) -> Location;
    /// Says that [`Probe::listeners`] is about to be asked of every bound port.
    fn survey(&self);
    fn is_running(&self, process: ProcessId) -> bool;
    fn presence(&self, checkout: &Checkout) -> Presence;
    /// The ports that processes in this checkout may listen on. It costs less than a survey.
    fn bound_from(&self, checkout: &Checkout) -> BTreeSet<Port>;
    /// Like [`Probe::bound_from`]. It may leave out a process whose lineage is not `wanted`.
    fn bound_from_if(
        &self,
        checkout: &Checkout,
        _wanted: &dyn Fn(&Lineage) -> bool,
    ) -> BTreeSet<Port> {
        self.bound_from(checkout)
    }

    /// Where a process runs.
    fn location(&self, process: ProcessId) -> Location;
    /// A process and its ancestors as they are now. It is empty if the process has gone.
    fn lineage(&self, process: ProcessId) -> Lineage;
    /// The processes that this one has started, and that belong to the same user.
    fn children(&self, process: ProcessId) -> Vec<Ancestor>;
    /// Those children of a process whose environment names a `berth run`.
    fn marked_children(&self, _pid: u32) -> Rc<[Ancestor]> {
        Rc::default()
    }

    /// One process, if it still runs.
    fn describe(&self, process: ProcessId) -> Option<Ancestor> {
        self.lineage(process).0.into_iter().next()
    }

    /// This user's processes that are no older than this.
    fn started_since(&self, _: Uptime) -> Vec<ProcessId> {
        Vec::new()
    }

    /// Whether the repository of a checkout that is gone was deleted, and not moved or unmounted.
    fn is_repository_deleted(&self, _: &Checkout) -> bool {
        false
    }

    /// How many bytes of memory a process has resident.
    fn memory(&self, process: ProcessId) -> u64;
    /// A process's command line. It may hold secrets, so it is never kept or published.
    fn arguments(&self, process: ProcessId) -> Vec<String>;
    /// The innermost checkout around a real path.
    fn checkout(&self, directory: &Path) -> Option<Checkout>;
    /// A path as a message should show it.
    fn show(&self, path: &Path) -> String;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Presence {
    At(RawPath),
    /// It cannot be looked at just now, which is no sign that it is gone.
    Unknown,
    /// Its directory is not where it was. It may be on a disk that is not mounted.
    Missing,
    /// Nor is its whole repository, which may have been moved.
    Displaced,
    /// git no longer knows the worktree.
    Dropped,
}

impl Presence {
    pub fn is_gone(&self) -> bool {
        !matches!(self, Self::At(_) | Self::Unknown)
    }

    /// Whether it is gone while its repository is still in place, so that no move explains it.
    pub fn is_deleted(&self) -> bool {
        matches!(self, Self::Missing | Self::Dropped)
    }
}

/// A process with its workers, or a container.
#[derive(Clone, Debug)]
pub struct Listener {
    pub port: Port,
    pub addresses: Vec<SocketAddr>,
    pub protocol: Protocol,
    pub source: Source,
    pub location: Location,
}

impl Listener {
    /// The name that people know its process by.
    pub fn title(&self) -> Option<&str> {
        match &self.source {
            Source::Process { title, .. } => Some(title),
            other => other.process().map(|(_, name)| name),
        }
    }

    /// The listening process, with the ancestors that it had when berth first saw it.
    pub fn lineage(&self) -> Option<&Lineage> {
        match &self.source {
            Source::Process { lineage, .. } => Some(lineage),
            _ => None,
        }
    }

    pub fn container(&self) -> Option<&Container> {
        match &self.source {
            Source::Container(container) => Some(container),
            _ => None,
        }
    }

    /// Whether it is, or may be, a container's that no engine has told of yet. A daemon that is
    /// not root's cannot read Docker's forwarders.
    pub fn may_be_containers(&self) -> bool {
        matches!(self.source, Source::Forwarder { .. } | Source::Foreign { process: None, .. })
    }

    pub fn is_switchboard(&self) -> bool {
        matches!(self.source, Source::Switchboard { .. })
    }
}

#[derive(Clone, Debug)]
pub enum Source {
    Process {
        id: ProcessId,
        /// The kernel's name for it.
        name: String,
        /// The name that people know it by, such as `vite` or `server.js`.
        title: String,
        lineage: Arc<Lineage>,
    },
    /// A container engine's proxy, or a process inside a container, when no engine has told of
    /// that container.
    Forwarder {
        id: ProcessId,
        name: String,
    },
    Container(Arc<Container>),
    /// berth's own process that answers for moved numbers.
    Switchboard {
        id: ProcessId,
    },
    /// Its process belongs to this other user, or cannot be read.
    Foreign {
        uid: Option<u32>,
        process: Option<(ProcessId, String)>,
    },
}

impl Source {
    pub fn process(&self) -> Option<(ProcessId, &str)> {
        match self {
            Self::Process { id, name, .. }
            | Self::Forwarder { id, name }
            | Self::Foreign { process: Some((id, name)), .. } => Some((*id, name)),
            Self::Switchboard { id } => Some((*id, "berth")),
            Self::Container(_) | Self::Foreign { process: None, .. } => None,
        }
    }
}

/// Where a listener runs.
#[derive(Clone, Debug, Default)]
pub struct Location {
    pub cwd: Option<PathBuf>,
    pub checkout: Option<Checkout>,
    /// Its checkout was deleted.
    pub deleted: bool,
}

/// Whether a listener runs in a checkout; none if either is unknown.
pub fn is_from(listener: &Listener, checkout: Option<&CheckoutId>) -> Option<bool> {
    Some(listener.location.checkout.as_ref()?.id == *checkout?)
}
