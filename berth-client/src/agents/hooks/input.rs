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

/// How long a hook waits for its input. This fits within the shortest of the hooks' deadlines.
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

impl Input {
    /// Reads one JSON object, without waiting for stdin to close. Any other input leaves every
    /// field empty.
    pub fn read() -> Self {
        let stdin = Impatient { deadline: Instant::now() + PATIENCE };
        let objects = serde_json::Deserializer::from_reader(BufReader::new(stdin.take(FILE_BYTES)));
        let read = || objects.into_iter().next()?.ok();
        (!io::stdin().is_terminal()).then(read).flatten().unwrap_or_default()
    }

    /// The directory in which the agent is working.
    pub fn directory<'a>(&'a self, cx: &'a Context) -> Option<&'a Path> {
        self.cwd.as_deref().or_else(|| cx.directory().ok())
    }

    /// A handle on the daemon that asks about the agent's directory and prints no warnings.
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

    /// What a command printed. The agent sees a background command's output by reading a task file
    /// of Claude Code's, so that file counts as output and no other file does.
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
