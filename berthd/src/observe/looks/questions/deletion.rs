//! Telling a repository that was deleted from one that was moved, or whose disk is away.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use berth_disk::files::open_regular;
use serde::{Deserialize, Serialize};

use super::Question;
use super::checkouts::{NONCE_FILE, inode_at};
use crate::domain::registry::Checkout;

/// How far up from a repository's old place, and through how many directories, a move is sought.
const LEVELS_UP: usize = 2;
const MOST_DIRECTORIES: usize = 2000;

/// Whether a checkout's repository is neither where it was nor near there, while its disk is.
#[derive(Serialize, Deserialize)]
pub struct IsDeleted(pub Checkout);

impl Question for IsDeleted {
    type Answer = bool;

    fn subject(&self) -> &Path {
        &self.0.repository
    }

    fn answer(self) -> bool {
        let Some(git) = &self.0.git else {
            return self.0.repository.parent().is_some_and(Path::is_dir);
        };
        let Some(device) = git.common_inode.map(|inode| inode.device) else { return false };
        let is_on_its_disk = |path: &Path| inode_at(path).is_some_and(|it| it.device == device);
        let above = self.0.repository.ancestors().skip(1).skip_while(|it| !it.exists());
        let above = above.take_while(|it| is_on_its_disk(it)).take(LEVELS_UP);
        let mut waiting: VecDeque<PathBuf> = above.map(Into::into).collect();
        let is_mounted = !waiting.is_empty();
        for _ in 0..MOST_DIRECTORIES {
            let Some(directory) = waiting.pop_front() else { break };
            if !is_on_its_disk(&directory) {
                continue;
            }
            let homes = [".git", ".bare", ""].map(|name| directory.join(name));
            if homes.iter().any(|it| has_nonce(it, &git.repository_nonce)) {
                return false;
            }
            if !directory.join(".git").exists() {
                waiting.extend(visible_directories(&directory));
            }
        }
        is_mounted
    }
}

/// A directory that may not be read is passed over, so this look is no step on the trail.
fn has_nonce(directory: &Path, nonce: &str) -> bool {
    let file = open_regular(&directory.join(NONCE_FILE));
    file.and_then(|it| io::read_to_string(it.take(256))).is_ok_and(|text| text == nonce)
}

/// A trash is hidden, and a repository in it counts as deleted.
fn visible_directories(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
        .filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|it| it.path())
}
