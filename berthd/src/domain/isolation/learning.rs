//! When a number that got a claimed port has earned a place in `usual`.

use berth_proto::{Name, Port};

use super::Served;
use crate::domain::facts::Source;
use crate::domain::policy::FIRST_UNPRIVILEGED;
use crate::domain::world::World;

/// A number that is to join a project's `usual`.
#[derive(Debug, PartialEq)]
pub struct Lesson {
    pub project: Name,
    pub number: Port,
    pub role: Name,
}

impl World<'_> {
    /// What this server would teach if it stayed up: it has the port that its `berth run`
    /// claimed, and the command has no other moved port that the role could be meant for.
    pub(super) fn lesson(&self, it: &Served, served: &[Served]) -> Option<Lesson> {
        let lease = self.lease(it.port).filter(|lease| lease.moved_from == Some(it.number))?;
        let role = lease.role.as_ref()?;
        let is_same_command = |other: &Served| match &other.server.source {
            Source::Process { lineage, .. } => lease.commands().any(|it| lineage.includes(it)),
            _ => false,
        };
        let is_only = !served.iter().any(|other| other.port != it.port && is_same_command(other));
        let is_new = it.project.usual.iter().all(|usual| *usual.0 != it.number && usual.1 != role);
        let may_be_usual = it.number.get() >= FIRST_UNPRIVILEGED && !self.is_allocatable(it.number);
        (is_only && is_new && may_be_usual).then(|| Lesson {
            project: it.project.name.clone(),
            number: it.number,
            role: role.clone(),
        })
    }
}
