//! Finding the process behind a connection to the switchboard.
//!
//! Most connections come from a process that has just started, or from one that has connected
//! before. Both are found without reading the descriptors of the whole machine.

use std::collections::{HashMap, VecDeque};

use super::Host;
use super::platform::{Descriptor, Platform, Socket, SocketId};

const REMEMBERED: usize = 64;
/// A process's next connection usually has one of these descriptors, counted from its last one.
const NEARBY: [i32; 5] = [0, 1, -1, 2, 3];

/// What earlier searches have learned.
#[derive(Default)]
pub struct Holders {
    /// The processes that connected lately, the latest first, each with its last descriptor.
    recent: VecDeque<(u32, u32)>,
    /// Where each socket was when a recent process's descriptors were last read. One reading then
    /// serves a whole burst.
    seen: HashMap<SocketId, (u32, u32)>,
}

impl Holders {
    /// The process that holds a socket, if it is one of the likely ones.
    pub fn likely(&mut self, host: &Host, socket: &Socket) -> Option<u32> {
        let holds =
            |(pid, fd): &(u32, u32)| host.holds(*pid, Descriptor { socket: socket.id, fd: *fd });
        let nearby = self.recent.iter().take(2).flat_map(|(pid, last)| {
            NEARBY.iter().filter_map(move |step| Some((*pid, last.checked_add_signed(*step)?)))
        });
        let known = self.seen.remove(&socket.id).into_iter().chain(nearby).find(holds);
        let (pid, fd) = known.or_else(|| {
            let recent = Vec::from_iter(self.recent.iter().map(|(pid, _)| *pid));
            let newest = std::iter::once_with(|| host.newest_tasks()).flatten();
            // A thread has the same descriptors as its process, so each process is read once.
            let newest = newest.filter_map(|task| host.process_of_thread(task));
            let newest = newest.filter(|pid| !recent.contains(pid) && *pid != std::process::id());
            let mut read = Vec::new();
            let mut candidates = socket.pid.into_iter().chain(newest).chain(recent.iter().copied());
            candidates.find_map(|pid| {
                let is_new = !read.contains(&pid);
                read.push(pid);
                is_new.then(|| self.search(host, pid, socket.id))?
            })
        })?;
        self.remember(host, pid, fd);
        Some(pid)
    }

    fn search(&mut self, host: &Host, pid: u32, socket: SocketId) -> Option<(u32, u32)> {
        let descriptors = host.descriptors(pid);
        let fd = descriptors.iter().find(|it| it.socket == socket)?.fd;
        self.seen.retain(|_, (holder, _)| *holder != pid);
        self.seen.extend(descriptors.iter().map(|it| (it.socket, (pid, it.fd))));
        Some((pid, fd))
    }

    pub fn remember(&mut self, host: &Host, pid: u32, fd: u32) {
        self.recent.retain(|(other, _)| *other != pid);
        // Short-lived clients would otherwise push out a browser, which is slow to find again.
        if self.recent.len() >= REMEMBERED {
            self.recent.retain(|(other, _)| host.name(*other).is_some());
            self.recent.truncate(REMEMBERED - 1);
            self.seen.retain(|_, (holder, _)| self.recent.iter().any(|(other, _)| other == holder));
        }
        self.recent.push_front((pid, fd));
    }
}

/// The process and the descriptor behind each of these sockets, from one search of the machine.
pub fn search_everywhere(host: &Host, sockets: &[SocketId]) -> HashMap<SocketId, (u32, u32)> {
    let mut found: HashMap<_, _> = sockets.iter().map(|socket| (*socket, None)).collect();
    let mut missing = found.len();
    for pid in host.pids() {
        for descriptor in host.descriptors(pid) {
            if let Some(holder @ None) = found.get_mut(&descriptor.socket) {
                *holder = Some((pid, descriptor.fd));
                missing -= 1;
            }
        }
        if missing == 0 {
            break;
        }
    }
    found.into_iter().filter_map(|(socket, holder)| Some((socket, holder?))).collect()
}
