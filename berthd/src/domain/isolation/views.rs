//! What berth says about moved numbers.

use std::collections::{BTreeMap, BTreeSet};

use berth_proto::ops::{Destination, MovedNumber, Routing};
use berth_proto::records::{Advisory, PortRecord, Route};
use berth_proto::text::{list, shell_word};
use berth_proto::{Error, Port};

use super::Served;
use crate::domain::identity::Caller;
use crate::domain::policy::Project;
use crate::domain::ports::advice::advise;
use crate::domain::ports::states::Finding;
use crate::domain::registry::Allotment;
use crate::domain::world::World;
use crate::domain::world::text;

/// How many of a number's checkouts its evidence names.
const MOST_NAMED: usize = 10;

impl<'a> World<'a> {
    pub fn add_routes(&self, caller: &Caller, record: &mut PortRecord) {
        let port = record.port;
        record.switchboard = record.live.is_some() && self.switchboard_holds(port);
        if self.isolated_projects().next().is_some() {
            let allotment = caller
                .checkout
                .as_ref()
                .and_then(|checkout| self.registry.allotments.get(&checkout.id));
            record.moved_to = allotment.and_then(|allotment| self.moved_to(allotment, port));
            record.moved_from = self.moved_from(port);
            record.routes = self.routes(&self.served(port));
        }
    }

    /// The project that a hardcoded number is listed under, when no lease and no server on the
    /// number itself says: the one that answers there, else the caller's, else the only one.
    pub fn project_using(&self, caller: &Caller, number: Port) -> Option<&'a Project> {
        let served = self.served(number);
        let answering = self
            .answering_among(&served)
            .and_then(|allotment| self.project_of(&allotment.checkout));
        let uses = |it: &&Project| it.declared.contains(&number) || it.usual.contains_key(&number);
        let own = || self.project_of(caller.checkout.as_ref()?).filter(uses);
        let only = || {
            let mut using = self.policy.projects.iter().filter(uses);
            using.next().filter(|_| using.next().is_none())
        };
        answering.or(served.first().map(|it| it.project)).or_else(own).or_else(only)
    }

    fn answering_among(&self, served: &[Served<'a>]) -> Option<&'a Allotment> {
        let number = served.first()?.number;
        // A project keeps a number for a while after its last server, to span a restart.
        let keeping = self.probe.focus_on(number).and_then(|id| self.registry.allotments.get(id));
        let keeping = keeping.and_then(|allotment| self.isolated_project(&allotment.checkout));
        let projects = served.iter().map(|it| it.project).chain(keeping);
        let projects: BTreeMap<_, _> = projects.map(|it| (&it.name, it)).collect();
        self.answering(number, projects.into_values(), &Vec::from_iter(served))
    }

    /// Whether a number that the switchboard holds leads anywhere.
    pub fn switchboard_finding(&self, number: Port) -> Finding<'a> {
        let served = self.served(number);
        let focus = self.answering_among(&served);
        if focus.is_some_and(|allotment| port_in(allotment, &served).is_some()) {
            return Finding::Ok;
        }
        // A removed checkout cannot take the focus, and its server is reported on its real port.
        let present =
            served.iter().filter(|it| !self.probe.presence(&it.allotment.checkout).is_gone());
        let likeliest = present.min_by_key(|it| {
            let is_foreign = focus.is_some_and(|focus| focus.project != it.allotment.project);
            (is_foreign, it.port)
        });
        likeliest
            .map_or(Finding::Unserved, |it| Finding::Unanswered { focus, serving: it.allotment })
    }

    pub fn about_unanswered(&self, caller: &Caller, serving: &Allotment) -> Advisory {
        if !caller.is_human() {
            let text = "Only a person moves the focus, and your checkout does not depend on it. \
                        This prints its own URL:";
            return advise(text, "berth url");
        }
        advise(
            "Start a server in the checkout in focus, or move the focus to one that has a server:",
            format!("berth focus {}", shell_word(&text(&serving.checkout.root))),
        )
    }

    fn destination(&self, served: &[Served<'a>]) -> Option<Destination> {
        let allotment = self.answering_among(served)?;
        Some(Destination {
            project: self.project_name(&allotment.checkout)?.clone(),
            checkout: text(&allotment.checkout.root),
            port: port_in(allotment, served),
        })
    }

    /// `served` are the servers behind one number.
    fn routes(&self, served: &[Served<'a>]) -> Vec<Route> {
        let focus = self.answering_among(served);
        let route = |it: &Served| {
            let is_focus = focus.is_some_and(|focus| focus.checkout.id == it.allotment.checkout.id);
            Route { checkout: text(&it.allotment.checkout.root), port: it.port, focus: is_focus }
        };
        let mut routes: Vec<Route> = served.iter().map(route).collect();
        routes.sort_by_key(|route| route.port);
        routes
    }

    pub fn routing(&self, caller: &Caller, project: &Project) -> Routing {
        let here = caller.checkout.as_ref().filter(|checkout| self.is_in(project, checkout));
        let allotment = here.and_then(|checkout| self.registry.allotments.get(&checkout.id));
        let moved =
            self.allotments_of(project).flat_map(|allotment| self.moves(allotment).into_keys());
        let numbers: BTreeSet<Port> = project.usual.keys().copied().chain(moved).collect();
        let describe = |number| {
            let served = self.served(number);
            let is_own = |route: &Route| {
                served.iter().any(|it| it.port == route.port && it.project.name == project.name)
            };
            MovedNumber {
                number,
                role: project.usual.get(&number).cloned(),
                moved_to: allotment.and_then(|allotment| self.moved_to(allotment, number)),
                routes: self.routes(&served).into_iter().filter(is_own).collect(),
                switchboard: self.switchboard_holds(number),
                held_by: self.occupant(number).map(|listener| self.describe(&listener)),
                leads_to: self.destination(&served).filter(|_| self.switchboard_holds(number)),
            }
        };
        Routing {
            project: project.name.clone(),
            here: here.is_some(),
            focus: self.focused(project).map(|(allotment, _)| text(&allotment.checkout.root)),
            suspended: self.is_suspended(project),
            numbers: numbers.into_iter().map(describe).collect(),
        }
    }

    /// The lines of evidence that say what a port has to do with isolation.
    pub fn route_evidence(&self, number: Port) -> Vec<String> {
        let moved = self
            .moved_from(number)
            .map(|from| format!("programs in that checkout reach it as localhost:{from}"));
        let mut routes = self.routes(&self.served(number));
        let others = routes.len().saturating_sub(MOST_NAMED);
        if others > 0 {
            routes.sort_by_key(|route| !route.focus);
        }
        let named = routes.into_iter().take(MOST_NAMED).map(|route| {
            let checkout = self.probe.show(route.checkout.as_ref());
            let focus = if route.focus { ", which is in focus" } else { "" };
            format!("{number} is moved to {} in {checkout}{focus}", route.port)
        });
        let rest = (others > 0)
            .then(|| format!("it is also served in {others} more, which `berth ls` lists"));
        moved.into_iter().chain(named).chain(rest).collect()
    }

    /// Refuses to treat the switchboard as a server, and names the real ports behind it.
    pub fn switchboard_refusal(&self, number: Port, why: &str) -> Error {
        let real = self.served(number);
        let real = real
            .iter()
            .map(|it| format!("{} in {}", it.port, self.probe.show(&it.allotment.checkout.root)));
        let hint = match list(real) {
            real if real.is_empty() => {
                "No server is behind it, so berth lets go within 30 seconds.".into()
            }
            real => format!("The servers behind it are on {real}."),
        };
        Error::conflict(format!("{number} is held by berth itself, and {why}"))
            .hint(format!("{hint}\n`berth focus --none` makes berth let go of a project's ports."))
    }
}

fn port_in(allotment: &Allotment, served: &[Served]) -> Option<Port> {
    served.iter().find(|it| it.allotment.checkout.id == allotment.checkout.id).map(|it| it.port)
}
