//! Which numbers the switchboard holds, as servers come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use berth_proto::{Name, Port};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Served;
use super::learning::NewUsualPort;
use super::plan::{Line, Lines};
use crate::domain::facts::Listener;
use crate::domain::policy::Project;
use crate::domain::registry::{CheckoutId, FocusKind};
use crate::domain::world::World;

/// How long a usual port is kept for a checkout after its last server, to span a restart.
const HELD_FOR: Duration = Duration::from_secs(30);
/// How long a move to the pool lasts after its port was last bound.
const MOVED_FOR: Duration = Duration::from_secs(60);
/// How long a server must listen before its number joins `usual`. A probe for a free port is
/// over sooner.
const LEARNED_AFTER: Duration = Duration::from_secs(2);
/// How long a server may take from its bind to listening, while the daemon looks out for it.
const EXPECTED_WITHIN: Duration = Duration::from_secs(2);

/// What the daemon remembers of each checkout's numbers between two looks. Times are durations
/// since any fixed moment.
#[derive(Default)]
pub struct Board {
    numbers: FxHashMap<(CheckoutId, Port), Activity>,
    /// The command that was last told where each number is, and the port that it was told.
    announced: BTreeMap<(CheckoutId, Port), (u64, Port)>,
    /// What the switchboard was last told to hold.
    lines: Lines,
    /// The servers that are up at the first look were not started just now.
    has_looked: bool,
    /// When the next server will have listened for long enough to be learned from.
    next_lesson: Option<Duration>,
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
    pub new_usual_ports: Vec<NewUsualPort>,
    /// A number has been unused for long enough to be forgotten.
    pub has_expired: bool,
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
        let has_expired =
            |key| self.numbers.get(&key).is_some_and(|it| it.has_rested(MOVED_FOR, now));
        let leases = world.registry.leases.iter();
        let expired =
            leases.filter(|it| it.checkout.clone().zip(it.moved_from).is_some_and(has_expired));
        let expired = expired.map(|lease| lease.port).collect();
        self.numbers.retain(|_, activity| !activity.has_rested(MOVED_FOR, now));
        self.announced.retain(|key, _| self.numbers.contains_key(key));
        expired
    }

    /// Whether a server has asked for its port, and has not been seen to listen yet.
    pub fn is_expecting(&self, now: Duration) -> bool {
        let mut all = self.numbers.values();
        all.any(|it| {
            matches!(it, Activity::Expected { .. }) && !it.has_rested(EXPECTED_WITHIN, now)
        })
    }

    /// The first moment after `now` at which time alone changes something.
    pub fn next_change(&self, now: Duration) -> Option<Duration> {
        let moments = self.numbers.values().flat_map(|activity| match *activity {
            Activity::Up { .. } => [Duration::ZERO; 3],
            Activity::Expected { since, .. } => {
                [EXPECTED_WITHIN, HELD_FOR, MOVED_FOR].map(|it| since + it)
            }
            Activity::Down { since } => [HELD_FOR, HELD_FOR, MOVED_FOR].map(|it| since + it),
        });
        moments.chain(self.next_lesson).filter(|moment| *moment > now).min()
    }

    /// Takes in which servers are up now.
    pub fn look(&mut self, world: &World, served: &[Served], now: Duration) -> News {
        let key = |it: &Served| (it.allotment.checkout.id.clone(), it.number);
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
        let shift = |project| world.focus_shift(project, served, &started, rested);
        let mut news = News {
            focus: world.isolated_projects().filter_map(shift).collect(),
            ..News::default()
        };

        self.advance(&served.iter().map(key).collect(), now);
        for key in
            world.registry.leases.iter().filter_map(|it| it.checkout.clone().zip(it.moved_from))
        {
            // A move that an earlier daemon made counts from now.
            self.numbers.entry(key).or_insert(Activity::Down { since: now });
        }
        self.next_lesson = None;
        for it in served {
            let Some(lesson) = world.new_usual_port(it, served) else { continue };
            let Some(Activity::Up { since }) = self.numbers.get(&key(it)) else { continue };
            match *since + LEARNED_AFTER {
                due if due <= now => news.new_usual_ports.push(lesson),
                due => self.next_lesson = Some(self.next_lesson.map_or(due, |it| it.min(due))),
            }
        }
        news.has_expired = self.numbers.values().any(|it| it.has_rested(MOVED_FOR, now));
        news
    }

    fn advance(&mut self, up: &FxHashSet<(CheckoutId, Port)>, now: Duration) {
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

    /// The numbers that the switchboard should hold now.
    pub fn lines<'a>(&mut self, world: &World<'a>, served: &[Served<'a>], now: Duration) -> Lines {
        let mut wanted: BTreeMap<Port, BTreeMap<&Name, &Project>> = BTreeMap::new();
        // A number that nobody is about to serve is free for a program outside berth, as it would
        // be without berth.
        let mut in_use = BTreeSet::new();
        for it in served {
            wanted.entry(it.number).or_default().insert(&it.project.name, it.project);
            in_use.insert(it.number);
        }
        let unserved = self.numbers.iter().filter(|(_, it)| !matches!(it, Activity::Up { .. }));
        for ((checkout, number), activity) in unserved {
            let allotment = world.registry.allotments.get(checkout);
            let Some(project) =
                allotment.and_then(|allotment| world.isolated_project(&allotment.checkout))
            else {
                continue;
            };
            let grace = match activity {
                _ if project.usual.contains_key(number) => HELD_FOR,
                Activity::Expected { .. } => EXPECTED_WITHIN,
                _ => Duration::ZERO,
            };
            if !activity.has_rested(grace, now) {
                wanted.entry(*number).or_default().insert(&project.name, project);
                let is_active = !matches!(activity, Activity::Down { .. })
                    && !activity.has_rested(EXPECTED_WITHIN, now);
                if is_active || allotment.is_some_and(|it| world.may_restart(it, *number)) {
                    in_use.insert(*number);
                }
            }
        }
        wanted.retain(|number, projects| {
            projects.retain(|_, project| !world.is_suspended(project));
            in_use.contains(number)
                && !projects.is_empty()
                && !world.is_allocatable(*number)
                && may_hold(world, *number)
        });
        let line = |(number, projects): (Port, BTreeMap<_, _>)| {
            let is_behind =
                |it: &&Served| it.number == number && projects.contains_key(&it.project.name);
            let behind = Vec::from_iter(served.iter().filter(is_behind));
            let addresses = behind.iter().flat_map(|it| it.servers()).flat_map(addresses);
            let mut exposed: BTreeSet<_> = addresses.filter(|ip| !ip.is_loopback()).collect();
            // A socket on `[::]` usually takes IPv4 too.
            if exposed.contains(&Ipv6Addr::UNSPECIFIED.into()) {
                exposed.insert(Ipv4Addr::UNSPECIFIED.into());
            }
            // A server that is restarting will listen where it did.
            let earlier = self.lines.get(&number).filter(|_| behind.is_empty());
            let focus = world.answering(number, projects.values().copied(), &behind);
            let exposed = earlier.map_or(exposed, |line| line.exposed.clone());
            (number, Line { exposed, focus: focus.map(|allotment| allotment.checkout.id.clone()) })
        };
        self.lines = wanted.into_iter().map(line).collect();
        self.lines.clone()
    }
}

fn addresses(listener: &Listener) -> impl Iterator<Item = IpAddr> {
    listener.addresses.iter().map(|address| address.ip().to_canonical())
}

/// Whether the switchboard may listen on a number, or go on doing so. It takes no callers from a
/// server that had them first, except from the system's own on a reserved port, such as AirPlay.
fn may_hold(world: &World, number: Port) -> bool {
    let is_in_the_way = |ip: IpAddr| match ip {
        _ if ip.is_unspecified() => {
            !cfg!(target_os = "macos") || !world.policy.reserved_ports.contains(&number)
        }
        ip => ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST,
    };
    world.switchboard_holds(number)
        || world
            .probe
            .listeners(number)
            .iter()
            .all(|it| it.container().is_none() && !addresses(it).any(is_in_the_way))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::draft::Draft;
    use crate::domain::facts::Lineage;
    use crate::domain::isolation::Binder;
    use crate::domain::numbering::allotments::Need;
    use crate::domain::properties::{Machine, caller_in, policy};
    use crate::domain::registry::Registry;

    #[test]
    fn a_pool_port_goes_back_a_minute_after_it_was_last_bound() {
        let (caller, number) = (caller_in((0, 0, 0)), Port::new(8080).unwrap());
        let (idle, mut busy) = (Machine::default(), Machine::default());
        let mut draft = Draft::new(policy(), Registry::default(), &idle);
        let allotment = draft.allot(&caller, Need::Ports).unwrap().unwrap();
        let binder = Binder { caller: &caller, lineage: &Lineage::default(), run: None };
        let port = draft.bind(&binder, &allotment, number).unwrap();
        assert!(draft.policy.dynamic.contains(port));
        busy.bound.insert(port);

        let mut board = Board::default();
        let mut expired_at = |seconds, machine: &Machine| {
            let world = World::new(&draft.policy, &draft.registry, machine);
            board.look(
                &world,
                &world.all_served(&mut Default::default()),
                Duration::from_secs(seconds),
            );
            board.expire(&world, Duration::from_secs(seconds))
        };
        // It serves for an hour, stops, and is restarted within the minute.
        let life = [(0, &busy), (3600, &busy), (3601, &idle), (3660, &busy), (3700, &idle)];
        for (seconds, machine) in life.into_iter().chain([(3759, &idle)]) {
            assert_eq!(expired_at(seconds, machine), [], "after {seconds} s");
        }
        assert_eq!(expired_at(3760, &idle), [port]);
        draft.end_moves(&[port]);
        assert_eq!(draft.world().moved_to(&allotment, number), None);
        assert!(draft.registry.leases.get(&port).is_none());
    }
}
