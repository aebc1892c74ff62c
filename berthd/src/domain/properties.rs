//! Random sequences of operations against an imaginary machine.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_proto::ops::{Release, RunPort, WorktreesPrune};
use berth_proto::records::{Kind, Protocol};
use berth_proto::{Name, Port, RawPath, Result};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::draft::Draft;
use super::facts::containers::{Container, Inventory};
use super::facts::{Ancestor, Lineage, Listener, Location, Presence, Probe, Source};
use super::identity::Caller;
use super::isolation::plan::{Line, Plan};
use super::isolation::{Binder, Sections};
use super::leases::claims::Want;
use super::numbering::allotments::Need;
use super::policy::Policy;
use super::policy::defaults::System;
use super::registry::{
    Agent, Checkout, CheckoutId, Layout, Lease, Owner, ProcessId, Registry, Uptime,
};
use super::world::World;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0xbe27);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Small pools that overlap each other, with forbidden ports in them and in the blocks.
const POLICY: &str = r#"
    scheme = { worktree_max = 2, roles = { web = 0, api = 1, db = 2 } }
    pools = { dynamic = "10075-10086", overflow = "10084-10095", ttl_hours = 2 }
    reserved = { ranges = ["10090-10091"], ports = [10076], lint = [11101] }
    shared.stack.ports = { grafana = 12002, loki = 10093 }
    projects.repo0 = { P = 1, declared = [10078, 12100] }
    projects.repo1 = { P = 2, extras = { admin = 10 }, usual = { 3000 = "web", 10077 = "api" } }
    projects.repo2 = {}
"#;
/// The same, written out by hand, and 10080, which browsers refuse.
const FORBIDDEN: [u16; 9] = [10090, 10091, 10076, 11101, 12002, 10093, 10078, 12100, 10080];

#[derive(Default)]
pub(super) struct Machine {
    hours: i64,
    pub(super) bound: BTreeSet<Port>,
    udp_bound: BTreeSet<Port>,
    inventory: Inventory,
    pub(super) dead: BTreeSet<u32>,
    removed: BTreeSet<CheckoutId>,
}

impl Probe for Machine {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(self.hours)
    }

    fn uptime(&self) -> Uptime {
        Uptime { boot: 1, millis: 0 }
    }

    fn bound(&self) -> &BTreeSet<Port> {
        &self.bound
    }

    fn listeners(&self, port: Port) -> Arc<[Listener]> {
        let source = Source::Foreign { uid: None, process: None };
        let listener = Listener {
            port,
            addresses: Vec::new(),
            protocol: Protocol::Tcp,
            source,
            location: Location::default(),
        };
        self.bound.contains(&port).then_some(listener).into_iter().collect()
    }

    fn udp_bound(&self) -> &BTreeSet<Port> {
        &self.udp_bound
    }

    fn udp_listeners(&self, _: Port) -> Arc<[Listener]> {
        Arc::new([])
    }

    fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    fn location_of_container(&self, _: &Container) -> Location {
        Location::default()
    }

    fn survey(&self) {}

    fn is_running(&self, process: ProcessId) -> bool {
        !self.dead.contains(&process.pid)
    }

    fn presence(&self, checkout: &Checkout) -> Presence {
        if self.removed.contains(&checkout.id) {
            Presence::Dropped
        } else {
            Presence::At(checkout.root.clone())
        }
    }

    fn location(&self, _: ProcessId) -> Location {
        Location::default()
    }

    fn bound_from(&self, _: &Checkout) -> BTreeSet<Port> {
        self.bound.clone()
    }

    fn lineage(&self, _: ProcessId) -> Lineage {
        Lineage::default()
    }

    fn children(&self, _: ProcessId) -> Vec<Ancestor> {
        Vec::new()
    }

    fn memory(&self, _: ProcessId) -> u64 {
        0
    }

    fn arguments(&self, _: ProcessId) -> Vec<String> {
        Vec::new()
    }

    fn checkout(&self, _: &Path) -> Option<Checkout> {
        None
    }

    fn show(&self, path: &Path) -> String {
        path.display().to_string()
    }
}

#[derive(Clone, Debug)]
enum Step {
    Env,
    ClaimRole(&'static str),
    ClaimDynamic(usize),
    ClaimPort(Port),
    Run,
    Release(Option<Port>),
    Move(Port),
    Prune,
    KeepHouse,
    Bind(Port),
    Unbind(Port),
    Die,
    RemoveCheckout,
    Wait(i64),
}

fn port() -> impl Strategy<Value = Port> {
    prop_oneof![10074u16..10097, 11000u16..11003, 11100u16..11103, 12000u16..12003]
        .prop_map(|number| Port::new(number).unwrap())
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => Just(Step::Env),
        4 => prop::sample::select(vec!["web", "api", "db", "admin"]).prop_map(Step::ClaimRole),
        3 => (1usize..4).prop_map(Step::ClaimDynamic),
        3 => port().prop_map(Step::ClaimPort),
        2 => Just(Step::Run),
        2 => prop::option::of(port()).prop_map(Step::Release),
        1 => Just(Step::Prune),
        2 => Just(Step::KeepHouse),
        2 => port().prop_map(Step::Bind),
        1 => port().prop_map(Step::Unbind),
        1 => Just(Step::Die),
        1 => Just(Step::RemoveCheckout),
        1 => (-3i64..30).prop_map(Step::Wait),
    ]
}

/// What happens to the numbers that repositories write.
fn isolated_step() -> impl Strategy<Value = Step> {
    let number =
        || prop::sample::select(vec![3000, 8080, 10077]).prop_map(|it| Port::new(it).unwrap());
    prop_oneof![
        6 => number().prop_map(Step::Move),
        6 => port().prop_map(Step::Bind),
        3 => port().prop_map(Step::Unbind),
        1 => number().prop_map(Step::Bind),
        1 => number().prop_map(Step::Unbind),
    ]
}

/// One of five owners, in one of four checkouts of one of four repositories.
fn caller() -> impl Strategy<Value = Caller> {
    (0u32..5, 0u32..4, 0u32..4).prop_map(caller_in)
}

pub(super) fn caller_in((pid, repository, worktree): (u32, u32, u32)) -> Caller {
    let process = Some(ProcessId::departed(pid));
    let agent = Agent { tool: "agent".into(), session: Some(pid.to_string()), process };
    let root = PathBuf::from(format!("/repo{repository}/{worktree}"));
    let checkout = Checkout {
        id: CheckoutId(root.to_string_lossy().into()),
        root: RawPath(root.clone()),
        repository: RawPath(format!("/repo{repository}").into()),
        layout: if worktree == 0 { Layout::Main } else { Layout::Linked },
        git: None,
    };
    let owner = if pid == 0 { Owner::Human } else { Owner::Agent(agent) };
    Caller { owner, process, directory: Some(root), checkout: Some(checkout) }
}

pub(super) fn policy() -> Arc<Policy> {
    let mut policy = Policy::parse(POLICY, &System::LINUX).unwrap();
    for project in &mut policy.projects {
        (project.root, project.exists) = (Some(format!("/{}", project.name).into()), true);
    }
    Arc::new(policy)
}

/// Returns the leases that the caller was told are its own.
fn decide(draft: &mut Draft, caller: &Caller, step: &Step) -> Result<Vec<Lease>> {
    let mut claim = |want| draft.claim(caller, &want, None, false);
    match step {
        Step::ClaimRole(role) => return claim(Want::Role(role.parse::<Name>()?)),
        Step::ClaimDynamic(number) => return claim(Want::Dynamic(*number)),
        Step::ClaimPort(port) => return claim(Want::Port(*port)),
        Step::Env => drop(draft.allot(caller, Need::PortsIfKnown)?),
        Step::Run => {
            let request = berth_proto::ops::Run {
                name: String::new(),
                log: None,
                id: 1,
                port: RunPort::Role(Name::web()),
                command: String::new(),
                needs_port: false,
                is_unreached: false,
                server: None,
                may_register: false,
            };
            drop(draft.run(caller, &Default::default(), &request)?);
        }
        Step::Move(number) => {
            let allotment = draft.require_allotment(caller, Need::Ports)?;
            let binder = Binder { caller, lineage: &Lineage::default(), run: None };
            draft.bind(&binder, &allotment, *number)?;
        }
        Step::Release(port) => {
            draft.release(caller, &Release { port: *port, all: port.is_none(), force: false })?;
        }
        Step::Prune => draft.prune(&draft.world().tombstones(&WorktreesPrune::default())?.silent),
        Step::KeepHouse => drop(draft.keep_house()),
        _ => {}
    }
    Ok(Vec::new())
}

fn happen(machine: &mut Machine, caller: &Caller, step: &Step) {
    match step {
        Step::Bind(port) => drop(machine.bound.insert(*port)),
        Step::Unbind(port) => drop(machine.bound.remove(port)),
        Step::Die => machine.dead.extend(caller.process.map(|process| process.pid)),
        Step::RemoveCheckout => {
            machine.removed.extend(caller.checkout.clone().map(|checkout| checkout.id))
        }
        Step::Wait(hours) => machine.hours += hours,
        _ => {}
    }
}

fn check(before: &World, after: &World, caller: &Caller, granted: &[Lease]) {
    let ports: BTreeSet<Port> = granted.iter().map(|lease| lease.port).collect();
    assert_eq!(ports.len(), granted.len(), "one claim repeats a port");
    for lease in granted {
        assert_eq!(after.registry.leases.get(&lease.port).map(|it| &it.owner), Some(&caller.owner));
    }
    for old in before.leases().filter(|it| it.owner != caller.owner) {
        if !before.is_stale(old) && !before.is_orphaned(old) {
            // A person's `run` is noted on an agent's lease, which stays the agent's.
            let now = after.registry.leases.get(&old.port).cloned();
            let now = now.map(|it| Lease { guests: old.guests.clone(), ..it });
            assert_eq!(now.as_ref(), Some(old), "a live lease was taken");
        }
    }
    let mut allotted = HashMap::new();
    for allotment in after.registry.allotments.iter() {
        let old =
            before.registry.allotments.get(&allotment.checkout.id).map(|old| before.ports(old));
        for entry in after.ports(allotment).ports {
            assert!(!FORBIDDEN.contains(&entry.port.get()), "{} is forbidden", entry.port);
            assert_eq!(
                allotted.insert(entry.port, &allotment.checkout.id),
                None,
                "two checkouts share a port"
            );
            match old.as_ref().and_then(|old| old.port(entry.role.as_str())) {
                Some(old) => assert_eq!(old, entry.port, "a checkout's port moved"),
                None if after.policy.in_pool(entry.port) => assert!(!after.is_bound(entry.port)),
                None => {}
            }
        }
    }
    for lease in after.leases().filter(|lease| lease.kind != Some(Kind::Declared)) {
        assert!(!FORBIDDEN.contains(&lease.port.get()), "{} is forbidden", lease.port);
        if let Some(checkout) = allotted.get(&lease.port).filter(|_| !after.is_orphaned(lease)) {
            assert_eq!(
                lease.checkout.as_ref(),
                Some(*checkout),
                "another checkout's port is leased"
            );
        }
        let is_new =
            before.registry.leases.get(&lease.port).is_none_or(|it| it.owner != lease.owner);
        assert!(!(is_new && after.is_bound(lease.port)), "a bound port was handed out");
    }
}

fn published(world: &World, sections: &mut Sections) -> (Vec<(Port, Port)>, String, Plan) {
    let served = world.all_served(sections).iter().map(|it| (it.number, it.port)).collect();
    let table = String::from_utf8(world.mover_table((1, 1), sections)).unwrap();
    let lines = [(Port::new(3000).unwrap(), Line::default())].into();
    (served, table, world.plan(lines, false, sections))
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn kept_sections_give_the_same_table_and_plan_as_new_ones(
        steps in prop::collection::vec((caller(), prop_oneof![step(), isolated_step()]), 1..80),
    ) {
        let (policy, mut registry, mut machine) = (policy(), Registry::default(), Machine::default());
        let mut kept = Sections::default();
        for (caller, step) in &steps {
            let before = machine.bound.clone();
            happen(&mut machine, caller, step);
            let mut draft = Draft::new(policy.clone(), registry.clone(), &machine);
            if decide(&mut draft, caller, step).is_ok() {
                draft.drop_finished();
                registry = draft.registry;
            }
            let world = World::new(&policy, &registry, &machine);
            kept.outdate(&world, &(&before ^ &machine.bound));
            prop_assert_eq!(published(&world, &mut kept), published(&world, &mut Sections::default()));
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_port_is_leased_twice_or_forbidden(steps in prop::collection::vec((caller(), step()), 1..80)) {
        let (policy, mut registry, mut machine) = (policy(), Registry::default(), Machine::default());
        for (caller, step) in &steps {
            happen(&mut machine, caller, step);
            if caller.checkout.as_ref().is_some_and(|checkout| machine.removed.contains(&checkout.id)) {
                continue;
            }
            let mut draft = Draft::new(policy.clone(), registry.clone(), &machine);
            if let Ok(granted) = decide(&mut draft, caller, step) {
                check(&World::new(&policy, &registry, &machine), &draft.world(), caller, &granted);
                registry = draft.registry;
            }
        }
    }
}
