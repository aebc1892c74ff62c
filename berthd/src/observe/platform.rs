//! What berth needs from an operating system.

use std::ffi::OsStr;
use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use berth_programs::hosts::HostMark;
use berth_proto::Port;
use berth_proto::markers::Markers;
use berth_proto::rail::OVERRIDE;
use berth_proto::records::Protocol;
use nix::sys::signal::Signal;

use crate::domain::policy::defaults::System;
use crate::domain::policy::range::Range;
use crate::domain::registry::{ProcessId, Uptime};

/// How many processes [`Platform::newest_tasks`] gives.
pub const NEWEST_TASKS: u32 = 48;

/// Tells one socket from all others while it is open, as an inode does.
pub type SocketId = u64;

/// A socket, with its own address.
#[derive(Clone, Debug, PartialEq)]
pub struct Socket {
    pub id: SocketId,
    pub address: SocketAddr,
    pub uid: Option<u32>,
    /// A process that holds it, where the system says so without a search.
    pub pid: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub id: ProcessId,
    pub parent: u32,
    pub name: String,
    /// It is a copy of its parent: forked, and never replaced by another program.
    pub is_fork: bool,
    /// Where its arguments and its environment lie in its memory, on a system that says. That
    /// changes when it becomes another program.
    pub image: Option<[u64; 3]>,
}

/// The little that berth keeps of a process's environment.
pub struct Environment {
    pub markers: Markers,
    pub overridden: bool,
    /// It is on the machine's own databases on purpose.
    pub shares_data: bool,
    pub hosts: Vec<HostMark>,
    /// The id of the `berth run` that it is under.
    pub run: Option<u64>,
    pub has_home: bool,
}

/// A process's working directory. Whether it was deleted is only a hint until it is
/// [settled](Directory::settled), which takes a look at the path.
#[derive(Clone)]
pub struct Directory {
    pub path: PathBuf,
    pub deleted: bool,
    /// Its inode, on a system that does not say that a directory was deleted.
    pub inode: Option<u64>,
}

/// The network that a caller's ports are in.
#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    /// The daemon's own.
    Shared,
    /// Another, whose sockets can be read through this process.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has namespaces"))]
    Of(u32),
    /// Another, whose sockets cannot be read.
    Hidden,
}

impl Network {
    pub const ADVICE: &str = "If a container shares this home directory, give it a daemon of its own: set \
        BERTH_STATE_DIR there to a directory that is not shared.";
}

/// A socket, and the descriptor through which a process holds it.
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub socket: SocketId,
    pub fd: u32,
}

/// Who is at the other end of a Unix socket, by the kernel's word.
#[derive(Clone, Copy)]
pub struct Credentials {
    pub uid: u32,
    pub pid: Option<u32>,
}

/// A process that has exited, or that may not be read, gives `None`, `false` or nothing.
pub trait Platform: Default + Send + Sync + 'static {
    /// How sockets are found, for `berth doctor`.
    fn method(&self) -> &'static str;
    fn system(&self) -> System;
    fn uptime(&self) -> Uptime;
    /// Every user's listening sockets on these ports.
    fn sockets(&self, ports: Range) -> io::Result<Vec<Socket>>;
    /// Whether [`Platform::sockets`] may leave some out, so that only a bind proves a port free.
    fn hides_sockets(&self) -> bool;
    /// Every user's UDP sockets on these ports, except those that are connected to one peer.
    fn udp_sockets(&self, ports: Range) -> io::Result<Vec<Socket>>;
    /// The open socket on this machine that is connected from `from` to `to`.
    fn connected_socket(&self, from: SocketAddr, to: SocketAddr) -> Option<Socket>;
    /// The last few processes to start, found without listing all. Some may be threads.
    fn newest_tasks(&self) -> Vec<u32>;
    /// Every process, newest first.
    fn pids(&self) -> Vec<u32>;
    fn process(&self, pid: u32) -> Option<Process>;
    fn uid(&self, pid: u32) -> Option<u32>;
    fn descriptors(&self, pid: u32) -> Vec<Descriptor>;
    fn holds(&self, pid: u32, descriptor: Descriptor) -> bool;
    /// None also when the process has erased its environment.
    fn environment(&self, pid: u32) -> Option<Environment>;
    /// The start of a command line. It may hold secrets, so it is never kept or published.
    fn arguments(&self, pid: u32) -> Vec<String>;
    fn executable(&self, pid: u32) -> Option<PathBuf>;
    fn directory(&self, pid: u32) -> Option<Directory>;
    fn is_terminal(&self, pid: u32, fd: u32) -> bool;
    /// Whether the pids that this process sees are the ones that the daemon sees.
    fn shares_pids(&self, pid: u32) -> bool;
    fn credentials(&self, connection: BorrowedFd) -> io::Result<Credentials>;
    /// Signals this very process, never a later one with its pid. One that is gone is no error.
    fn signal(&self, process: ProcessId, signal: Signal) -> io::Result<()>;

    fn sockets_for(&self, protocol: Protocol, ports: Range) -> io::Result<Vec<Socket>> {
        if protocol == Protocol::Udp { self.udp_sockets(ports) } else { self.sockets(ports) }
    }

    /// The cookie and the inode of the daemon's network namespace. 0 stands for unknown.
    fn network_names(&self) -> (u64, u64) {
        (0, 0)
    }

    /// Whether a process is in the daemon's network, as far as can be told.
    fn shares_network(&self, _pid: u32) -> bool {
        true
    }

    /// The Unix sockets that are bound to a path and not connected.
    fn unix_listeners(&self) -> Vec<(SocketId, PathBuf)> {
        Vec::new()
    }

    /// The sockets that are connected to this port of this machine, or to one of these paths.
    fn sockets_connected_to(&self, _: Port, _paths: &[PathBuf]) -> Vec<SocketId> {
        Vec::new()
    }

    fn network_of(&self, _connection: BorrowedFd, _peer: Option<u32>) -> Network {
        Network::Shared
    }

    /// The sockets of a [`Network::Of`] this process.
    fn sockets_seen_by(&self, _pid: u32, _: Protocol) -> io::Result<Vec<Socket>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The process that one of [`Platform::newest_tasks`] is, or is a thread of.
    fn process_of_thread(&self, task: u32) -> Option<u32> {
        Some(task)
    }

    /// A process's name, where that is cheaper to read than the rest of it.
    fn name(&self, pid: u32) -> Option<String> {
        self.process(pid).map(|process| process.name)
    }

    fn children(&self, pid: u32) -> Vec<u32> {
        self.children_by_search(pid)
    }

    /// Reads every process to find the children of one.
    fn children_by_search(&self, parent: u32) -> Vec<u32> {
        let is_child = |pid: &u32| self.process(*pid).is_some_and(|it| it.parent == parent);
        self.pids().into_iter().filter(is_child).collect()
    }

    /// How many bytes a process has resident.
    fn memory(&self, _pid: u32) -> Option<u64> {
        None
    }

    fn is_running(&self, process: ProcessId) -> bool {
        self.process(process.pid).is_some_and(|now| now.id == process)
    }
}

impl Directory {
    /// `inode_at` gives the inode at a path or that there is none, unless it cannot tell.
    pub fn settled(self, inode_at: impl FnOnce(PathBuf) -> Option<Option<u64>>) -> Self {
        if let Some(inode) = self.inode {
            let deleted = inode_at(self.path.clone()).is_some_and(|now| now != Some(inode));
            return Self { deleted, ..self };
        }
        // Linux adds this to the path of a deleted directory, but one may really have such a name.
        let mut literal = self.path.clone();
        literal.as_mut_os_string().push(" (deleted)");
        match self.deleted && inode_at(literal.clone()).flatten().is_some() {
            true => Self { path: literal, deleted: false, inode: None },
            false => self,
        }
    }
}

impl Socket {
    pub fn port(&self) -> Option<Port> {
        Port::new(self.address.port())
    }

    pub fn is_in(&self, ports: Range) -> bool {
        self.port().is_some_and(|port| ports.contains(port))
    }
}

impl Environment {
    /// Reads `NAME=value` entries. None if there is not one, as after a server erases them.
    pub fn parse<'a>(entries: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let variables = entries.filter_map(|entry| {
            let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
            Some((OsStr::from_bytes(name), OsStr::from_bytes(&value[1..])))
        });
        let variables = Vec::from_iter(variables);
        let variables = variables.iter().copied();
        variables.clone().next()?;
        let allow = variables.clone().find(|(name, _)| *name == OVERRIDE);
        let run = variables.clone().find(|(name, _)| *name == berth_mover::RUN);
        Some(Self {
            run: run.and_then(|(_, mark)| mark.to_str()?.split(':').next()?.parse().ok()),
            has_home: variables.clone().any(|(name, _)| name == "HOME"),
            shares_data: variables
                .clone()
                .any(|(name, it)| name == berth_mover::DATA && it == "shared"),
            overridden: allow.is_some_and(|(_, value)| value == "1"),
            hosts: variables
                .clone()
                .filter_map(|(name, value)| HostMark::of(name, value))
                .collect(),
            markers: Markers::from_environment(variables),
        })
    }
}
