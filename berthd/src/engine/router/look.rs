//! One look at the servers: record what follows from them, then write the movers' table and give
//! the switchboard its plan.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_disk::files;
use berth_proto::Result;
use berth_proto::records::Containers;
use rustc_hash::FxHashSet;

use super::link::{self, Link};
use crate::domain::facts::containers::Inventory;
use crate::domain::isolation::plan::Plan;
use crate::domain::isolation::{NewUsualPort, News, Sections};
use crate::domain::policy::Policy;
use crate::domain::policy::edit::Addition;
use crate::domain::registry::Registry;
use crate::domain::world::World;
use crate::engine::Engine;
use crate::observe::looks::Looks;
use crate::observe::platform::Platform;
use crate::observe::snapshot::Recalled;
use crate::observe::sockets::Roll;

/// What one look leaves for the next.
#[derive(Default)]
pub struct Lookout {
    link: Option<Link>,
    /// The table as it was last written.
    table: Option<Vec<u8>>,
    known: (Recalled, Sections),
    /// The containers and the switchboard that `known` was found beside.
    surroundings: (Inventory, Option<u32>),
}

/// What a look went by.
#[derive(Default)]
pub struct Basis {
    policy: Option<Arc<Policy>>,
    registry: Registry,
    pub sockets: Roll,
    pub time: Duration,
    pub lost_focus: usize,
}

struct Sight {
    news: News,
    table: Vec<u8>,
    plan: Plan,
    basis: Basis,
}

impl Lookout {
    pub fn part(&self) {
        self.link.iter().for_each(Link::part);
    }
}

impl Basis {
    pub fn has_policy(&self, policy: &Arc<Policy>) -> bool {
        self.policy.as_ref().is_some_and(|own| Arc::ptr_eq(own, policy))
    }

    pub fn has_checkouts_of(&self, policy: &Arc<Policy>, registry: &Registry) -> bool {
        let before = &self.registry.sessions;
        let has_moved = registry.sessions.changes(before).into_iter().any(|(id, now)| {
            now.zip(before.get(id)).is_some_and(|(now, before)| now.checkout != before.checkout)
        });
        self.has_policy(policy) && self.registry.allotments.is(&registry.allotments) && !has_moved
    }

    pub fn is(&self, policy: &Arc<Policy>, registry: &Registry) -> bool {
        let is_routing = policy.projects.iter().any(|project| project.isolate);
        self.has_policy(policy) && (!is_routing || self.registry.is_but_for_runs(registry))
    }
}

pub fn count_lost_focus(world: &World) -> usize {
    world
        .focus_records()
        .filter(|allotment| world.probe.presence(&allotment.checkout).is_gone())
        .count()
}

impl Engine {
    pub(super) fn look_out(&self, lookout: &mut Lookout) {
        self.router.looks.fetch_add(1, Ordering::SeqCst);
        self.drop_lost_link(lookout);
        let doubt = lookout.link.as_ref().and_then(Link::take_doubt);
        // The doubt may be about a container that has only just started.
        if let Some(runtime) = self.router.runtime.get().filter(|_| doubt.is_some()) {
            runtime.block_on(self.containers.refresh());
        }
        let sight = self.see(lookout);
        let sight =
            sight.and_then(|it| if self.record(&it.news) { self.see(lookout) } else { Ok(it) });
        let troubles = match sight {
            Ok(Sight { table, plan, basis, .. }) => {
                let troubles =
                    [self.write_table(lookout, table), self.hand_over(lookout, plan, doubt)];
                *self.router.basis.lock() = basis;
                troubles.into_iter().filter_map(Result::err).collect()
            }
            Err(error) => {
                lookout.known = Default::default();
                self.router.basis.lock().time = self.router.epoch.elapsed();
                vec![format!("cannot look at the servers to route them: {error}")]
            }
        };
        *self.router.troubles.lock() = troubles;
    }

    fn see(&self, lookout: &mut Lookout) -> Result<Sight> {
        let (policy, registry) = (self.policy.current().policy, self.registry());
        let (looks, engines) = (Looks::default(), self.containers.facts());
        let surroundings = (engines.inventory, self.router.switchboard_pid());
        if lookout.surroundings != surroundings || !self.router.basis.lock().has_policy(&policy) {
            (lookout.known, lookout.surroundings) = (Default::default(), surroundings);
        }
        let snapshot = self.snapshot(&policy, &registry, &looks);
        // They are read first, so that the look has seen every one of them.
        let sockets = snapshot.all_sockets();
        let roll = Roll::of(sockets);
        let world = World::new(&policy, &registry, &snapshot);
        let is_routing = world.isolated_projects().next().is_some();
        let (listeners, sections) = &mut lookout.known;
        if is_routing {
            sections.outdate(&world, &snapshot.recall(listeners, &roll));
        }
        let (served, time) = (world.all_served(sections), self.router.epoch.elapsed());
        // Sockets that could not be read would look like servers that have stopped.
        snapshot.verify()?;
        let mut board = self.router.board.lock();
        let (news, lines) = (board.look(&world, &served, time), board.lines(&world, &served, time));
        drop(board);
        *self.router.lines.lock() = lines.clone().into();
        let table =
            is_routing.then(|| world.mover_table(self.scanner.host.network_names(), sections));
        let mut plan = world.plan(lines, engines.status != Containers::Absent, sections);
        let moved = FxHashSet::from_iter(plan.checkouts.iter().flat_map(|it| it.moves.values()));
        let on_moved = sockets.iter().filter(|it| it.port().is_some_and(|it| moved.contains(&it)));
        plan.sockets = on_moved.map(|socket| socket.id).collect();
        let lost_focus = count_lost_focus(&world);
        let basis = Basis {
            policy: Some(policy.clone()),
            registry: registry.clone(),
            sockets: roll,
            time,
            lost_focus,
        };
        snapshot.verify().map(|()| Sight { news, table: table.unwrap_or_default(), plan, basis })
    }

    /// Writes the news down, and says whether there was any.
    fn record(&self, News { focus, new_usual_ports, has_expired }: &News) -> bool {
        if !focus.is_empty() {
            let moved = self.maintain(|draft| {
                focus.iter().for_each(|(checkout, kind)| draft.set_focus(checkout, *kind));
            });
            moved.unwrap_or_else(|error| tracing::warn!("cannot move the focus: {error}"));
        }
        if *has_expired {
            // The board stays locked, so that no server is promised a port whose move is ending.
            let mut board = self.router.board.lock();
            let expired = self.view(|world| board.expire(world, self.router.epoch.elapsed()));
            let ended = expired.and_then(|ports| self.maintain(|draft| draft.end_moves(&ports)));
            ended.unwrap_or_else(|error| tracing::warn!("cannot give back ports: {error}"));
        }
        for NewUsualPort { project, number, role } in new_usual_ports {
            let addition =
                Addition { usual: Some(vec![(*number, role.clone())]), ..Addition::default() };
            match self.edit_policy(project, &addition) {
                Ok(()) => tracing::info!("{number} is now the usual {role} port of {project}"),
                Err(error) => tracing::debug!("{error}"),
            }
        }
        !focus.is_empty() || *has_expired || !new_usual_ports.is_empty()
    }

    fn write_table(&self, lookout: &mut Lookout, table: Vec<u8>) -> Result<(), String> {
        let path = self.paths.state.join(berth_mover::table::FILE);
        if lookout.table.as_ref() == Some(&table) && path.exists() {
            return Ok(());
        }
        lookout.table = None;
        let Err(cause) = files::replace_unsynced(&path, &table) else {
            lookout.table = Some(table);
            return Ok(());
        };
        // With no table the movers ask, where an old one could mislead them.
        let _ = std::fs::remove_file(&path);
        let trouble = format!("cannot write {}: {cause}", self.paths.abbreviate(&path));
        if table.is_empty() { Ok(()) } else { Err(trouble) }
    }

    fn hand_over(
        &self,
        lookout: &mut Lookout,
        plan: Plan,
        doubt: Option<u64>,
    ) -> Result<(), String> {
        let plan = Arc::new(plan);
        // An idle switchboard may end just as a plan is sent, and its socket a moment later.
        for _ in 0..3 {
            if lookout.link.is_none() && !plan.lines.is_empty() && !self.adopt_switchboard(lookout)
            {
                let started = self.start_switchboard(lookout);
                started.map_err(|cause| format!("browsers reach no hardcoded port, because berth cannot listen for them: {cause}"))?;
            }
            if let Some(link) = &mut lookout.link {
                link.follow(plan.clone(), doubt);
            }
            if !self.drop_lost_link(lookout) {
                break;
            }
        }
        Ok(())
    }

    /// Forgets a switchboard that has ended, and says whether one had.
    fn drop_lost_link(&self, lookout: &mut Lookout) -> bool {
        let is_lost = lookout.link.take_if(|link| link.is_lost()).is_some();
        if is_lost {
            self.router.pid.store(0, Ordering::Relaxed);
            *self.router.link_health.lock() = Arc::default();
        }
        is_lost
    }

    /// Connects to the switchboard, and says whether one is running.
    pub(super) fn adopt_switchboard(&self, lookout: &mut Lookout) -> bool {
        self.connect(lookout, None).is_ok()
    }

    fn start_switchboard(&self, lookout: &mut Lookout) -> io::Result<()> {
        // An upgrade may have moved the file that this daemon was started from.
        let own = Some(self.router.program.clone()).filter(|it| it.exists());
        let pid = link::start(&own.unwrap_or_else(|| self.paths.link("berthd")), &self.paths)?;
        self.connect(lookout, Some(pid))
    }

    fn connect(&self, lookout: &mut Lookout, pid: Option<u32>) -> io::Result<()> {
        let wake = self.router.wake.clone();
        let wake = move || wake.try_send(()).unwrap_or_default();
        let link = lookout.link.insert(Link::connect(&self.paths, &self.scanner.host, wake)?);
        self.router.pid.store(pid.or(link.pid).unwrap_or(0), Ordering::Relaxed);
        *self.router.link_health.lock() = link.health();
        Ok(())
    }
}
