//! Which numbers the switchboard holds, as servers come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_proto::Port;

use super::Served;
use super::learning::Lesson;
use crate::domain::registry::{CheckoutId, FocusKind};
use crate::domain::world::World;

/// How long a usual port is held after its last server, to span a restart.
const HELD_FOR: Duration = Duration::from_secs(30);
/// How long a move to the pool lasts after its port was last bound.
const MOVED_FOR: Duration = Duration::from_secs(60);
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
    /// The command that was last told where each number is, and the port that it was told.
    announced: BTreeMap<(CheckoutId, Port), (u64, Port)>,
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

impl Activity {
    fn has_rested(self, length: Duration, now: Duration) -> bool {
        matches!(self, Self::Expected { since, .. } | Self::Down { since } if now >= since + length)
    }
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
            known => known.is_some_and(|it| !it.has_rested(HELD_FOR, now)),
        };
        self.numbers.insert((checkout, number), Activity::Expected { since: now, was_served });
    }

    /// Notes that a command is told where its server is, and says whether that is news to it.
    pub fn announce(&mut self, key: (CheckoutId, Port), command: u64, port: Port) -> bool {
        self.announced.insert(key, (command, port)) != Some((command, port))
    }

    /// Forgets the numbers that have been unused for long enough, and returns the ports that
    /// leases still move them to.
    pub fn expire(&mut self, world: &World, now: Duration) -> Vec<Port> {
        let mut expired = Vec::new();
        for lease in world.registry.leases.iter() {
            let Some(key) = lease.checkout.clone().zip(lease.moved_from) else { continue };
            // A move that an earlier daemon made counts from now.
            let activity = self.numbers.entry(key).or_insert(Activity::Down { since: now });
            if activity.has_rested(MOVED_FOR, now) {
                expired.push(lease.port);
            }
        }
        self.numbers.retain(|_, activity| !activity.has_rested(MOVED_FOR, now));
        self.announced.retain(|key, _| self.numbers.contains_key(key));
        expired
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
            own.all(|(_, it)| {
                matches!(it, Activity::Expected { was_served: false, .. })
                    || it.has_rested(HELD_FOR, now)
            })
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
            Activity::Expected { .. } | Activity::Down { .. } => !up.contains(key),
        });
        for key in up {
            self.numbers.entry(key.clone()).or_insert(Activity::Up { since: now });
        }
    }

    pub fn lines(&self, world: &World, now: Duration) -> Lines {
        let mut wanted: BTreeMap<Port, BTreeMap<_, _>> = BTreeMap::new();
        for ((checkout, number), activity) in &self.numbers {
            let seat = world.registry.seats.get(checkout);
            let project = seat.and_then(|seat| world.isolated_project(&seat.site));
            let Some(project) = project else { continue };
            let grace = match activity {
                _ if project.usual.contains_key(number) => HELD_FOR,
                Activity::Expected { .. } => EXPECTED_WITHIN,
                _ => Duration::ZERO,
            };
            if !activity.has_rested(grace, now) {
                wanted.entry(*number).or_default().insert(&project.name, project);
            }
        }
        wanted.retain(|number, projects| {
            projects.retain(|_, project| !world.is_suspended(project));
            !projects.is_empty()
                && !world.is_allocatable(*number)
                && world.occupant(*number).is_none()
        });
        let line = |(number, projects): (Port, BTreeMap<_, _>)| {
            (number, world.focus_among(projects.into_values()).map(|seat| seat.site.id.clone()))
        };
        wanted.into_iter().map(line).collect()
    }
}
