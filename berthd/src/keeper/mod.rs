//! The keeper: the process that answers at one copy's door, and runs its private server.
//!
//! The daemon starts it for a copy's first client, and it needs no daemon from then on. It exits
//! once it has stopped an idle server and there is a daemon to watch the door again.

mod client;
mod postgres;
mod programs;
mod redis;
pub mod server;
mod telling;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_disk::paths::Paths;
use berth_proto::error::Cannot;
use berth_proto::ops::DataEngine;
use berth_proto::{Error, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::{Mutex, MutexGuard};
use socket2::Socket;

use self::client::Client;
use self::server::Server;
use crate::domain::data::{Original, PrivateCopy, Stage};
use crate::observe::copies::Home;
use crate::observe::databases;
use crate::observe::platform::Platform;
use crate::observe::scanner::Scanner;

/// The lock that a keeper holds.
pub const LOCK: &str = "keeper";
/// Overrides how many seconds a server may go without a connection before it is stopped.
pub const IDLE_VARIABLE: &str = "BERTH_DATA_IDLE";
const IDLE: Duration = Duration::from_mins(10);
/// How often it looks whether it is idle, or its copy was discarded.
const LOOK_MILLIS: u16 = 400;

/// What berth needs to know of one kind of database server.
trait Engine: Sync {
    /// The command that runs the private server in the foreground. The server must listen only on
    /// the socket of its [`Home`], write its pid to [`server::PID`], and stop cleanly on SIGINT.
    fn command(&self, keeper: &Keeper) -> Result<Command, Trouble>;

    /// Whether the server behind this new connection has finished starting.
    fn is_ready(&self, server: UnixStream) -> bool;

    /// Serves one client to the end, after making whatever it is the first to need.
    fn serve(&self, keeper: &Keeper, client: Client) -> io::Result<()>;
}

/// Why a client cannot be given its copy.
#[derive(Debug)]
enum Trouble {
    /// The next attempt may succeed.
    Passing(String),
    /// No attempt will, until a person changes something.
    Lasting(String),
}

impl Trouble {
    fn cause(&self) -> &str {
        let (Self::Passing(cause) | Self::Lasting(cause)) = self;
        cause
    }
}

impl From<io::Error> for Trouble {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::Lasting("the disk is full".into())
            }
            _ => Self::Passing(cause.to_string()),
        }
    }
}

struct Keeper {
    engine: &'static dyn Engine,
    home: Home,
    scanner: Scanner,
    copy: Mutex<PrivateCopy>,
    server: Server,
    /// Held while something is made or copied.
    making: Mutex<()>,
    /// How many clients there are, and when the last one left.
    clients: Mutex<(usize, Instant)>,
}

/// Keeps the copy with this name. The door's three sockets are stdin, stdout and stderr.
pub fn run(paths: &Paths, name: &str) -> Result<()> {
    let door = take_door().cannot("take the door's sockets")?;
    // A signal to the daemon's group or terminal must not end anybody's connection.
    let _ = nix::unistd::setsid();
    let (home, _) = Home::open(paths, name).cannot("open the copy")?;
    let held = home.lock_file(LOCK).cannot("open the copy's lock")?;
    held.lock().cannot("lock the copy")?;
    let copy = home.read().cannot("read the copy's record")?;
    let engine: &dyn Engine = match copy.engine {
        DataEngine::Postgres => &postgres::Postgres,
        DataEngine::Redis => &redis::Redis,
        other => return Err(Error::invalid(format!("berth does not copy {other}"))),
    };
    let keeper = Arc::new(Keeper {
        engine,
        server: Server::new(home.clone()),
        home,
        scanner: Scanner::default(),
        copy: Mutex::new(copy),
        making: Mutex::default(),
        clients: Mutex::new((0, Instant::now())),
    });
    keeper.answer(&door, paths);
    keeper.server.stop();
    // The next keeper's daemon binds the door as soon as the lock is free.
    drop(door);
    drop(held);
    Ok(())
}

fn take_door() -> io::Result<Vec<Socket>> {
    let streams = [
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
        io::stderr().as_fd().try_clone_to_owned()?,
    ];
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    nix::unistd::dup2_stderr(&null)?;
    // A machine without IPv6 has only two.
    let sockets = streams.into_iter().map(Socket::from);
    Ok(sockets.filter(|socket| socket.local_addr().is_ok()).collect())
}

/// Waits for a client at any of a door's sockets, and returns those that have one.
pub fn knocks(door: &[Socket], timeout: PollTimeout) -> Vec<&Socket> {
    let watched = door.iter().map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN));
    let mut watched = Vec::from_iter(watched);
    let _ = poll(&mut watched, timeout);
    door.iter().zip(watched).filter(|(_, it)| it.any() == Some(true)).map(|(it, _)| it).collect()
}

impl Keeper {
    /// Returns when the keeper is no longer needed.
    fn answer(self: &Arc<Self>, door: &[Socket], paths: &Paths) {
        let idle = std::env::var(IDLE_VARIABLE).ok().and_then(|seconds| seconds.parse().ok());
        let idle = idle.map_or(IDLE, Duration::from_secs);
        let has_daemon =
            || File::open(paths.daemon_lock()).is_ok_and(|it| it.try_lock_shared().is_err());
        while !self.home.is_discarded() {
            for socket in knocks(door, LOOK_MILLIS.into()) {
                match socket.accept() {
                    Ok((client, _)) => self.admit(client),
                    // It may be out of descriptors, and the client then goes on waiting.
                    Err(_) => std::thread::sleep(Duration::from_millis(20)),
                }
            }
            self.server.reap();
            let (clients, since) = *self.clients.lock();
            if clients == 0 && since.elapsed() >= idle {
                self.server.stop();
                if has_daemon() && knocks(door, PollTimeout::ZERO).is_empty() {
                    return;
                }
            }
        }
    }

    fn admit(self: &Arc<Self>, socket: Socket) {
        self.clients.lock().0 += 1;
        let visit = Visit(self.clone());
        let _ = std::thread::Builder::new().spawn(move || {
            let keeper = &visit.0;
            let client = Client::of_this_user(&keeper.scanner.host, &keeper.home, socket)?;
            match keeper.is_shared() {
                true => keeper.pass_on(client, &[]),
                false => keeper.engine.serve(keeper, client),
            }
        });
    }

    fn copy(&self) -> MutexGuard<'_, PrivateCopy> {
        self.copy.lock()
    }

    fn is_shared(&self) -> bool {
        matches!(self.copy().stage, Stage::Shared { .. })
    }

    /// Changes the record. The change counts only once it is on disk.
    fn record(&self, change: impl FnOnce(&mut PrivateCopy)) -> io::Result<()> {
        let mut copy = self.copy();
        let mut changed = copy.clone();
        change(&mut changed);
        self.home.write(&changed)?;
        *copy = changed;
        Ok(())
    }

    /// The machine's server as it is now. By now a tunnel may have its number.
    fn original(&self) -> Result<Original, Trouble> {
        let PrivateCopy { engine, number, .. } = *self.copy();
        let sockets = self.scanner.host.sockets(number.into())?;
        let mut servers = databases::servers(&self.scanner, &sockets, |_| false).into_iter();
        servers.find(|it| it.number == number && it.engine == engine).ok_or_else(|| {
            Trouble::Passing(match sockets.is_empty() {
                true => format!("the machine's {engine} on {number} is not running"),
                false => format!("what listens on {number} is not the machine's {engine}"),
            })
        })
    }

    /// A connection to the private server, which is started if need be.
    fn dial(&self) -> Result<UnixStream, Trouble> {
        self.server.dial(|| self.engine.command(self), |server| self.engine.is_ready(server))
    }

    /// Deletes what a failed first attempt left. It never touches a copy that has been served.
    fn start_afresh(&self) -> io::Result<()> {
        if self.copy().is_made() {
            return Ok(());
        }
        self.server.stop();
        match std::fs::remove_dir_all(self.home.server_directory()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Lets the worktree go on sharing, if this trouble keeps it from ever having a copy. Returns
    /// the line that says so.
    fn give_up(&self, trouble: &Trouble) -> Option<String> {
        let Trouble::Lasting(cause) = trouble else { return None };
        if self.copy().is_made() {
            return None;
        }
        // This comes first, because the record needs room on the disk.
        self.start_afresh().ok()?;
        let stage = Stage::Shared { cause: cause.clone() };
        self.record(|copy| (copy.stage, copy.unfinished) = (stage, None)).ok()?;
        self.copy().sharing().map(|line| format!("this worktree {line}"))
    }

    /// Connects a client to the original, for a worktree that shares it. `said` is what has been
    /// read from the client.
    fn pass_on(&self, client: Client, said: &[u8]) -> io::Result<()> {
        let mut original = self.dial_original(&client)?;
        original.write_all(said)?;
        client.relay(original)
    }

    fn dial_original(&self, client: &Client) -> io::Result<Socket> {
        let PrivateCopy { number, sockets, .. } = self.copy().clone();
        client.way.dial(number, &sockets).map(|(socket, _)| socket)
    }
}

/// Counts a client for as long as it lasts.
struct Visit(Arc<Keeper>);

impl Drop for Visit {
    fn drop(&mut self) {
        let mut clients = self.0.clients.lock();
        *clients = (clients.0 - 1, Instant::now());
    }
}
