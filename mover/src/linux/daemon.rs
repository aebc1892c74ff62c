//! Putting one question to the daemon.

use super::process::{self, Process, beside_library, in_state};
use super::sys::{self, EACCES, EAGAIN, EINTR, EPERM, Fd, POLLIN};
use super::text::{Text, after};
use crate::table::{Call, number};
use crate::{FORBIDDEN, STARTER, UNINSTALLED};

pub type Line = Text<400>;

/// How many milliseconds a call that the table has settled waits for an answer.
const BRIEFLY: u64 = 200;

/// What the daemon has to say beside its answer.
pub struct Lines {
    /// Where the server is, or why there is no port for it.
    pub note: Line,
    /// Which server has the port already.
    pub rival: Line,
}

pub struct Question<'a, P> {
    pub process: &'a P,
    pub call: Call,
    pub number: u16,
    pub directory: &'a [u8],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// The table has an answer to fall back on.
    Brief,
    /// Only the daemon can answer, so it is started if need be.
    Full,
}

pub enum Answer {
    Port(u16),
    /// The daemon is slow, dead or failing.
    Missing,
    /// This process may not use the daemon, as in an agent's sandbox.
    Denied,
    Uninstalled,
}

/// Whether berth's programs are where they last were.
pub fn is_installed() -> bool {
    sys::exists(in_state("bin/berth").path())
}

impl<P: Process> Question<'_, P> {
    pub fn ask(&self, patience: Patience, lines: &mut Lines) -> Answer {
        let mut deadline = sys::now() + if patience == Patience::Full { 30_000 } else { BRIEFLY };
        let mut has_started = false;
        loop {
            match sys::dial(in_state("berthd.sock").bytes()) {
                Ok(daemon) => {
                    if let Some(answer) = self.exchange(daemon.0, deadline, lines) {
                        return answer;
                    }
                    // It may have died with the question, and then needs starting again.
                    has_started = false;
                }
                Err(EPERM | EACCES) => return Answer::Denied,
                Err(EAGAIN) => {}
                Err(_) if has_started => return Answer::Missing,
                Err(_) => match self.start_daemon(patience) {
                    Some(answer) => return answer,
                    None => {
                        (has_started, deadline) = (true, deadline.max(sys::now() + BRIEFLY));
                        continue;
                    }
                },
            }
            if patience == Patience::Brief || sys::now() >= deadline {
                return Answer::Missing;
            }
            sys::sleep(10);
        }
    }

    /// Returns an answer if there is no point in asking again.
    fn start_daemon(&self, patience: Patience) -> Option<Answer> {
        // A settled server needs no daemon either, but its lease and its browsers do.
        if patience == Patience::Brief && self.call != Call::Bind && is_installed() {
            return Some(Answer::Missing);
        }
        let starter = beside_library(STARTER);
        if !sys::exists(starter.path()) {
            return Some(Answer::Uninstalled);
        }
        match sys::run_unseen(starter.path(), process::environment().start()) {
            Some(UNINSTALLED) => Some(Answer::Uninstalled),
            Some(FORBIDDEN) => Some(Answer::Denied),
            _ => None,
        }
    }

    #[inline(never)]
    fn exchange(&self, daemon: Fd, deadline: u64, lines: &mut Lines) -> Option<Answer> {
        self.send(daemon).ok()?;
        let (mut buffer, mut length) = ([0; 4 << 10], 0);
        loop {
            match daemon.poll(POLLIN, deadline.saturating_sub(sys::now())) {
                Ok(0) => return Some(Answer::Missing),
                Err(EINTR) => continue,
                _ => {}
            }
            // Only the body matters, and warnings may make the headers before it long.
            if length == buffer.len() {
                length /= 2;
                buffer.rotate_left(length);
            }
            match daemon.read(buffer.get_mut(length..)?).ok()? {
                0 => return read(after(buffer.get(..length)?, b"\r\n\r\n")?, lines),
                more => length += more,
            }
        }
    }

    #[inline(never)]
    fn send(&self, daemon: Fd) -> sys::Result<usize> {
        let mut body = Text::<4200>::of(&[b"{\"port\":"]);
        body.push_number(self.number.into());
        if self.call == Call::Bind {
            body.push(b",\"group\":");
            body.push_number(sys::process_group(self.process.pid()) as u64);
            if let Some(run) = self.process.run() {
                body.push(b",\"run\":");
                body.push_number(run.id);
            }
        }
        // A path need not be UTF-8, so it goes as a list of bytes.
        body.push(b",\"cwd\":");
        for (index, byte) in self.directory.iter().enumerate() {
            body.push(if index == 0 { b"[" } else { b"," });
            body.push_number((*byte).into());
        }
        body.push(b"]}");
        let operation = self.call.name().as_bytes();
        let mut head = Text::<80>::of(&[b"POST /v1/", operation, b" HTTP/1.0\r\nContent-Length: "]);
        head.push_number(body.bytes().len() as u64);
        head.push(b"\r\n\r\n");
        daemon.send(head.bytes()).and_then(|_| daemon.send(body.bytes()))
    }
}

fn read(body: &[u8], lines: &mut Lines) -> Option<Answer> {
    if let Some(port) = body.strip_prefix(b"{\"port\":") {
        copy_string(body, b"\"note\":\"", &mut lines.note);
        copy_string(body, b"\"rival\":\"", &mut lines.rival);
        return number(port)?.try_into().ok().map(Answer::Port);
    }
    copy_string(body, b"\"message\":\"", &mut lines.note);
    Some(if after(body, b"\"not_permitted\"").is_some() { Answer::Denied } else { Answer::Missing })
}

/// Copies the JSON string that starts after `mark`. The daemon's lines have no control characters,
/// so dropping the backslash undoes each escape.
fn copy_string(body: &[u8], mark: &[u8], line: &mut Line) {
    let mut bytes = after(body, mark).unwrap_or_default().iter();
    while let Some(byte) = bytes.next().filter(|byte| **byte != b'"') {
        line.push(&[*if *byte == b'\\' { bytes.next().unwrap_or(byte) } else { byte }]);
    }
}
