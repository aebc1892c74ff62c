//! What the numbering says a port is for.

use berth_proto::records::{Decoded, Kind};
use berth_proto::{Name, Port};

use super::policy::Project;
use super::registry::{Layout, Seat, Site, Slot};
use super::world::World;

#[derive(Clone, Copy)]
pub enum Assignment<'a> {
    Shared {
        stack: &'a Name,
        service: &'a Name,
    },
    Overflow {
        seat: &'a Seat,
        role: &'a Name,
    },
    /// In a project's block. No checkout may have taken the slot yet.
    Block {
        project: &'a Project,
        at: Decoded,
        seat: Option<&'a Seat>,
        role: Option<&'a Name>,
    },
    Declared,
    Dynamic,
    Unassigned,
}

impl<'a> Assignment<'a> {
    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Shared { .. } => Some(Kind::Shared),
            Self::Overflow { .. } => Some(Kind::Overflow),
            Self::Block { .. } => Some(Kind::Block),
            Self::Declared => Some(Kind::Declared),
            Self::Dynamic => Some(Kind::Dynamic),
            Self::Unassigned => None,
        }
    }

    pub fn seat(self) -> Option<&'a Seat> {
        match self {
            Self::Overflow { seat, .. } => Some(seat),
            Self::Block { seat, .. } => seat,
            _ => None,
        }
    }

    /// Whether the port is a checkout's, or is kept for one.
    pub fn is_checkouts(self) -> bool {
        matches!(self, Self::Block { .. } | Self::Overflow { .. })
    }

    pub fn role(self) -> Option<&'a Name> {
        match self {
            Self::Shared { service: role, .. } | Self::Overflow { role, .. } => Some(role),
            Self::Block { role, .. } => role,
            _ => None,
        }
    }
}

impl<'a> World<'a> {
    pub fn assignment(&self, port: Port) -> Assignment<'a> {
        if let Some((stack, service)) = self.policy.shared_service(port) {
            Assignment::Shared { stack, service }
        } else if let Some((seat, role)) = self.overflow_holder(port) {
            Assignment::Overflow { seat, role }
        } else if let Some((project, at)) = self.block_of(port) {
            let seat = self.seats_of(project).find(|seat| seat.slot == Slot::Number(at.w));
            let mut roles = self.policy.roles.iter().chain(&project.extras);
            let role = roles.find(|(_, offset)| **offset == at.r).map(|(role, _)| role);
            Assignment::Block { project, at, seat, role }
        } else if self.policy.declaring(port).next().is_some() {
            Assignment::Declared
        } else if self.policy.dynamic.contains(port) {
            Assignment::Dynamic
        } else {
            Assignment::Unassigned
        }
    }

    /// The project whose block holds `port`, unless the port is forbidden to it.
    pub fn block_of(&self, port: Port) -> Option<(&'a Project, Decoded)> {
        let at = self.policy.decode(port).filter(|at| at.w <= self.policy.worktree_max)?;
        let project = self.policy.project_numbered(at.p)?;
        self.forbids(port, Some(project)).is_none().then_some((project, at))
    }

    /// Whether the port is the checkout's at `site`; none if it is no checkout's.
    pub fn belongs_to(&self, assignment: Assignment, site: &Site) -> Option<bool> {
        match (assignment.seat(), assignment) {
            (Some(seat), _) => Some(seat.site.id == site.id),
            // Slot 0 is the main checkout's even before that has asked for it.
            (None, Assignment::Block { project, at: Decoded { w: 0, .. }, .. }) => {
                Some(site.layout != Layout::Linked && self.is_in(project, site))
            }
            _ => None,
        }
    }

    pub fn is_in(&self, project: &Project, site: &Site) -> bool {
        self.project_of(site).is_some_and(|it| it.name == project.name)
    }
}
