//! The plan: all that the switchboard must know to route a connection without the daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use berth_proto::text::named_host;
use berth_proto::{Name, Port, RawPath};
use serde::{Deserialize, Serialize};

use crate::domain::facts::Location;
use crate::domain::facts::containers::Bridge;
use crate::domain::numbering::checkout_name::checkout_name;
use crate::domain::policy;
use crate::domain::registry::{Allotment, CheckoutId, ProcessId};
use crate::domain::world::World;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub lines: Lines,
    pub projects: Vec<Project>,
    pub checkouts: Vec<Destination>,
    /// The agents that are at work, the latest first.
    pub agents: Vec<Worker>,
    /// There is a container engine, so a caller from the network may be a checkout's container.
    pub has_engine: bool,
    /// The networks on which every caller is a container.
    #[serde(default)]
    pub bridges: Vec<Bridge>,
    /// The addresses of the containers that are of no project's checkout, as far as is known.
    #[serde(default)]
    pub other_containers: BTreeMap<IpAddr, Origin>,
    /// The listening sockets that were known when the plan was made. A later one may be a
    /// stranger's.
    pub sockets: BTreeSet<u64>,
}

/// Where a container was started.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Elsewhere,
    /// It has no Compose labels, and the daemon did not see the command that started it.
    Unknown,
}

/// The numbers that the switchboard holds.
pub type Lines = BTreeMap<Port, Line>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// The addresses beyond loopback that its servers listen on. It has none unless they do.
    pub exposed: BTreeSet<IpAddr>,
    /// The checkout that a caller who follows the focus reaches.
    pub focus: Option<CheckoutId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub name: Name,
    pub root: Option<RawPath>,
    /// What berth left in its repository, which still tells it after a move.
    pub nonce: Option<String>,
    /// Every number that it serves itself, isolated or not.
    pub numbers: BTreeSet<Port>,
}

/// A checkout, as somewhere that a connection may be sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub id: CheckoutId,
    pub project: Name,
    pub root: RawPath,
    /// Its root as a message shows it.
    pub shown: String,
    /// What berth left in a linked worktree. Another worktree at the same path has another.
    pub nonce: Option<String>,
    /// The host of `berth url --named`.
    pub host: String,
    /// The name of its browser profile.
    pub profile: String,
    /// The real port of each of its numbers, except those where a stranger listens.
    pub moves: BTreeMap<Port, Port>,
    /// Its other real ports.
    pub ports: Vec<Port>,
    /// The addresses of its stacks' containers.
    pub containers: Vec<IpAddr>,
}

/// An agent, and the checkout that it is working in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub session: String,
    pub process: Option<ProcessId>,
    pub checkout: CheckoutId,
}

impl Plan {
    pub fn checkout(&self, id: &CheckoutId) -> Option<&Destination> {
        self.checkouts.iter().find(|checkout| checkout.id == *id)
    }

    pub fn knows_container(&self, ip: IpAddr) -> bool {
        self.other_containers.contains_key(&ip)
            || self.checkouts.iter().any(|it| it.containers.contains(&ip))
    }

    pub fn uses(&self, project: &Name, number: Port) -> bool {
        self.projects.iter().any(|it| it.name == *project && it.numbers.contains(&number))
    }
}

impl World<'_> {
    pub fn plan(&self, lines: Lines, has_engine: bool) -> Plan {
        if lines.is_empty() {
            return Plan::default();
        }
        let mut containers: BTreeMap<CheckoutId, Vec<IpAddr>> = BTreeMap::new();
        let inventory = self.probe.inventory();
        let (bridges, agents) = (inventory.bridges.clone(), self.workers());
        let mut plan = Plan { lines, has_engine, bridges, agents, ..Plan::default() };
        for container in &inventory.containers {
            let Location { cwd, checkout, deleted } = self.probe.location_of_container(container);
            match checkout.and_then(|it| self.checkout_around(&it.root, Some(&it))) {
                Some(own) => containers.entry(own.id).or_default().extend(&container.addresses),
                None => {
                    let is_proved = cwd.is_some() && !deleted;
                    let origin = if is_proved { Origin::Elsewhere } else { Origin::Unknown };
                    plan.other_containers
                        .extend(container.addresses.iter().map(|ip| (*ip, origin)));
                }
            }
        }
        for project in &self.policy.projects {
            let allotments = Vec::from_iter(self.one_for_each_root(project));
            plan.projects.push(self.project_in_plan(project, &allotments));
            for allotment in allotments {
                let containers = containers.remove(&allotment.checkout.id).unwrap_or_default();
                plan.checkouts.push(self.checkout_in_plan(project, allotment, containers));
            }
        }
        plan
    }

    fn project_in_plan(&self, project: &policy::Project, allotments: &[&Allotment]) -> Project {
        let leases = allotments.iter().flat_map(|allotment| self.leases_of(allotment));
        let listed = project.usual.keys().chain(&project.declared).copied();
        Project {
            name: project.name.clone(),
            root: project.root.clone().map(RawPath),
            nonce: allotments
                .iter()
                .find_map(|allotment| allotment.checkout.repository_nonce())
                .map(Into::into),
            numbers: listed.chain(leases.filter_map(|lease| lease.moved_from)).collect(),
        }
    }

    fn checkout_in_plan(
        &self,
        project: &policy::Project,
        allotment: &Allotment,
        containers: Vec<IpAddr>,
    ) -> Destination {
        let mut moves = self.moves(allotment);
        moves.retain(|_, port| !self.has_stranger(allotment, *port));
        let block = self.slot(allotment).and_then(|slot| self.policy.block(project, slot));
        let block = block.into_iter().flat_map(|first| first..first.saturating_add(100));
        let leased = self.leases_of(allotment).iter().filter(|it| it.moved_from.is_none());
        let others = allotment.overflow.values().copied().chain(leased.map(|lease| lease.port));
        // A port that nothing listens on has no page, and leaving it out keeps the plan small.
        let others =
            block.filter_map(Port::new).chain(others).filter(|it| self.probe.bound().contains(it));
        let linked = allotment.checkout.git.as_ref().filter(|git| git.git_dir != git.common_dir);
        Destination {
            id: allotment.checkout.id.clone(),
            project: project.name.clone(),
            root: allotment.checkout.root.clone(),
            shown: self.probe.show(&allotment.checkout.root),
            nonce: linked.map(|git| git.checkout_nonce.clone()),
            host: named_host(project.name.as_str(), &checkout_name(&allotment.checkout)),
            profile: self.profile_name(allotment),
            ports: others.filter(|port| moves.values().all(|moved| moved != port)).collect(),
            moves,
            containers,
        }
    }

    fn workers(&self) -> Vec<Worker> {
        let mut sessions = Vec::from_iter(self.registry.sessions.iter().filter(|it| !it.ended));
        sessions.sort_by_key(|session| std::cmp::Reverse(session.seen));
        let workers = sessions.into_iter().filter_map(|session| {
            let checkout = session.checkout.clone()?;
            Some(Worker { session: session.id.clone(), process: session.process, checkout })
        });
        workers.collect()
    }
}
