//! berth's hooks as each agent's file spells them, for `berth hooks` and for the plugin.

use std::path::Path;

use berth_programs::agents::profile::{Hook, Layout, Moment};
use serde_json::{Map, Value, json};

use super::adapter::{Adapter, USUAL};
use crate::daemon::links::FIRST_ON_PATH;

pub const ENTRY_POINTS: [&str; 3] = ["context", "session-end", "tool-hook"];
/// This suffix keeps a hook silent and successful on a machine without berth.
const QUIETLY: &str = " 2>/dev/null || true";
/// The seconds after which an agent ends a hook. Each hook gives up sooner by itself, and Codex
/// complains of a longer time at a session's end.
const TIMEOUT: u32 = 3;
/// The same for every other hook, with room for a busy machine to start it.
const LONG_TIMEOUT: u32 = 5;

fn entry_point(hook: &Hook) -> &'static str {
    let [start, end, other] = ENTRY_POINTS;
    match hook.moment {
        Moment::SessionStart => start,
        Moment::SessionEnd => end,
        _ => other,
    }
}

/// A file that holds berth's hooks and nothing else.
pub fn document(adapter: Adapter) -> String {
    let entries = adapter.hooks.iter().map(|it| (it.event.into(), json!([entry(adapter, it)])));
    let hooks: Map<_, _> = entries.collect();
    match adapter.layout {
        Layout::Groups { .. } => format!("{:#}\n", json!({ "hooks": hooks })),
        Layout::Handlers { .. } => format!("{:#}\n", json!({ "version": 1, "hooks": hooks })),
        Layout::Script(source) => source.into(),
    }
}

/// A hook's entry in its event's list.
pub fn entry(adapter: Adapter, hook: &Hook) -> Value {
    let (entry_point, tool) = (entry_point(hook), adapter.agent.tool);
    let line = format!("{FIRST_ON_PATH} berth {entry_point} --agent {tool}{QUIETLY}");
    let seconds = if hook.moment == Moment::SessionEnd { TIMEOUT } else { LONG_TIMEOUT };
    let mut entry = Map::from_iter(hook.matcher.map(|it| ("matcher".into(), it.into())));
    let members = match adapter.layout {
        Layout::Groups { timeouts_per_second, .. } => {
            let timeout = seconds * timeouts_per_second;
            vec![("hooks", json!([{ "type": "command", "command": line, "timeout": timeout }]))]
        }
        Layout::Handlers { command, timeout } => {
            vec![("type", "command".into()), (command, line.into()), (timeout, seconds.into())]
        }
        Layout::Script(_) => Vec::new(),
    };
    entry.extend(members.into_iter().map(|(key, value)| (key.into(), value)));
    entry.into()
}

/// Whether the settings have this hook, as this release writes it.
pub fn has(settings: &Value, adapter: Adapter, hook: &Hook) -> bool {
    let entries = items(&settings["hooks"][hook.event]).iter();
    let entries = entries.filter(|entry| entry["matcher"].as_str() == hook.matcher);
    let mut handlers = entries.flat_map(|entry| [entry].into_iter().chain(items(&entry["hooks"])));
    let wanted = [entry_point(hook), "--agent", adapter.agent.tool];
    handlers.any(|handler| arguments(handler).is_some_and(|it| it == wanted))
}

/// Whether a handler runs one of berth's hooks, from any release, and does nothing else.
pub fn is_berths(handler: &Value) -> bool {
    let arguments = arguments(handler).unwrap_or_default();
    let (entry_point, agent) = match &arguments[..] {
        [entry_point] => (entry_point, USUAL),
        [entry_point, flag, agent] if flag == "--agent" => (entry_point, agent.as_str()),
        _ => return false,
    };
    ENTRY_POINTS.contains(&entry_point.as_str()) && Adapter::all().any(|it| it.agent.tool == agent)
}

/// What a handler passes to `berth`, if that is the program that it runs.
fn arguments(handler: &Value) -> Option<Vec<String>> {
    let command = handler["command"].as_str().or(handler["bash"].as_str())?;
    let mut words = match handler["args"].as_array() {
        Some(arguments) => {
            let words = [Some(command)].into_iter().chain(arguments.iter().map(Value::as_str));
            words.map(|word| word.map(String::from)).collect::<Option<_>>()?
        }
        None => {
            let command = command.strip_prefix(FIRST_ON_PATH).unwrap_or(command);
            shlex::split(command.strip_suffix(QUIETLY).unwrap_or(command))?
        }
    };
    Path::new(words.first()?).ends_with("berth").then(|| words.split_off(1))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
