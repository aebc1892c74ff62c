//! Declared ports, where they meet ports that checkouts already have.
//!
//! A port that another project declares is never given out. But one that was given out before stays
//! its checkout's, or a `project add` anywhere could move a running server's port.

use berth_proto::text::list;
use berth_proto::{Name, Port};

use crate::domain::policy::range::Range;
use crate::domain::policy::{Forbidden, Project};
use crate::domain::registry::{Allotment, Slot};
use crate::domain::world::World;

/// How many of the ports that a project cannot have are named to it.
const MOST_NAMED: usize = 5;

impl<'a> World<'a> {
    /// Why `port` may not be allocated to `project`, if it may not.
    pub fn forbids(&self, port: Port, project: Option<&Project>) -> Option<Forbidden<'a>> {
        let is_projects = |allotment: &Allotment| {
            self.project_of(&allotment.checkout).map(|it| &it.name) == project.map(|it| &it.name)
        };
        self.policy.forbids(port, project).filter(|why| {
            !matches!(why, Forbidden::Declared(_)) || !self.keeper(port).is_some_and(is_projects)
        })
    }

    /// Whether `project` declares the port, and no other project's checkout had it first.
    pub fn is_declared_for(&self, project: Option<&Project>, port: Port) -> bool {
        project.is_some_and(|it| it.declared.contains(&port) && self.rival(it, port).is_none())
    }

    /// The checkout that has been given this port.
    fn keeper(&self, port: Port) -> Option<&'a Allotment> {
        self.registry.allotments.overflow_holder(port).map(|(allotment, _)| allotment).or_else(
            || {
                let at = self.policy.decode(port)?;
                let project = self.policy.project_numbered(at.p)?;
                let allotment = self
                    .allotments_of(project)
                    .find(|allotment| allotment.slot == Slot::Number(at.w))?;
                self.was_given(allotment, at.r).then_some(allotment)
            },
        )
    }

    /// Whether the checkout has been given the port at this offset in its block.
    pub(super) fn was_given(&self, allotment: &Allotment, offset: u8) -> bool {
        let is_in_block =
            |(role, at): (&Name, u8)| at == offset && !allotment.overflow.contains_key(role);
        match &allotment.given {
            Some(given) => given.contains(&offset),
            None => self.roles_at(allotment).into_iter().any(is_in_block),
        }
    }

    fn rival(&self, project: &Project, port: Port) -> Option<&'a Allotment> {
        self.keeper(port).filter(|allotment| !self.is_in(project, &allotment.checkout))
    }

    /// Tells a project of the ports that it declares and that are other checkouts'.
    pub fn declaration_warning(&self, project: &Project) -> Option<String> {
        let kept =
            project.declared.iter().filter_map(|port| Some((port, self.rival(project, *port)?)));
        let mut kept = kept.map(|(port, allotment)| {
            format!("{port} belongs to {}", self.probe.show(&allotment.checkout.root))
        });
        let named = list(kept.by_ref().take(MOST_NAMED));
        let more = match kept.count() {
            0 => String::new(),
            more => format!(", and {more} more are taken too"),
        };
        (!named.is_empty()).then(|| {
            format!(
                "{} hardcodes ports that other checkouts already have, and they keep them: {named}{more}; \
                 move its servers with `berth run`",
                project.name
            )
        })
    }

    /// Tells a project that an outgoing connection could take one of its ports first.
    pub fn ephemeral_warning(&self, project: &Project) -> Option<String> {
        let first = self.policy.block(project, 0)?;
        let (block, ephemeral) =
            (Range::new(first, first.saturating_add(999)), self.policy.ephemeral);
        block.overlaps(ephemeral).then(|| {
            format!(
                "the ports of {} ({block}) are in the system's ephemeral range ({ephemeral}), where an \
                 outgoing connection can take one first; `berth doctor` says how to prevent that",
                project.name
            )
        })
    }
}
