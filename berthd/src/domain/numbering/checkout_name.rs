//! The name of a checkout, for databases, host names and browser profiles.

use std::ffi::OsStr;

use sha2::{Digest, Sha256};

use crate::domain::registry::{Checkout, Layout};

const STEM_CHARS: usize = 16;

/// A short name of lower-case letters, digits and `_` that starts with a letter.
///
/// Its stem is git's own name for the worktree, which a move leaves alone. git gives that name
/// to later worktrees too, so a digest of the checkout's id follows it.
pub fn checkout_name(checkout: &Checkout) -> String {
    if checkout.layout == Layout::Main {
        return "main".into();
    }
    let directory = checkout.git.as_ref().map_or(&checkout.root, |git| &git.git_dir);
    let name = directory.file_name().map(OsStr::to_string_lossy).unwrap_or_default();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("_").to_ascii_lowercase();
    let prefix = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "w" };
    let stem: String = prefix.chars().chain(stem.chars()).take(STEM_CHARS).collect();
    format!("{}_{:.6x}", stem.trim_end_matches('_'), Sha256::digest(&*checkout.id.0))
}
