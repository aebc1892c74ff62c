//! Reading what an agent writes to a hook's stdin.

use std::io::{self, BufReader, IsTerminal, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use berth_proto::limits::FILE_BYTES;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde_json::Value;

/// How long a hook waits for its input. An agent writes it as soon as the hook has started, but on
/// a busy machine that can take a while.
const PATIENCE: Duration = Duration::from_secs(1);

/// A reader of stdin that reports the end of the input once a deadline has passed. It polls,
/// because starting a thread to wait on stdin would cost more than the rest of the hook.
struct Impatient {
    deadline: Instant,
}

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (stdin, left) = (io::stdin(), self.deadline.saturating_duration_since(Instant::now()));
        let left = PollTimeout::try_from(left).unwrap_or(PollTimeout::ZERO);
        match poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], left)? {
            0 => Ok(0),
            _ => Ok(nix::unistd::read(stdin, buffer)?),
        }
    }
}

/// Reads one JSON value, without waiting for stdin to close. Any other input gives null.
pub fn read() -> Value {
    let stdin = Impatient { deadline: Instant::now() + PATIENCE };
    let values = serde_json::Deserializer::from_reader(BufReader::new(stdin.take(FILE_BYTES)));
    let read = || values.into_iter().next()?.ok();
    (!io::stdin().is_terminal()).then(read).flatten().unwrap_or_default()
}
