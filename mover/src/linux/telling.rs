//! Saying one line to a person, and never into a program's data.

use super::process::{Process, Run};
use super::sys::{self, Fd, O_APPEND, O_WRONLY, Owned, POLLOUT};
use super::text::Text;

const STDERR: Fd = Fd(2);

#[inline(never)]
pub fn tell(process: &impl Process, line: &[u8]) {
    if line.is_empty() {
        return;
    }
    let run = process.run();
    let is_runs = run.as_ref().is_some_and(|run| STDERR.identity() == Ok(run.stderr));
    if is_runs || STDERR.is_terminal() {
        write(STDERR, line);
    } else if let Some(other) = run.map_or_else(own_terminal, stderr_of) {
        write(other.0, line);
    }
}

fn write(to: Fd, line: &[u8]) {
    // A full pipe would block the program, and a closed one would end it with SIGPIPE.
    if to.poll(POLLOUT, 0) == Ok(POLLOUT) {
        let _ = to.write(Text::<420>::of(&[b"berth: ", line, b"\n"]).bytes());
    }
}

/// A task runner has given this process a pipe, and still has the run's own stderr.
fn stderr_of(run: Run) -> Option<Owned> {
    let mut link = Text::<40>::of(&[b"/proc/"]);
    link.push_number(run.pid as u64);
    link.push(b"/fd/2");
    let by_path = |_| sys::open(link.path(), O_WRONLY | O_APPEND);
    let stderr = sys::descriptor_of(run.pid, STDERR).or_else(by_path).ok()?;
    (stderr.0.identity() == Ok(run.stderr)).then_some(stderr)
}

fn own_terminal() -> Option<Owned> {
    let terminal = sys::open(c"/dev/tty", O_WRONLY).ok()?;
    (terminal.0.foreground() == Ok(sys::process_group(0))).then_some(terminal)
}
