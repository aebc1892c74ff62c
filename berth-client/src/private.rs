//! Checking a directory that berth keeps in a place where other users can write too.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use nix::unistd::geteuid;

/// Whether `path` is a directory, and not a link to one, that only this user can write to.
pub fn is_private_directory(path: &Path) -> io::Result<bool> {
    let found = fs::symlink_metadata(path)?;
    Ok(found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0)
}
