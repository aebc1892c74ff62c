//! One request's way into the engine: to read, or to change something.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_proto::error::Cannot;
use berth_proto::{Name, Result};
use jiff::SignedDuration;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Engine, lock};
use crate::domain::draft::Draft;
use crate::domain::facts::Lineage;
use crate::domain::identity::Caller;
use crate::domain::policy::edit::{self, Addition};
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

/// A draft, and the policy's new text if that is to change too.
pub(super) struct Change<'a> {
    pub draft: Draft<'a>,
    pub caller: Caller,
    pub loaded: Loaded,
    engine: &'a Engine,
    text: Option<String>,
}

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

    /// What is wrong with the store or the policy, however long ago it happened.
    pub(super) fn standing_warnings(&self) -> Vec<String> {
        self.engine.notice.iter().cloned().chain(self.policy_warnings()).collect()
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

    pub(super) fn read<T>(&self, answer: impl FnOnce(&World) -> Result<T>) -> Result<T> {
        let snapshot = self.engine.snapshot(&self.loaded.policy, &self.registry);
        let answer = answer(&World::new(&self.loaded.policy, &self.registry, &snapshot));
        snapshot.verify().and(answer)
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
        let mut change = Change {
            draft: Draft::new(loaded.policy.clone(), registry, &snapshot),
            caller: Caller { site, ..self.caller.clone() },
            loaded,
            engine,
            text: None,
        };
        let reply = decide(&mut change);
        let reply = snapshot.verify().and(reply)?;
        let is_change = change.text.is_some() || !change.draft.registry.is(store.registry());
        let receipt = if is_change { receipt(&reply)? } else { None };
        if let Some(text) = &change.text {
            engine.policy.write(text)?;
        }
        self.warnings.borrow_mut().append(&mut change.draft.warnings);
        engine.commit(store, change.draft, receipt).map(|()| reply)
    }

    /// Finds the caller's checkout afresh, marks it if it is about to be seated, and lets the
    /// policy follow a repository that has moved.
    fn prepare_checkout(&self, registry: &Registry, need: Need) -> Result<(Loaded, Option<Site>)> {
        let engine = self.engine;
        // The usual case: the gate found a checkout that is seated where the policy says it is.
        let is_settled = |site: &&Site| {
            registry.seats.get(&site.id).is_some_and(|seat| seat.site == **site)
                && self.loaded.policy.project_at(&site.repository).is_some()
        };
        let mut loaded = engine.policy.current();
        if let Some(site) =
            self.caller.site.as_ref().filter(is_settled).filter(|_| loaded.is_same(&self.loaded))
        {
            return Ok((loaded, Some(site.clone())));
        }
        let Some(directory) = self.directory().filter(|it| it.is_dir()) else {
            return Ok((loaded, None));
        };
        let locate = |loaded: &Loaded, marking| {
            checkouts::locate(directory, &loaded.policy, registry, marking)
        };
        let mut site = locate(&loaded, Marking::ReadOnly);
        if site.as_ref().is_none_or(|site| loaded.policy.project_at(&site.repository).is_none()) {
            loaded = engine.policy.refreshed();
            site = locate(&loaded, Marking::ReadOnly);
        }
        let Some(site) = site else { return Ok((loaded, None)) };
        let snapshot = engine.snapshot(&loaded.policy, registry);
        let world = World::new(&loaded.policy, registry, &snapshot);
        if registry.seats.get(&site.id).is_none() && world.wants_seat(&site, need) {
            loaded.require_sound()?;
            let marked = locate(&loaded, Marking::Mark).unwrap_or(site);
            return Ok((self.follow_move(&world, &marked).unwrap_or(loaded.clone()), Some(marked)));
        }
        Ok((self.follow_move(&world, &site).unwrap_or(loaded.clone()), Some(site)))
    }

    /// A policy that cannot be written still works: the seats remember the project's name.
    fn follow_move(&self, world: &World, site: &Site) -> Option<Loaded> {
        let project = world.project_of(site).filter(|project| !project.exists)?;
        // A path that a person changed, while the repository stayed, is theirs to keep.
        let mut seats = world.registry.seats.iter().map(|seat| &seat.site);
        seats.find(|it| {
            it.repository_nonce() == site.repository_nonce() && !it.repository.exists()
        })?;
        let policy = &self.engine.policy;
        let loaded = policy.current();
        loaded.require_sound().ok()?;
        let moved =
            Addition { path: Some(policy.spell(&site.repository).ok()?), ..Addition::default() };
        policy.write(&edit::add(loaded.text()?, &project.name, &moved).ok()?).ok()?;
        self.warn(format!("{} has moved, and its path in the policy is updated", project.name));
        Some(policy.current())
    }
}

impl Change<'_> {
    /// Adds to a project's table. The rest of the change is decided under the new policy.
    pub fn add_to_policy(&mut self, project: &Name, addition: &Addition) -> Result<()> {
        self.loaded.require_sound()?;
        if *addition == Addition::default() {
            return Ok(());
        }
        let text = self.text.as_deref().or(self.loaded.text());
        let text = text.map_or_else(|| edit::spelled_out(&self.draft.policy), Into::into);
        self.replace_policy(edit::add(&text, project, addition)?)
    }

    pub fn replace_policy(&mut self, text: String) -> Result<()> {
        self.draft.policy = Arc::new(self.engine.policy.parse(&text)?);
        self.text = Some(text);
        Ok(())
    }

    pub fn edits_policy(&self) -> bool {
        self.text.is_some()
    }
}
