//! Getting the port for one call, from the table and the daemon.

use core::sync::atomic::AtomicU16;
use core::sync::atomic::Ordering::Relaxed;

use super::daemon::{Answer, Line, Lines, Patience, Question, is_installed};
use super::process::Process;
use super::sys::{self, EADDRINUSE, EADDRNOTAVAIL, EINPROGRESS, Fd};
use super::telling::tell;
use super::whereabouts::{self, Whereabouts};
use crate::DATA;
use crate::table::{Call, Verdict};

/// Makes a call that asks for `number`. `attempt` makes it for real, with the port to use.
pub fn route(
    process: &impl Process,
    call: Call,
    number: u16,
    socket: Fd,
    attempt: impl Fn(u16) -> sys::Result<()>,
) -> sys::Result<()> {
    let tell = |line: &[u8]| tell(process, line);
    let whereabouts = whereabouts::find(process, call, number, Some(socket));
    let Some(Whereabouts { directory, verdict, is_copy }) = &whereabouts else {
        return attempt(number);
    };
    let is_copy = *is_copy || call == Call::ConnectSocket;
    if is_copy && process.variable(DATA) == Some(b"shared") {
        return attempt(number);
    }
    let (settled, mut patience) = match *verdict {
        Verdict::Sure(port) if port == number || is_installed() => return attempt(port),
        // A copy that is stopped is started by the daemon, which may itself need starting.
        Verdict::Likely(port) if is_copy => (Some(port), Patience::Full),
        Verdict::Sure(port) | Verdict::Likely(port) => (Some(port), Patience::Brief),
        Verdict::Ask => (None, Patience::Full),
    };
    let question = Question { process, call, number, directory: directory.bytes() };
    loop {
        let mut lines = Lines { note: Line::of(&[]), rival: Line::of(&[]) };
        let port = match (question.ask(patience, &mut lines), settled) {
            (Answer::Port(port), _) => {
                let result = attempt(port);
                match result {
                    Ok(()) | Err(EINPROGRESS) => tell(lines.note.bytes()),
                    Err(EADDRINUSE) => tell(lines.rival.bytes()),
                    Err(_) => {}
                }
                return result;
            }
            (Answer::Uninstalled, _) | (Answer::Denied, None) => return attempt(number),
            (Answer::Missing, None) => {
                tell(refusal(call, number, &lines.note).bytes());
                return Err(EADDRNOTAVAIL);
            }
            (Answer::Missing | Answer::Denied, Some(port)) => port,
        };
        match attempt(port) {
            // A stranger may have taken the port, and then only the daemon can give another.
            Err(EADDRINUSE) if call == Call::Bind && patience == Patience::Brief => {
                patience = Patience::Full;
            }
            Ok(()) if call == Call::Bind && port != number => {
                announce(process, number, port);
                return Ok(());
            }
            result => return result,
        }
    }
}

/// Says what the daemon would have said.
fn announce(process: &impl Process, number: u16, port: u16) {
    // A server often binds one number several times: to probe it, and for IPv4 and IPv6.
    static LAST: AtomicU16 = AtomicU16::new(0);
    // On Arm a swap would call into the compiler's support code, which the filter may not link.
    if LAST.load(Relaxed) != number {
        LAST.store(number, Relaxed);
        let mut line = Line::of(&[b"port "]);
        line.push_number(number.into());
        line.push(b" of this checkout is at http://localhost:");
        line.push_number(port.into());
        tell(process, line.bytes());
    }
}

fn refusal(call: Call, number: u16, why: &Line) -> Line {
    let mut line = match call {
        Call::Bind => Line::of(&[b"this checkout cannot have port "]),
        _ => Line::of(&[b"cannot tell which checkout's server is meant by port "]),
    };
    line.push_number(number.into());
    line.push(b": ");
    line.push(match why.bytes() {
        [] => b"berthd does not answer, and `berth doctor` looks for the cause",
        why => why,
    });
    line
}
