//! What container engines publish, kept current off the request path.

mod api;
pub mod discovery;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use berth_proto::Result;
use berth_proto::records::Containers;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::api::Connection;
use self::discovery::Settings;
use crate::domain::facts::Container;

/// How often sockets are looked for, and an engine that failed is tried again.
const RETRY: Duration = Duration::from_secs(2);
/// How long a starting daemon waits, so that its first answer can include containers.
const HEAD_START: Duration = Duration::from_millis(150);
const REFRESH_PATIENCE: Duration = Duration::from_secs(2);
/// Health checks fill the event stream with `exec_*` actions, which change no port.
const IGNORED_ACTIONS: [&str; 2] = ["exec_", "health_status"];

/// The engines whose sockets exist. None for one that has not answered.
type Known = BTreeMap<PathBuf, Option<Vec<Arc<Container>>>>;

#[derive(Default)]
pub struct Engines {
    known: Mutex<Known>,
    settled: Notify,
}

pub struct Facts {
    pub containers: Vec<Arc<Container>>,
    pub status: Containers,
    pub sockets: Vec<PathBuf>,
    pub silent: Vec<PathBuf>,
}

impl Engines {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn facts(&self) -> Facts {
        let known = self.known();
        let silent = known.iter().filter(|(_, list)| list.is_none());
        let mut containers: Vec<_> = known.values().flatten().flatten().cloned().collect();
        // Docker Desktop serves one engine on several sockets.
        containers.sort_by(|a, b| a.name.cmp(&b.name));
        containers.dedup();
        Facts {
            containers,
            status: match known.values().any(Option::is_some) {
                true => Containers::Known,
                false if known.is_empty() => Containers::Absent,
                false => Containers::Unavailable,
            },
            sockets: known.keys().cloned().collect(),
            silent: silent.map(|(socket, _)| socket.clone()).collect(),
        }
    }

    /// Starts following every engine that exists now or later.
    pub async fn start(self: &Arc<Self>, settings: Settings) {
        let engines = self.clone();
        engines.discover(&settings);
        let is_waiting = !self.known().is_empty();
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

    /// Asks each engine again, for a decision that must not rest on a late event.
    pub async fn refresh(&self) {
        for socket in self.facts().sockets {
            let list = async { Connection::open(&socket).await?.list().await };
            if let Ok(Ok(containers)) = timeout(REFRESH_PATIENCE, list).await {
                self.update(&socket, Some(containers));
            }
        }
    }

    fn discover(self: &Arc<Self>, settings: &Settings) {
        let existing = settings.candidates().into_iter().filter(|socket| socket.exists());
        for socket in existing.filter_map(|socket| socket.canonicalize().ok()) {
            let mut known = self.known();
            if !known.contains_key(&socket) {
                known.insert(socket.clone(), None);
                tokio::spawn(self.clone().keep_current(socket));
            }
        }
    }

    async fn keep_current(self: Arc<Self>, socket: PathBuf) {
        while socket.exists() {
            if let Err(error) = self.follow(&socket).await {
                tracing::debug!("container engine at {}: {error}", socket.display());
                self.update(&socket, None);
            }
            sleep(RETRY).await;
        }
        self.known().remove(&socket);
    }

    async fn follow(&self, socket: &Path) -> Result<()> {
        let engine = Connection::open(socket).await?;
        self.update(socket, Some(engine.list().await?));
        let mut events = engine.events().await?;
        loop {
            // Listing again after subscribing closes the gap between the two.
            self.update(socket, Some(engine.list().await?));
            loop {
                let Ok(Some(chunk)) = events.chunk().await else {
                    self.update(socket, Some(engine.list().await?));
                    return Ok(());
                };
                if String::from_utf8_lossy(&chunk).lines().any(may_change_ports) {
                    break;
                }
            }
        }
    }

    fn update(&self, socket: &Path, containers: Option<Vec<Arc<Container>>>) {
        if let Some(known) = self.known().get_mut(socket) {
            *known = containers;
        }
        self.settled.notify_one();
    }
}

/// A line that cannot be read, such as half of one, is taken to matter.
fn may_change_ports(event: &str) -> bool {
    let event: serde_json::Value = serde_json::from_str(event).unwrap_or_default();
    let action = event["Action"].as_str().unwrap_or_default();
    !IGNORED_ACTIONS.iter().any(|ignored| action.starts_with(ignored))
}
