//! The dashboard's one question.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use berth_proto::ops::{Check, Checkout, Machine, Overview, Settings, ShowPolicy};
use berth_proto::{RawPath, Result};

use super::Handle;
use super::reads::with_report;
use crate::domain::identity::Caller;
use crate::domain::registry::Site;
use crate::domain::world::World;
use crate::engine::Call;
use crate::engine::branches::head_question;
use crate::observe::looks::Looks;
use crate::observe::looks::questions::{Around, Head, HeadOf, WorktreesOf};

impl Handle for Overview {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, call: &Call) -> Result<Machine> {
        let (engine, person) = (call.engine, &Caller::OPERATOR);
        let history_mark = format!("{}/{}", engine.started, engine.feed.published());
        let settings = settings(call)?;
        with_report(&Check::default(), call, person, |world, report| {
            let ports = report.ports.iter().map(|record| record.port);
            let checkouts = world.checkouts(unseated(world, &call.looks), ports);
            let opened = checkouts.iter().find(|(_, it)| Some(&it.id) == self.checkout.as_ref());
            let opened = opened.map(|(site, _)| world.opened(site));
            let mut checkouts = with_heads(checkouts, &call.looks);
            engine.feed.branches.exchange(&mut checkouts);
            Machine {
                opened,
                checkouts,
                routing: world.isolated_projects().map(|it| world.routing(person, it)).collect(),
                asked: self.port.map(|it| world.record(person, it)),
                report,
                settings,
                history_mark,
            }
        })
    }
}

fn settings(call: &Call) -> Result<Settings> {
    let actors = call.loaded.actors();
    let mut mark = DefaultHasher::new();
    call.loaded.text().hash(&mut mark);
    Ok(Settings {
        mark: format!("{:x}", mark.finish()),
        policy: ShowPolicy {}.handle(call)?,
        projects: call.loaded.policy.project_records(),
        system_actors: actors.system,
        trusted_rooms: actors.trusted_rooms,
    })
}

/// The checkouts of registered projects that nobody has used berth in yet.
fn unseated(world: &World, looks: &Looks) -> Vec<Site> {
    let seats = world.registry.seats.iter().filter(|it| !world.probe.presence(&it.site).is_gone());
    let seated: BTreeSet<&Path> = seats.map(|seat| &*seat.site.root).collect();
    let projects = || world.policy.projects.iter().filter_map(|it| it.root.as_deref());
    projects().for_each(|root| looks.expect(&WorktreesOf(root.into())));
    let linked = projects().flat_map(|it| looks.ask(&WorktreesOf(it.into())).unwrap_or_default());
    let mut roots: Vec<RawPath> = linked.chain(projects().map(Into::into)).collect();
    roots.retain(|root| !seated.contains(&**root));
    roots.iter().for_each(|root| looks.expect(&Around(root.clone())));
    // git goes on listing a worktree whose directory was deleted.
    let exists =
        |root: &&RawPath| looks.ask(&Around((*root).clone())).is_ok_and(|it| it.is_directory);
    roots.iter().filter(exists).filter_map(|root| world.probe.site(root)).collect()
}

fn with_heads(checkouts: Vec<(Site, Checkout)>, looks: &Looks) -> Vec<Checkout> {
    // git gives a removed worktree's administrative directory to the next of that name.
    let question = |(site, checkout): &(Site, Checkout)| {
        (!checkout.removed).then(|| head_question(site, looks))?
    };
    let questions: Vec<_> = checkouts.iter().map(question).collect();
    questions.iter().flatten().for_each(|it| looks.expect(it));
    let with_head = |((_, mut checkout), question): ((Site, Checkout), Option<HeadOf>)| {
        match question.and_then(|it| looks.ask(&it).ok()?) {
            Some(Head::Branch(branch)) => checkout.branch = Some(branch),
            Some(Head::Detached(commit)) => checkout.commit = Some(commit),
            None => {}
        }
        checkout
    };
    checkouts.into_iter().zip(questions).map(with_head).collect()
}
