//! The daemon's life: from taking the lock to a clean stop.

pub mod detach;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod logging;
mod socket;
mod state_dir;

use std::os::unix::net::UnixListener;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use berth_disk::paths::Paths;
use berth_proto::error::Cannot;
use berth_proto::{Result, wire};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode as Umask, umask};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::socket::Socket;
use self::state_dir::Lock;
use crate::api::Server;
use crate::engine::Engine;
use crate::observe::containers::discovery::Settings;
use crate::store;

/// How many requests may be scanning, syncing or waiting for a stalled path before the socket has
/// to wait.
const WORKER_THREADS: usize = 64;
const WANTED_DESCRIPTORS: u64 = 8192;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Foreground,
    /// Started by `--detach`, which waits on stdout to hear how starting went.
    Detached,
}

pub fn run(paths: Paths, mode: Mode) -> Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    heap::keep_small();
    // This edits the environment, so it comes before any thread.
    let activated = listenfd::ListenFd::from_env().take_unix_listener(0);
    let activated = activated.cannot("use the service manager's socket")?;
    if mode == Mode::Detached {
        nix::unistd::setsid().cannot("leave the caller's terminal")?;
    }
    umask(Umask::S_IRWXG | Umask::S_IRWXO);
    raise_descriptor_limit();
    store::check_format(&paths.state)?;
    let lock = Lock::take(&paths)?;
    logging::start(&paths, mode);

    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        runtime.enable_all().worker_threads(1).max_blocking_threads(WORKER_THREADS).build();
    let runtime = runtime.cannot("start the async runtime")?;
    // As a task, it accepts on the thread that goes on to serve.
    let serving = runtime.spawn(serve(paths, mode, lock, activated));
    let served = runtime.block_on(serving).cannot("go on serving").flatten();
    runtime.shutdown_background();
    served.inspect_err(|error| tracing::error!("{error}"))
}

async fn serve(
    paths: Paths,
    mode: Mode,
    lock: Lock,
    activated: Option<UnixListener>,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).cannot("handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).cannot("handle SIGINT")?;
    let engine = Arc::new(Engine::open(paths.clone(), activated.is_some())?);
    engine.containers.start(Settings::from_env(paths.home.as_deref())).await;
    tokio::task::block_in_place(|| engine.open_copies());
    tokio::task::block_in_place(|| engine.start_router())?;
    let mut socket =
        activated.map_or_else(|| Socket::bind(&paths), |it| Socket::adopt(it, &paths))?;
    let server = Server::new(engine.clone());
    let lock = Arc::new(lock);
    let (watched, resting, held) = (engine.clone(), engine.clone(), lock.clone());
    // Another daemon may by now own a new directory at the same path.
    let mut ticks = watch(
        move || {
            if held.is_in_place() {
                watched.tick()
            }
        },
        move || resting.rest(),
    )?;

    tracing::info!("berthd {} listens on {}", wire::version(), paths.socket().display());
    // Without a service manager there is nobody to tell.
    let _ = sd_notify::notify(false, &[NotifyState::Ready]);
    if mode == Mode::Detached {
        detach::report_ready()?;
    }
    let why = loop {
        tokio::select! {
            connection = socket.accept() => server.serve(connection),
            Some(()) = ticks.recv() => {
                if !lock.is_in_place() {
                    break "its state directory was deleted";
                }
                socket.restore(&paths);
            }
            () = engine.stopping() => break "it was asked to",
            _ = terminate.recv() => break "SIGTERM",
            _ = interrupt.recv() => break "SIGINT",
        }
    };
    tracing::info!("stopping: {why}");
    socket.close();
    engine.stop();
    server.drain().await;
    if lock.is_in_place() {
        engine.part_with_switchboard();
        engine.finish();
    }
    Ok(())
}

/// Starts the thread that watches the machine. Each of its ticks is passed on.
fn watch(
    tick: impl Fn() + Send + 'static,
    rest: impl Fn() + Send + 'static,
) -> Result<mpsc::Receiver<()>> {
    let (sender, ticks) = mpsc::channel(1);
    let watch = move || {
        while !sender.is_closed() {
            // A panic is logged, and the next tick starts afresh.
            let _ = catch_unwind(AssertUnwindSafe(&tick));
            let _ = sender.try_send(());
            rest();
        }
    };
    std::thread::Builder::new().name("watcher".into()).spawn(watch).cannot("start the watcher")?;
    Ok(ticks)
}

/// macOS starts a process with 256, which idle editors could use up.
fn raise_descriptor_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(WANTED_DESCRIPTORS.min(hard)), hard);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watcher_goes_on_after_a_panic() {
        let mut ticks =
            watch(|| std::panic::resume_unwind(Box::new(())), std::thread::yield_now).unwrap();
        assert_eq!([ticks.blocking_recv(), ticks.blocking_recv()], [Some(()); 2]);
    }
}
