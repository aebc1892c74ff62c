//! Finding the process behind a socket.
//!
//! Reading every descriptor on a busy machine takes a quarter of a second, so a holder is
//! remembered and only that one link is checked again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Instant;

use berth_proto::Port;
use berth_proto::records::Protocol;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, geteuid};
use parking_lot::{Mutex, MutexGuard};

use super::platform::{Descriptor, Directory, Platform, Process, Socket, SocketId};
use super::{Host, lineage};
use crate::domain::data::Original;
use crate::domain::facts::Lineage;
use crate::domain::policy::range::Range;
use crate::domain::registry::ProcessId;

/// How many of the newest processes are searched before those that already listen.
const NEWEST: usize = 32;
/// Reading about this many sockets takes several times as long as starting a thread.
const WORTH_A_THREAD: usize = 48;
/// How many processes are remembered to have ended: more than the agents of a very busy day.
const MOST_ENDED: usize = 100_000;
/// The parents of containers under Docker and Podman, by the names that Linux keeps.
const MONITORS: [&str; 2] = ["containerd-shim", "conmon"];

#[derive(Default)]
pub struct Scanner {
    pub host: Host,
    /// When each listening socket was first seen, and the database server behind it.
    pub(super) databases: Mutex<HashMap<SocketId, (Instant, Option<Original>)>>,
    /// None for a socket whose holder cannot be read: it is not searched for again.
    known: Mutex<HashMap<SocketId, Option<Arc<Sighting>>>>,
    ended: Mutex<HashSet<ProcessId>>,
    /// The process that last asked to bind each port.
    binders: Mutex<HashMap<Port, u32>>,
}

/// What was learned when a socket's holder was found.
pub struct Sighting {
    descriptor: Descriptor,
    pub process: ProcessId,
    pub uid: Option<u32>,
    /// The kernel's name for the process then, and the name that people know it by.
    names: (String, String),
    /// Kept from then, since a server's ancestors leave before it does.
    pub lineage: Arc<Lineage>,
    /// The process that this one is a fork of, at any remove, or itself.
    pub family: ProcessId,
    /// The id of the container that it runs in.
    pub container: Option<String>,
    /// The root of the checkout that it was last seen in, if it has been looked for.
    pub last_checkout: Mutex<Option<Option<PathBuf>>>,
}

/// A socket's holder, as it is now.
pub struct Holding {
    pub name: String,
    pub title: String,
    pub directory: Option<Directory>,
    pub sighting: Arc<Sighting>,
}

pub struct Held {
    pub socket: Socket,
    pub by: Option<Holding>,
}

impl Scanner {
    fn known(&self) -> MutexGuard<'_, HashMap<SocketId, Option<Arc<Sighting>>>> {
        self.known.lock()
    }

    /// Whether a process runs. One that has ended never runs again, so that is asked only once.
    pub fn is_running(&self, process: ProcessId) -> bool {
        let ended = || self.ended.lock();
        if ended().contains(&process) {
            return false;
        }
        let is_running = self.host.is_running(process);
        // A process also looks absent to a daemon that is out of descriptors.
        let has_no_pid =
            || kill(Pid::from_raw(process.pid.cast_signed()), None) == Err(Errno::ESRCH);
        if !is_running
            && (has_no_pid() || self.host.process(process.pid).is_some_and(|it| it.id != process))
        {
            let mut ended = ended();
            if ended.len() >= MOST_ENDED {
                ended.clear();
            }
            ended.insert(process);
        }
        is_running
    }

    /// What is remembered of a socket's holder, unchecked. None if it has not been looked for.
    pub fn sighting(&self, socket: SocketId) -> Option<Option<Arc<Sighting>>> {
        self.known().get(&socket).cloned()
    }

    /// Says where to look first for the holder of a port's next socket. When many servers start at
    /// once, the newest processes are no good guess.
    pub fn expect(&self, port: Port, binder: u32) {
        self.binders.lock().insert(port, binder);
    }

    /// Forgets all but these sockets.
    pub fn retain(&self, open: &HashSet<SocketId>) {
        self.known().retain(|id, _| open.contains(id));
    }

    /// The holder of each socket. One that closes during the search is left out.
    pub fn resolve(&self, sockets: &[Socket]) -> Vec<Held> {
        let mut held = Vec::with_capacity(sockets.len());
        let mut unknown = HashMap::new();
        let confirmed = on_all_cores(sockets, |socket| {
            self.sighting(socket.id).map(|sighting| sighting.map(|it| self.confirm(it)))
        });
        for (socket, confirmed) in sockets.iter().cloned().zip(confirmed) {
            match confirmed {
                Some(Some(Some(holding))) => held.push(Held { socket, by: Some(holding) }),
                Some(None) => held.push(Held { socket, by: None }),
                _ if !may_read(&socket) => held.push(Held { socket, by: None }),
                _ => drop(unknown.insert(socket.id, socket)),
            }
        }
        // A server that forks into the background mid-search escapes one pass, but not two.
        let mut searched = HashSet::new();
        for _ in 0..2 {
            if !unknown.is_empty() {
                self.search(&mut unknown, &mut searched, &mut held);
                self.drop_closed(&mut unknown);
            }
        }
        for socket in unknown.into_values() {
            self.known().insert(socket.id, None);
            held.push(Held { socket, by: None });
        }
        held
    }

    /// A later process with the same pid would not hold the same socket.
    fn confirm(&self, sighting: Arc<Sighting>) -> Option<Holding> {
        let pid = sighting.process.pid;
        let name = self.host.holds(pid, sighting.descriptor).then(|| self.host.name(pid))??;
        let title = match &sighting.names {
            (known, title) if *known == name => title.clone(),
            _ => self.title(pid, &name),
        };
        Some(Holding { name, title, directory: self.host.directory(pid), sighting })
    }

    fn title(&self, pid: u32, name: &str) -> String {
        berth_programs::process_name(name, &self.host.arguments(pid))
    }

    fn search(
        &self,
        unknown: &mut HashMap<SocketId, Socket>,
        searched: &mut HashSet<u32>,
        held: &mut Vec<Held>,
    ) {
        let binder = |socket: &Socket| self.binders.lock().get(&socket.port()?).copied();
        let hinted = Vec::from_iter(unknown.values().filter_map(|it| it.pid.or(binder(it))));
        let likeliest = std::iter::once_with(|| {
            let mut pids = self.host.pids();
            let known = self.known();
            let listening = known.values().flatten().map(|sighting| sighting.process.pid);
            let newest = pids.len().min(NEWEST);
            pids.splice(newest..newest, listening);
            pids
        });
        let mut candidates = hinted.into_iter().chain(likeliest.flatten());
        while !unknown.is_empty()
            && let Some(pid) = candidates.find(|pid| searched.insert(*pid))
        {
            for descriptor in self.host.descriptors(pid) {
                if unknown.contains_key(&descriptor.socket)
                    && let Some(holding) = self.topmost(pid, descriptor)
                    && let Some(socket) = unknown.remove(&descriptor.socket)
                {
                    self.known().insert(socket.id, Some(holding.sighting.clone()));
                    held.push(Held { socket, by: Some(holding) });
                }
            }
        }
    }

    /// The outermost ancestor that holds the socket too: a pre-fork server's master.
    fn topmost(&self, pid: u32, mut descriptor: Descriptor) -> Option<Holding> {
        let mut ancestry = lineage::ancestry(&self.host, pid);
        let mut process = ancestry.next()?;
        for parent in ancestry.take_while(|parent| parent.id.pid != 1 && parent.name != "systemd") {
            let Some(inherited) = self.descriptor_in(parent.id.pid, descriptor) else { break };
            (process, descriptor) = (parent, inherited);
        }
        let pid = process.id.pid;
        let title = self.title(pid, &process.name);
        let lineage = lineage::read(&self.host, pid);
        let sighting = Sighting {
            container: self.container_around(&lineage),
            names: (process.name.clone(), title.clone()),
            descriptor,
            process: process.id,
            uid: self.host.uid(pid),
            lineage: Arc::new(lineage),
            family: self.family(&process),
            last_checkout: Mutex::default(),
        };
        let directory = self.host.directory(pid);
        Some(Holding { name: process.name, title, directory, sighting: Arc::new(sighting) })
    }

    /// Each container runs under a monitor that has the container's id among its arguments. A
    /// toolbox is a container too, but it shares the host's pids, and people work in it directly.
    fn container_around(&self, lineage: &Lineage) -> Option<String> {
        let (process, ancestors) = lineage.0.split_first()?;
        let monitor = ancestors.iter().find(|it| MONITORS.contains(&it.name.as_str()))?;
        let is_id =
            |word: &String| word.len() == 64 && word.bytes().all(|it| it.is_ascii_hexdigit());
        let id = self.host.arguments(monitor.id.pid).into_iter().find(is_id);
        id.filter(|_| !self.host.shares_pids(process.id.pid))
    }

    fn descriptor_in(&self, pid: u32, like: Descriptor) -> Option<Descriptor> {
        if self.host.holds(pid, like) {
            return Some(like);
        }
        self.host.descriptors(pid).into_iter().find(|it| it.socket == like.socket)
    }

    fn family(&self, process: &Process) -> ProcessId {
        let mut family = process.clone();
        // A fork whose parent has gone is adopted by a process that it is no copy of.
        for parent in lineage::ancestry(&self.host, process.id.pid).skip(1) {
            let same_program =
                || self.host.executable(parent.id.pid) == self.host.executable(family.id.pid);
            if !family.is_fork || parent.id.pid == 1 || !same_program() {
                break;
            }
            family = parent;
        }
        family.id
    }

    fn drop_closed(&self, unknown: &mut HashMap<SocketId, Socket>) {
        if !unknown.is_empty()
            && let Ok(open) = self.host.sockets(Range::ALL)
            && let Ok(udp) = self.host.udp_sockets(Range::ALL)
        {
            let open: HashSet<SocketId> = open.iter().chain(&udp).map(|socket| socket.id).collect();
            unknown.retain(|id, _| open.contains(id));
        }
    }

    /// Every process that holds a listening socket on `port`, from a full scan.
    pub fn all_holders(&self, port: Port, protocol: Protocol) -> std::io::Result<Vec<Process>> {
        let sockets: BTreeSet<_> =
            self.host.sockets_for(protocol, port.into())?.iter().map(|it| it.id).collect();
        let holds =
            |pid: &u32| self.host.descriptors(*pid).iter().any(|it| sockets.contains(&it.socket));
        let pids = if sockets.is_empty() { Vec::new() } else { self.host.pids() };
        // Oldest first, so that a master hears before it can replace its workers.
        Ok(pids.into_iter().rev().filter(holds).filter_map(|pid| self.host.process(pid)).collect())
    }
}

/// Reads about each socket. Nearly all of that time is the kernel's, so many share the cores.
fn on_all_cores<T: Send>(sockets: &[Socket], read: impl Fn(&Socket) -> T + Sync) -> Vec<T> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    let read_all = |share: &[Socket]| Vec::from_iter(share.iter().map(&read));
    if sockets.len() <= WORTH_A_THREAD {
        return read_all(sockets);
    }
    let mut shares = sockets.chunks(sockets.len().div_ceil(*CORES).max(WORTH_A_THREAD));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start =
            |share| (share, thread::Builder::new().spawn_scoped(scope, move || read_all(share)));
        let others = Vec::from_iter(shares.map(start));
        let mut all = read_all(own);
        for (share, thread) in others {
            all.extend(
                thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| read_all(share)),
            );
        }
        all
    })
}

fn may_read(socket: &Socket) -> bool {
    geteuid().is_root() || socket.uid.is_none_or(|uid| uid == geteuid().as_raw())
}
