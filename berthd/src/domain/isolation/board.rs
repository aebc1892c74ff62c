//! Which numbers the switchboard holds, as servers come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_proto::Port;

use super::Served;
use super::learning::Lesson;
use crate::domain::registry::{CheckoutId, FocusKind};
use crate::domain::world::World;

/// How long a number is kept after its last server, to span a restart.
const KEPT_FOR: Duration = Duration::from_secs(30);
/// How long a server must listen before its number joins `usual`. A probe for a free port is
/// over sooner.
const LEARNED_AFTER: Duration = Duration::from_secs(2);
/// How long a server may take from its bind to listening, while the daemon looks out for it.
const EXPECTED_WITHIN: Duration = Duration::from_secs(2);

/// The numbers that the switchboard should hold, each with its checkout in focus.
pub type Lines = BTreeMap<Port, Option<CheckoutId>>;

/// What the daemon remembers of each checkout's numbers between two looks. Times are durations
/// since any fixed moment.
#[derive(Default)]
pub struct Board {
    numbers: BTreeMap<(CheckoutId, Port), Activity>,
    /// The servers that are up at the first look were not started just now.
    has_looked: bool,
}

#[derive(Clone, Copy)]
enum Activity {
    /// A process has asked to bind it. `was_served` says that this is a restart.
    Expected {
        since: Duration,
        was_served: bool,
    },
    Up {
        since: Duration,
    },
    Down {
        since: Duration,
    },
}

/// What a look found that must be written down.
#[derive(Default)]
pub struct News {
    pub focus: Vec<(CheckoutId, FocusKind)>,
    pub lessons: Vec<Lesson>,
    /// Something is about to happen that no event will announce, so look again soon.
    pub is_unsettled: bool,
}

impl Board {
    /// Notes that a server is about to listen. Its number is then held before it says "ready".
    pub fn expect(&mut self, checkout: CheckoutId, number: Port, now: Duration) {
        let was_served = match self.numbers.get(&(checkout.clone(), number)) {
            Some(Activity::Expected { was_served, .. }) => *was_served,
            known => known.is_some(),
        };
        self.numbers.insert((checkout, number), Activity::Expected { since: now, was_served });
    }

    /// Forgets these numbers wherever no server is behind them.
    pub fn vacate(&mut self, numbers: &[Port]) {
        self.numbers.retain(|(_, number), activity| {
            matches!(activity, Activity::Up { .. }) || !numbers.contains(number)
        });
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    /// Takes in which servers are up now.
    pub fn look(&mut self, world: &World, now: Duration) -> News {
        let served = world.served(None);
        let key = |it: &Served| (it.seat.site.id.clone(), it.number);
        let is_up = |it: &Served| matches!(self.numbers.get(&key(it)), Some(Activity::Up { .. }));
        let started: Vec<&Served> =
            served.iter().filter(|it| self.has_looked && !is_up(it)).collect();
        let rested = |checkout: &CheckoutId| {
            let mut own = self.numbers.iter().filter(|((id, _), _)| id == checkout);
            own.all(|(_, it)| matches!(it, Activity::Expected { was_served: false, .. }))
        };
        let shift = |project| world.focus_shift(project, &served, &started, rested);
        let mut news = News {
            focus: world.isolated_projects().filter_map(shift).collect(),
            ..News::default()
        };

        self.advance(&served.iter().map(key).collect(), now);
        for it in &served {
            let Some(lesson) = world.lesson(it, &served) else { continue };
            match self.numbers.get(&key(it)) {
                Some(Activity::Up { since }) if now >= *since + LEARNED_AFTER => {
                    news.lessons.push(lesson)
                }
                _ => news.is_unsettled = true,
            }
        }
        news.is_unsettled |= self.numbers.values().any(
            |it| matches!(it, Activity::Expected { since, .. } if now < *since + EXPECTED_WITHIN),
        );
        news
    }

    fn advance(&mut self, up: &BTreeSet<(CheckoutId, Port)>, now: Duration) {
        self.has_looked = true;
        self.numbers.retain(|key, activity| match *activity {
            Activity::Up { .. } if up.contains(key) => true,
            Activity::Up { .. } => {
                *activity = Activity::Down { since: now };
                true
            }
            Activity::Expected { since, .. } | Activity::Down { since } => {
                !up.contains(key) && now < since + KEPT_FOR
            }
        });
        for key in up {
            self.numbers.entry(key.clone()).or_insert(Activity::Up { since: now });
        }
    }

    pub fn lines(&self, world: &World) -> Lines {
        let mut wanted: BTreeMap<Port, Vec<_>> = BTreeMap::new();
        for (checkout, number) in self.numbers.keys() {
            let seat = world.registry.seats.get(checkout);
            let project = seat.and_then(|seat| world.isolated_project(&seat.site));
            if let Some(project) = project.filter(|project| !world.is_suspended(project)) {
                wanted.entry(*number).or_default().push(project);
            }
        }
        wanted.retain(|number, _| {
            !world.is_allocatable(*number) && world.occupant(*number).is_none()
        });
        let line = |(number, projects): (Port, Vec<_>)| {
            (number, world.focus_among(projects.into_iter()).map(|seat| seat.site.id.clone()))
        };
        wanted.into_iter().map(line).collect()
    }
}
