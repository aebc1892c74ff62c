//! A file of JSON lines that several processes append to, bounded by one rotation.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::open_regular;
use crate::paths::private_file;

pub struct Journal {
    pub path: PathBuf,
    /// The size at which the file becomes `<path>.1`, replacing the one before.
    pub rotate_at: u64,
}

impl Journal {
    /// Appends the entries, and returns the file so that the caller may sync it.
    pub fn append<T: Serialize>(&self, entries: &[T]) -> io::Result<File> {
        let lock = self.lock()?;
        if fs::metadata(&self.path).is_ok_and(|file| file.len() >= self.rotate_at) {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        let mut file = private_file().read(true).append(true).open(&self.path)?;
        let mut lines = Vec::new();
        if ends_mid_line(&file)? {
            lines.push(b'\n');
        }
        for entry in entries {
            serde_json::to_writer(&mut lines, entry)?;
            lines.push(b'\n');
        }
        file.write_all(&lines)?;
        drop(lock);
        Ok(file)
    }

    /// Calls `visit` with every entry, oldest first. A line that a crash or a full disk cut
    /// short is skipped.
    pub fn each<T: DeserializeOwned>(&self, mut visit: impl FnMut(T)) -> io::Result<()> {
        // Both are opened under the lock, so that no rotation comes between them.
        let lock = self.lock().ok();
        let files = [&self.path.with_added_extension("1"), &self.path].map(|it| open_regular(it));
        drop(lock);
        for file in files {
            let file = match file {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                other => other?,
            };
            for line in BufReader::new(file).split(b'\n') {
                serde_json::from_slice(&line?).into_iter().for_each(&mut visit);
            }
        }
        Ok(())
    }

    pub fn read<T: DeserializeOwned>(&self) -> io::Result<Vec<T>> {
        let mut entries = Vec::new();
        self.each(|entry| entries.push(entry)).map(|()| entries)
    }

    /// The lock is a file of its own because rotation renames the journal.
    fn lock(&self) -> io::Result<File> {
        let lock = private_file().write(true).open(self.path.with_extension("lock"))?;
        lock.lock()?;
        Ok(lock)
    }
}

fn ends_mid_line(file: &File) -> io::Result<bool> {
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    Ok(last != [b'\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_keeps_the_newest_entries_in_order() {
        let dir = tempfile::tempdir().unwrap();
        let journal = Journal { path: dir.path().join("a.log"), rotate_at: 30 };
        for number in 10..100 {
            journal.append(&[number]).unwrap();
        }
        assert_eq!(journal.read::<u32>().unwrap(), (80..100).collect::<Vec<_>>());
    }

    #[test]
    fn a_torn_line_does_not_swallow_the_next() {
        let dir = tempfile::tempdir().unwrap();
        let journal = Journal { path: dir.path().join("a.log"), rotate_at: 1000 };
        fs::write(&journal.path, "[1]\n[2").unwrap();
        journal.append(&[[3]]).unwrap();
        assert_eq!(journal.read::<[u8; 1]>().unwrap(), [[1], [3]]);
    }
}
