//! The harness of the end-to-end tests.
//!
//! Contributors run tests from coding agents, whose markers sit on every ancestor process. So
//! each command runs under an [`Actor`]: a detached process with an environment of its own.
//! Each [`Machine`] has its own home, state directory and ports.

mod actor;
pub mod agents;
mod binaries;
pub mod browser;
mod command;
#[cfg(target_os = "linux")]
pub mod databases;
pub mod engine;
pub mod http;
mod machine;
mod ports;
pub mod puppet;
pub mod servers;
#[cfg(target_os = "linux")]
pub mod stalling;
mod terminal;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

pub use crate::actor::Actor;
pub use crate::binaries::{bin_dir, workspace};
pub use crate::command::{Child, Command, Outcome};
pub use crate::machine::Machine;

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

/// Waits until `check` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

/// Sets a flag when it is dropped, so that threads which wait for it also end after a panic.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, expected: impl AsRef<str>) {
    let (text, expected) = (text.as_ref(), expected.as_ref());
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

/// Writes a file, and the directories above it. A daemon never sees half of it.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    berth_disk::files::replace(path.as_ref(), contents.as_ref(), 0o644).unwrap();
}

/// Writes each text to its path under `root`.
pub fn fill(root: &Path, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| write(root.join(path), text));
}

/// Writes a `package.json` that is named after its directory.
pub fn package(directory: &Path, scripts: Value) {
    let name = directory.file_name().unwrap().to_str().unwrap();
    write(directory.join("package.json"), json!({"name": name, "scripts": scripts}).to_string());
}

pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    std::fs::read_to_string(path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
}

/// Compares a generated file in the repository, or rewrites it when `BERTH_BLESS` is set.
#[track_caller]
pub fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("BERTH_BLESS").is_some() {
        write(workspace().join(path), expected);
    }
    let actual = read(workspace().join(path));
    assert!(actual == expected, "{path} is out of date: run the tests with BERTH_BLESS=1");
}

/// Moves this thread, and all that it starts from now on, to a network of its own. A test may
/// then use ports such as 3000, whatever else runs on the machine. It needs root and Linux.
pub fn private_network() {
    #[cfg(target_os = "linux")]
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).expect("this test needs root");
    let raised = std::process::Command::new("ip").args(["link", "set", "lo", "up"]).status();
    assert!(raised.expect("this test needs iproute2").success());
}

/// Lets this process open as many files as the system allows.
pub fn raise_descriptor_limit() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard.min(10_000), hard).unwrap();
}

/// One of the sizes in a Linux process's status, such as `VmHWM`.
pub fn status_bytes(pid: impl ToString, field: &str) -> u64 {
    let status = read(format!("/proc/{}/status", pid.to_string()));
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
}

/// The memory that a process has resident.
pub fn resident_bytes(pid: impl ToString) -> u64 {
    if cfg!(target_os = "linux") {
        return status_bytes(pid, "VmRSS");
    }
    let ps = std::process::Command::new("ps").args(["-o", "rss=", "-p", &pid.to_string()]).output();
    String::from_utf8(ps.unwrap().stdout).unwrap().trim().parse::<u64>().unwrap() * 1024
}

/// Every file under a directory, without the symlinks.
pub fn files_under(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().map(|it| it.unwrap().path());
    let mut files: Vec<_> = entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect();
    files.retain(|path| path.is_file() && !path.is_symlink());
    files.sort();
    files
}

/// The npm packages that ignored tests drive.
pub fn node_modules() -> PathBuf {
    let modules = workspace().join("tests/node/node_modules");
    assert!(modules.is_dir(), "run `npm ci` in tests/node first");
    modules
}

/// Builds `tests/programs/sockets.c` with a compiler's command, and returns the program.
pub fn compile_sockets(machine: &Machine, compiler: &str) -> PathBuf {
    let (source, program) = (workspace().join("tests/programs/sockets.c"), machine.scratch("c"));
    let line = format!("{compiler} -pthread -o {program:?} {source:?}");
    machine.human().sh(&machine.home, &line).ok();
    program
}
