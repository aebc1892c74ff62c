//! The daemon's log: the journal under systemd, else a file of bounded size.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use berth_disk::paths::{Paths, private_file};
use tracing::Level;

use super::Mode;

const ROTATE_AT_BYTES: u64 = 1 << 20;

/// Opened for each line, so that deleting or rotating it needs no signal.
#[derive(Clone)]
struct LogFile {
    path: PathBuf,
    also_to_stderr: bool,
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.also_to_stderr {
            let _ = io::stderr().write_all(line);
        }
        if fs::metadata(&self.path).is_ok_and(|file| file.len() >= ROTATE_AT_BYTES) {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        private_file().append(true).open(&self.path)?.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `BERTH_LOG=debug` adds a line for each request.
pub fn start(paths: &Paths, mode: Mode) {
    let level = std::env::var("BERTH_LOG").ok().and_then(|level| level.parse().ok());
    let log = tracing_subscriber::fmt().with_max_level(level.unwrap_or(Level::INFO));
    let log = log.with_target(false).log_internal_errors(false);
    if stderr_is_the_journal() {
        log.without_time().with_writer(io::stderr).init();
    } else {
        let file = LogFile { path: paths.daemon_log(), also_to_stderr: mode == Mode::Foreground };
        log.with_writer(move || file.clone()).init();
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// A terminal that systemd started has the variable too, but another stderr.
fn stderr_is_the_journal() -> bool {
    let stderr =
        nix::sys::stat::fstat(io::stderr()).map(|it| format!("{}:{}", it.st_dev, it.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|journal| Ok(journal) == stderr)
}
