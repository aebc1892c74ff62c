//! What a shell must do to its variables when it changes checkout.
//!
//! Earlier values are kept in the shell, beside the variables that replaced them. An exported
//! one is kept exported, so that a nested shell can also put it back.

use std::collections::BTreeSet;

use berth_proto::records::Variables;

use crate::term::shell;

/// Lists what the hook has set. `eval "$(berth env)"` overwrites [`shell::EXPORTS`], but not this.
const APPLIED: &str = "_BERTH_APPLIED";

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

fn exported_copy(name: &str) -> String {
    format!("_BERTH_WAS_{name}")
}

fn private_copy(name: &str) -> String {
    format!("_berth_was_{name}")
}

/// The steps from a shell's `environment` to `wanted`.
pub fn steps(environment: &Variables, wanted: &Variables) -> Vec<Step> {
    let lists = [APPLIED, shell::EXPORTS].map(|list| environment.get(list));
    let mut applied: BTreeSet<&str> =
        lists.into_iter().flatten().flat_map(|list| shell::listed_names(list)).collect();
    applied.extend([APPLIED, shell::EXPORTS]);

    let mut steps = Vec::new();
    for name in &applied {
        steps.push(Step::Unset((*name).into()));
        let export = environment.contains_key(&exported_copy(name));
        let from = if export { exported_copy(name) } else { private_copy(name) };
        steps.push(Step::Move { from, to: (*name).into(), export });
    }
    for name in wanted.keys() {
        let earlier = if applied.contains(&**name) { exported_copy(name) } else { name.clone() };
        let export = environment.contains_key(&earlier);
        let to = if export { exported_copy(name) } else { private_copy(name) };
        steps.push(Step::Move { from: name.clone(), to, export });
    }
    let wanted = shell::with_manifest(wanted.clone());
    steps.extend(wanted.get(shell::EXPORTS).map(|it| Step::Export(APPLIED.into(), it.clone())));
    steps.extend(wanted.into_iter().map(|(name, value)| Step::Export(name, value)));
    steps
}
