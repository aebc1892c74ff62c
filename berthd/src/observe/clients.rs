//! Finding the process behind a connection to the switchboard.
//!
//! Most connections come from a process that has just started, or from one that has connected
//! before. Both are found without reading the descriptors of the whole machine.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use super::platform::{Descriptor, Platform, Socket};
use super::{Host, lineage};
use crate::domain::facts::Lineage;
use crate::domain::isolation::connections::{Client, Kind};
use crate::domain::registry::ProcessId;
use crate::locks::lock;

const REMEMBERED: usize = 64;

/// The processes that connected lately, the latest first.
#[derive(Default)]
pub struct Clients(Mutex<VecDeque<Known>>);

#[derive(Clone)]
struct Known {
    process: ProcessId,
    /// A process that has become another program since must be read again.
    name: String,
    /// The descriptor of its last connection, which its next one often reuses.
    fd: u32,
    lineage: Arc<Lineage>,
    kind: Kind,
}

/// How far to look.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    Likely,
    Everywhere,
}

impl Clients {
    fn known(&self) -> MutexGuard<'_, VecDeque<Known>> {
        lock(&self.0)
    }

    /// Whoever connected from `from` to `to`, if the search finds them.
    pub fn find(
        &self,
        host: &Host,
        from: SocketAddr,
        to: SocketAddr,
        search: Search,
    ) -> Option<Client> {
        let socket = host.connected_socket(from, to)?;
        if socket.uid.is_some_and(|uid| uid != nix::unistd::geteuid().as_raw()) {
            return Some(Client::OtherUser);
        }
        let (pid, fd) = self.holder(host, &socket, search)?;
        let Known { lineage, kind, .. } = self.recognise(host, pid, fd)?;
        Some(Client::Process { lineage, kind })
    }

    fn holder(&self, host: &Host, socket: &Socket, search: Search) -> Option<(u32, u32)> {
        let recent: Vec<(u32, u32)> =
            self.known().iter().map(|it| (it.process.pid, it.fd)).collect();
        let holds =
            |(pid, fd): &(u32, u32)| host.holds(*pid, Descriptor { socket: socket.id, fd: *fd });
        let search_in = |pid| {
            let descriptor = host.descriptors(pid).into_iter().find(|it| it.socket == socket.id)?;
            Some((host.process_of_thread(pid)?, descriptor.fd))
        };
        if search == Search::Everywhere {
            return host.pids().into_iter().find_map(search_in);
        }
        let mut pids = recent.iter().map(|(pid, _)| *pid);
        let latest = pids.next();
        let newest = std::iter::once_with(|| host.newest_tasks()).flatten();
        let mut likely = socket.pid.into_iter().chain(latest).chain(newest).chain(pids);
        recent.iter().take(4).copied().find(holds).or_else(|| likely.find_map(search_in))
    }

    fn recognise(&self, host: &Host, pid: u32, fd: u32) -> Option<Known> {
        let process = host.process(pid)?;
        let is_same = |it: &&Known| it.process == process.id && it.name == process.name;
        let remembered = self.known().iter().find(is_same).cloned();
        let client = remembered.map(|it| Known { fd, ..it }).unwrap_or_else(|| {
            let lineage = Arc::new(lineage::read(host, pid));
            let kind = Kind::of(&lineage, |pid| host.arguments(pid).join(" "));
            Known { process: process.id, name: process.name, fd, lineage, kind }
        });
        let mut known = self.known();
        known.retain(|it| it.process.pid != pid);
        // Short-lived clients would otherwise push out a browser, which is slow to find again.
        if known.len() >= REMEMBERED {
            known.retain(|it| host.is_running(it.process));
            known.truncate(REMEMBERED - 1);
        }
        known.push_front(client.clone());
        Some(client)
    }
}
