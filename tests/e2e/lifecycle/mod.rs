//! A worktree from its first use to its removal.

mod commands;
mod detach;
mod leaks;
mod preparing;
mod real;
mod stacks;
mod tidying;

use std::path::Path;

use berth_tests::{Actor, Command};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

/// The answer of a `run --detach`. Its command ends when this is dropped, since it has left every
/// process group that the machine knows.
struct Detached(Value);

impl Detached {
    #[track_caller]
    fn by(command: Command) -> Self {
        Self(command.run().expect(0).json())
    }

    /// `line` has the options of `run`, and then the command.
    #[track_caller]
    fn start(actor: &Actor, cwd: &Path, line: &str) -> Self {
        Self::by(actor.berth(cwd, &format!("run --detach --json {line}")))
    }

    fn pid(&self) -> i32 {
        self.0["pid"].as_i64().unwrap().try_into().unwrap()
    }

    fn text(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap()
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(-self.pid()), Signal::SIGKILL);
    }
}

/// Whether a process runs. One that has exited and that nobody has reaped does not.
fn is_running(pid: impl ToString) -> bool {
    let mut ps = std::process::Command::new("ps");
    let state = ps.args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

/// The report's commands.
fn commands(actor: &Actor, cwd: &Path) -> Vec<Value> {
    serde_json::from_value(actor.berth(cwd, "check").json()["commands"].take()).unwrap()
}
