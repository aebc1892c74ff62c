//! The filter's program. It puts a seccomp filter on itself, and then becomes another program.
//!
//! That program keeps its pid, its parent and its process group, so signals, the terminal and the
//! exit code are its own. The filter stops four calls, and a supervisor beside it answers them.

mod go;
mod installing;
mod kernel;
mod remote;
mod runtime;
mod supervisor;

use core::ffi::CStr;

use super::daemon::Line;
use super::process::{Own, Process, environment, in_state};
use super::programs::{is_in_checkout, treatment};
use super::sys::{self, Errno, Fd, List};
use super::telling::tell;
use super::text::Text;
use super::words::Words;
use crate::treatment::Treatment;
use crate::{FILTER_FOR, FILTER_TRY};

fn main(mut arguments: Words) -> ! {
    arguments.next();
    let all = arguments;
    match arguments.next() {
        Some(option) if option == FILTER_TRY => sys::exit(installing::install(all).is_err().into()),
        Some(option) if option == FILTER_FOR => {
            let path = arguments.next().unwrap_or_default();
            match treatment(path) {
                Treatment::Filter => filter(path, all),
                Treatment::Guide => go::guide(path, arguments),
                Treatment::Spare => {}
            }
            become_program(path, arguments.start(), environment().start())
        }
        // `go run` and `go test` give no option.
        Some(path) => {
            go::unless_native(all);
            if is_in_checkout() {
                filter(path, all);
            }
            go::start(path, all)
        }
        None => sys::exit(2),
    }
}

/// The program starts all the same if there can be no filter.
fn filter(path: &CStr, arguments: Words) {
    if installing::install(arguments).is_ok() || !is_first_refusal() {
        return;
    }
    let line = Line::of(&[
        b"this system refuses the seccomp filter that moves Go and static programs. ",
        path.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default(),
        b" is moved only by PORT or its flag, which `berth run` gives to the command that it starts",
    ]);
    tell(&Own, line.bytes());
}

/// Whether this run, or else this terminal's session, has not been told yet.
fn is_first_refusal() -> bool {
    const CREATE_OR_EMPTY: usize = 0o1100;
    let (record, mut listener) = (in_state("filter-refused"), Text::<24>::of(&[]));
    listener.push_number(Own.run().map_or_else(kernel::session, |run| run.id));
    let is_first = sys::read_start(record.path(), &mut [0; 24]) != listener.bytes();
    if is_first && let Ok(file) = sys::open(record.path(), sys::O_WRONLY | CREATE_OR_EMPTY) {
        let _ = file.0.write(listener.bytes());
    }
    is_first
}

/// Fails as a shell does.
fn become_program(path: &CStr, words: List, variables: List) -> ! {
    const ENOENT: Errno = Errno(2);
    // SAFETY: each list came from the kernel, or from `with_list`.
    let error = unsafe { sys::execute(path.as_ptr(), words, variables) };
    let mut line = Text::<1100>::of(&[b"berth: cannot start ", path.to_bytes(), b" (os error "]);
    line.push_number(error.0 as u64);
    line.push(b")\n");
    let _ = Fd(2).write(line.bytes());
    sys::exit(if error == ENOENT { 127 } else { 126 })
}
