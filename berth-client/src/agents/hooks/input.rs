//! What the agent's host writes to a hook's stdin.

use std::io::{self, BufReader, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use berth_proto::limits::FILE_BYTES;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Deserialize;
use serde_json::Value;

use crate::context::Context;
use crate::daemon::Daemon;

/// Within the shortest of the hooks' deadlines.
const PATIENCE: Duration = Duration::from_millis(150);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Input {
    pub hook_event_name: String,
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Why the session ends.
    pub reason: Option<String>,
    pub tool_name: String,
    pub tool_input: Value,
    pub tool_response: Value,
    /// The output of a tool that failed.
    pub error: Value,
}

/// Stdin, which ends at a deadline. A thread to wait on it would cost more than the hook.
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

impl Input {
    /// Reads one JSON object, without waiting for stdin to close. Anything else says nothing.
    pub fn read() -> Self {
        let stdin = Impatient { deadline: Instant::now() + PATIENCE };
        let objects = serde_json::Deserializer::from_reader(BufReader::new(stdin.take(FILE_BYTES)));
        let read = || objects.into_iter().next()?.ok();
        (!io::stdin().is_terminal()).then(read).flatten().unwrap_or_default()
    }

    /// Where the agent is at work.
    pub fn directory<'a>(&'a self, cx: &'a Context) -> Option<&'a Path> {
        self.cwd.as_deref().or_else(|| cx.directory().ok())
    }

    /// Asks about that directory, and prints no warnings.
    pub fn daemon(&self, cx: &Context) -> Daemon {
        let daemon = cx.daemon.clone().quiet();
        match &self.cwd {
            Some(cwd) => daemon.about(cwd),
            None => daemon,
        }
    }

    /// The shell command that ran, if the tool was a shell.
    pub fn command(&self) -> &str {
        self.tool_input["command"].as_str().unwrap_or_default()
    }

    /// What a command printed. A background one's output is read from a file of Claude Code's.
    pub fn output(&self) -> String {
        let file = self.tool_input["file_path"].as_str();
        if file.is_some_and(|file| !(file.contains("/tasks/") && file.ends_with(".output"))) {
            return String::new();
        }
        texts(&self.error)
            .into_iter()
            .chain(texts(&self.tool_response))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => members.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
