//! The log of a detached command: private to the user, and bounded in size.
//!
//! A small process of berth's, the keeper, reads the command's output from a pipe. It starts a new
//! file when one is full and keeps the one before, and it ends when the command's output does.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use berth_disk::paths::{Paths, private_file};
use berth_proto::text::printable;
use nix::unistd::geteuid;

use crate::daemon::sandbox;
use crate::private::is_private_directory;

const FILE_BYTES: u64 = 2 << 20;

/// Makes the directory for logs. An agent's sandbox may leave only the temporary one open.
pub fn directory(paths: &Paths) -> io::Result<PathBuf> {
    let directory = match sandbox::is_walled_off(&paths.state) {
        true => std::env::temp_dir().join(format!("berth-{}-logs", geteuid())),
        false => paths.logs(),
    };
    DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
    match is_private_directory(&directory)? {
        true => Ok(directory),
        false => Err(io::Error::other(format!("{} is not private", directory.display()))),
    }
}

fn previous(log: &Path) -> PathBuf {
    log.with_extension("log.1")
}

/// Puts an empty log in the place of an earlier start's.
pub fn begin(log: &Path) -> io::Result<()> {
    for file in [log.into(), previous(log)] {
        let _ = fs::remove_file(file);
    }
    private_file().append(true).open(log).map(drop)
}

/// Copies `output` to the log until it ends. What cannot be written is dropped, because a command
/// must not stall or die for a full disk.
pub fn keep(mut output: impl Read, log: &Path) {
    let (mut file, mut buffer) = (None, vec![0; 64 << 10]);
    loop {
        let bytes = match output.read(&mut buffer) {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => break,
            Ok(length) => &buffer[..length],
        };
        file = match file.take() {
            Some(file) => with_room(file, log, bytes.len() as u64),
            None => open(log),
        };
        let _ = file.as_mut().map(|file| file.write_all(bytes));
    }
    // The log's days are counted from the end of its command.
    let _ = file.map(|file| file.set_modified(SystemTime::now()));
}

/// The lock tells the daemon's housekeeping that the log is in use.
fn open(log: &Path) -> Option<File> {
    let file = private_file().append(true).open(log).ok()?;
    let _ = file.try_lock();
    Some(file)
}

fn with_room(file: File, log: &Path, needed: u64) -> Option<File> {
    if file.metadata().ok()?.len() + needed <= FILE_BYTES {
        return Some(file);
    }
    // A later start of the command may have the path by now.
    if is_at(&file, log) && fs::rename(log, previous(log)).is_ok() {
        return open(log);
    }
    file.set_len(0).ok().map(|()| file)
}

pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |it: fs::Metadata| (it.dev(), it.ino());
    file.metadata().map(identity).ok() == fs::metadata(path).map(identity).ok()
}

/// The last `count` lines of `file`, which is open at `path`. It is left at its end.
pub fn last_lines(file: &mut File, path: &Path, count: usize) -> io::Result<Vec<String>> {
    let mut bytes = end_of(file)?;
    let has_enough = bytes.iter().filter(|byte| **byte == b'\n').count() > count;
    if !has_enough && let Ok(mut earlier) = File::open(previous(path)) {
        bytes = [end_of(&mut earlier)?, bytes].concat();
    }
    let mut lines =
        Vec::from_iter(String::from_utf8_lossy(&bytes).lines().rev().take(count).map(as_text));
    lines.reverse();
    Ok(lines)
}

/// A server's own log file may be of any size.
fn end_of(file: &mut File) -> io::Result<Vec<u8>> {
    use io::Seek;
    let (length, mut bytes) = (file.metadata()?.len(), Vec::new());
    file.seek(io::SeekFrom::Start(length.saturating_sub(FILE_BYTES)))?;
    file.take(2 * FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A line as a terminal would have left it, with nothing that could steer another terminal.
pub fn as_text(line: &str) -> String {
    let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
    let plain = anstream::adapter::strip_str(last).to_string();
    Vec::from_iter(plain.split('\t').map(printable)).join("\t")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_loses_its_colours_and_what_was_overwritten() {
        assert_eq!(as_text("10%\r\x1b[32mdone\x1b[0m\tnow\x1b]0;title\x07\r"), "done\tnow");
    }
}
