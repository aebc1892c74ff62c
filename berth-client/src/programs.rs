//! Finding programs on `PATH`.

use std::env::{split_paths, var_os};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The program called `name` that a shell would run.
pub fn find(name: &str) -> Option<PathBuf> {
    let directories = var_os("PATH").unwrap_or_default();
    split_paths(&directories).map(|it| it.join(name)).find(|it| is_executable(it))
}

pub fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
