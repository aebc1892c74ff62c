//! Making a decision the truth: gather, then lock, then decide.
//!
//! A decision is first made with no lock held, which gathers what it needs to know about users'
//! paths. If it changes nothing, that is all. If another write came in between, it is made again
//! under the lock, from what was gathered.

use std::sync::Arc;

use berth_proto::events::{Event, EventKind};
use berth_proto::{Name, Result};

use super::Engine;
use crate::domain::draft::Draft;
use crate::domain::policy::Policy;
use crate::domain::policy::edit::{self, Addition};
use crate::domain::registry::Registry;
use crate::observe::looks::Looks;
use crate::store::Store;
use crate::store::policy_file::{Edit, Loaded};
use crate::store::receipts::Receipt;

/// What follows from one state of the registry.
pub(super) struct Decision<T> {
    pub outcome: T,
    pub registry: Registry,
    pub events: Vec<Event>,
    /// The policy's new text, and what that parses as.
    pub policy: Option<(String, Arc<Policy>)>,
    pub receipt: Option<Receipt>,
}

impl<T> Decision<T> {
    pub fn of(outcome: T, draft: Draft) -> Self {
        Self {
            outcome,
            registry: draft.registry,
            events: draft.events,
            policy: None,
            receipt: None,
        }
    }

    fn policy_text(&self) -> Option<&str> {
        self.policy.as_ref().map(|(text, _)| text.as_str())
    }
}

/// Where a decision starts from.
pub(super) struct Basis<'a> {
    pub loaded: &'a Loaded,
    pub registry: Registry,
    pub looks: &'a Looks,
    /// Identifies the request, if it must take effect only once.
    pub digest: Option<&'a str>,
}

impl Engine {
    /// Commits what `decide` decides, all or nothing. Gives nothing if the basis turned out to be
    /// out of date, and the caller then starts again.
    pub(super) fn settle<T>(
        &self,
        Basis { loaded, registry, looks, digest }: Basis,
        decide: impl Fn(Registry) -> Result<Decision<T>>,
    ) -> Result<Option<T>> {
        let mut decision = decide(registry.clone())?;
        // This is declared before the store's lock, so that it is taken back with the lock let go.
        let edit = match &decision.policy {
            Some((text, policy)) => match self.policy.edit(loaded, text, policy)? {
                None => return Ok(None),
                edit => edit,
            },
            None if decision.registry.is(&registry) => return Ok(Some(decision.outcome)),
            None => None,
        };
        loop {
            let mut store = self.store.lock();
            let is_repeated = digest.is_some_and(|it| store.receipts().find(it).is_some());
            if is_repeated || (edit.is_none() && !self.policy.latest().is_same(loaded)) {
                return Ok(None);
            }
            if !store.registry().is(&registry) {
                let Some(again) = looks.without_waiting(|| decide(store.registry().clone())) else {
                    drop(store);
                    looks.gather();
                    continue;
                };
                let again = again?;
                if again.policy_text() != decision.policy_text() {
                    return Ok(None);
                }
                decision = again;
            }
            let outcome = self.commit(&mut store, decision)?;
            drop(store);
            edit.into_iter().for_each(Edit::keep);
            return Ok(Some(outcome));
        }
    }

    /// A write that no caller asked for. `decide` may be run more than once.
    pub(super) fn maintain<T>(&self, decide: impl Fn(&mut Draft) -> T) -> Result<T> {
        let looks = Looks::default();
        loop {
            let loaded = self.policy.current();
            let basis =
                Basis { loaded: &loaded, registry: self.registry(), looks: &looks, digest: None };
            let settled = self.settle(basis, |registry| {
                let snapshot = self.snapshot(&loaded.policy, &registry, &looks);
                let mut draft = Draft::new(loaded.policy.clone(), registry, &snapshot);
                let outcome = decide(&mut draft);
                snapshot.verify().map(|()| Decision::of(outcome, draft))
            })?;
            if let Some(outcome) = settled {
                return Ok(outcome);
            }
        }
    }

    /// Adds to a project's table, where the registry need not change with it.
    pub(super) fn edit_policy(&self, project: &Name, addition: &Addition) -> Result<()> {
        loop {
            let loaded = self.policy.current();
            loaded.require_sound()?;
            let text = edit::add(loaded.text().unwrap_or_default(), project, addition)?;
            let policy = self.policy.parse(&text, &Looks::default())?;
            if let Some(edit) = self.policy.edit(&loaded, &text, &policy)? {
                edit.keep();
                return Ok(());
            }
        }
    }

    /// On disk, then in memory, then to subscribers.
    fn commit<T>(&self, store: &mut Store, decision: Decision<T>) -> Result<T> {
        let Decision { outcome, registry, mut events, receipt, .. } = decision;
        if registry.is(store.registry()) && receipt.is_none() {
            return Ok(outcome);
        }
        let only_runs = registry.is_but_for_runs(store.registry()) && receipt.is_none();
        let without_runs = Registry { runs: store.registry().runs.clone(), ..registry.clone() };
        if !only_runs && (receipt.is_some() || !store.log_sessions(&without_runs)) {
            store.commit(without_runs, receipt)?;
        }
        store.log_runs(&registry.runs);
        *self.committed.lock() = store.registry().clone();
        if only_runs {
            return Ok(outcome);
        }
        if events.is_empty() {
            events.push(Event::new(berth_proto::now(), EventKind::Changed, "the registry changed"));
        }
        self.feed.publish(events);
        Ok(outcome)
    }
}
