//! What a shell must do to its variables when it changes checkout.
//!
//! Earlier values are kept in the shell, beside the variables that replaced them. An exported
//! one is kept exported, so that a nested shell can also put it back.

use std::collections::BTreeSet;

use berth_proto::records::Variables;

use crate::term::shell;

/// Lists what the hook has set. `eval "$(berth env)"` overwrites [`shell::EXPORTS`], but not this.
const APPLIED: &str = "_BERTH_APPLIED";

/// Holds the values that the hook has set, as JSON.
const VALUES: &str = "_BERTH_VALUES";

#[derive(Debug, PartialEq)]
pub enum Step {
    Export(String, String),
    Unset(String),
    /// If `from` is set, its value goes to `to`. `from` ends up unset.
    Move {
        from: String,
        to: String,
        export: bool,
    },
}

/// What becomes of a value that has replaced one of berth's since the last transition.
#[derive(Clone, Copy, PartialEq)]
pub enum Changes {
    /// The person set it inside the checkout, so it goes with the checkout's variables.
    Discard,
    /// The shell's startup files set it, so it is the value to come back to.
    Keep,
}

fn exported_copy(name: &str) -> String {
    format!("_BERTH_WAS_{name}")
}

fn private_copy(name: &str) -> String {
    format!("_berth_was_{name}")
}

fn lifted_copy(name: &str) -> String {
    format!("_berth_lifted_{name}")
}

fn moving(from: impl Into<String>, to: impl Into<String>, export: bool) -> Step {
    Step::Move { from: from.into(), to: to.into(), export }
}

fn put_back(name: &str) -> [Step; 3] {
    let (private, exported) = (private_copy(name), exported_copy(name));
    [Step::Unset(name.into()), moving(private, name, false), moving(exported, name, true)]
}

/// The steps from a shell's `environment` to `wanted`.
pub fn steps(environment: &Variables, wanted: &Variables, changes: Changes) -> Vec<Step> {
    let lists = [APPLIED, shell::EXPORTS].map(|list| environment.get(list));
    let mut applied: BTreeSet<&str> =
        lists.into_iter().flatten().flat_map(|list| shell::listed_names(list)).collect();
    applied.extend([APPLIED, VALUES, shell::EXPORTS]);
    let values = environment.get(VALUES).and_then(|json| serde_json::from_str(json).ok());
    let values: Variables = values.unwrap_or_default();
    let is_kept = |name: &str| {
        changes == Changes::Keep
            && values.get(name).is_some_and(|value| environment.get(name) != Some(value))
    };

    let mut steps = Vec::new();
    for &name in &applied {
        if is_kept(name) {
            steps.extend([Step::Unset(private_copy(name)), Step::Unset(exported_copy(name))]);
        } else {
            steps.extend(put_back(name));
        }
    }
    for name in wanted.keys() {
        let was_put_back = applied.contains(&**name) && !is_kept(name);
        let earlier = if was_put_back { exported_copy(name) } else { name.clone() };
        let export = environment.contains_key(&earlier);
        let copy = if export { exported_copy(name) } else { private_copy(name) };
        steps.push(moving(name, copy, export));
    }
    let listed = shell::with_manifest(wanted.clone());
    if let Some(names) = listed.get(shell::EXPORTS) {
        steps.push(Step::Export(APPLIED.into(), names.clone()));
        steps.push(Step::Export(VALUES.into(), serde_json::json!(wanted).to_string()));
    }
    steps.extend(listed.into_iter().map(|(name, value)| Step::Export(name, value)));
    steps
}

/// The exported value that a variable has once [`steps`] have run.
pub fn value_after(environment: &Variables, wanted: &Variables, name: &str) -> Option<String> {
    let was_applied =
        environment.get(APPLIED).is_some_and(|it| shell::listed_names(it).any(|it| it == name));
    let earlier = if was_applied { exported_copy(name) } else { name.into() };
    wanted.get(name).or(environment.get(&earlier)).cloned()
}

/// The steps that take berth's variables away for good.
pub fn leave(applied: &Variables) -> Vec<Step> {
    let lists = [APPLIED, VALUES, shell::EXPORTS].map(|list| Step::Unset(list.into()));
    applied.keys().flat_map(|name| put_back(name)).chain(lists).collect()
}

/// The steps that set berth's variables aside, so that another tool sees the earlier values.
pub fn lift(applied: &Variables) -> Vec<Step> {
    let names = applied.keys().map(String::as_str).chain([shell::EXPORTS]);
    let steps =
        |name| [moving(name, lifted_copy(name), false), moving(exported_copy(name), name, true)];
    names.flat_map(steps).collect()
}

/// The steps that undo [`lift`]. What the other tool has left becomes the earlier values.
pub fn lower(applied: &Variables) -> Vec<Step> {
    let kept = applied.keys().map(|name| moving(name, exported_copy(name), true));
    // An `.envrc` may run `berth env`. direnv removes those variables itself, so they need no list.
    let unlisted = Step::Unset(shell::EXPORTS.into());
    let names = applied.keys().map(String::as_str).chain([shell::EXPORTS]);
    kept.chain([unlisted]).chain(names.map(|name| moving(lifted_copy(name), name, true))).collect()
}
