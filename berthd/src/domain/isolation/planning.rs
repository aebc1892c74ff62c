//! Making the switchboard's plan.

use std::collections::BTreeMap;
use std::net::IpAddr;

use berth_disk::paths::profile_name;
use berth_proto::text::named_host;
use berth_proto::{Port, RawPath};

use super::Sections;
use super::plan::{Destination, Lines, Origin, Plan, Project, Worker};
use crate::domain::facts::Location;
use crate::domain::numbering::checkout_name::checkout_name;
use crate::domain::policy;
use crate::domain::registry::{Allotment, CheckoutId};
use crate::domain::world::World;

impl World<'_> {
    pub fn plan(&self, lines: Lines, has_engine: bool, sections: &mut Sections) -> Plan {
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
            let allotments = self.one_for_each_root(project);
            plan.projects.push(self.project_in_plan(project, &allotments));
            for allotment in allotments {
                let containers = containers.remove(&allotment.checkout.id).unwrap_or_default();
                let kept = &mut sections.of(allotment).destination;
                kept.take_if(|it| it.containers != containers);
                let make = || self.checkout_in_plan(project, allotment, containers).into();
                plan.checkouts.push(kept.get_or_insert_with(make).clone());
            }
        }
        plan
    }

    fn project_in_plan(&self, project: &policy::Project, allotments: &[&Allotment]) -> Project {
        let is_moved = |number: &Port| {
            let mut leases = allotments.iter().flat_map(|allotment| self.leases_of(allotment));
            leases.any(|lease| lease.moved_from == Some(*number))
        };
        let listed = project.usual.keys().chain(&project.declared).copied();
        Project {
            name: project.name.clone(),
            root: project.root.clone().map(RawPath),
            nonce: allotments
                .iter()
                .find_map(|allotment| allotment.checkout.repository_nonce())
                .map(Into::into),
            numbers: listed.chain(self.registry.leases.moved_numbers().filter(is_moved)).collect(),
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
        let leased = self.leases_of(allotment).filter(|it| it.moved_from.is_none());
        let others = allotment.overflow.values().copied().chain(leased.map(|lease| lease.port));
        // A port that nothing listens on has no page, and leaving it out keeps the plan small.
        let others =
            block.filter_map(Port::new).chain(others).filter(|it| self.probe.bound().contains(it));
        let linked = allotment.checkout.git.as_ref().filter(|git| git.git_dir != git.common_dir);
        let name = checkout_name(&allotment.checkout);
        Destination {
            id: allotment.checkout.id.clone(),
            project: project.name.clone(),
            root: allotment.checkout.root.clone(),
            shown: self.probe.show(&allotment.checkout.root),
            nonce: linked.map(|git| git.checkout_nonce.clone()),
            host: named_host(project.name.as_str(), &name),
            profile: profile_name(&project.name, &name),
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
