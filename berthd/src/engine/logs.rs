//! Clearing away the logs of detached commands, some days after the commands have ended.

use std::fs::{self, File};
use std::path::Path;

use berth_disk::paths::Paths;

use crate::domain::owners::running::LOG_LIFE;

pub(super) fn sweep(paths: &Paths) {
    for entry in fs::read_dir(paths.logs()).into_iter().flatten().flatten() {
        if is_expired(&entry.path()) == Some(true) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// The process that writes a log keeps it locked, and touches it when the command ends.
fn is_expired(path: &Path) -> Option<bool> {
    let age = fs::symlink_metadata(path).ok()?.modified().ok()?.elapsed().ok()?;
    let is_unused = || File::open(path).is_ok_and(|file| file.try_lock().is_ok());
    Some(age > LOG_LIFE.unsigned_abs() && is_unused())
}
