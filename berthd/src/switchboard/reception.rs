//! Finding out who each new connection is from, on threads that may block.
//!
//! The newest connection is always taken first. So a neighbour's request does not wait behind a
//! burst, and a client that is about to exit is seen while it is still there.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::unistd::geteuid;
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use crate::domain::isolation::callers::{Client, Whereabouts};
use crate::domain::isolation::plan::Plan;
use crate::domain::registry::ProcessId;
use crate::observe::Host;
use crate::observe::callers::{self, Glimpse};
use crate::observe::clients::{self, Holders};
use crate::observe::platform::{Platform, Socket};

/// How long what was read of a process is believed, while its name and its directory stay.
const BELIEVED_FOR: Duration = Duration::from_secs(1);

pub struct Reception(Arc<Desks>);

struct Desks {
    host: Arc<Host>,
    /// The connections that nobody has looked at.
    arrivals: Queue<Arrival>,
    /// Those that need a search of every process, which must hold up no other.
    unfound: Queue<(Arrival, Socket)>,
    holders: Mutex<Holders>,
    known: Mutex<HashMap<ProcessId, Known>>,
}

struct Arrival {
    from: SocketAddr,
    to: SocketAddr,
    plan: Arc<Plan>,
    answer: oneshot::Sender<Option<Client>>,
}

struct Known {
    name: String,
    directory: PathBuf,
    plan: Arc<Plan>,
    since: Instant,
    client: Client,
}

struct Queue<T>(Mutex<Vec<T>>, Condvar);

impl<T> Queue<T> {
    fn new() -> Self {
        Self(Mutex::default(), Condvar::new())
    }

    fn push(&self, item: T) {
        self.0.lock().push(item);
        self.1.notify_one();
    }

    /// Waits until there is something, and lets `take` have what it wants.
    fn take<R>(&self, take: impl FnOnce(&mut Vec<T>) -> R) -> R {
        let mut items = self.0.lock();
        self.1.wait_while(&mut items, |items| items.is_empty());
        take(&mut items)
    }
}

impl Reception {
    pub fn open(host: Arc<Host>) -> io::Result<Self> {
        let (arrivals, unfound) = (Queue::new(), Queue::new());
        let (holders, known) = Default::default();
        let desks = Arc::new(Desks { host, arrivals, unfound, holders, known });
        // With two at the first desk, one caller on a stalled mount does not stop the rest.
        for work in [Desks::receive, Desks::receive, Desks::search] {
            let desks = desks.clone();
            std::thread::Builder::new().name("reception".into()).spawn(move || {
                loop {
                    work(&desks);
                }
            })?;
        }
        Ok(Self(desks))
    }

    /// Starts at once to find who connected. The answer is none if this machine shows no such
    /// socket.
    pub fn identify(
        &self,
        from: SocketAddr,
        to: SocketAddr,
        plan: Arc<Plan>,
    ) -> oneshot::Receiver<Option<Client>> {
        let (answer, answered) = oneshot::channel();
        self.0.arrivals.push(Arrival { from, to, plan, answer });
        answered
    }
}

impl Arrival {
    fn comes_from(self, client: Option<Client>) {
        // The connection may have ended meanwhile.
        let _ = self.answer.send(client);
    }
}

fn other_account(socket: &Socket) -> Option<u32> {
    socket.uid.filter(|uid| *uid != geteuid().as_raw())
}

/// Another account's browser is none of this user's, whatever its profile is called.
fn by_account(client: Client, socket: &Socket) -> Client {
    let is_foreign = matches!(client, Client::Browser(_)) && other_account(socket).is_some();
    if is_foreign { Client::Foreign } else { client }
}

impl Desks {
    fn receive(&self) {
        let Some(arrival) = self.arrivals.take(Vec::pop) else { return };
        let Some(socket) = self.host.connected_socket(arrival.from, arrival.to) else {
            return arrival.comes_from(None);
        };
        // Root's servers may give up their rights, and with them the use of the movers' table.
        if other_account(&socket).is_some() && !geteuid().is_root() {
            return arrival.comes_from(Some(Client::Foreign));
        }
        let holder = self.holders.lock().likely(&self.host, &socket);
        match holder {
            Some(pid) => {
                let client = by_account(self.client(pid, &arrival.plan), &socket);
                arrival.comes_from(Some(client));
            }
            None => self.unfound.push((arrival, socket)),
        }
    }

    fn search(&self) {
        let is_open = |it: &Arrival| self.host.connected_socket(it.from, it.to).is_some();
        let mut waiting = self.unfound.take(std::mem::take);
        // Dropping an arrival resets its connection.
        waiting.retain(|(arrival, _)| is_open(arrival));
        let sockets = Vec::from_iter(waiting.iter().map(|(_, socket)| socket.id));
        let found = clients::search_everywhere(&self.host, &sockets);
        for (arrival, socket) in waiting {
            let client = match found.get(&socket.id) {
                Some((pid, fd)) => {
                    self.holders.lock().remember(&self.host, *pid, *fd);
                    by_account(self.client(*pid, &arrival.plan), &socket)
                }
                None if let Some(uid) = other_account(&socket) => {
                    callers::unreadable_account(&self.host, &arrival.plan, uid)
                }
                None if is_open(&arrival) => callers::hidden_holder(&self.host, &arrival.plan),
                None => Client::Program(Whereabouts::Unknown),
            };
            arrival.comes_from(Some(client));
        }
    }

    fn client(&self, pid: u32, plan: &Arc<Plan>) -> Client {
        let glimpse = Glimpse::of(&self.host, pid);
        let directory = glimpse.directory.as_ref().filter(|it| !it.deleted);
        let Some((process, directory)) = glimpse.process.as_ref().zip(directory) else {
            return glimpse.client(&self.host, plan);
        };
        let is_fresh =
            |it: &Known| it.since.elapsed() < BELIEVED_FOR && Arc::ptr_eq(&it.plan, plan);
        let is_same = |it: &&Known| it.name == process.name && it.directory == directory.path;
        if let Some(known) =
            self.known.lock().get(&process.id).filter(is_same).filter(|it| is_fresh(it))
        {
            return known.client.clone();
        }
        let client = glimpse.client(&self.host, plan);
        let (name, directory, since) =
            (process.name.clone(), directory.path.clone(), Instant::now());
        let mut known = self.known.lock();
        known.retain(|_, it| is_fresh(it));
        known.insert(
            process.id,
            Known { name, directory, plan: plan.clone(), since, client: client.clone() },
        );
        client
    }
}
