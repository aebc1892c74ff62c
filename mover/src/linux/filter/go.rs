//! Reaching what `go run` and `go test` start, with no filter on `go` itself.
//!
//! `go` makes its own system calls, so the library never sees it start a program. Its `-exec`
//! flag names a program that starts them in its place.

use core::ffi::CStr;

use super::become_program;
use crate::FILTER;
use crate::linux::process::{Own, Process, beside_library, environment, value_of};
use crate::linux::programs::on_path;
use crate::linux::sys;
use crate::linux::text::{Text, after};
use crate::linux::whereabouts::Directory;
use crate::linux::words::{Words, with_list};

const FLAGS: &str = "GOFLAGS";

/// Becomes `go`, or a program that runs it, with the flag. It returns if the flag is not wanted.
pub fn guide(path: &CStr, arguments: Words) {
    let is_go = path.to_bytes().rsplit(|byte| *byte == b'/').next() == Some(b"go");
    // The verb may come after `-C DIRECTORY`.
    let mut first = arguments.skip(1).take(3).map(CStr::to_bytes);
    if is_go && !first.any(|word| matches!(word, b"run" | b"test" | b"tool")) {
        return;
    }
    // The variable would hide what `go env -w` has saved, so it must repeat that.
    let mut settings = [0; 16 << 10];
    let mut saved = sys::read_start(settings_file().path(), &mut settings).split(|it| *it == b'\n');
    let theirs = Own.variable(FLAGS).filter(|it| !it.is_empty());
    let theirs =
        theirs.or_else(|| saved.find_map(|line| value_of(FLAGS, line))).unwrap_or_default();
    if after(theirs, b"-exec=").is_some() || theirs.len() > 16 << 10 {
        return;
    }
    let ours = beside_library(FILTER);
    let entry =
        Text::<{ 17 << 10 }>::of(&[FLAGS.as_bytes(), b"=-exec=", ours.bytes(), b" ", theirs]);
    let others = environment().filter(|it| value_of(FLAGS, it.to_bytes()).is_none());
    let variables = [entry.path()].into_iter().chain(others.map(|it| it as &CStr));
    with_list(variables, |variables| become_program(path, arguments.start(), variables));
}

fn settings_file() -> Directory {
    let set = |name| Own.variable(name).filter(|it| !it.is_empty());
    match (set("GOENV"), set("XDG_CONFIG_HOME")) {
        (Some(file), _) => Text::of(&[file]),
        (_, Some(directory)) => Text::of(&[directory, b"/go/env"]),
        _ => Text::of(&[set("HOME").unwrap_or_default(), b"/.config/go/env"]),
    }
}

/// Becomes the program that `go` uses for another system's programs, such as `go_js_wasm_exec`, if
/// there is one. With `-exec`, `go` no longer looks for it.
pub fn unless_native(arguments: Words) {
    let machine: &[u8] = if cfg!(target_arch = "x86_64") { b"amd64" } else { b"arm64" };
    let set = |name, default| Own.variable(name).filter(|it| !it.is_empty()).unwrap_or(default);
    let target = (set("GOOS", b"linux"), set("GOARCH", machine));
    let name = Text::<64>::of(&[b"go_", target.0, b"_", target.1, b"_exec"]);
    if let Some(runner) = (target != (b"linux", machine)).then(|| on_path(name.bytes())).flatten() {
        let words = [runner.path()].into_iter().chain(arguments.map(|it| it as &CStr));
        with_list(words, |words| become_program(runner.path(), words, environment().start()));
    }
}

/// Becomes a program that `go` has built.
///
/// `go test` caches a result only if the test has left a log of the files that it read, and with
/// `-exec` it does not ask for one. So this asks, for the place where `go` looks.
pub fn start(path: &CStr, arguments: Words) -> ! {
    let variables = environment().start();
    let is_test = arguments.skip(1).any(|word| word == c"-test.paniconexit0");
    let directory = path.to_bytes().iter().rposition(|byte| *byte == b'/');
    let directory = directory.and_then(|end| path.to_bytes().get(..end));
    if let Some(directory) = directory.filter(|it| is_test && after(it, b"/go-build").is_some()) {
        let log = Directory::of(&[b"-test.testlogfile=", directory, b"/testlog.txt"]);
        let rest = arguments.skip(1).map(|it| it as &CStr);
        let words = [path, log.path()].into_iter().chain(rest);
        with_list(words, |words| become_program(path, words, variables));
    }
    become_program(path, arguments.start(), variables)
}
