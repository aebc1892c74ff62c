//! Finding programs on `PATH`, and preparing to run them.

use std::env::{split_paths, var_os};
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A command whose environment is this process's with `changes`, in which none removes a variable.
/// Later changes win.
pub fn command(program: &OsStr, changes: &[(String, Option<String>)]) -> Command {
    let mut command = Command::new(program);
    for (name, value) in changes {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

/// The program called `name` that a shell would run.
pub fn find(name: &str) -> Option<PathBuf> {
    find_in(&var_os("PATH").unwrap_or_default(), name.as_ref())
}

/// The same, with these `directories` for `PATH`.
pub fn find_in(directories: &OsStr, name: &OsStr) -> Option<PathBuf> {
    split_paths(directories).map(|it| it.join(name)).find(|it| is_executable(it))
}

pub fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
