//! What has happened in an agent's session, in the same terms for every agent.

use std::path::PathBuf;

use berth_programs::agents::profile::{Input, Moment};
use serde_json::Value;

use super::adapter::Adapter;

pub struct Event {
    pub sender: Adapter,
    /// None for an event at which berth has no hook in that agent.
    pub moment: Option<Moment>,
    pub session: Option<String>,
    /// Where the agent is working, which need not be where its hook runs.
    pub directory: Option<PathBuf>,
    /// Why the session starts or ends, such as `resume` or `clear`.
    pub cause: Option<String>,
    pub tool: ToolUse,
}

/// A tool's call. Each part is empty in an event that is about no tool.
pub struct ToolUse {
    pub name: String,
    pub arguments: Value,
    pub output: String,
}

impl Event {
    /// Reads the input of a hook that was written for the agent `meant`.
    pub fn of(meant: Adapter, input: &Value) -> Self {
        let sender = meant.or_sender_of(input);
        let text = |pointers: &[&str]| {
            let mut texts = pointers.iter().filter_map(|it| input.pointer(it)?.as_str());
            texts.find(|text| !text.is_empty()).map(String::from)
        };
        Self {
            moment: text(&["/hook_event_name"]).and_then(|event| sender.moment(&event)),
            session: text(sender.input.session),
            directory: text(sender.input.directory).map(Into::into),
            cause: text(&["/source", "/reason"]),
            tool: ToolUse {
                name: text(&["/tool_name"]).unwrap_or_default(),
                arguments: input["tool_input"].clone(),
                output: output(&sender.input, input),
            },
            sender,
        }
    }

    pub fn is_caused_by(&self, cause: &str) -> bool {
        self.cause.as_deref() == Some(cause)
    }

    /// Whether the tool has just taken the session to another checkout.
    pub fn has_moved(&self) -> bool {
        self.sender.input.moving_tools.contains(&self.tool.name.as_str())
    }

    /// The pids that the agent says the command left running.
    pub fn jobs(&self) -> Vec<u32> {
        // The agent adds its line after the command's own output, and one more after that.
        let last_lines = self.tool.output.lines().rev().take(3);
        let start = self.sender.input.jobs_line;
        let lists = last_lines.filter_map(|line| line.strip_prefix(start?));
        lists.flat_map(|list| list.split(',')).filter_map(|pid| pid.trim().parse().ok()).collect()
    }
}

impl ToolUse {
    /// The shell command that ran, if the tool was a shell.
    pub fn command(&self) -> &str {
        self.arguments["command"].as_str().unwrap_or_default()
    }
}

/// What a command printed. Claude Code sees a background command's output by reading a task file,
/// so that file counts as output and no other file does.
fn output(format: &Input, input: &Value) -> String {
    let file = ["file_path", "path"].iter().find_map(|key| input["tool_input"][key].as_str());
    if file.is_some_and(|file| !(file.contains("/tasks/") && file.ends_with(".output"))) {
        return String::new();
    }
    let values = format.output.iter().filter_map(|pointer| input.pointer(pointer));
    values.flat_map(texts).collect::<Vec<_>>().join("\n")
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        // Cursor sends a tool's result as JSON inside a string.
        Value::String(text) => match serde_json::from_str(text) {
            Ok(inner @ Value::Object(_)) => texts(&inner),
            _ => vec![text.clone()],
        },
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => members.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
