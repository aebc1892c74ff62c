//! Keeping the movers' table and the switchboard in step with the servers of isolated projects.

mod link;
mod look;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use berth_proto::error::Cannot;
use berth_proto::{Port, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use self::look::{Basis, Lookout};
use super::Engine;
use crate::domain::isolation::Board;
use crate::domain::isolation::plan::Lines;
use crate::domain::registry::CheckoutId;
use crate::domain::world::World;
use crate::observe::looks::Looks;
use crate::observe::sockets::Roll;

/// The first and the longest pause between checks for a server that has asked for its port.
const WHILE_EXPECTING: [Duration; 2] = [Duration::from_millis(25), Duration::from_millis(400)];
/// How often the router checks for changes that no socket and no request shows.
const WHILE_HOLDING: Duration = Duration::from_secs(5);
/// The least time between two looks, so that a burst of changes shares one.
const REST: Duration = Duration::from_millis(20);

/// With more checkouts a look costs more, so it waits for the rest of a start's changes.
fn gathering_time(checkouts: usize) -> Duration {
    Duration::from_millis((checkouts as u64 / 4).min(50))
}

pub struct Router {
    /// Held for the whole of one look.
    lookout: Mutex<Lookout>,
    /// How many looks have begun.
    looks: AtomicU64,
    board: Mutex<Board>,
    /// What the switchboard was last told to hold. Requests read it while the board is locked.
    lines: Mutex<Arc<Lines>>,
    /// What the last look went by.
    basis: Mutex<Basis>,
    /// The switchboard's pid, or 0 while there is none.
    pid: AtomicU32,
    /// What kept the last look from doing its work.
    troubles: Mutex<Vec<String>>,
    link_health: Mutex<Arc<link::Shared>>,
    /// Found at the start, because the file may be replaced while the daemon runs.
    program: PathBuf,
    epoch: Instant,
    wake: SyncSender<()>,
    woken: Mutex<Receiver<()>>,
    runtime: OnceLock<Handle>,
}

impl Router {
    pub fn new() -> Result<Self> {
        let (wake, woken) = mpsc::sync_channel(1);
        Ok(Self {
            lookout: Mutex::default(),
            looks: AtomicU64::new(0),
            board: Mutex::default(),
            lines: Mutex::default(),
            basis: Mutex::default(),
            pid: AtomicU32::new(0),
            troubles: Mutex::default(),
            link_health: Mutex::default(),
            program: std::env::current_exe().cannot("find berthd")?,
            epoch: Instant::now(),
            wake,
            woken: Mutex::new(woken),
            runtime: OnceLock::new(),
        })
    }

    pub fn switchboard_pid(&self) -> Option<u32> {
        Some(self.pid.load(Ordering::Relaxed)).filter(|pid| *pid != 0)
    }

    pub fn lines(&self) -> Arc<Lines> {
        self.lines.lock().clone()
    }

    pub fn troubles(&self) -> Vec<String> {
        [self.troubles.lock().clone(), self.link_health.lock().troubles()].concat()
    }

    /// Whether the last look found just these sockets.
    pub fn has_seen(&self, sockets: &Roll) -> bool {
        self.basis.lock().sockets == *sockets
    }

    /// Asks for a look soon, without waiting for it.
    pub fn wake(&self) {
        // A full channel means that one is due already.
        let _ = self.wake.try_send(());
    }

    /// Notes that a checkout's server is about to listen for a number.
    pub fn expect(&self, checkout: CheckoutId, number: Port) {
        self.board.lock().expect(checkout, number, self.epoch.elapsed());
        self.wake();
    }

    /// Says whether a command has yet to be told that a number of its checkout is at `port`.
    pub fn announce(&self, checkout: CheckoutId, number: Port, command: u64, port: Port) -> bool {
        self.board.lock().announce((checkout, number), command, port)
    }
}

impl Engine {
    /// Takes over a switchboard that an earlier daemon left, and starts the router's thread.
    pub fn start_router(self: &Arc<Self>) -> Result<()> {
        self.router.runtime.get_or_init(Handle::current);
        link::retire_others(&self.paths);
        let mut lookout = self.router.lookout.lock();
        self.adopt_switchboard(&mut lookout);
        self.look_out(&mut lookout);
        let engine = self.clone();
        let route = move || {
            let woken = engine.router.woken.lock();
            loop {
                engine.wait_for_change(&woken);
                if *engine.stopping.borrow() {
                    return;
                }
                std::thread::sleep(gathering_time(engine.registry().allotments.count()));
                // The look will see whatever has asked for one in the meantime.
                let _ = woken.try_recv();
                engine.catch_up();
                std::thread::sleep(REST);
            }
        };
        std::thread::Builder::new()
            .name("router".into())
            .spawn(route)
            .cannot("start the router")?;
        Ok(())
    }

    fn wait_for_change(&self, woken: &Receiver<()>) {
        let now = || self.router.epoch.elapsed();
        let due = self.router.board.lock().next_change(self.router.basis.lock().time);
        let [mut pause, longest] = WHILE_EXPECTING;
        loop {
            let is_expecting = self.router.board.lock().is_expecting(now());
            let is_holding =
                self.router.switchboard_pid().is_some() || !self.router.troubles.lock().is_empty();
            let waits = [
                is_expecting.then_some(pause),
                is_holding.then_some(WHILE_HOLDING),
                due.map(|due| due.saturating_sub(now())),
            ];
            let wait = waits.into_iter().flatten().min().unwrap_or(Duration::MAX);
            if woken.recv_timeout(wait).is_ok() || due.is_some_and(|due| due <= now()) {
                return;
            }
            if is_expecting {
                // This wakes the router if a socket has changed.
                self.look();
                pause = longest.min(pause * 2);
            } else if !self.router.troubles.lock().is_empty() || self.has_changed_unseen() {
                return;
            }
        }
    }

    /// Whether the policy was edited, or a checkout in focus removed, since the last look.
    fn has_changed_unseen(&self) -> bool {
        let lost_focus = self.view(look::count_lost_focus);
        let (policy, basis) = (self.policy.latest().policy, self.router.basis.lock());
        !basis.has_policy(&policy) || lost_focus.is_ok_and(|now| now != basis.lost_focus)
    }

    /// Returns once a look that began after this call has ended. Many callers share one look.
    pub(super) fn catch_up(&self) {
        let begun = self.router.looks.load(Ordering::SeqCst);
        let mut lookout = self.router.lookout.lock();
        if self.router.looks.load(Ordering::SeqCst) == begun {
            self.look_out(&mut lookout);
        }
    }

    /// Returns once the table and the plan have every checkout, and where each agent works. It is
    /// for a caller that is about to start programs.
    pub(super) fn publish_checkouts(&self) {
        let (policy, registry) = (self.policy.latest().policy, self.registry());
        if !self.router.basis.lock().has_checkouts_of(&policy, &registry) {
            self.catch_up();
        }
    }

    /// Asks for a look soon, if a request has changed what the last one went by.
    pub(super) fn notice_changes(&self) {
        let (policy, registry) = (self.policy.latest().policy, self.registry());
        if !self.router.basis.lock().is(&policy, &registry) {
            self.router.wake();
        }
    }

    /// Tells the switchboard that this daemon was asked to stop.
    pub fn part_with_switchboard(&self) {
        self.router.lookout.lock().part();
    }

    pub(super) fn view<T>(&self, answer: impl FnOnce(&World) -> T) -> Result<T> {
        let (policy, registry) = (self.policy.current().policy, self.registry());
        let looks = Looks::default();
        let snapshot = self.snapshot(&policy, &registry, &looks);
        let answer = answer(&World::new(&policy, &registry, &snapshot));
        snapshot.verify().map(|()| answer)
    }
}
