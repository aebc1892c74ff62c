//! What the numbering says a port is for.

use berth_proto::records::{Decoded, Kind};
use berth_proto::{Name, Port};

use crate::domain::policy::Project;
use crate::domain::registry::{Allotment, Checkout, Layout, Slot};
use crate::domain::world::World;

#[derive(Clone, Copy)]
pub enum Assignment<'a> {
    Shared {
        stack: &'a Name,
        service: &'a Name,
    },
    Overflow {
        allotment: &'a Allotment,
        role: &'a Name,
    },
    /// In a project's block. No checkout may have taken the slot yet.
    Block {
        project: &'a Project,
        at: Decoded,
        allotment: Option<&'a Allotment>,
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

    pub fn allotment(self) -> Option<&'a Allotment> {
        match self {
            Self::Overflow { allotment, .. } => Some(allotment),
            Self::Block { allotment, .. } => allotment,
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
        } else if let Some((allotment, role)) = self.registry.allotments.overflow_holder(port) {
            Assignment::Overflow { allotment, role }
        } else if let Some((project, at)) = self.block_of(port) {
            let allotment =
                self.allotments_of(project).find(|allotment| allotment.slot == Slot::Number(at.w));
            let mut roles = self.policy.roles.iter().chain(&project.extras);
            let role = roles.find(|(_, offset)| **offset == at.r).map(|(role, _)| role);
            Assignment::Block { project, at, allotment, role }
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

    /// Whether the port is this checkout's; none if it is no checkout's.
    pub fn belongs_to(&self, assignment: Assignment, checkout: &Checkout) -> Option<bool> {
        match (assignment.allotment(), assignment) {
            (Some(allotment), _) => Some(allotment.checkout.id == checkout.id),
            // Slot 0 is the main checkout's even before that has asked for it.
            (None, Assignment::Block { project, at: Decoded { w: 0, .. }, .. }) => {
                Some(checkout.layout != Layout::Linked && self.is_in(project, checkout))
            }
            _ => None,
        }
    }

    pub fn is_in(&self, project: &Project, checkout: &Checkout) -> bool {
        self.project_of(checkout).is_some_and(|it| it.name == project.name)
    }
}
