//! `berthd --switchboard`: the process that listens on moved numbers, for browsers and for
//! programs that have no mover.
//!
//! The daemon gives it a plan, and it routes each connection by that plan without asking. So it
//! goes on working while the daemon is slow, suspended or dead.

mod arrival;
mod calls;
mod control;
mod http;
mod lines;
mod page;
pub mod protocol;
mod reception;
mod relay;
mod servers;
mod shares;

use std::cell::{Cell, RefCell};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::error::Cannot;
use nix::sys::socket::{Backlog, listen};
use tokio::net::UnixListener;
use tokio::sync::{mpsc, watch};

use self::protocol::Report;
use self::reception::Reception;
use self::servers::Servers;
use self::shares::Shares;
use crate::domain::isolation::plan::Plan;
use crate::observe::Host;

/// How long a connection waits for a fresher plan. A daemon restarts well within it.
const DOUBT_PATIENCE: Duration = Duration::from_secs(3);

/// What the switchboard's tasks share. They all run on one thread.
struct Exchange {
    /// Each connection has a receiver, which also counts them.
    plan: watch::Sender<Arc<Plan>>,
    reception: Reception,
    servers: Servers,
    shares: Shares,
    /// The way to the daemon, while one is connected.
    daemon: RefCell<Option<mpsc::UnboundedSender<Report>>>,
    /// The numbers of the last doubt, of the last that the daemon was late for, and of the last
    /// that it has settled.
    doubted: Cell<u64>,
    unanswered: Cell<u64>,
    settled: watch::Sender<u64>,
}

/// Runs until it holds no number and no connection. Its stdin is the socket that daemons
/// connect to.
pub fn run(paths: &Paths) -> Result<()> {
    nix::unistd::setsid().cannot("leave the daemon's session")?;
    let control = std::io::stdin().as_fd().try_clone_to_owned().cannot("use the control socket")?;
    // Whoever connects is told which process listened last, even while this one is suspended.
    listen(&control, Backlog::MAXCONN).cannot("use the control socket")?;
    let control = std::os::unix::net::UnixListener::from(control);
    control.set_nonblocking(true).cannot("use the control socket")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.cannot("start the async runtime")?;
    let host = Arc::new(Host::default());
    let exchange = Rc::new(Exchange {
        plan: watch::Sender::default(),
        reception: Reception::open(host.clone()).cannot("start a thread")?,
        servers: Servers::new(host),
        shares: Shares::of_this_process(),
        daemon: RefCell::default(),
        doubted: Cell::new(0),
        unanswered: Cell::new(0),
        settled: watch::Sender::new(0),
    });
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let control = UnixListener::from_std(control).cannot("use the control socket")?;
        control::serve(exchange, control, paths).await;
        Ok(())
    })
}

impl Exchange {
    fn plan(&self) -> Arc<Plan> {
        self.plan.borrow().clone()
    }

    fn tell(&self, report: Report) {
        // A daemon that has gone is told of an open doubt when the next one connects.
        let _ = self.daemon.borrow().as_ref().map(|daemon| daemon.send(report));
    }

    /// Waits until the daemon has looked at the machine again. Says whether it did so in time.
    async fn refresh(&self) -> bool {
        // A daemon that has let one doubt go unanswered is not waited for again until it answers.
        if self.unanswered.get() > *self.settled.borrow() {
            return false;
        }
        let doubt = self.doubted.get() + 1;
        self.doubted.set(doubt);
        self.tell(Report::Doubt(doubt));
        let mut settled = self.settled.subscribe();
        let wait = tokio::time::timeout(DOUBT_PATIENCE, settled.wait_for(|it| *it >= doubt)).await;
        wait.inspect_err(|_| self.unanswered.set(doubt)).is_ok()
    }
}
