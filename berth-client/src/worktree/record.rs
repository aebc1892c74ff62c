//! What has been done for a worktree. The record is kept in git's directory for that worktree, so
//! it follows a move and goes with a removal.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use berth_disk::files::{read_limited, replace_unsynced};
use berth_disk::git::GitCheckout;
use berth_proto::Result;
use berth_proto::error::Cannot;
use serde::{Deserialize, Serialize};

const FILE: &str = "berth-prepared";
/// How long to wait for another process that is preparing the worktree. It may be suspended.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Nothing more is to be copied.
    pub has_copied: bool,
    /// The files that were copied, each of which stays deleted if someone deletes it.
    pub copied: BTreeSet<String>,
    /// A person has run `berth compose --remove`.
    pub leaves_compose: bool,
    /// The directories of the Compose projects, relative to the root.
    pub stacks: Vec<String>,
    /// The files that the overrides were made from.
    pub stamp: Option<Stamp>,
}

impl Record {
    pub fn read(git: &GitCheckout) -> Self {
        let bytes = read_limited(&git.git_dir.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn write(&self, git: &GitCheckout) -> Result<()> {
        let json = serde_json::to_vec(self).cannot("write JSON")?;
        let file = git.git_dir.join(FILE);
        replace_unsynced(&file, &json).cannot(format_args!("write {}", file.display()))
    }

    pub fn is_current(&self, git: &GitCheckout) -> bool {
        let is_unchanged = |Stamp(files): &Stamp| {
            files.iter().all(|(file, then)| version(&git.root.join(file)) == *then)
        };
        self.has_copied && self.stamp.as_ref().is_some_and(is_unchanged)
    }
}

/// Some files, each with its size and date if it exists.
#[derive(Serialize, Deserialize)]
pub struct Stamp(BTreeMap<String, Option<Version>>);

type Version = (u64, i64, i64);

impl Stamp {
    pub fn of(git: &GitCheckout, files: impl Iterator<Item = PathBuf>) -> Self {
        // A pull or a change of branch may bring a Compose project to any directory.
        let files = files.chain([git.git_dir.join("logs/HEAD")]);
        let entry = |file: PathBuf| {
            let name = file.strip_prefix(&git.root).unwrap_or(&file).to_str()?.to_owned();
            Some((name, version(&file)))
        };
        Self(files.filter_map(entry).collect())
    }
}

fn version(file: &Path) -> Option<Version> {
    fs::metadata(file).ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec()))
}

/// Waits until no other process is preparing the worktree. Others wait until the result is dropped.
pub fn take_turn(git: &GitCheckout) -> Option<File> {
    let (directory, started) = (File::open(&git.git_dir).ok()?, Instant::now());
    while matches!(directory.try_lock(), Err(TryLockError::WouldBlock))
        && started.elapsed() < PATIENCE
    {
        std::thread::sleep(Duration::from_millis(10));
    }
    Some(directory)
}
