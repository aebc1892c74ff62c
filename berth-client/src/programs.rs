//! Finding programs on `PATH`.

use std::env::{split_paths, var_os};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Every program called `name`, starting with the one that a shell would run.
pub fn all(name: &str) -> Vec<PathBuf> {
    let directories = var_os("PATH").unwrap_or_default();
    split_paths(&directories).map(|it| it.join(name)).filter(|it| is_executable(it)).collect()
}

pub fn find(name: &str) -> Option<PathBuf> {
    all(name).into_iter().next()
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
