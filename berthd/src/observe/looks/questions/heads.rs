//! Questions about what git has checked out, and where.

use std::fs;
use std::path::Path;

use berth_disk::git::{self, GitCheckout, read_pointer};
use berth_disk::{files, trail};
use berth_proto::RawPath;
use serde::{Deserialize, Serialize};

use super::Question;

/// What the checkout with this administrative directory is on.
#[derive(Serialize, Deserialize)]
pub struct HeadOf(pub RawPath);

#[derive(Serialize, Deserialize)]
pub enum Head {
    Branch(String),
    Detached(String),
}

impl Question for HeadOf {
    type Answer = Option<Head>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        // A rebase detaches `HEAD`, and notes the branch that it is rewriting.
        let rebased = |directory: &str| {
            let name = files::read_limited(&self.0.join(directory).join("head-name")).ok()?;
            Some(String::from_utf8_lossy(&name).trim().strip_prefix("refs/heads/")?.to_owned())
        };
        let rebased = || ["rebase-merge", "rebase-apply"].into_iter().find_map(rebased);
        git::branch(&self.0).or_else(rebased).map(Head::Branch).or_else(|| {
            let head = files::read_limited(&self.0.join("HEAD")).ok()?;
            let commit = String::from_utf8_lossy(&head).trim().to_owned();
            commit.bytes().all(|it| it.is_ascii_hexdigit()).then_some(Head::Detached(commit))
        })
    }
}

/// Where git says that a repository's linked worktrees are. None of them is looked at, so one on a
/// stalled mount does not hide the rest.
#[derive(Serialize, Deserialize)]
pub struct WorktreesOf(pub RawPath);

impl Question for WorktreesOf {
    type Answer = Vec<RawPath>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        let common_dir = GitCheckout::at(&self.0).map_or(self.0.0, |it| it.common_dir);
        let list = |path| Ok(Vec::from_iter(fs::read_dir(path)?.flatten().map(|it| it.path())));
        let directories = trail::step(&common_dir.join("worktrees"), list).unwrap_or_default();
        let root = |it: &Path| Some(read_pointer(&it.join("gitdir"), "")?.parent()?.into());
        directories.iter().filter_map(|it| root(it)).collect()
    }
}
