//! What the daemon does unasked: noticing change, and housekeeping.
//!
//! An idle tick compares socket ids and writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_proto::events::{Event, EventKind};
use berth_proto::records::{Containers, Holder, Report};
use berth_proto::{Port, Result};
use jiff::Timestamp;
use tokio::sync::broadcast;

use super::{Engine, branches, logs, overrides};
use crate::domain::facts::containers::Container;
use crate::domain::facts::{Listener, Probe};
use crate::domain::identity::Caller;
use crate::domain::leases::housekeeping::Swept;
use crate::domain::policy::range::Range;
use crate::domain::registry::Allotment;
use crate::domain::registry::table::Table;
use crate::domain::world::World;
use crate::observe::looks::Looks;
use crate::observe::platform::{Platform, Socket};
use crate::observe::sockets::Roll;
use crate::store::policy_file::Loaded;

/// Short enough for a new listener to show within a second.
const TICK: Duration = Duration::from_millis(650);
/// Waking up is most of what an idle daemon costs, and while nobody follows events only the history
/// would notice a longer wait.
const QUIET_TICK: Duration = Duration::from_millis(2900);
/// For how long after an event more are likely, as a server follows its claim.
const LIVELY_FOR: Duration = Duration::from_secs(2);
const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(60);
/// How often subscribers hear of what no socket shows, such as an agent's death.
const REVIEW_EVERY: Duration = Duration::from_secs(2);
/// A container's forwarder listens before its engine reports the container, and a little after.
/// The port's events wait this long for the two to agree.
const ENGINE_LAG: Duration = Duration::from_secs(5);
/// What is added to the events of the first look.
const FOUND: &str = " (found when berthd started)";
const MISSED: &str = " (while berthd was not running)";

#[derive(Default)]
pub struct Watcher {
    /// None until the first look.
    sockets: Option<Roll>,
    containers: Vec<Arc<Container>>,
    /// The `listening` event of each listener that has not closed.
    open: BTreeMap<Port, Vec<Event>>,
    /// The ports whose events wait for an engine's word, each with when it began to wait.
    awaited: BTreeMap<Port, Instant>,
    policy: Option<Loaded>,
    kept_house: Option<Instant>,
    reviewed: Option<Instant>,
    /// How many events there had been when that last rose, and when that was.
    last_event: Option<(u64, Instant)>,
    /// The report at the last review.
    report: Option<Report>,
    /// The checkouts at the last tick. One that has only taken a slot is in no report.
    allotments: Option<Table<Allotment>>,
}

fn is_due(last: &mut Option<Instant>, every: Duration) -> bool {
    let is_due = last.is_none_or(|last| last.elapsed() >= every);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}

fn is_same(event: &Event, holder: &Holder) -> bool {
    event
        .holder
        .as_ref()
        .is_some_and(|it| (it.pid, &it.container) == (holder.pid, &holder.container))
}

impl Engine {
    pub fn tick(&self) {
        self.follow_keepers();
        self.look();
        self.store.lock().sync().unwrap_or_else(|error| tracing::debug!("{error}"));
        let mut watcher = self.watcher.lock();
        if self.feed.has_subscribers() {
            self.review(&mut watcher);
        } else {
            (watcher.policy, watcher.report, watcher.allotments) = (None, None, None);
        }
        let is_due = is_due(&mut watcher.kept_house, HOUSEKEEPING_EVERY);
        drop(watcher);
        if is_due && let Err(error) = self.keep_house() {
            tracing::debug!("housekeeping: {error}");
        }
    }

    /// Waits until the next tick is due.
    pub fn rest(&self) {
        let (mut watcher, published) = (self.watcher.lock(), self.feed.published());
        watcher.last_event.take_if(|(count, _)| *count != published);
        let since = watcher.last_event.get_or_insert_with(|| (published, Instant::now())).1;
        let is_lively = self.feed.has_subscribers() || since.elapsed() < LIVELY_FOR;
        self.subscribed.wait_for(&mut watcher, if is_lively { TICK } else { QUIET_TICK });
    }

    /// The first subscriber sets what later reviews compare with, so that it misses no change
    /// between its own first read and the next review.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Event>> {
        let mut watcher = self.watcher.lock();
        let subscription = self.feed.subscribe();
        if watcher.report.is_none() {
            watcher.reviewed = None;
            self.review(&mut watcher);
            self.subscribed.notify_one();
        }
        subscription
    }

    /// Publishes the listeners that came and went since the last look.
    pub(super) fn look(&self) {
        let mut watcher = self.watcher.lock();
        let Ok(listed) = self.scanner.host.sockets(Range::ALL) else { return };
        let sockets = Roll::of(&listed);
        let containers = self.containers.facts().inventory.containers;
        let registry = self.registry();
        // A lease whose server still listens has not finished, so its process needs no look.
        let unbound =
            Vec::from_iter(registry.leases.iter().filter(|it| it.adopted || !sockets.has(it.port)));
        let concerns_containers = watcher.containers != containers || !watcher.awaited.is_empty();
        if concerns_containers || watcher.sockets.as_ref() != Some(&sockets) {
            let is_routed = !concerns_containers && self.router.has_seen(&sockets);
            let is_first = watcher.sockets.is_none();
            if is_first {
                self.recall(&mut watcher);
            }
            let ports = watcher.changed_ports(&sockets, &containers);
            self.scanner.retain(&listed.iter().map(|socket| socket.id).collect());
            (watcher.sockets, watcher.containers) = (Some(sockets), containers);
            self.publish_changes(&mut watcher, listed, &ports, is_first);
            if !is_routed {
                self.router.wake();
            }
        }
        drop(watcher);
        let has_ended = |process| !self.scanner.host.is_running(process);
        if unbound.iter().filter_map(|lease| lease.process).any(has_ended)
            && let Err(error) = self.maintain(|draft| draft.drop_finished())
        {
            tracing::debug!("{error}");
        }
    }

    /// Takes up where the last daemon left off, so that a restart repeats no event.
    fn recall(&self, watcher: &mut Watcher) {
        let recalled = self.feed.replay(|mut event| {
            self.feed.branches.note(&event);
            // The listener's `closed` event is made from this one, and was not found at a start.
            event.text.truncate(event.text.trim_end_matches(FOUND).len());
            let (Some(port), Some(holder)) = (event.port, &event.holder) else { return };
            if matches!(event.kind, EventKind::Listening | EventKind::Closed) {
                let open = watcher.open.entry(port).or_default();
                open.retain(|earlier| !is_same(earlier, holder));
                open.extend((event.kind == EventKind::Listening).then_some(event));
                if open.is_empty() {
                    watcher.open.remove(&port);
                }
            }
        });
        recalled.unwrap_or_else(|error| tracing::warn!("{error}"));
    }

    fn publish_changes(
        &self,
        watcher: &mut Watcher,
        sockets: Vec<Socket>,
        ports: &BTreeSet<Port>,
        is_first: bool,
    ) {
        let (policy, registry) = (self.policy.current().policy, self.registry());
        let looks = Looks::default();
        let snapshot = self.snapshot(&policy, &registry, &looks).with_sockets(sockets);
        let world = World::new(&policy, &registry, &snapshot);
        snapshot.identify_on(|port| ports.contains(port));
        let mut events = Vec::new();
        let has_engine = !is_first && self.containers.facts().status != Containers::Absent;
        for port in ports {
            let is_unsettled =
                has_engine && snapshot.listeners(*port).iter().any(Listener::may_be_containers);
            if is_unsettled
                && watcher.awaited.entry(*port).or_insert_with(Instant::now).elapsed() < ENGINE_LAG
            {
                continue;
            }
            watcher.awaited.remove(port);
            let now = world.listening_events(*port);
            let before = watcher.open.remove(port).unwrap_or_default();
            let is_in = |events: &[Event], it: &Event| {
                it.holder
                    .as_ref()
                    .is_some_and(|holder| events.iter().any(|event| is_same(event, holder)))
            };
            let (stayed, went): (Vec<_>, Vec<_>) =
                before.into_iter().partition(|it| is_in(&now, it));
            let came = now.into_iter().filter(|it| !is_in(&stayed, it));
            let came = Vec::from_iter(came.map(|it| branches::with_branch(it, &world, &looks)));
            let remark = |it: Event, remark: &str| match is_first {
                true => Event { text: format!("{}{remark}", it.text), ..it },
                false => it,
            };
            events.extend(went.into_iter().map(|it| {
                let closed =
                    Event { time: snapshot.now(), kind: EventKind::Closed, state: None, ..it };
                remark(closed, MISSED)
            }));
            events.extend(came.iter().map(|it| remark(it.clone(), FOUND)));
            if !stayed.is_empty() || !came.is_empty() {
                watcher.open.insert(*port, [stayed, came].concat());
            }
        }
        self.feed.publish(events);
    }

    /// Tells subscribers of changes that have no event of their own.
    fn review(&self, watcher: &mut Watcher) {
        let loaded = self.policy.current();
        let changed = |text| vec![Event::new(berth_proto::now(), EventKind::Changed, text)];
        if watcher.policy.replace(loaded.clone()).is_some_and(|before| !before.is_same(&loaded)) {
            self.feed.publish(changed("the policy changed"));
        }
        let registry = self.registry();
        if watcher
            .allotments
            .replace(registry.allotments.clone())
            .is_some_and(|it| !it.is(&registry.allotments))
        {
            self.feed.publish(changed("the checkouts changed"));
        }
        if !is_due(&mut watcher.reviewed, REVIEW_EVERY) {
            return;
        }
        let looks = Looks::default();
        let snapshot = self.snapshot(&loaded.policy, &registry, &looks);
        let world = World::new(&loaded.policy, &registry, &snapshot);
        // Outlines leave out what changes all the time, such as memory.
        let report =
            world.report_outline(&Caller::OPERATOR, Vec::new(), self.containers.facts().status);
        let report = Report { generated_at: Timestamp::UNIX_EPOCH, ..report };
        if watcher.report.as_ref().is_some_and(|before| *before != report) {
            self.feed.publish(changed("the report changed"));
        }
        watcher.report = Some(report);
    }

    pub(super) fn keep_house(&self) -> Result<Swept> {
        overrides::sweep(&self.paths);
        logs::sweep(&self.paths);
        // Under a broken policy, what looks unused may not be.
        self.policy.refreshed().require_sound()?;
        self.maintain(|draft| draft.keep_house())
    }
}

impl Watcher {
    fn changed_ports(&self, sockets: &Roll, containers: &[Arc<Container>]) -> BTreeSet<Port> {
        let none = Roll::default();
        let mut ports =
            BTreeSet::from_iter(sockets.changes_since(self.sockets.as_ref().unwrap_or(&none)));
        if self.containers != containers {
            let all = self.containers.iter().chain(containers);
            ports.extend(all.flat_map(|container| &container.published).map(|it| it.port));
        }
        ports.extend(self.awaited.keys());
        if self.sockets.is_none() {
            ports.extend(self.open.keys());
        }
        ports
    }
}
