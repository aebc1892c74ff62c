//! Checks of the state directory and the socket.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use berth_disk::paths::Paths;
use berth_proto::Error;
use berth_proto::text::shell_word;
use nix::unistd::{AccessFlags, access, geteuid};

use super::finding::{Check, Finding};
use crate::daemon::sandbox;

const STATE: Check = Check("state");
const SOCKET: Check = Check("socket");
const ELSEWHERE: &str = "Set BERTH_STATE_DIR to a directory of your own.";

pub fn check(paths: &Paths) -> [Finding; 2] {
    [state(paths), socket(paths)]
}

fn state(paths: &Paths) -> Finding {
    let (path, name) = (&paths.state, paths.abbreviate(&paths.state));
    let directory = match fs::metadata(path) {
        Ok(directory) => directory,
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            return STATE.ok(format!("{name}, made on first use"));
        }
        Err(cause) => return STATE.fail(format!("cannot use {name}: {cause}"), ELSEWHERE),
    };
    if !directory.is_dir() {
        STATE.fail(format!("{name} is not a directory"), format!("Move it away. Or: {ELSEWHERE}"))
    } else if directory.uid() != geteuid().as_raw() {
        STATE.fail(format!("{name} belongs to another user"), ELSEWHERE)
    } else if sandbox::is_walled_off(path) && sandbox::is_inside(paths) {
        STATE.ok(format!("{name}, which only the daemon can write to from this sandbox"))
    } else if sandbox::is_walled_off(path) {
        STATE.fail(format!("{name} is on a read-only file system"), ELSEWHERE)
    } else if let Err(cause) = access(path, AccessFlags::W_OK | AccessFlags::X_OK) {
        STATE.fail(format!("cannot write to {name}: {}", cause.desc()), chmod(0o700, path))
    } else {
        privacy(STATE, &directory, 0o700, path, &name)
    }
}

fn socket(paths: &Paths) -> Finding {
    let path = paths.socket();
    let name = paths.abbreviate(&path);
    match fs::metadata(&path) {
        Err(_) => SOCKET.ok(format!("{name}, made when the daemon starts")),
        Ok(file) if file.file_type().is_socket() => privacy(SOCKET, &file, 0o600, &path, &name),
        Ok(_) => {
            SOCKET.warn(format!("{name} is not a socket"), "Move it away, if it is still there.")
        }
    }
}

fn privacy(check: Check, file: &Metadata, wanted: u32, path: &Path, name: &str) -> Finding {
    match file.mode() & 0o777 {
        mode if mode & 0o077 == 0 => check.ok(format!("{name}, private")),
        mode => check
            .warn(format!("{name} is open to other users (mode {mode:o})"), chmod(wanted, path)),
    }
}

fn chmod(mode: u32, path: &Path) -> String {
    format!("Run `chmod {mode:o} {}`.", shell_word(&path.to_string_lossy()))
}

/// The checks that read the current checkout are left out after this.
pub fn unreachable_directory(error: &Error) -> Finding {
    let fix = error.hint.as_deref().unwrap_or("Run `berth doctor` in another directory.");
    Check("directory").warn(format!("{error}, so this checkout was not checked"), fix)
}
