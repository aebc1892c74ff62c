//! When a number that got its run's port has earned a place in `usual`.

use berth_programs::kinds::is_debugger_port;
use berth_proto::{Name, Port};

use super::Served;
use crate::domain::policy::FIRST_UNPRIVILEGED;
use crate::domain::world::World;

/// A number that is to join a project's `usual`.
#[derive(Debug, PartialEq)]
pub struct NewUsualPort {
    pub project: Name,
    pub number: Port,
    pub role: Name,
}

impl World<'_> {
    /// What joins `usual` if this server stays up: it has the port that `berth run --role` asked
    /// for, and the command has no other moved port that the role could be meant for.
    pub(super) fn new_usual_port(&self, it: &Served, served: &[Served]) -> Option<NewUsualPort> {
        if it.project.usual.contains_key(&it.number) {
            return None;
        }
        let lease = self.lease(it.port).filter(|lease| lease.moved_from == Some(it.number))?;
        let role = lease.role.as_ref()?;
        let mut runs = self.registry.runs.iter().filter(|run| run.is_typed);
        runs.find(|run| run.port == Some(it.port) && lease.commands().any(|it| it == run.process))?;
        let is_same_command = |other: &Served| {
            let mut lineages = other.servers().filter_map(|server| server.lineage());
            lineages.any(|lineage| lease.commands().any(|it| lineage.includes(it)))
        };
        let is_rival =
            |other: &&Served| other.port != it.port && !is_debugger_port(&[], other.number.get());
        let is_only = !served.iter().filter(is_rival).any(is_same_command);
        let is_new = it.project.usual_port(role).is_none();
        let may_be_usual = it.number.get() >= FIRST_UNPRIVILEGED && !self.is_allocatable(it.number);
        (is_only && is_new && may_be_usual).then(|| NewUsualPort {
            project: it.project.name.clone(),
            number: it.number,
            role: role.clone(),
        })
    }
}
