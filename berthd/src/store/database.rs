//! One sled database, with the durability that sled leaves out.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use berth_disk::files;
use sled::{Batch, Db};

/// The registry lives in memory, so sled's own 1 GiB cache would only duplicate it.
const CACHE_BYTES: u64 = 256 << 10;
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub struct Database {
    pub db: Db,
    directory: PathBuf,
    log: File,
}

impl Database {
    pub fn open(directory: &Path) -> sled::Result<Self> {
        wait_until_unlocked(directory);
        remove_unfinished_snapshots(directory)?;
        // Every commit is flushed at once, so a flushing thread would only wake an idle daemon.
        let config =
            sled::Config::new().path(directory).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = config.open()?;
        for entry in fs::read_dir(directory)?.flatten().filter(|entry| entry.path().is_file()) {
            fs::set_permissions(entry.path(), Permissions::from_mode(0o600))?;
        }
        Ok(Self { db, directory: directory.into(), log: File::open(directory.join("db"))? })
    }

    /// Applies the batch, all or nothing, and returns once it is on the disk.
    pub fn write(&self, batch: Batch) -> io::Result<()> {
        self.db.apply_batch(batch).and_then(|()| self.db.flush()).map_err(in_plain_words)?;
        // On Linux sled's flush is `sync_file_range`, which promises nothing after a power cut.
        for blob in fs::read_dir(self.directory.join("blobs"))?.flatten() {
            File::open(blob.path()).map_or(Ok(()), |blob| files::sync(&blob))?;
        }
        files::sync(&self.log)
    }
}

/// sled copies an error by writing out its debug text, which has the system's number in it.
fn in_plain_words(error: sled::Error) -> io::Error {
    let error = io::Error::from(error);
    let text = error.to_string();
    let number = text.split_once("Os { code: ").and_then(|(_, rest)| rest.split(',').next());
    number.and_then(|it| it.parse().ok()).map_or(error, io::Error::from_raw_os_error)
}

/// sled writes a snapshot each time it opens. If that is cut short, it takes the temporary file
/// for its newest snapshot and calls the database corrupt, though the one before is still there.
fn remove_unfinished_snapshots(directory: &Path) -> io::Result<()> {
    let files = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    files
        .filter(|path| path.extension().is_some_and(|it| it == "generating"))
        .try_for_each(fs::remove_file)
}

/// sled's threads keep its file lock for a moment after the database is dropped.
pub fn wait_until_unlocked(directory: &Path) {
    let started = Instant::now();
    let is_locked = || File::open(directory.join("db")).is_ok_and(|file| file.try_lock().is_err());
    while is_locked() && started.elapsed() < LOCK_PATIENCE {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The size of the files under `path`.
pub fn bytes_in(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_in(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}
