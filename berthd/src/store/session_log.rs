//! Changes to sessions that sled does not hold yet.
//!
//! Every agent's start makes one, and must not wait for the disk. This file survives the
//! daemon's death, and a power cut before the next commit ends those sessions anyway.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use berth_disk::files;
use berth_disk::paths::private_file;

use crate::domain::registry::Session;

/// Each line names the commit that it follows: a later commit already includes it.
pub struct SessionLog(File);

impl SessionLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = private_file().read(true).append(true).open(path)?;
        files::open_regular(path).map(|_| Self(file))
    }

    /// The sessions that were noted after `commit`, oldest first.
    pub fn replay(&self, commit: u64) -> io::Result<Vec<Session>> {
        let lines: Vec<_> = BufReader::new(&self.0).split(b'\n').collect::<io::Result<_>>()?;
        let entries = lines.iter().filter_map(|line| serde_json::from_slice(line).ok());
        Ok(entries.filter(|it: &(u64, Session)| it.0 == commit).map(|it| it.1).collect())
    }

    pub fn append(&self, commit: u64, sessions: &[&Session]) -> io::Result<()> {
        let mut lines = Vec::new();
        for session in sessions {
            // The break comes first, to end any line that a full disk cut short.
            lines.push(b'\n');
            serde_json::to_writer(&mut lines, &(commit, session))?;
        }
        (&self.0).write_all(&lines)
    }

    pub fn clear(&self) {
        // What stays is of an earlier commit, and is never replayed.
        let _ = self.0.set_len(0);
    }
}
