//! What the agent's host writes to a hook's stdin.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use berth_proto::limits::FILE_BYTES;
use serde::Deserialize;
use serde_json::Value;

use crate::context::Context;
use crate::daemon::Daemon;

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

impl Input {
    /// Reads one JSON object, without waiting for stdin to close. Anything else says nothing.
    pub async fn read() -> Self {
        let read = || {
            let stdin = Some(io::stdin().lock()).filter(|stdin| !stdin.is_terminal())?;
            let objects = serde_json::Deserializer::from_reader(stdin.take(FILE_BYTES));
            objects.into_iter().next()?.ok()
        };
        tokio::task::spawn_blocking(read).await.ok().flatten().unwrap_or_default()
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
