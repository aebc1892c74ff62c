//! Compose project names. Two checkouts with one name would recreate each other's containers.

use berth_proto::Name;
use sha2::{Digest, Sha256};

use crate::pattern::regex;

/// The longest that each part of a name may be. This leaves room for the service in a container's
/// host name, which has at most 63 characters.
const PART_CHARS: usize = 20;

/// Normalises `text` as Compose does when it names a project after a directory.
pub fn normalise(text: &str) -> String {
    let kept = regex!("[^a-z0-9_-]").replace_all(&text.to_lowercase(), "").into_owned();
    kept.trim_start_matches(['_', '-']).into()
}

/// The project name for a linked worktree. It is made from git's id for the worktree, which
/// survives a move, so the volumes survive too. The hash keeps apart ids that normalise alike, and
/// the worktrees of different repositories.
pub fn for_worktree(base: &str, project: &Name, worktree_id: &str) -> String {
    let short = |text: &str| normalise(text).chars().take(PART_CHARS).collect::<String>();
    let hash = digest(&format!("{base}/{project}/{worktree_id}"), 3);
    let parts = [short(base), short(worktree_id), hash];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

/// Whether [`for_worktree`] could have made `name`.
pub fn is_for_worktree(name: &str) -> bool {
    regex!("(^|-)[0-9a-f]{6}$").is_match(name)
}

/// The first `bytes` bytes of a hash of `text`, in hex.
pub fn digest(text: &str, bytes: usize) -> String {
    Sha256::digest(text).iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_directory_is_named_as_compose_names_it() {
        assert_eq!(normalise("_My Café.v2-x"), "mycafv2-x");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn worktrees_get_valid_and_distinct_names(base in ".*", id in ".*") {
            let name = for_worktree(&base, &Name::web(), &id);
            prop_assert!(regex!("^[a-z0-9][a-z0-9_-]*$").is_match(&name) && is_for_worktree(&name));
            prop_assert_ne!(name, for_worktree(&base, &Name::web(), &format!("{id}.")));
        }
    }
}
