//! The daemon's connection to the switchboard, which it starts when there is none.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_disk::paths::Paths;
use berth_proto::Port;
use berth_proto::text::count;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::domain::isolation::plan::Plan;
use crate::observe::Host;
use crate::observe::platform::Platform;
use crate::switchboard::protocol::{self, Order, Report, SOCKET_PREFIX, socket_name};

/// A switchboard that takes longer than this to follow a plan is not waited for again until it has.
const PATIENCE: Duration = Duration::from_secs(2);
/// For how long `check` says that a checkout ran out of connections.
const CROWDING_REMEMBERED: Duration = Duration::from_mins(10);

pub struct Link {
    pub pid: Option<u32>,
    stream: UnixStream,
    shared: Arc<Shared>,
    /// The last plan that was sent.
    plan: Option<Arc<Plan>>,
}

/// What the link and its two threads share.
#[derive(Default)]
pub struct Shared(Mutex<State>, Condvar);

#[derive(Default)]
struct State {
    /// The lines that wait to be written. A thread does that, since the reader may be suspended.
    unsent_plan: Option<Vec<u8>>,
    unsent: Vec<u8>,
    /// The serials of the last plan that was sent, and of the last that is followed.
    sent: u64,
    followed: u64,
    doubt: Option<u64>,
    refusals: Vec<(Port, String)>,
    crowding: Option<(Instant, String)>,
    is_late: bool,
    is_lost: bool,
}

impl Shared {
    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.0.lock());
        self.1.notify_all();
    }

    fn wait_while(
        &self,
        longest: Duration,
        is_early: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let mut state = self.0.lock();
        self.1.wait_while_for(&mut state, |it| !it.is_lost && is_early(it), longest);
        state
    }
}

impl Link {
    /// Connects to the switchboard that is running. `wake` is called when it has a doubt or is
    /// lost.
    pub fn connect(
        paths: &Paths,
        host: &Host,
        wake: impl Fn() + Send + 'static,
    ) -> io::Result<Self> {
        let stream = UnixStream::connect(&paths.address_of(&socket_name())?.path)?;
        let pid = host.credentials(stream.as_fd())?.pid;
        let link = Self { pid, stream, shared: Arc::default(), plan: None };
        let thread = || std::thread::Builder::new().name("switchboard".into());
        let (reports, shared) = (BufReader::new(link.stream.try_clone()?), link.shared.clone());
        thread().spawn(move || read(reports, &shared, wake))?;
        let (orders, shared) = (link.stream.try_clone()?, link.shared.clone());
        thread().spawn(move || write(orders, &shared))?;
        Ok(link)
    }

    pub fn is_lost(&self) -> bool {
        self.shared.0.lock().is_lost
    }

    /// The switchboard's latest doubt, which the next plan will settle.
    pub fn take_doubt(&self) -> Option<u64> {
        self.shared.0.lock().doubt.take()
    }

    /// Returns once the switchboard follows this plan, unless it is late.
    pub fn follow(&mut self, plan: Arc<Plan>, settled: Option<u64>) {
        if self.plan.as_ref() != Some(&plan) {
            let serial = self.shared.0.lock().sent + 1;
            let line = protocol::line(&Order::Follow { serial, plan: plan.clone() });
            self.shared.change(|it| (it.sent, it.unsent_plan) = (serial, Some(line)));
            self.plan = Some(plan);
        }
        settled.into_iter().for_each(|doubt| self.send(&Order::Fresh(doubt)));
        let mut state = self.shared.wait_while(PATIENCE, |it| it.followed < it.sent && !it.is_late);
        state.is_late = state.followed < state.sent;
    }

    fn send(&self, order: &Order) {
        self.shared.change(|it| it.unsent.extend(protocol::line(order)));
    }

    /// Tells the switchboard not to start the daemon again.
    pub fn part(&self) {
        self.send(&Order::Farewell);
        drop(self.shared.wait_while(PATIENCE, |it| !it.unsent.is_empty() && !it.is_late));
    }

    pub fn health(&self) -> Arc<Shared> {
        self.shared.clone()
    }
}

impl Shared {
    /// Why the switchboard does not answer for some numbers or callers.
    pub fn troubles(&self) -> Vec<String> {
        let state = self.0.lock();
        let refusal = |(number, cause): &_| {
            format!(
                "browsers reach no checkout on {number}, because berth cannot listen there: {cause}"
            )
        };
        let late = state
            .is_late
            .then(|| "berth's process for browsers does not answer, and may be suspended".into());
        let crowding =
            state.crowding.clone().filter(|(when, _)| when.elapsed() < CROWDING_REMEMBERED);
        state
            .refusals
            .iter()
            .map(refusal)
            .chain(late)
            .chain(crowding.map(|(_, text)| text))
            .collect()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // This ends the link's threads, and frees the switchboard for the next link.
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

fn read(reports: impl BufRead, shared: &Shared, wake: impl Fn()) {
    for report in
        reports.lines().map_while(Result::ok).filter_map(|it| serde_json::from_str(&it).ok())
    {
        match report {
            Report::Following { serial, refusals } => shared.change(|it| {
                (it.followed, it.refusals) = (serial, refusals);
                it.is_late &= serial < it.sent;
            }),
            Report::Doubt(doubt) => {
                shared.change(|it| it.doubt = Some(doubt));
                wake();
            }
            Report::Crowded { checkout, open } => {
                let text = format!(
                    "{checkout} had {} open through berth, which is its share of the limit on open \
                     files, so further ones were reset; its real ports have no such limit",
                    count(open, "connection")
                );
                shared.change(|it| it.crowding = Some((Instant::now(), text)));
            }
        }
    }
    shared.change(|it| it.is_lost = true);
    wake();
}

fn write(mut orders: UnixStream, shared: &Shared) {
    loop {
        let mut state =
            shared.wait_while(Duration::MAX, |it| it.unsent_plan.is_none() && it.unsent.is_empty());
        // A plan goes first, since the lines after it speak of it.
        let (plan, others) = (state.unsent_plan.take().unwrap_or_default(), state.unsent.clone());
        let is_lost = state.is_lost;
        drop(state);
        if is_lost || orders.write_all(&[plan, others.clone()].concat()).is_err() {
            return;
        }
        shared.change(|it| drop(it.unsent.drain(..others.len())));
    }
}

/// Makes the switchboards of other releases let their numbers go.
pub fn retire_others(paths: &Paths) {
    for entry in std::fs::read_dir(&paths.state).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(SOCKET_PREFIX) && name != socket_name() {
            // One that stays gives up by itself, half a minute later.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Starts a switchboard, and returns its pid. Its socket is bound here, so it can be connected to
/// at once. It gets the daemon's environment, with which it will start the next daemon.
pub fn start(program: &Path, paths: &Paths) -> io::Result<u32> {
    match std::fs::remove_file(paths.state.join(socket_name())) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
        _ => {}
    }
    let control = UnixListener::bind(&paths.address_of(&socket_name())?.path)?;
    let mut child = Command::new(program)
        .arg("--switchboard")
        .env("BERTH_STATE_DIR", &paths.state)
        .env("BERTH_POLICY", &paths.policy)
        .current_dir("/")
        .stdin(OwnedFd::from(control))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let pid = child.id();
    std::thread::Builder::new().name("reaper".into()).spawn(move || child.wait()).map(|_| pid)
}
