//! Starting a daemon, and waiting for one to come or go.

use std::fs::{File, TryLockError};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use berth_disk::paths::{Paths, private_file};
use berth_proto::error::{Cannot, ErrorBody};
use berth_proto::rail::Evidence;
use berth_proto::records::Variables;
use berth_proto::{Code, Error, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::service::{Manager, ManagerTask, UserService};
use super::{berthd, caller, links, sandbox};
use crate::term::output;

const DEADLINE: Duration = Duration::from_secs(10);
/// How long to wait for a daemon that launchd starts. launchd may delay a start by the plist's
/// `ThrottleInterval`, and `launchctl` returns without waiting for it.
const LAUNCHD_PATIENCE: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(5);

/// The right to start or replace the daemon. Clients take turns, so that several which find no
/// daemon start only one between them.
pub struct Turn {
    _lock: File,
}

pub async fn take_turn(paths: &Paths) -> Result<Turn> {
    if sandbox::is_inside(paths) {
        return Err(sandbox::refuse_to_start());
    }
    let action = format!("use the state directory {}", paths.abbreviate(&paths.state));
    paths.create_state_dir().cannot(&action)?;
    let lock = private_file().write(true).open(paths.state.join("spawn.lock")).cannot(&action)?;
    wait_until(paths, || lock.try_lock().ok()).await?;
    Ok(Turn { _lock: lock })
}

/// Starts a daemon unless one answers. The caller holds the [`Turn`].
pub async fn start(paths: &Paths, evidence: &Evidence, inherit: &Variables) -> Result<()> {
    if settles_as_running(paths).await? {
        return Ok(());
    }
    links::renew(paths);
    let Some(service) = UserService::serving(paths) else {
        return spawn(paths, evidence, inherit).await;
    };
    let asked = service.clone();
    let started = tokio::task::spawn_blocking(move || asked.run(ManagerTask::Start)).await;
    let started = started.cannot("wait for the service manager")?;
    await_or_spawn(&service, started, paths, evidence, inherit).await
}

/// Waits for the service's daemon, if `started` says that the manager agreed to start it. If the
/// manager refused or its daemon does not answer, this starts the daemon directly. That keeps berth
/// working, and finds the real reason if no daemon can start. The caller holds the [`Turn`].
pub async fn await_or_spawn(
    service: &UserService,
    started: Result<()>,
    paths: &Paths,
    evidence: &Evidence,
    inherit: &Variables,
) -> Result<()> {
    let outcome = match started {
        Ok(()) => await_service(service, paths).await,
        refused => refused,
    };
    let Err(error) = outcome else { return Ok(()) };
    output::warn(&format!("{error}; starting berthd without {}", service.manager));
    spawn(paths, evidence, inherit).await
}

/// Waits for the daemon that a service manager has agreed to start.
async fn await_service(service: &UserService, paths: &Paths) -> Result<()> {
    let started = Instant::now();
    while !settles_as_running(paths).await? {
        if service.manager == Manager::Systemd || started.elapsed() > LAUNCHD_PATIENCE {
            let log = service.log(paths);
            return Err(Error::failed(format!("the service's daemon does not answer (see {log})")));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Starts the daemon directly, without systemd or launchd. The caller holds the [`Turn`].
async fn spawn(paths: &Paths, evidence: &Evidence, inherit: &Variables) -> Result<()> {
    let mut command = Command::new(berthd::path()?);
    command.arg("--detach").envs(inherit).stdin(Stdio::null());
    let output = tokio::task::spawn_blocking(move || command.output()).await;
    let output = output.cannot("wait for berthd")?.map_err(berthd::cannot_run)?;
    if output.status.success() {
        return Ok(());
    }
    Err(match serde_json::from_slice(&output.stdout) {
        Ok(ErrorBody { error }) if error.code == Code::NotPermitted => {
            caller::refuse_unlisted(paths, evidence)
        }
        Ok(ErrorBody { error }) => Error {
            code: Code::Unavailable,
            message: format!("the daemon cannot start: {error}"),
            hint: error.hint,
        },
        Err(_) => Error::new(
            Code::Unavailable,
            format!(
                "the daemon cannot start ({}): {}",
                output.status,
                String::from_utf8_lossy(&output.stderr).trim()
            ),
        ),
    })
}

/// Whether a daemon accepts connections. If one is starting, stopping or replacing a deleted
/// socket, this waits for it to finish.
pub async fn settles_as_running(paths: &Paths) -> Result<bool> {
    let address = paths.socket_address().cannot("shorten the socket's path")?;
    wait_until(paths, || match UnixStream::connect(&address.path) {
        Ok(_) => Some(true),
        Err(_) => living_daemon(paths).is_none().then_some(false),
    })
    .await
}

pub async fn wait_for_exit(paths: &Paths, pid: u32) -> Result<()> {
    wait_until(paths, || (living_daemon(paths) != Some(pid)).then_some(())).await
}

async fn wait_until<T>(paths: &Paths, mut done: impl FnMut() -> Option<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(outcome) = done() {
            return Ok(outcome);
        }
        if started.elapsed() > DEADLINE {
            return Err(unresponsive(paths, DEADLINE));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// The pid of the daemon that holds the lock, or 0 if the daemon has not yet written its pid.
pub fn living_daemon(paths: &Paths) -> Option<u32> {
    let lock = File::open(paths.daemon_lock()).ok()?;
    let Err(TryLockError::WouldBlock) = lock.try_lock_shared() else { return None };
    Some(std::io::read_to_string(lock).ok().and_then(|pid| pid.trim().parse().ok()).unwrap_or(0))
}

/// Lets a suspended daemon go on, which does nothing to one that is running.
pub fn resume(paths: &Paths) {
    let Some(Ok(pid @ 1..)) = living_daemon(paths).map(i32::try_from) else { return };
    // The pid of a daemon in another namespace may be that of any process in this one.
    let is_berthd =
        std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"berthd\n");
    if is_berthd || cfg!(target_os = "macos") {
        // If this fails, the request that follows times out and says so.
        let _ = kill(Pid::from_raw(pid), Signal::SIGCONT);
    }
}

/// The release of the `berthd` that would be started.
pub fn installed_version(paths: &Paths) -> Option<String> {
    let service = UserService::serving(paths);
    let lasting = service.and_then(|service| service.program()).filter(|path| path.is_file());
    berthd::version_of(&lasting.or_else(|| berthd::path().ok())?)
}

pub fn unresponsive(paths: &Paths, waited: Duration) -> Error {
    let error = Error::new(
        Code::Timeout,
        format!("timed out: the daemon did not answer within {waited:?}"),
    );
    match living_daemon(paths) {
        Some(pid @ 1..) => error
            .hint(format!("If berthd (pid {pid}) is suspended, `kill -CONT {pid}` resumes it.")),
        _ => error.hint("`berth doctor` looks for the cause."),
    }
}
