//! The scripts that stand first on `PATH` for `docker` and its like.
//!
//! `COMPOSE_FILE` and `COMPOSE_PROJECT_NAME` are right for one directory, one set of flags and one
//! version of the files. Exported to a whole shell, they would send a `down -v` after `cd` to the
//! wrong stack. So a shim sets them for each Compose command as it starts.

use std::env::{split_paths, var};
use std::fs;

use berth_disk::files;
use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::text::shell_word;

use crate::daemon::sandbox;
use crate::programs::is_executable;
use crate::term::output;

pub const PATH: &str = "PATH";
/// Every shim is below a directory of this name, by which berth knows its own entries in `PATH`.
const MARK: &str = "berth-shims";
const PROGRAMS: [&str; 5] = ["docker", "docker-compose", "nerdctl", "podman", "podman-compose"];

/// Writes a shim for each of the programs that is installed, and returns their directory. A failure
/// is a warning, because the command or the shell must go on.
pub fn install(paths: &Paths) -> Option<String> {
    let installed = installed();
    if installed.is_empty() {
        return None;
    }
    let warn = |error: &_| {
        let advice = sandbox::writing_advice(paths);
        output::warn(&format!(
            "{error}, so plain Compose may act on another checkout's stack{advice}"
        ));
    };
    write(paths, &installed).inspect_err(warn).ok()
}

/// The container programs on `PATH`.
pub fn installed() -> Vec<&'static str> {
    let path = std::env::var_os(PATH).unwrap_or_default();
    let others = || split_paths(&path).filter(|it| !is_ours(&it.to_string_lossy()));
    let is_installed = |name: &&str| others().any(|directory| is_executable(&directory.join(name)));
    PROGRAMS.into_iter().filter(is_installed).collect()
}

/// Each set of programs has a directory, since scripts ask `command -v` which of them to use.
fn write(paths: &Paths, programs: &[&str]) -> Result<String> {
    let directory = paths.state.join(MARK).join(programs.join("+"));
    let action = format!("put {} on PATH", paths.abbreviate(&directory));
    let entry = directory.to_str().filter(|it| !it.contains(':'));
    let entry = entry.ok_or("it must be UTF-8 and have no colon").cannot(&action)?;
    let berth = paths.link("berth");
    let script = include_str!("shim.sh").replace("@BERTH@", &shell_word(&berth.to_string_lossy()));
    for file in programs.iter().map(|name| directory.join(name)) {
        if !fs::read(&file).is_ok_and(|now| now == script.as_bytes()) {
            paths.create_state_dir().cannot(&action)?;
            files::replace(&file, script.as_bytes(), 0o700).cannot(&action)?;
        }
    }
    Ok(entry.into())
}

fn is_ours(entry: &str) -> bool {
    entry.contains(&format!("/{MARK}/"))
}

/// `path` with the shims in `directory` first, or with none.
pub fn placed(path: &str, directory: Option<&str>) -> String {
    let others = path.split(':').filter(|entry| !is_ours(entry));
    directory.into_iter().chain(others).collect::<Vec<_>>().join(":")
}

/// The new value of this process's `PATH`, if [`placed`] changes it.
pub fn change(directory: Option<&str>) -> Option<(String, Option<String>)> {
    let current = var(PATH).ok()?;
    let wanted = placed(&current, directory);
    (wanted != current).then(|| (PATH.into(), Some(wanted)))
}

/// A line that puts the shims before whatever `PATH` holds, which bash, zsh and fish all read.
pub fn export(directory: &str) -> String {
    format!("export {PATH}={}:\"${PATH}\"\n", shell_word(directory))
}
