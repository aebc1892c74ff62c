//! Keeping the switchboard and the movers' table in step with the servers of isolated projects.

mod calls;
mod link;
mod publishing;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::{Duration, Instant};

use berth_proto::error::Cannot;
use berth_proto::{Port, Result};

use self::link::Link;
use self::publishing::Published;
use super::Engine;
use crate::domain::isolation::{Board, Lesson, Lines};
use crate::domain::policy::edit::Addition;
use crate::domain::registry::CheckoutId;
use crate::domain::world::World;
use crate::locks::lock;
use crate::observe::clients::Clients;
use crate::observe::looks::Looks;
use crate::switchboard::protocol::Numbers;

/// How often the router looks while it waits for a server that has asked for its port.
const WHILE_UNSETTLED: Duration = Duration::from_millis(100);
/// How often it looks for what no socket shows, such as a removed checkout.
const WHILE_HOLDING: Duration = Duration::from_secs(2);
/// The least time between two looks, so that a switchboard which cannot start is not spun on.
const REST: Duration = Duration::from_millis(20);

pub struct Router {
    /// Held for the whole of one look.
    link: Mutex<Option<Link>>,
    /// How many looks have begun.
    looks: AtomicU64,
    board: Mutex<Board>,
    published: Mutex<Published>,
    /// What the switchboard was last told, for answering its calls.
    lines: Mutex<Lines>,
    clients: Clients,
    /// The switchboard's pid, or 0 while there is none.
    pid: AtomicU32,
    /// Why the switchboard does not answer for some numbers.
    troubles: Mutex<Vec<String>>,
    /// Found at the start, because the file may be replaced while the daemon runs.
    program: PathBuf,
    epoch: Instant,
    wake: SyncSender<()>,
    woken: Mutex<Receiver<()>>,
    /// Requests borrow the engine, but the threads that they start must own it.
    engine: OnceLock<Weak<Engine>>,
}

impl Router {
    pub fn new() -> Result<Self> {
        let (wake, woken) = mpsc::sync_channel(1);
        Ok(Self {
            link: Mutex::default(),
            looks: AtomicU64::new(0),
            board: Mutex::default(),
            published: Mutex::default(),
            lines: Mutex::default(),
            clients: Clients::default(),
            pid: AtomicU32::new(0),
            troubles: Mutex::default(),
            program: std::env::current_exe().cannot("find berthd")?,
            epoch: Instant::now(),
            wake,
            woken: Mutex::new(woken),
            engine: OnceLock::new(),
        })
    }

    pub fn switchboard_pid(&self) -> Option<u32> {
        Some(self.pid.load(Ordering::Relaxed)).filter(|pid| *pid != 0)
    }

    pub fn troubles(&self) -> Vec<String> {
        lock(&self.troubles).clone()
    }

    /// Asks for a look soon, without waiting for it.
    pub fn wake(&self) {
        // A full channel means that one is due already.
        let _ = self.wake.try_send(());
    }

    /// Notes that a checkout's server is about to listen for a number.
    pub fn expect(&self, checkout: CheckoutId, number: Port) {
        lock(&self.board).expect(checkout, number, self.epoch.elapsed());
        self.wake();
    }

    /// Says whether a command has yet to be told that a number of its checkout is at `port`.
    pub fn announce(&self, checkout: CheckoutId, number: Port, command: u64, port: Port) -> bool {
        lock(&self.board).announce((checkout, number), command, port)
    }
}

impl Engine {
    /// Takes over a switchboard that an earlier daemon left, and starts the router's thread.
    pub fn start_router(self: &Arc<Self>) -> Result<()> {
        self.router.engine.get_or_init(|| Arc::downgrade(self));
        *lock(&self.router.link) = self.connect().ok();
        self.reroute();
        let engine = self.clone();
        let route = move || {
            let (woken, mut pause) = (lock(&engine.router.woken), Some(Duration::ZERO));
            loop {
                // Being woken and waiting in vain both lead to a look.
                let _ = woken.recv_timeout(pause.unwrap_or(Duration::MAX));
                if *engine.stopping.borrow() {
                    return;
                }
                pause = engine.reroute();
                std::thread::sleep(REST);
            }
        };
        std::thread::Builder::new()
            .name("router".into())
            .spawn(route)
            .cannot("start the router")?;
        Ok(())
    }

    /// Returns once a look that began after this call has ended. Many callers share one look.
    pub(super) fn catch_up(&self) {
        let begun = self.router.looks.load(Ordering::SeqCst);
        let link = lock(&self.router.link);
        if self.router.looks.load(Ordering::SeqCst) == begun {
            self.reroute_with(link);
        }
    }

    /// Looks at the servers, records what follows from them, and brings the table and the
    /// switchboard in line. Returns how soon to look again, if that is needed without a change.
    pub(super) fn reroute(&self) -> Option<Duration> {
        self.reroute_with(lock(&self.router.link))
    }

    fn reroute_with(&self, mut link: MutexGuard<Option<Link>>) -> Option<Duration> {
        self.router.looks.fetch_add(1, Ordering::SeqCst);
        if link.take_if(|link| link.is_lost()).is_some() {
            self.router.pid.store(0, Ordering::Relaxed);
        }
        let looked = self.look_at_servers().and_then(|is_unsettled| {
            let now = self.router.epoch.elapsed();
            let (lines, trouble) =
                self.publish(|world| lock(&self.router.board).lines(world, now))?;
            Ok((lines, trouble, is_unsettled))
        });
        let (lines, trouble, is_unsettled) = match looked {
            Ok(looked) => looked,
            Err(error) => {
                tracing::debug!("routing: {error}");
                return Some(WHILE_HOLDING);
            }
        };
        let mut troubles = self.hold(&mut link, &lines);
        troubles.extend(trouble);
        *lock(&self.router.lines) = lines;
        *lock(&self.router.troubles) = troubles;
        let is_holding = link.is_some() || !lock(&self.router.board).is_empty();
        is_unsettled.then_some(WHILE_UNSETTLED).or(is_holding.then_some(WHILE_HOLDING))
    }

    pub(super) fn view<T>(&self, answer: impl FnOnce(&World) -> T) -> Result<T> {
        let (policy, registry) = (self.policy.current().policy, self.registry());
        let looks = Looks::default();
        let snapshot = self.snapshot(&policy, &registry, &looks);
        let answer = answer(&World::new(&policy, &registry, &snapshot));
        snapshot.verify().map(|()| answer)
    }

    /// Returns whether to look again soon.
    fn look_at_servers(&self) -> Result<bool> {
        let news =
            self.view(|world| lock(&self.router.board).look(world, self.router.epoch.elapsed()))?;
        if !news.focus.is_empty() {
            let moved = self.maintain(|draft| {
                news.focus.iter().for_each(|(checkout, kind)| draft.set_focus(checkout, *kind));
            });
            moved.unwrap_or_else(|error| tracing::warn!("cannot move the focus: {error}"));
        }
        // The board stays locked, so that no server is promised a port whose move is ending.
        let mut board = lock(&self.router.board);
        let expired = self.view(|world| board.expire(world, self.router.epoch.elapsed()))?;
        if !expired.is_empty() {
            let ended = self.maintain(|draft| draft.end_moves(&expired));
            ended.unwrap_or_else(|error| tracing::warn!("cannot give back ports: {error}"));
        }
        drop(board);
        for lesson in &news.lessons {
            self.learn(lesson).unwrap_or_else(|error| tracing::debug!("{error}"));
        }
        Ok(news.is_unsettled)
    }

    fn learn(&self, Lesson { project, number, role }: &Lesson) -> Result<()> {
        let addition =
            Addition { usual: Some(vec![(*number, role.clone())]), ..Addition::default() };
        self.edit_policy(project, &addition)?;
        tracing::info!("{number} is now the usual {role} port of {project}");
        Ok(())
    }

    /// Makes the switchboard hold these lines, and returns what kept it from doing so.
    fn hold(&self, link: &mut Option<Link>, lines: &Lines) -> Vec<String> {
        let numbers =
            lines.iter().map(|(number, focus)| (number.get(), focus.clone().map(|id| id.0)));
        let numbers: Numbers = numbers.collect();
        let mut tell = || -> std::io::Result<Vec<(u16, String)>> {
            let link = match link {
                None if numbers.is_empty() => return Ok(Vec::new()),
                None => link.insert(self.connect_or_start()?),
                Some(link) => link,
            };
            if link.holding.numbers != numbers || numbers.is_empty() {
                link.hold(numbers.clone())?;
            }
            Ok(link.holding.refusals.clone())
        };
        let refusal =
            |(number, cause)| format!("the switchboard cannot listen on {number}: {cause}");
        match tell() {
            Ok(refusals) => refusals.into_iter().map(refusal).collect(),
            Err(cause) => {
                *link = None;
                let trouble = format!("the switchboard cannot answer for moved ports: {cause}");
                Vec::from_iter((!numbers.is_empty()).then_some(trouble))
            }
        }
    }

    fn connect_or_start(&self) -> std::io::Result<Link> {
        match self.connect() {
            // One that is suspended still holds its numbers, so a second could not have them.
            Err(cause) if cause.kind() != ErrorKind::TimedOut => {
                // An upgrade may have moved the file that this daemon was started from.
                let own = Some(self.router.program.clone()).filter(|it| it.exists());
                let program = own.unwrap_or_else(|| self.paths.link("berthd"));
                link::start(&program, &self.paths).and_then(|()| self.connect())
            }
            connected => connected,
        }
    }

    fn connect(&self) -> std::io::Result<Link> {
        let engine = self.router.engine.get().and_then(Weak::upgrade);
        let engine = engine.ok_or_else(|| std::io::Error::other("the daemon is stopping"))?;
        let link = Link::connect(&self.paths, calls::answerer(engine.clone()), move || {
            engine.router.wake()
        })?;
        self.router.pid.store(link.holding.pid, Ordering::Relaxed);
        Ok(link)
    }
}
