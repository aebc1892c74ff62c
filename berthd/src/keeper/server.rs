//! Starting and stopping a private server.
//!
//! A server outlives a keeper that is killed, and the next keeper carries on with it.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use berth_disk::paths::private_file;
use berth_proto::text::shorten;
use nix::sys::signal::Signal;
use parking_lot::Mutex;

use super::Trouble;
use crate::domain::data::engine_named;
use crate::domain::registry::ProcessId;
use crate::observe::Host;
use crate::observe::copies::Home;
use crate::observe::platform::Platform;

/// The file, in the server's directory, that holds its pid.
pub const PID: &str = "pid";
const LOG: &str = "server.log";
/// Recovery after a crash may take this long, and so may the last checkpoint.
const PATIENCE: Duration = Duration::from_mins(2);
/// The workers of a server that was killed keep its data locked until they notice.
const WORKERS_NOTICE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(5);

pub struct Server {
    home: Home,
    host: Host,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    child: Option<Child>,
    /// Set once it has finished starting.
    process: Option<ProcessId>,
}

impl Server {
    pub fn new(home: Home) -> Self {
        Self { home, host: Host::default(), state: Mutex::default() }
    }

    pub(super) fn dial(
        &self,
        command: impl Fn() -> Result<Command, Trouble>,
        is_ready: impl Fn(UnixStream) -> bool,
    ) -> Result<UnixStream, Trouble> {
        let mut state = self.state.lock();
        if state.process.is_some()
            && let Ok(connection) = self.home.dial_server()
        {
            return Ok(connection);
        }
        state.process = None;
        let had_crashed = self.home.server_directory().join(PID).exists();
        let began = Instant::now();
        let mut has_started = false;
        while began.elapsed() < PATIENCE {
            state.reap();
            match self.home.dial_server().map(&is_ready) {
                Ok(true) => {
                    state.process = state.process.or_else(|| self.answering());
                    return Ok(self.home.dial_server()?);
                }
                Err(_) if state.child.is_none() => {
                    if has_started && !(had_crashed && began.elapsed() < WORKERS_NOTICE) {
                        return Err(self.why_it_ended());
                    }
                    std::thread::sleep(if has_started { 40 * PAUSE } else { Duration::ZERO });
                    (state.child, has_started) = (Some(self.start(command()?)?), true);
                }
                _ => std::thread::sleep(PAUSE),
            }
        }
        Err(Trouble::Passing("the private server is still starting".into()))
    }

    fn start(&self, mut command: Command) -> std::io::Result<Child> {
        let log = private_file().append(true).open(self.home.directory().join(LOG))?;
        log.set_len(0)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()
    }

    fn why_it_ended(&self) -> Trouble {
        let log = self.home.directory().join(LOG);
        let text = File::open(&log).and_then(std::io::read_to_string).unwrap_or_default();
        let fatal =
            text.lines().find_map(|line| line.split_once("FATAL:").or(line.split_once("PANIC:")));
        let last = text.lines().rfind(|line| !line.trim().is_empty());
        let said = fatal.map(|(_, rest)| rest).or(last).unwrap_or("it said nothing");
        let cause = if is_full(&self.home.directory()) { "the disk is full" } else { said.trim() };
        Trouble::Lasting(format!("the private server did not start: {}", shorten(cause, 200)))
    }

    /// The process behind the server's socket. A pid file alone may be from before a reboot.
    fn answering(&self) -> Option<ProcessId> {
        self.home.dial_server().ok()?;
        let pid = fs::read_to_string(self.home.server_directory().join(PID)).ok()?;
        let process = self.host.process(pid.trim().parse().ok()?)?;
        let is_here =
            |it: &Path| self.home.directory().canonicalize().is_ok_and(|home| it.starts_with(home));
        // A container may share this directory, and has pids of its own.
        let is_its = self.host.directory(process.id.pid).is_some_and(|it| is_here(&it.path));
        (is_its && engine_named(&process.name).is_some()).then_some(process.id)
    }

    /// Collects a server that has ended, so that its pid does not look alive to the next one.
    pub fn reap(&self) {
        self.state.try_lock().iter_mut().for_each(|state| state.reap());
    }

    /// Stops the server cleanly, if it runs, and waits until it has ended.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.reap();
        let child = state.child.as_ref().and_then(|child| self.host.process(child.id()));
        let known = state.process.take().filter(|process| self.host.is_running(*process));
        let process = child.map(|it| it.id).or(known).or_else(|| self.answering());
        let Some(process) = process else { return };
        let _ = self.host.signal(process, Signal::SIGINT);
        let began = Instant::now();
        while self.host.is_running(process) && began.elapsed() < PATIENCE {
            // Redis refuses to stop while it cannot write, and nobody wants this data any more.
            if self.home.is_discarded() && began.elapsed() > WORKERS_NOTICE {
                let _ = self.host.signal(process, Signal::SIGKILL);
            }
            std::thread::sleep(PAUSE);
        }
        state.reap();
    }
}

impl State {
    fn reap(&mut self) {
        if self.child.take_if(|child| !matches!(child.try_wait(), Ok(None))).is_some() {
            self.process = None;
        }
    }
}

/// How many bytes this user may still write on the disk of `directory`.
pub(super) fn free_bytes(directory: &Path) -> Option<u64> {
    let disk = nix::sys::statvfs::statvfs(directory).ok()?;
    #[allow(clippy::useless_conversion, reason = "macOS counts blocks in 32 bits")]
    Some(u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size()))
}

pub(super) fn is_full(directory: &Path) -> bool {
    free_bytes(directory).is_some_and(|free| free < 1 << 20)
}
