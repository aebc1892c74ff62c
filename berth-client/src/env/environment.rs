//! Turning this process's environment, which may be another checkout's, into this directory's.

use std::collections::BTreeMap;

use berth_proto::ops::CHECKOUT;
use berth_proto::records::Variables;

use super::shell_init::transition::{self, Changes, Step};
use super::{inherited, movers};
use crate::compose::{self, shims};
use crate::context::Context;

/// The steps that give a shell the variables, the movers and the shims of a directory with these
/// `exports`. With none, because the daemon was silent, they only remove the last checkout's.
pub fn steps(cx: &Context, exports: Option<&Variables>, changes: Changes) -> Vec<Step> {
    let (environment, wanted) = (current(), exports.cloned().unwrap_or_default());
    let mut steps = transition::steps(&environment, &wanted, changes);
    let after = |name: &str| transition::value_after(&environment, &wanted, name);
    let movers = movers::changes(movers::install_for(&cx.paths, &wanted).as_ref(), after);
    let movers = movers.into_iter().map(|(name, value)| (name.to_owned(), value));
    // The shims stay in a submodule, and while the daemon is silent, since they matter there too.
    let is_nested = || cx.directory().ok().and_then(compose::command::superproject).is_some();
    let wants_shims = exports.is_none_or(|it| it.contains_key(CHECKOUT)) || is_nested();
    let shims = wants_shims.then(|| shims::install(&cx.paths)).flatten();
    let compose =
        inherited::compose_variables(cx).into_iter().chain(shims::change(shims.as_deref()));
    steps.extend(compose.chain(movers).map(|(name, value)| match value {
        Some(value) => Step::Export(name, value),
        None => Step::Unset(name),
    }));
    steps
}

/// What [`steps`] come to, for a program that is no shell: each variable that they change, with
/// its new value or none to remove it.
pub fn changes(cx: &Context, exports: &Variables) -> BTreeMap<String, Option<String>> {
    let before = current();
    let mut after = before.clone();
    for step in steps(cx, Some(exports), Changes::Discard) {
        match step {
            Step::Export(name, value) => after.extend([(name, value)]),
            Step::Unset(name) => drop(after.remove(&name)),
            Step::Move { from, to, .. } => {
                let moved = after.remove(&from);
                after.extend(moved.map(|value| (to, value)));
            }
        }
    }
    let names = before.keys().chain(after.keys());
    let changed = names.filter(|&name| before.get(name) != after.get(name));
    changed.map(|name| (name.clone(), after.get(name).cloned())).collect()
}

fn current() -> Variables {
    std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .collect()
}
