//! Which branch a checkout is on, or was on before it was removed.

use std::collections::HashMap;

use berth_proto::events::{Event, EventKind};
use berth_proto::ops;
use parking_lot::Mutex;

use crate::domain::registry::Checkout;
use crate::domain::world::World;
use crate::observe::looks::Looks;
use crate::observe::looks::questions::{Around, Head, HeadOf};

/// The branch that each checkout was last seen on, by the checkout's id. git forgets it when a
/// worktree is removed, and the history carries it over a restart.
#[derive(Default)]
pub struct LastBranches(Mutex<HashMap<String, String>>);

impl LastBranches {
    pub fn note(&self, event: &Event) {
        if let (EventKind::Listening, Some(id), Some(branch)) =
            (event.kind, &event.checkout_id, &event.branch)
        {
            self.0.lock().insert(id.clone(), branch.clone());
        }
    }

    /// Gives the removed ones of all the `checkouts` their branches, and remembers the others'.
    pub fn exchange(&self, checkouts: &mut [ops::Checkout]) {
        let mut known = self.0.lock();
        for checkout in checkouts.iter_mut().filter(|it| it.removed) {
            checkout.branch = known.remove(&checkout.id);
        }
        *known =
            checkouts.iter().filter_map(|it| Some((it.id.clone(), it.branch.clone()?))).collect();
    }
}

pub fn head_question(checkout: &Checkout, looks: &Looks) -> Option<HeadOf> {
    match &checkout.git {
        Some(marks) => Some(HeadOf(marks.git_dir.clone())),
        None => Some(HeadOf(looks.ask(&Around(checkout.root.clone())).ok()?.checkout?.git_dir)),
    }
}

/// Adds to a `listening` event the branch of the listener's checkout.
pub fn with_branch(event: Event, world: &World, looks: &Looks) -> Event {
    let branch = || {
        let listeners = world.users_of(event.port?);
        let present = listeners.iter().filter(|it| !it.location.deleted);
        let mut checkouts = present.filter_map(|it| it.location.checkout.as_ref());
        let checkout =
            checkouts.find(|checkout| Some(&*checkout.id.0) == event.checkout_id.as_deref())?;
        match looks.ask_apart(&head_question(checkout, looks)?).ok()?? {
            Head::Branch(branch) => Some(branch),
            Head::Detached(_) => None,
        }
    };
    Event { branch: branch(), ..event }
}
