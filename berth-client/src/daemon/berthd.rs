//! The installed `berthd` program, as a file to find and run.

use std::path::{Path, PathBuf};
use std::process::Command;

use berth_proto::{Code, Error, Result};

/// The `berthd` beside this program, else the one on `PATH`.
pub fn path() -> PathBuf {
    // On macOS this program's path may be that of a symlink to it.
    let berth = std::env::current_exe().and_then(std::fs::canonicalize);
    let beside = berth.map(|berth| berth.with_file_name("berthd"));
    beside.ok().filter(|path| path.is_file()).unwrap_or_else(|| "berthd".into())
}

/// What the installed `berthd` prints for `flag`.
pub fn ask(flag: &str) -> Result<Vec<u8>> {
    let output = Command::new(path()).arg(flag).output().map_err(cannot_run)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.lines().next().unwrap_or_default();
    Err(Error::failed(format!("`berthd {flag}` failed ({}): {complaint}", output.status))
        .hint("Install berth and berthd from one release."))
}

pub fn cannot_run(cause: std::io::Error) -> Error {
    Error::new(Code::Unavailable, format!("cannot run berthd: {cause}"))
        .hint("Install berthd beside berth, or on PATH.")
}

/// The version that the program at `berthd` prints for `--version`.
pub fn version_of(berthd: &Path) -> Option<String> {
    let said = Command::new(berthd).arg("--version").output().ok()?.stdout;
    Some(String::from_utf8_lossy(&said).split_whitespace().nth(1)?.to_owned())
}
