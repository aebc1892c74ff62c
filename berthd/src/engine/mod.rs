//! The sole writer. It gathers facts, lets the domain decide, commits, and only then tells.

mod branches;
mod call;
mod change;
mod checkout;
mod data;
mod feed;
mod free;
mod handlers;
mod logs;
mod overrides;
mod router;
mod settle;
mod watcher;

use std::sync::Arc;

use berth_disk::paths::Paths;
use berth_proto::Result;
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

pub use self::call::{Call, Viewer};
use self::feed::Feed;
pub use self::handlers::Handle;
use self::router::Router;
use self::watcher::Watcher;
use crate::domain::policy::Policy;
use crate::domain::registry::Registry;
use crate::observe::containers::Engines;
use crate::observe::looks::Looks;
use crate::observe::platform::Platform;
use crate::observe::scanner::Scanner;
use crate::observe::snapshot::Snapshot;
use crate::store::Store;
use crate::store::policy_file::PolicyFile;

pub struct Engine {
    pub paths: Paths,
    pub scanner: Scanner,
    pub policy: PolicyFile,
    pub containers: Arc<Engines>,
    pub feed: Feed,
    /// Held to commit. No user's path is looked at meanwhile.
    store: Mutex<Store>,
    /// The last committed registry, for readers, who never wait for a write.
    committed: Mutex<Registry>,
    watcher: Mutex<Watcher>,
    /// Ends the watcher's rest when the first subscriber comes.
    subscribed: Condvar,
    router: Router,
    data: data::Data,
    /// What the user should hear about the store.
    notice: Option<String>,
    started: Timestamp,
    activated: bool,
    stopping: watch::Sender<bool>,
}

impl Engine {
    pub fn open(paths: Paths, activated: bool) -> Result<Self> {
        let scanner = Scanner::default();
        let (store, notice) = Store::open(&paths.state)?;
        notice.iter().for_each(|notice| tracing::error!("{notice}"));
        Ok(Self {
            policy: PolicyFile::new(&paths, scanner.host.system())?,
            containers: Arc::default(),
            feed: Feed::new(&paths),
            committed: Mutex::new(store.registry().clone()),
            store: Mutex::new(store),
            watcher: Mutex::default(),
            subscribed: Condvar::new(),
            router: Router::new()?,
            data: data::Data::new()?,
            started: berth_proto::now(),
            stopping: watch::Sender::new(false),
            paths,
            scanner,
            notice,
            activated,
        })
    }

    pub fn registry(&self) -> Registry {
        self.committed.lock().clone()
    }

    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }

    /// Resolves once the daemon is to stop.
    pub fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.stopping.subscribe();
        async move { drop(stopping.wait_for(|stopping| *stopping).await) }
    }

    /// Waits for a write in progress, and lets no other begin.
    pub fn finish(&self) {
        let mut store = self.store.lock();
        store.sync().unwrap_or_else(|error| tracing::warn!("{error}"));
        std::mem::forget(store);
    }

    fn snapshot<'a>(
        &'a self,
        policy: &Arc<Policy>,
        registry: &Registry,
        looks: &'a Looks,
    ) -> Snapshot<'a> {
        Snapshot::new(
            &self.scanner,
            &self.paths,
            looks,
            policy.clone(),
            registry.clone(),
            self.containers.facts().inventory,
            self.router.switchboard_pid(),
        )
        .with_lines(self.router.lines())
        .with_copies(self.data.copies())
    }
}
