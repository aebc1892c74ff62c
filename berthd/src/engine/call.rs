//! One request's way into the engine: to read, or to change something.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use berth_disk::trail::{Cause, Unseen};
use berth_proto::error::Cannot;
use berth_proto::{Code, Error, Result};
use jiff::SignedDuration;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Engine;
use super::change::Change;
use super::settle::{Basis, Decision};
use crate::domain::draft::Draft;
use crate::domain::facts::Lineage;
use crate::domain::identity::Caller;
use crate::domain::numbering::allotments::Need;
use crate::domain::policy::Policy;
use crate::domain::registry::{Allotment, Checkout, CheckoutId, Owner, Registry};
use crate::domain::world::World;
use crate::observe::checkouts;
use crate::observe::looks::questions::Around;
use crate::observe::looks::{self, Looks};
use crate::observe::platform::Network;
use crate::observe::snapshot::Snapshot;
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
    pub(super) looks: Rc<Looks>,
    /// Why the caller's directory could not be looked at.
    pub(super) unseen: Option<Unseen>,
    network: Network,
    /// Identifies the request, if it has an id.
    pub digest: Option<String>,
    warnings: Rc<RefCell<Vec<String>>>,
}

/// Callers with equal viewers get equal reports.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Viewer(Owner, Option<CheckoutId>);

impl<'a> Call<'a> {
    pub fn new(
        engine: &'a Engine,
        (loaded, registry): (Loaded, Registry),
        (owner, lineage): (Owner, Lineage),
        looks: Rc<Looks>,
        network: Network,
    ) -> Self {
        let process = lineage.0.first().map(|process| process.id);
        Self {
            caller: Caller { owner, process, checkout: None, directory: None },
            unseen: None,
            digest: None,
            warnings: Rc::default(),
            engine,
            lineage,
            loaded,
            registry,
            looks,
            network,
        }
    }

    pub fn viewer(&self) -> Viewer {
        let checkout = self.caller.checkout.as_ref().filter(|_| !self.caller.is_human());
        Viewer(self.caller.owner.clone(), checkout.map(|checkout| checkout.id.clone()))
    }

    pub fn directory(&self) -> Option<&Path> {
        self.caller.directory.as_deref()
    }

    /// What to tell the caller beside the reply.
    pub fn into_warnings(self) -> Vec<String> {
        self.engine.notice_changes();
        let is_news = berth_proto::now().duration_since(self.engine.started) < NOTICE_TIME;
        let notice = self.engine.notice.clone().filter(|_| is_news);
        let policy = self.policy_warnings();
        let mut unseen = self.looks.unseen();
        unseen.retain(|it| it.cause != Cause::Forbidden || Some(it) == self.unseen.as_ref());
        let unseen: Vec<_> = unseen.iter().map(|it| self.unseen_warning(it)).collect();
        notice.into_iter().chain(policy).chain(unseen).chain(self.warnings.take()).collect()
    }

    fn unseen_warning(&self, unseen: &Unseen) -> String {
        format!("{}; what is there is unknown, and is left as it was", self.explain(unseen))
    }

    /// What is wrong with the daemon or its surroundings, however long ago it happened.
    pub(super) fn standing_warnings(&self) -> Vec<String> {
        let notice = self.engine.notice.iter().cloned();
        let stalled = looks::stalled().into_iter().map(|it| self.unseen_warning(&it));
        let network = (self.network != Network::Shared).then(|| {
            "berthd runs in another network namespace than this command, and does not watch the \
             servers in this one"
                .to_owned()
        });
        let troubles = self.engine.router.troubles().into_iter().chain(stalled).chain(network);
        notice.chain(self.policy_warnings()).chain(troubles).collect()
    }

    /// Fails for a caller whose ports are not the daemon's.
    pub(super) fn require_shared_network(&self) -> Result<()> {
        if self.network == Network::Shared {
            return Ok(());
        }
        let why = "berthd runs in another network namespace than this command, and would act on the ports of that one";
        Err(Error::new(Code::Sandboxed, why).hint(Network::ADVICE))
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
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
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

    /// The machine as the caller sees it.
    pub(super) fn snapshot(&self, policy: &Arc<Policy>, registry: &Registry) -> Snapshot<'_> {
        self.engine.snapshot(policy, registry, &self.looks).seen_from(self.network)
    }

    pub(super) fn read<T>(&self, answer: impl FnOnce(&World) -> Result<T>) -> Result<T> {
        let snapshot = self.snapshot(&self.loaded.policy, &self.registry);
        let answer = answer(&World::new(&self.loaded.policy, &self.registry, &snapshot));
        snapshot.verify().and(answer)
    }

    /// Like [`Call::read`], once the switchboard has caught up with the servers. Whoever is told
    /// that a server is up may connect to its number at once.
    pub(super) fn read_routed<T>(&self, answer: impl FnOnce(&World) -> Result<T>) -> Result<T> {
        let is_isolated = self.loaded.policy.projects.iter().any(|project| project.isolate);
        if !is_isolated || self.network != Network::Shared {
            return self.read(answer);
        }
        self.engine.catch_up();
        self.engine.view(answer).flatten()
    }

    /// The same caller, asking about a checkout that its directory need not be in.
    pub(super) fn within(&self, checkout: Checkout) -> Self {
        let directory = Some(checkout.root.0.clone());
        Self {
            unseen: self.looks.ask(&Around(checkout.root.clone())).err(),
            caller: Caller { directory, checkout: Some(checkout), ..self.caller.clone() },
            ..self.renewed()
        }
    }

    /// The same call, which reads the registry as it is now.
    pub(super) fn renewed(&self) -> Self {
        Self {
            caller: self.caller.clone(),
            lineage: self.lineage.clone(),
            loaded: self.loaded.clone(),
            registry: self.engine.registry(),
            looks: self.looks.clone(),
            unseen: self.unseen.clone(),
            digest: None,
            warnings: self.warnings.clone(),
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

    /// Changes something, all or nothing. `need` says that the caller's checkout may be given
    /// ports.
    /// `decide` may be run more than once, so it must have no other effect.
    pub(super) fn write<T>(
        &self,
        need: Option<Need>,
        decide: impl Fn(&mut Change) -> Result<T>,
    ) -> Result<T> {
        if need.is_some() {
            self.require_seen()?;
        }
        let mut loaded = self.loaded.clone();
        loop {
            let basis = Basis {
                loaded: &loaded,
                registry: self.engine.registry(),
                looks: &self.looks,
                digest: None,
            };
            match self.attempt(basis, need, &decide, |_| Ok(None))? {
                Some(reply) => return Ok(reply),
                None => loaded = self.engine.policy.current(),
            }
        }
    }

    /// Like [`Call::write`], for a change that must not happen twice if it is sent twice.
    pub(super) fn write_once<T: Serialize + DeserializeOwned>(
        &self,
        need: Option<Need>,
        decide: impl Fn(&mut Change) -> Result<T>,
    ) -> Result<T> {
        self.require_seen()?;
        let receipt = |reply: &T| {
            let Some(request) = self.digest.clone() else { return Ok(None) };
            let reply = serde_json::value::to_raw_value(reply).cannot("keep the reply")?;
            Ok(Some(Receipt { request, reply }))
        };
        let (mut loaded, digest) = (self.loaded.clone(), self.digest.as_deref());
        loop {
            let store = self.engine.store.lock();
            if let Some(reply) = digest.and_then(|it| store.receipts().find(it)) {
                return serde_json::from_str(reply.get()).cannot("repeat the earlier reply");
            }
            let basis = Basis {
                loaded: &loaded,
                registry: store.registry().clone(),
                looks: &self.looks,
                digest,
            };
            drop(store);
            match self.attempt(basis, need, &decide, receipt)? {
                Some(reply) => return Ok(reply),
                None => loaded = self.engine.policy.current(),
            }
        }
    }

    fn attempt<T>(
        &self,
        basis: Basis,
        need: Option<Need>,
        decide: impl Fn(&mut Change) -> Result<T>,
        receipt: impl Fn(&T) -> Result<Option<Receipt>>,
    ) -> Result<Option<T>> {
        let (loaded, checkout) = match need {
            Some(need) => self.prepare_checkout(basis.loaded.clone(), &basis.registry, need)?,
            None => (basis.loaded.clone(), self.caller.checkout.clone()),
        };
        let caller = Caller { checkout, ..self.caller.clone() };
        let allotment_in =
            |registry: &Registry| registry.allotments.get(&caller.checkout.as_ref()?.id).cloned();
        let earlier =
            allotment_in(&basis.registry).map(|allotment| (allotment.slot, allotment.checkout));
        let settled = self.engine.settle(Basis { loaded: &loaded, ..basis }, |before| {
            let snapshot = self.snapshot(&loaded.policy, &before);
            let draft = Draft::new(loaded.policy.clone(), before.clone(), &snapshot);
            let mut change = Change::new(
                &self.engine.policy,
                &self.looks,
                draft,
                caller.clone(),
                loaded.clone(),
            );
            let reply = decide(&mut change);
            let reply = snapshot.verify().and(reply)?;
            if change.draft.registry.allocates_beyond(&before) {
                loaded.require_sound()?;
            }
            let is_change = change.edits_policy() || !change.draft.registry.is(&before);
            let receipt = if is_change { receipt(&reply)? } else { None };
            let policy =
                change.policy_text().map(|text| (text.into(), change.draft.policy.clone()));
            let warnings = std::mem::take(&mut change.draft.warnings);
            Ok(Decision { policy, receipt, ..Decision::of((reply, warnings), change.draft) })
        })?;
        let is_news = |allotment: &Allotment| {
            earlier.as_ref().is_none_or(|it| it.0 != allotment.slot || it.1 != allotment.checkout)
        };
        allotment_in(&self.engine.registry()).filter(is_news).iter().for_each(checkouts::note_slot);
        Ok(settled.map(|(reply, warnings)| {
            warnings.into_iter().for_each(|warning| self.warn(warning));
            reply
        }))
    }
}
