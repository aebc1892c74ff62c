//! Which name each HTTP port should have.

use std::collections::BTreeSet;
use std::path::Path;

use berth_proto::records::{RolePort, Worktree, WorktreeStatus};
use berth_proto::roles::speaks_http;
use berth_proto::{Name, Port};
use serde::Serialize;

use super::Made;
use crate::repo::walk::name_of;

/// Leaves room for a number within the 63 characters of a DNS label.
const LABEL_CHARS: usize = 58;

#[derive(Serialize)]
pub struct Target {
    pub project: Name,
    pub role: Name,
    /// The checkout's root.
    pub checkout: String,
}

/// Which of a checkout's HTTP roles get a name. portless is started once for each alias, so naming
/// every role of every worktree takes long.
pub enum Roles {
    All,
    /// Web, the roles that the checkout uses, and those with one of these listening ports.
    InUse {
        listening: BTreeSet<Port>,
    },
}

impl Roles {
    fn include(&self, worktree: &Worktree, entry: &RolePort) -> bool {
        let Self::InUse { listening } = self else { return true };
        entry.role == Name::web()
            || worktree.in_use.contains(&entry.role)
            || listening.contains(&entry.port)
    }
}

/// A different name for each of `roles` in each checkout that exists.
///
/// A name that berth has `made` for a port stays with that port. So a new worktree never takes
/// over an older one's name, and a name outlasts a restart of its server.
pub fn names(worktrees: &[Worktree], roles: &Roles, made: &Made) -> Vec<(String, Port, Target)> {
    let live = worktrees
        .iter()
        .filter(|it| matches!(it.status, WorktreeStatus::Active | WorktreeStatus::Overflow));
    let ports = live.flat_map(|worktree| {
        let http = worktree.checkout.ports.iter().filter(|entry| speaks_http(&entry.role));
        http.map(move |entry| (worktree, entry))
    });
    let mut ports: Vec<_> = ports.enumerate().collect();
    let kept = |worktree, entry: &RolePort| {
        let own: Vec<_> = made.iter().filter(|(_, port)| **port == entry.port).collect();
        let mut candidates = candidates(worktree, entry.role.clone()).take(made.len() + 2);
        (!own.is_empty()).then(|| candidates.find(|it| own.iter().any(|own| own.0 == it)))?
    };
    // The project `shop-api` has a better right to that name than the api of `shop`.
    ports.sort_by_cached_key(|(_, (worktree, entry))| {
        (kept(worktree, entry).is_none(), entry.role != Name::web())
    });

    let mut taken = BTreeSet::new();
    let named = ports.into_iter().filter_map(|(order, (worktree, entry))| {
        let (port, role) = (entry.port, entry.role.clone());
        let mut wishes =
            kept(worktree, entry).into_iter().chain(candidates(worktree, role.clone()));
        // An unused role also takes its name, so that no name depends on which roles are in use.
        let name = wishes.find(|name| taken.insert(name.clone()))?;
        if !roles.include(worktree, entry) && !made.contains_key(&name) {
            return None;
        }
        let (project, checkout) = (&worktree.checkout.project, &worktree.checkout.worktree);
        let target = Target { project: project.clone(), role, checkout: checkout.clone() };
        Some((order, (name, port, target)))
    });
    let mut named: Vec<_> = named.collect();
    named.sort_by_key(|(order, _)| *order);
    named.into_iter().map(|(_, named)| named).collect()
}

/// The names that a role could have: the plain one first, and then numbered ones without end.
fn candidates(worktree: &Worktree, role: Name) -> impl Iterator<Item = String> {
    let project = &worktree.checkout.project;
    let host = if role == Name::web() { project.to_string() } else { format!("{project}-{role}") };
    let host = label(&host, "project");
    let (first, rest) = if worktree.main || worktree.checkout.slot == Some(0) {
        (host, String::new())
    } else {
        (label(&name_of(Path::new(&worktree.checkout.worktree)), "worktree"), format!(".{host}"))
    };
    (1..).map(move |n| if n == 1 { format!("{first}{rest}") } else { format!("{first}-{n}{rest}") })
}

/// `text` as one part of a host name.
fn label(text: &str, fallback: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut label = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    label.truncate(LABEL_CHARS);
    if label.is_empty() { fallback.into() } else { label.trim_end_matches('-').into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::pattern::regex;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_makes_a_legal_label(text in "[aZ9_./é -]{0,200}") {
            let legal = regex!("^[a-z0-9]([a-z0-9-]{0,56}[a-z0-9])?$");
            prop_assert!(legal.is_match(&label(&text, "x")));
        }
    }
}
