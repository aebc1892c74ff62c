//! The dashboard's one question.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use berth_proto::ops::{Check, Checkout as Shown, Machine, Overview, Settings, ShowPolicy};
use berth_proto::{RawPath, Result};

use super::Handle;
use super::reads::with_report;
use crate::domain::identity::Caller;
use crate::domain::registry::Checkout;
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
            let checkouts = world.checkouts(unallotted(world, &call.looks), ports);
            let opened = checkouts.iter().find(|(_, it)| Some(&it.id) == self.checkout.as_ref());
            let opened = opened.map(|(checkout, _)| world.opened(checkout));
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
fn unallotted(world: &World, looks: &Looks) -> Vec<Checkout> {
    let allotments =
        world.registry.allotments.iter().filter(|it| !world.probe.presence(&it.checkout).is_gone());
    let allotted: BTreeSet<&Path> = allotments.map(|allotment| &*allotment.checkout.root).collect();
    let projects = || world.policy.projects.iter().filter_map(|it| it.root.as_deref());
    projects().for_each(|root| looks.expect(&WorktreesOf(root.into())));
    let linked = projects().flat_map(|it| looks.ask(&WorktreesOf(it.into())).unwrap_or_default());
    let mut roots: Vec<RawPath> = linked.chain(projects().map(Into::into)).collect();
    roots.retain(|root| !allotted.contains(&**root));
    roots.iter().for_each(|root| looks.expect(&Around(root.clone())));
    // git goes on listing a worktree whose directory was deleted.
    let exists =
        |root: &&RawPath| looks.ask(&Around((*root).clone())).is_ok_and(|it| it.is_directory);
    roots.iter().filter(exists).filter_map(|root| world.probe.checkout(root)).collect()
}

fn with_heads(checkouts: Vec<(Checkout, Shown)>, looks: &Looks) -> Vec<Shown> {
    // git gives a removed worktree's administrative directory to the next of that name.
    let question = |(checkout, shown): &(Checkout, Shown)| {
        (!shown.removed).then(|| head_question(checkout, looks))?
    };
    let questions: Vec<_> = checkouts.iter().map(question).collect();
    questions.iter().flatten().for_each(|it| looks.expect(it));
    let with_head = |((_, mut shown), question): ((Checkout, Shown), Option<HeadOf>)| {
        match question.and_then(|it| looks.ask(&it).ok()?) {
            Some(Head::Branch(branch)) => shown.branch = Some(branch),
            Some(Head::Detached(commit)) => shown.commit = Some(commit),
            None => {}
        }
        shown
    };
    checkouts.into_iter().zip(questions).map(with_head).collect()
}
