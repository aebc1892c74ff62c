//! The installed `berthd` program, as a file to find and run.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use berth_proto::{Code, Error, Result};

use crate::programs;

/// What to do when `berthd` is missing, or is from another release.
pub const REINSTALL: &str = "Install berthd beside berth, both from one release. If a daemon is \
                             running, `berth daemon restart` then replaces it.";

/// The real path of the `berthd` beside this program, else of the one on `PATH`.
pub fn path() -> Result<PathBuf> {
    // On macOS this program's path may be that of a symlink to it.
    let berth = std::env::current_exe().and_then(std::fs::canonicalize);
    let beside = berth.map(|berth| berth.with_file_name("berthd"));
    let found = beside.ok().filter(|path| path.is_file()).or_else(|| programs::find("berthd"));
    let missing = || io::Error::other("it is neither beside berth nor on PATH");
    found.ok_or_else(missing).and_then(std::fs::canonicalize).map_err(cannot_run)
}

/// What the installed `berthd` prints for `flag`.
pub fn ask(flag: &str) -> Result<Vec<u8>> {
    let output = Command::new(path()?).arg(flag).output().map_err(cannot_run)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.lines().next().unwrap_or_default();
    Err(Error::failed(format!("`berthd {flag}` failed ({}): {complaint}", output.status))
        .hint(REINSTALL))
}

pub fn cannot_run(cause: io::Error) -> Error {
    Error::new(Code::Unavailable, format!("cannot run berthd: {cause}")).hint(REINSTALL)
}

/// The version that `berth` or `berthd` prints for `--version`.
pub fn version_of(program: &Path) -> Option<String> {
    let said = Command::new(program).arg("--version").output().ok()?.stdout;
    Some(String::from_utf8_lossy(&said).split_whitespace().nth(1)?.to_owned())
}
