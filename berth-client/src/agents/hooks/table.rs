//! The one table of hooks, from which both the plugin and `berth hooks install` take theirs.

use std::path::Path;

use serde_json::{Map, Value, json};

/// This suffix keeps a hook silent and successful on a machine without berth.
const QUIETLY: &str = " 2>/dev/null || true";
/// The seconds after which Claude Code ends a hook. Each hook gives up sooner by itself.
const TIMEOUT: u8 = 5;

pub struct Hook {
    pub event: &'static str,
    matcher: Option<&'static str>,
    entry_point: &'static str,
}

pub const HOOKS: [Hook; 6] = [
    Hook { event: "SessionStart", matcher: None, entry_point: "context" },
    Hook { event: "SessionEnd", matcher: None, entry_point: "session-end" },
    Hook { event: "SubagentStart", matcher: None, entry_point: "tool-hook" },
    Hook { event: "PreToolUse", matcher: Some("mcp__.*berth__berth_.*"), entry_point: "tool-hook" },
    Hook {
        event: "PostToolUse",
        matcher: Some("Bash|Read|TaskOutput|EnterWorktree|ExitWorktree"),
        entry_point: "tool-hook",
    },
    Hook { event: "PostToolUseFailure", matcher: Some("Bash"), entry_point: "tool-hook" },
];

impl Hook {
    /// This hook's entry in its event's list. The command finds berth on `PATH`, because an upgrade
    /// may move the program.
    pub fn group(&self) -> Value {
        let command = format!("berth {}{QUIETLY}", self.entry_point);
        let handlers = json!([{ "type": "command", "command": command, "timeout": TIMEOUT }]);
        match self.matcher {
            Some(matcher) => json!({ "matcher": matcher, "hooks": handlers }),
            None => json!({ "hooks": handlers }),
        }
    }

    pub fn is_in(&self, settings: &Value) -> bool {
        let groups = items(&settings["hooks"][self.event]);
        let matching = groups.iter().filter(|group| group["matcher"].as_str() == self.matcher);
        let mut handlers = matching.flat_map(|group| items(&group["hooks"]));
        handlers.any(|handler| entry_point(handler) == Some(self.entry_point))
    }
}

/// Settings that hold berth's hooks and nothing else.
pub fn document() -> Value {
    let events: Map<_, _> =
        HOOKS.iter().map(|hook| (hook.event.into(), json!([hook.group()]))).collect();
    json!({ "hooks": events })
}

/// The entry point that a handler runs, if it runs one of berth's and does nothing else.
pub fn entry_point(handler: &Value) -> Option<&'static str> {
    let command = handler["command"].as_str()?;
    let words = match handler["args"].as_array().map(Vec::as_slice) {
        Some([argument]) => vec![command.into(), argument.as_str()?.into()],
        Some(_) => return None,
        None => shlex::split(command.strip_suffix(QUIETLY).unwrap_or(command))?,
    };
    let [program, argument] = &words[..] else { return None };
    let known = HOOKS.iter().map(|hook| hook.entry_point).find(|known| known == argument);
    known.filter(|_| Path::new(program).ends_with("berth"))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
