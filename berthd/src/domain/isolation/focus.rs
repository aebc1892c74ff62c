//! Focus: the one checkout of a project that browsers reach.

use std::cmp::Reverse;

use berth_proto::{Error, Port, Result};
use jiff::Timestamp;

use super::Served;
use crate::domain::draft::Draft;
use crate::domain::identity::Caller;
use crate::domain::numbering::allotments::Need;
use crate::domain::policy::Project;
use crate::domain::registry::{Allotment, CheckoutId, Focus, FocusKind, Owner};
use crate::domain::world::World;

impl<'a> World<'a> {
    fn focus_record(&self, project: &Project) -> Option<(&'a Allotment, Focus)> {
        let recorded =
            self.allotments_of(project).filter_map(|allotment| Some((allotment, allotment.focus?)));
        recorded.max_by_key(|(_, focus)| focus.since)
    }

    /// The checkouts that are on record as being in focus.
    pub fn focus_records(&self) -> impl Iterator<Item = &'a Allotment> {
        self.isolated_projects().filter_map(|project| Some(self.focus_record(project)?.0))
    }

    pub(super) fn is_suspended(&self, project: &Project) -> bool {
        self.focus_record(project).is_some_and(|(_, focus)| focus.kind == FocusKind::Suspended)
    }

    /// The project's checkout in focus. A removed one has lost it.
    pub(super) fn focused(&self, project: &Project) -> Option<(&'a Allotment, Focus)> {
        self.focus_record(project).filter(|(allotment, focus)| {
            focus.kind != FocusKind::Suspended
                && !self.probe.presence(&allotment.checkout).is_gone()
        })
    }

    /// The checkout that browsers reach on a number which these projects share. A person's latest
    /// choice wins. Failing that the first to serve does, so that no agent moves a browser.
    fn focus_among(&self, projects: impl Iterator<Item = &'a Project>) -> Option<&'a Allotment> {
        let rank = |(_, focus): &(&Allotment, Focus)| {
            ((focus.kind == FocusKind::Chosen).then_some(focus.since), Reverse(focus.since))
        };
        projects
            .filter_map(|project| self.focused(project))
            .max_by_key(rank)
            .map(|(allotment, _)| allotment)
    }

    /// Where the project's focus goes now, if it moves. `started` are the servers that came up
    /// since the last look, and `rested` tells a checkout that has not served for a while.
    pub(super) fn focus_shift(
        &self,
        project: &Project,
        served: &[Served],
        started: &[&Served],
        rested: impl Fn(&CheckoutId) -> bool,
    ) -> Option<(CheckoutId, FocusKind)> {
        let is_of_project = |it: &&Served| it.project.name == project.name;
        let is_present = |it: &&Served| !self.probe.presence(&it.allotment.checkout).is_gone();
        let mut started = started.iter().copied().filter(is_of_project).filter(is_present);
        let by_person = started.find(|it| self.is_persons(it)).map(|it| &it.allotment.checkout.id);
        let chosen = by_person.map(|id| (id.clone(), FocusKind::Chosen));
        match self.focused(project) {
            None if self.is_suspended(project) => None,
            None => chosen.or_else(|| {
                let serving = served.iter().filter(is_of_project).filter(is_present);
                let first = serving.min_by_key(|it| self.served_since(it))?;
                Some((first.allotment.checkout.id.clone(), FocusKind::FirstToServe))
            }),
            // Choosing it anew takes the shared numbers from other projects, which a mere
            // reload must not do.
            Some((allotment, _)) if by_person == Some(&allotment.checkout.id) => {
                chosen.filter(|_| rested(&allotment.checkout.id))
            }
            Some((allotment, _)) => chosen.filter(|_| {
                served.iter().all(|it| it.allotment.checkout.id != allotment.checkout.id)
            }),
        }
    }

    fn is_persons(&self, served: &Served) -> bool {
        served.servers().any(|server| self.starter(server) == Some(Owner::Human))
    }

    fn served_since(&self, served: &Served) -> Option<Timestamp> {
        served.servers().map(|server| self.start_time(server)).min()
    }

    /// The checkout that a caller who follows the focus reaches on a number. `projects` have moved
    /// it, and `served` are the servers behind it.
    pub fn answering(
        &self,
        number: Port,
        projects: impl Iterator<Item = &'a Project>,
        served: &[&Served<'a>],
    ) -> Option<&'a Allotment> {
        let focus = self.focus_among(projects);
        let is_settled = |allotment: &&Allotment| {
            served.iter().any(|it| it.allotment.checkout.id == allotment.checkout.id)
                || self
                    .project_of(&allotment.checkout)
                    .is_some_and(|it| it.usual.contains_key(&number))
        };
        // Any other number is reached wherever it is served, so that a login's callback works.
        let latest = || {
            let passing = served.iter().filter(|it| !it.project.usual.contains_key(&number));
            passing.max_by_key(|it| self.served_since(it)).map(|it| it.allotment)
        };
        focus.filter(is_settled).or_else(latest).or(focus)
    }
}

impl Draft<'_> {
    /// Does what `berth focus` asks.
    pub fn focus(&mut self, caller: &Caller, kind: FocusKind) -> Result<()> {
        let allotment = self.require_allotment(caller, Need::PortsIfKnown)?;
        if self.world().isolated_project(&allotment.checkout).is_none() {
            let why = format!("berth moves no server of {}, so it has no focus", allotment.project);
            return Err(Error::invalid(why).hint("`berth project add --isolate` turns that on."));
        }
        self.set_focus(&allotment.checkout.id, kind);
        Ok(())
    }

    pub fn set_focus(&mut self, checkout: &CheckoutId, kind: FocusKind) {
        let world = self.world();
        let project =
            self.registry.allotments.get(checkout).and_then(|it| world.project_of(&it.checkout));
        let allotments: Vec<Allotment> =
            project.iter().flat_map(|it| world.allotments_of(it)).cloned().collect();
        let focus = Focus { kind, since: self.probe.now() };
        for allotment in allotments {
            let focus = (allotment.checkout.id == *checkout).then_some(focus);
            self.registry.allotments.put(Allotment { focus, ..allotment });
        }
    }
}
