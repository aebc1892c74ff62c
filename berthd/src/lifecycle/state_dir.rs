//! Owning the state directory: one daemon holds its lock, for life.

use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use berth_disk::paths::{Paths, private_file};
use berth_proto::error::Cannot;
use berth_proto::{Error, Result};

/// Clients hold the lock for an instant to see whether a daemon does.
const LOCK_ATTEMPTS: usize = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// One particular file, as distinct from a later one at its path.
pub struct Placed {
    pub path: PathBuf,
    inode: (u64, u64),
}

impl Placed {
    pub fn new(path: PathBuf, file: &Metadata) -> Self {
        Self { path, inode: (file.dev(), file.ino()) }
    }

    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|now| (now.dev(), now.ino()) == self.inode)
    }
}

pub struct Lock {
    _file: File,
    placed: Placed,
}

impl Lock {
    pub fn take(paths: &Paths) -> Result<Self> {
        let action = format!("use the state directory {}", paths.state.display());
        paths.create_state_dir().cannot(&action)?;
        let directory = fs::metadata(&paths.state).cannot(&action)?;
        if directory.uid() != nix::unistd::geteuid().as_raw() {
            return Err(Error::failed(format!("cannot {action}: it belongs to another user"))
                .hint("Set BERTH_STATE_DIR to a directory of your own."));
        }
        if directory.mode() & 0o077 != 0 {
            let private = Permissions::from_mode(directory.mode() & 0o700);
            fs::set_permissions(&paths.state, private).cannot(&action)?;
        }
        // Opening the files that already exist would succeed, and hide the trouble for later.
        nix::unistd::access(&paths.state, nix::unistd::AccessFlags::W_OK).cannot(&action)?;

        let mut file = private_file().write(true).open(paths.daemon_lock()).cannot(&action)?;
        for _ in 0..LOCK_ATTEMPTS {
            match file.try_lock() {
                Ok(()) => {
                    // Only messages need the pid, and a full disk must not stop reads.
                    let _ = file.set_len(0).and_then(|()| write!(file, "{}", std::process::id()));
                    let placed =
                        Placed::new(paths.daemon_lock(), &file.metadata().cannot(&action)?);
                    return Ok(Self { _file: file, placed });
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(cause)) => return Err(cause).cannot(&action),
            }
        }
        let pid = fs::read_to_string(paths.daemon_lock()).unwrap_or_default();
        Err(Error::conflict(format!(
            "berthd is already running for {} (pid {pid})",
            paths.state.display()
        ))
        .hint("`berth daemon stop` stops it."))
    }

    pub fn is_in_place(&self) -> bool {
        self.placed.is_in_place()
    }
}
