//! One request's way into the engine: to read, or to change something.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use berth_proto::Result;
use berth_proto::error::Cannot;
use jiff::SignedDuration;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::change::Change;
use super::{Engine, lock};
use crate::domain::draft::Draft;
use crate::domain::facts::Lineage;
use crate::domain::identity::Caller;
use crate::domain::registry::{CheckoutId, Owner, Registry, Site};
use crate::domain::seats::Need;
use crate::domain::world::World;
use crate::observe::checkouts::{self, Marking};
use crate::store::Store;
use crate::store::policy_file::Loaded;
use crate::store::receipts::Receipt;

/// For how long every answer carries the news of a damaged store. The report always does.
const NOTICE_TIME: SignedDuration = SignedDuration::from_mins(10);

pub struct Call<'a> {
    pub(super) engine: &'a Engine,
    pub(super) caller: Caller,
    pub(super) lineage: Lineage,
    pub(super) loaded: Loaded,
    pub(super) registry: Registry,
    /// Identifies the request, if it has an id.
    digest: Option<String>,
    warnings: RefCell<Vec<String>>,
}

/// Callers with equal viewers get equal reports.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Viewer(Owner, Option<CheckoutId>);

impl<'a> Call<'a> {
    pub fn new(
        engine: &'a Engine,
        (loaded, registry): (Loaded, Registry),
        (owner, lineage): (Owner, Lineage),
        directory: Option<PathBuf>,
        digest: Option<String>,
    ) -> Self {
        let locate =
            |it: &Path| checkouts::locate(it, &loaded.policy, &registry, Marking::ReadOnly);
        let caller = Caller {
            owner,
            process: lineage.0.first().map(|process| process.id),
            site: directory.as_deref().filter(|it| it.is_dir()).and_then(locate),
            directory,
        };
        Self { engine, caller, lineage, loaded, registry, digest, warnings: RefCell::default() }
    }

    pub fn viewer(&self) -> Viewer {
        let checkout = self.caller.site.as_ref().filter(|_| !self.caller.is_human());
        Viewer(self.caller.owner.clone(), checkout.map(|site| site.id.clone()))
    }

    pub fn directory(&self) -> Option<&Path> {
        self.caller.directory.as_deref()
    }

    /// What to tell the caller beside the reply.
    pub fn into_warnings(self) -> Vec<String> {
        let is_news = berth_proto::now().duration_since(self.engine.started) < NOTICE_TIME;
        let notice = self.engine.notice.clone().filter(|_| is_news);
        let policy = self.policy_warnings();
        notice.into_iter().chain(policy).chain(self.warnings.into_inner()).collect()
    }

    /// What is wrong with the store, the policy or the switchboard, however long ago it happened.
    pub(super) fn standing_warnings(&self) -> Vec<String> {
        let notice = self.engine.notice.iter().cloned();
        notice.chain(self.policy_warnings()).chain(self.engine.router.troubles()).collect()
    }

    fn policy_warnings(&self) -> Vec<String> {
        let path = || self.engine.paths.abbreviate(&self.engine.paths.policy);
        match &self.loaded.broken {
            Some(why) => vec![format!("{why}; answering from the last good policy")],
            None => {
                self.loaded.policy.warnings.iter().map(|it| format!("{}: {it}", path())).collect()
            }
        }
    }

    pub(super) fn warn(&self, warning: String) {
        self.warnings.borrow_mut().push(warning);
    }

    /// Brings the facts about containers up to date, since an engine's events may be late.
    pub(super) fn ask_engines(&self) {
        if !self.engine.containers.facts().sockets.is_empty() {
            tokio::runtime::Handle::current().block_on(self.engine.containers.refresh());
        }
    }

    /// Tells the caller that an answer lacks the containers of an engine that hangs or has stopped.
    pub(super) fn warn_of_missed_engines(&self) {
        for socket in self.engine.containers.facts().missed {
            self.warn(self.containers_unknown(&socket));
        }
    }

    pub(super) fn containers_unknown(&self, socket: &Path) -> String {
        let socket = self.engine.paths.abbreviate(socket);
        format!(
            "container facts are missing: the engine at {socket} does not answer, so its \
             containers are unknown"
        )
    }

    pub(super) fn read<T>(&self, answer: impl FnOnce(&World) -> Result<T>) -> Result<T> {
        let snapshot = self.engine.snapshot(&self.loaded.policy, &self.registry);
        let answer = answer(&World::new(&self.loaded.policy, &self.registry, &snapshot));
        snapshot.verify().and(answer)
    }

    /// Like [`Call::read`], once the switchboard has caught up with the servers. Whoever is told
    /// that a server is up may connect to its number at once.
    pub(super) fn read_routed<T>(&self, answer: impl FnOnce(&World) -> Result<T>) -> Result<T> {
        if !self.loaded.policy.projects.iter().any(|project| project.isolate) {
            return self.read(answer);
        }
        self.engine.reroute();
        self.engine.view(answer).flatten()
    }

    /// The same caller, asking about a checkout that its directory need not be in.
    pub(super) fn within(&self, site: Site) -> Self {
        let directory = Some(site.root.0.clone());
        Self {
            caller: Caller { directory, site: Some(site), ..self.caller.clone() },
            lineage: self.lineage.clone(),
            loaded: self.loaded.clone(),
            registry: self.registry.clone(),
            digest: None,
            warnings: RefCell::default(),
            ..*self
        }
    }

    /// Notes that a known session is still at work. A read is answered even if that fails.
    pub fn note_activity(&mut self) {
        if self.read(|world| Ok(world.has_news_of(&self.caller))) == Ok(true) {
            let noted = self.write(None, |it| {
                it.draft.hear_from(&it.caller);
                Ok(())
            });
            noted.unwrap_or_else(|error| tracing::warn!("{error}"));
            self.registry = self.engine.registry();
        }
    }

    /// Changes something, all or nothing. `need` says that the caller's checkout may be seated.
    pub(super) fn write<T>(
        &self,
        need: Option<Need>,
        decide: impl FnOnce(&mut Change) -> Result<T>,
    ) -> Result<T> {
        self.transact(&mut lock(&self.engine.store), need, decide, |_| Ok(None))
    }

    /// Like [`Call::write`], for a change that must not happen twice if it is sent twice.
    pub(super) fn write_once<T: Serialize + DeserializeOwned>(
        &self,
        need: Option<Need>,
        decide: impl FnOnce(&mut Change) -> Result<T>,
    ) -> Result<T> {
        let mut store = lock(&self.engine.store);
        if let Some(reply) = self.digest.as_ref().and_then(|it| store.receipts().find(it)) {
            return serde_json::from_str(reply.get()).cannot("repeat the earlier reply");
        }
        self.transact(&mut store, need, decide, |reply| {
            let Some(request) = self.digest.clone() else { return Ok(None) };
            let reply = serde_json::value::to_raw_value(reply).cannot("keep the reply")?;
            Ok(Some(Receipt { request, reply }))
        })
    }

    fn transact<T>(
        &self,
        store: &mut Store,
        need: Option<Need>,
        decide: impl FnOnce(&mut Change) -> Result<T>,
        receipt: impl FnOnce(&T) -> Result<Option<Receipt>>,
    ) -> Result<T> {
        let (engine, registry) = (self.engine, store.registry().clone());
        let (loaded, site) = match need {
            Some(need) => self.prepare_checkout(&registry, need)?,
            None => (engine.policy.current(), self.caller.site.clone()),
        };
        let snapshot = engine.snapshot(&loaded.policy, &registry);
        let draft = Draft::new(loaded.policy.clone(), registry, &snapshot);
        let mut change = Change::new(engine, draft, Caller { site, ..self.caller.clone() }, loaded);
        let reply = decide(&mut change);
        let reply = snapshot.verify().and(reply)?;
        if change.draft.registry.allocates_beyond(store.registry()) {
            change.loaded.require_sound()?;
        }
        let is_change = change.edits_policy() || !change.draft.registry.is(store.registry());
        let receipt = if is_change { receipt(&reply)? } else { None };
        if let Some(text) = change.policy_text() {
            engine.policy.write(text)?;
        }
        self.warnings.borrow_mut().append(&mut change.draft.warnings);
        engine.commit(store, change.draft, receipt).map(|()| reply)
    }
}
