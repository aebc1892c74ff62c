//! What container engines have, kept current by their events.

mod api;
pub mod discovery;
mod launchers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_proto::records::Containers;
use berth_proto::{Code, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use self::api::{Connection, Listing};
use self::discovery::Settings;
use self::launchers::Recent;
use super::Host;
use crate::domain::facts::containers::{Container, Inventory, Phase};

/// How often sockets are looked for, and an engine that failed is tried again.
const RETRY: Duration = Duration::from_secs(2);
/// How long a starting daemon waits, so that its first answer can include containers.
const HEAD_START: Duration = Duration::from_millis(150);
/// How long a request waits for an engine to answer a ping, and then again for its list.
const REFRESH_PATIENCE: Duration = Duration::from_secs(1);
/// How long an engine that has stopped is missed. After that it is taken to be switched off.
const MISSED_FOR: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Engines {
    known: Mutex<BTreeMap<PathBuf, Followed>>,
    recent: Mutex<Recent>,
    host: Arc<Host>,
    settled: Notify,
}

/// One engine.
#[derive(Default)]
struct Followed {
    /// Its last answer. It is kept through a silence, for the sake of who started each container.
    inventory: Inventory,
    /// When the last answer was asked for. None until there is one.
    listed: Option<Instant>,
    silence: Option<Silence>,
}

#[derive(Clone, Copy)]
struct Silence {
    since: Instant,
    /// It fails at once, as when it is not running or not for this user. Otherwise it hangs.
    is_closed: bool,
}

pub struct Facts {
    pub inventory: Inventory,
    pub status: Containers,
    pub sockets: Vec<PathBuf>,
    /// The engines that do not answer.
    pub silent: Vec<PathBuf>,
    /// Those of them that hang, or that stopped lately. The rest are simply not in use.
    pub missed: Vec<PathBuf>,
}

impl Followed {
    fn answers(&self) -> bool {
        self.listed.is_some() && self.silence.is_none()
    }

    fn is_missed(&self) -> bool {
        match self.silence {
            Some(Silence { since, is_closed: true }) => {
                self.listed.is_some() && since.elapsed() < MISSED_FOR
            }
            _ => !self.answers(),
        }
    }

    /// The container with this id, if it was up at the last answer.
    fn up(&self, id: &str) -> Option<&Container> {
        let found = self.inventory.containers.iter().find(|it| it.id == id)?;
        (found.phase != Phase::Stopped).then_some(found)
    }
}

impl Engines {
    pub fn facts(&self) -> Facts {
        let known = self.known.lock();
        let sockets = |wanted: fn(&Followed) -> bool| -> Vec<PathBuf> {
            known.iter().filter(|(_, it)| wanted(it)).map(|(socket, _)| socket.clone()).collect()
        };
        let mut inventory = Inventory::default();
        for engine in known.values().filter(|it| it.answers()) {
            inventory.containers.extend_from_slice(&engine.inventory.containers);
            inventory.volumes.extend_from_slice(&engine.inventory.volumes);
            inventory.pods.extend_from_slice(&engine.inventory.pods);
        }
        inventory.bridges.extend(known.values().flat_map(|it| &it.inventory.bridges));
        inventory.bridges.sort();
        // Docker Desktop serves one engine on several sockets.
        inventory.containers.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
        inventory.containers.dedup_by(|a, b| a.id == b.id);
        inventory.volumes.sort();
        inventory.volumes.dedup();
        Facts {
            inventory,
            status: match known.values().any(Followed::answers) {
                true => Containers::Known,
                false if known.is_empty() => Containers::Absent,
                false => Containers::Unavailable,
            },
            sockets: sockets(|_| true),
            silent: sockets(|it| !it.answers()),
            missed: sockets(Followed::is_missed),
        }
    }

    /// Starts following every engine that exists now or later.
    pub async fn start(self: &Arc<Self>, settings: Settings) {
        let engines = self.clone();
        engines.discover(&settings);
        let is_waiting = !self.known.lock().is_empty();
        tokio::spawn(async move {
            loop {
                sleep(RETRY).await;
                engines.discover(&settings);
            }
        });
        if is_waiting {
            // Going on without them is the point of the timeout.
            let _ = timeout(HEAD_START, self.settled.notified()).await;
        }
    }

    /// Asks each engine again, for an answer that must not rest on a late event. An engine that is
    /// known to hang is left to the task that follows it, so only one request waits for it.
    pub async fn refresh(self: &Arc<Self>) {
        let mut asking = JoinSet::new();
        for (socket, engine) in self.known.lock().iter() {
            if engine.silence.is_none_or(|silence| silence.is_closed) {
                asking.spawn(self.clone().refresh_one(socket.clone()));
            }
        }
        asking.join_all().await;
    }

    async fn refresh_one(self: Arc<Self>, socket: PathBuf) {
        let engine = match timeout(REFRESH_PATIENCE, Connection::open(&socket)).await {
            Ok(Ok(engine)) => engine,
            Ok(Err(error)) => return self.fall_silent(&socket, error.code != Code::Timeout),
            Err(_) => return self.fall_silent(&socket, false),
        };
        // A busy engine may need longer than a request can wait, so the listing goes on without it.
        let listing = tokio::spawn(async move {
            if let Err(error) = self.relist(&socket, &engine).await {
                self.fall_silent(&socket, error.code != Code::Timeout);
            }
        });
        let _ = timeout(REFRESH_PATIENCE, listing).await;
    }

    fn discover(self: &Arc<Self>, settings: &Settings) {
        let existing = settings.candidates().into_iter().filter(|socket| socket.exists());
        for socket in existing.filter_map(|socket| socket.canonicalize().ok()) {
            self.known.lock().entry(socket.clone()).or_insert_with(|| {
                tokio::spawn(self.clone().keep_current(socket));
                Followed::default()
            });
        }
    }

    async fn keep_current(self: Arc<Self>, socket: PathBuf) {
        while socket.exists() || self.is(&socket, Followed::is_missed) {
            if let Err(error) = self.follow(&socket).await {
                tracing::debug!("container engine at {}: {error}", socket.display());
                self.fall_silent(&socket, error.code != Code::Timeout);
            }
            sleep(RETRY).await;
        }
        self.known.lock().remove(&socket);
    }

    fn is(&self, socket: &Path, test: impl FnOnce(&Followed) -> bool) -> bool {
        self.known.lock().get(socket).is_some_and(test)
    }

    async fn follow(&self, socket: &Path) -> Result<()> {
        let engine = Connection::open(socket).await?;
        self.relist(socket, &engine).await?;
        let mut events = engine.events().await?;
        // Listing again after subscribing closes the gap between the two.
        self.relist(socket, &engine).await?;
        loop {
            match timeout(RETRY, events.chunk()).await {
                Ok(Ok(Some(chunk))) if String::from_utf8_lossy(&chunk).lines().any(matters) => {
                    self.look_for_launchers().await;
                }
                Ok(Ok(None) | Err(_)) => return self.relist(socket, &engine).await,
                _ if self.is(socket, Followed::answers) => continue,
                // A request found the engine hung, and no event will say that it has recovered.
                _ => {}
            }
            self.relist(socket, &engine).await?;
        }
    }

    async fn look_for_launchers(&self) {
        let host = self.host.clone();
        let sighted = spawn_blocking(move || launchers::look(&host)).await;
        self.recent.lock().add(sighted.unwrap_or_default());
    }

    async fn relist(&self, socket: &Path, engine: &Connection) -> Result<()> {
        let asked = Instant::now();
        let Listing { mut containers, volumes, pods, bridges } = engine.list().await?;
        // Only a start that happens while the daemon watches can be traced to a command. A later
        // `up` may merely be attached to what someone else started.
        let has_started = |container: &Container| {
            container.phase != Phase::Stopped
                && self.is(socket, |it| it.answers() && it.up(&container.id).is_none())
        };
        if containers.iter().any(has_started) {
            self.look_for_launchers().await;
        }
        for container in containers.iter_mut().filter(|it| has_started(it)) {
            container.launchers = self.recent.lock().launchers_of(container);
        }
        let mut known = self.known.lock();
        if let Some(followed) = known.get_mut(socket).filter(|it| it.listed < Some(asked)) {
            for container in containers.iter_mut().filter(|it| it.phase != Phase::Stopped) {
                if let Some(earlier) = followed.up(&container.id) {
                    container.launchers.clone_from(&earlier.launchers);
                }
            }
            let containers = containers.into_iter().map(Arc::new).collect();
            let bridges = bridges.unwrap_or_else(|| followed.inventory.bridges.clone());
            let inventory = Inventory { containers, volumes, pods, bridges };
            *followed = Followed { inventory, listed: Some(asked), silence: None };
        }
        self.settled.notify_one();
        Ok(())
    }

    fn fall_silent(&self, socket: &Path, is_closed: bool) {
        if let Some(followed) = self.known.lock().get_mut(socket) {
            let since = followed.silence.map_or_else(Instant::now, |earlier| earlier.since);
            followed.silence = Some(Silence { since, is_closed });
        }
        self.settled.notify_one();
    }
}

/// Health checks fill the stream with `exec_*` actions, which change nothing. A line that cannot be
/// read, such as half of one, is taken to matter.
fn matters(event: &str) -> bool {
    let event: serde_json::Value = serde_json::from_str(event).unwrap_or_default();
    !event["Action"].as_str().unwrap_or_default().starts_with("exec")
}
