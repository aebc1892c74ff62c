//! Watching one copy's door while it has no keeper, and starting one for the first client.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use berth_disk::files;
use berth_proto::Port;
use nix::poll::PollTimeout;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::domain::data::Door;
use crate::engine::Engine;
use crate::keeper::{self, IDLE_VARIABLE};
use crate::observe::copies::Home;

/// The pause before another attempt to bind a door or to start its keeper.
const RETRY: Duration = Duration::from_millis(200);
/// How many times a door's port is tried before it is given up for another. A keeper that has
/// only just been started has the port, but not yet its lock.
const TRIES: u32 = 5;
/// The system lowers this to its own limit.
const BACKLOG: i32 = 4096;

/// The sockets of a door: Unix, IPv4 and, if the machine has it, IPv6.
pub fn bind(home: &Home, port: Port) -> io::Result<Vec<Socket>> {
    let listen = |address: SockAddr| {
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        if address.domain() != Domain::UNIX {
            socket.set_reuse_address(true)?;
        }
        socket.bind(&address).and_then(|()| socket.listen(BACKLOG))?;
        socket.set_nonblocking(true).map(|()| socket)
    };
    if nix::unistd::geteuid().is_root() && !home.pass().exists() {
        files::replace(&home.pass(), uuid::Uuid::new_v4().as_bytes(), 0o600)?;
    }
    let on = |ip: IpAddr| listen(SocketAddr::new(ip, port.get()).into());
    let mut door = vec![on(Ipv4Addr::LOCALHOST.into())?];
    match on(Ipv6Addr::LOCALHOST.into()) {
        Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => return Err(cause),
        socket => door.extend(socket),
    }
    let address = home.door_address()?;
    let _ = std::fs::remove_file(&address.path);
    door.push(listen(SockAddr::unix(&address.path)?)?);
    files::replace_link(&link(home, port), &Path::new(home.name()).join(home.socket_name()))?;
    // libpq names the socket after the port, which may be either.
    if let Some(stem) = home.socket_name().strip_suffix(|it: char| it.is_ascii_digit()) {
        let stem = stem.trim_end_matches(|it: char| it.is_ascii_digit());
        files::replace_link(
            &home.directory().join(format!("{stem}{port}")),
            home.socket_name().as_ref(),
        )?;
    }
    Ok(door)
}

/// The path by which the movers find a door's Unix socket.
pub fn link(home: &Home, port: Port) -> std::path::PathBuf {
    home.directory().with_file_name(format!("{port}{}", berth_mover::table::DOOR_SUFFIX))
}

pub fn has_keeper(home: &Home) -> bool {
    home.lock_file(keeper::LOCK).is_ok_and(|lock| lock.try_lock().is_err())
}

pub fn await_keepers_end(home: &Home) {
    let _ = home.lock_file(keeper::LOCK).and_then(|lock| lock.lock());
}

impl Engine {
    /// Returns once the copy is discarded. `door` is empty if it is yet to be bound.
    pub(super) fn watch_door(&self, home: &Home, mut door: Vec<Socket>) {
        let mut failures = 0;
        while !home.is_discarded() {
            if door.is_empty() {
                await_keepers_end(home);
                door = self.bind_again(home, failures >= TRIES).unwrap_or_else(|cause| {
                    tracing::debug!("cannot open the door of {}: {cause}", home.name());
                    self.note_door(home, Door::Closed);
                    failures += 1;
                    std::thread::sleep(RETRY * failures.min(25));
                    Vec::new()
                });
                continue;
            }
            self.note_door(home, Door::Watched);
            // A server whose keeper was killed needs another, to stop it when it is idle.
            let is_needed =
                home.dial_server().is_ok() || !keeper::knocks(&door, PollTimeout::NONE).is_empty();
            if !is_needed || home.is_discarded() {
                continue;
            }
            if let Err(cause) = self.keep(home, &door) {
                tracing::warn!("the keeper of {} failed: {cause}", home.name());
                std::thread::sleep(RETRY);
            }
        }
    }

    fn bind_again(&self, home: &Home, may_move: bool) -> io::Result<Vec<Socket>> {
        let mut copy = home.read()?;
        match bind(home, copy.port) {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse && may_move => {
                let _ = std::fs::remove_file(link(home, copy.port));
                let other = self.view(|world| world.door_port(&copy.checkout.id, copy.number));
                copy.port = other.ok().flatten().ok_or(cause)?;
                home.write(&copy).and_then(|()| bind(home, copy.port))
            }
            bound => bound,
        }
    }

    /// Runs a keeper to its end.
    fn keep(&self, home: &Home, door: &[Socket]) -> io::Result<()> {
        let stream = |index: usize| -> io::Result<Stdio> {
            let socket = door.get(index).map(Socket::try_clone).transpose()?;
            Ok(socket.map_or(Stdio::null(), |socket| OwnedFd::from(socket).into()))
        };
        // An upgrade may have moved the file that this daemon was started from.
        let own = Some(self.data.program.clone()).filter(|program| program.exists());
        let mut command = Command::new(own.unwrap_or_else(|| self.paths.link("berthd")));
        let kept = ["HOME", "PATH", IDLE_VARIABLE].into_iter();
        command.args(["--keeper", home.name()]).current_dir("/").env_clear();
        command.envs(kept.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("BERTH_STATE_DIR", &self.paths.state).env("BERTH_POLICY", &self.paths.policy);
        let started = command.stdin(stream(0)?).stdout(stream(1)?).stderr(stream(2)?).spawn();
        let ended = started.and_then(|mut keeper| {
            self.note_door(home, Door::Kept);
            keeper.wait()
        });
        // A client is better turned away than left waiting for a keeper that cannot start.
        if !ended.as_ref().is_ok_and(|status| status.success() || status.code().is_none()) {
            door.iter().for_each(|socket| while socket.accept().is_ok() {});
        }
        ended.and_then(
            |it| if it.success() { Ok(()) } else { Err(io::Error::other(it.to_string())) },
        )
    }
}
