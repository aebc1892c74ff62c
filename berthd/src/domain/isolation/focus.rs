//! Focus: the one checkout of a project that browsers reach.

use std::cmp::Reverse;

use berth_proto::{Error, Port, Result};
use jiff::Timestamp;

use super::Served;
use crate::domain::draft::Draft;
use crate::domain::identity::Caller;
use crate::domain::policy::Project;
use crate::domain::registry::{CheckoutId, Focus, FocusKind, Owner, Seat};
use crate::domain::seats::Need;
use crate::domain::world::World;

impl<'a> World<'a> {
    fn focus_record(&self, project: &Project) -> Option<(&'a Seat, Focus)> {
        let recorded = self.seats_of(project).filter_map(|seat| Some((seat, seat.focus?)));
        recorded.max_by_key(|(_, focus)| focus.since)
    }

    /// The checkouts that are on record as being in focus.
    pub fn focus_records(&self) -> impl Iterator<Item = &'a Seat> {
        self.isolated_projects().filter_map(|project| Some(self.focus_record(project)?.0))
    }

    pub fn is_suspended(&self, project: &Project) -> bool {
        self.focus_record(project).is_some_and(|(_, focus)| focus.kind == FocusKind::Suspended)
    }

    /// The project's checkout in focus. A removed one has lost it.
    pub fn focused(&self, project: &Project) -> Option<(&'a Seat, Focus)> {
        self.focus_record(project).filter(|(seat, focus)| {
            focus.kind != FocusKind::Suspended && !self.probe.presence(&seat.site).is_gone()
        })
    }

    /// The checkout that browsers reach on a number which these projects share. A person's latest
    /// choice wins. Failing that the first to serve does, so that no agent moves a browser.
    fn focus_among(&self, projects: impl Iterator<Item = &'a Project>) -> Option<&'a Seat> {
        let rank = |(_, focus): &(&Seat, Focus)| {
            ((focus.kind == FocusKind::Chosen).then_some(focus.since), Reverse(focus.since))
        };
        projects.filter_map(|project| self.focused(project)).max_by_key(rank).map(|(seat, _)| seat)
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
        let is_present = |it: &&Served| !self.probe.presence(&it.seat.site).is_gone();
        let mut started = started.iter().copied().filter(is_of_project).filter(is_present);
        let by_person = started.find(|it| self.is_persons(it)).map(|it| &it.seat.site.id);
        let chosen = by_person.map(|id| (id.clone(), FocusKind::Chosen));
        match self.focused(project) {
            None if self.is_suspended(project) => None,
            None => chosen.or_else(|| {
                let serving = served.iter().filter(is_of_project).filter(is_present);
                let first = serving.min_by_key(|it| self.served_since(it))?;
                Some((first.seat.site.id.clone(), FocusKind::FirstToServe))
            }),
            // Choosing it anew takes the shared numbers from other projects, which a mere
            // reload must not do.
            Some((seat, _)) if by_person == Some(&seat.site.id) => {
                chosen.filter(|_| rested(&seat.site.id))
            }
            Some((seat, _)) => {
                chosen.filter(|_| served.iter().all(|it| it.seat.site.id != seat.site.id))
            }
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
    ) -> Option<&'a Seat> {
        let focus = self.focus_among(projects);
        let is_settled = |seat: &&Seat| {
            served.iter().any(|it| it.seat.site.id == seat.site.id)
                || self.project_of(&seat.site).is_some_and(|it| it.usual.contains_key(&number))
        };
        // Any other number is reached wherever it is served, so that a login's callback works.
        let latest = || {
            let passing = served.iter().filter(|it| !it.project.usual.contains_key(&number));
            passing.max_by_key(|it| self.served_since(it)).map(|it| it.seat)
        };
        focus.filter(is_settled).or_else(latest).or(focus)
    }
}

impl Draft<'_> {
    /// Does what `berth focus` asks.
    pub fn focus(&mut self, caller: &Caller, kind: FocusKind) -> Result<()> {
        let seat = self.require_seat(caller, Need::PortsIfKnown)?;
        if self.world().isolated_project(&seat.site).is_none() {
            let why = format!("{} is not isolated, so it has no focus", seat.project);
            return Err(Error::invalid(why).hint("`berth project add --isolate` isolates it."));
        }
        self.set_focus(&seat.site.id, kind);
        Ok(())
    }

    pub fn set_focus(&mut self, checkout: &CheckoutId, kind: FocusKind) {
        let world = self.world();
        let project = self.registry.seats.get(checkout).and_then(|it| world.project_of(&it.site));
        let seats: Vec<Seat> = project.iter().flat_map(|it| world.seats_of(it)).cloned().collect();
        let focus = Focus { kind, since: self.probe.now() };
        for seat in seats {
            let focus = (seat.site.id == *checkout).then_some(focus);
            self.registry.seats.put(Seat { focus, ..seat });
        }
    }
}
