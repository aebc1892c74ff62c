//! The variables that mark an agent's processes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::LazyLock;

use berth_programs::agents::{AGENTS, Agent, UNKNOWN_AGENT};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::shorten;

/// Marks a one-shot turn that a chat bot runs for one person.
pub const ACTOR: &str = "BERTH_ACTOR";
/// Marks a durable session that a chat room shares.
pub const ROOM: &str = "BERTH_ROOM";

/// Several agents set these, with their own name as the value.
const GENERIC_MARKERS: [&str; 2] = ["AI_AGENT", "AGENT"];
const VALUE_CHARS: usize = 256;

/// Every variable whose presence means that an agent is at work.
pub fn marker_names() -> impl Iterator<Item = &'static str> {
    let own = AGENTS.iter().flat_map(|agent| agent.markers.iter().copied());
    own.chain(GENERIC_MARKERS).chain([ACTOR, ROOM])
}

static KEPT: LazyLock<Vec<&str>> = LazyLock::new(|| {
    marker_names().chain(AGENTS.iter().flat_map(|agent| agent.session.iter().copied())).collect()
});

/// The only part of an environment that berth keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Markers(BTreeMap<String, String>);

impl Markers {
    pub fn from_environment<K: AsRef<OsStr>, V: AsRef<OsStr>>(
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let markers = variables.into_iter().filter_map(|(name, value)| {
            let name = *KEPT.iter().find(|kept| name.as_ref() == **kept)?;
            let value = value.as_ref().to_string_lossy();
            (!value.is_empty()).then(|| (name.into(), shorten(&value, VALUE_CHARS).into()))
        });
        Self(markers.collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The name of a marker that is set.
    pub fn marker(&self) -> Option<&'static str> {
        // Most processes have none, and this is asked of every listener's every ancestor.
        self.0.first_key_value()?;
        marker_names().find(|name| self.get(name).is_some())
    }

    pub fn mention(&self, agent: &Agent) -> bool {
        let named = |name: &&str| self.get(name).is_some_and(|value| value.starts_with(agent.tool));
        agent.markers.iter().any(|name| self.get(name).is_some())
            || GENERIC_MARKERS.iter().any(named)
    }

    /// The agent that set these markers, if any is set.
    pub fn agent(&self) -> Option<&'static Agent> {
        self.marker()?;
        Some(AGENTS.iter().find(|agent| self.mention(agent)).unwrap_or(&UNKNOWN_AGENT))
    }

    pub fn session(&self, agent: &Agent) -> Option<&str> {
        agent.session.iter().find_map(|name| self.get(name))
    }

    /// Marks these as `agent`'s, in the session with this id.
    pub fn name_session(&mut self, agent: &Agent, id: &str) {
        let id = || shorten(id, VALUE_CHARS).into_owned();
        self.0.extend(agent.session.first().map(|name| ((*name).to_owned(), id())));
    }

    /// The agent's own process, where it says which that is.
    pub fn pid(&self, agent: &Agent) -> Option<u32> {
        self.get(agent.pid?)?.trim().parse().ok()
    }

    /// Whether two agents have set markers here, as when one runs inside the other.
    pub fn are_mixed(&self) -> bool {
        // Amp and some editors set CLAUDECODE, so it does not count by itself.
        let is_set = |name: &&str| *name != "CLAUDECODE" && self.get(name).is_some();
        !self.0.is_empty() && AGENTS.iter().filter(|it| it.markers.iter().any(is_set)).count() > 1
    }

    /// Whether any agent's marker says that this is its process.
    pub fn names_pid(&self, pid: u32) -> bool {
        AGENTS.iter().any(|agent| self.pid(agent) == Some(pid))
    }

    /// Removes each variable that `other` has with the same value.
    pub fn remove_shared_with(&mut self, other: &Self) {
        self.0.retain(|name, value| other.0.get(name) != Some(value));
    }

    /// The chat mark that is set, if either is.
    pub fn chat_mark(&self) -> Option<&'static str> {
        [ROOM, ACTOR].into_iter().find(|name| self.get(name).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(variables: &[(&str, &str)]) -> Option<&'static str> {
        Markers::from_environment(variables.iter().copied()).agent().map(|agent| agent.tool)
    }

    #[test]
    fn markers_name_their_agent() {
        assert_eq!(tool(&[("CLAUDECODE", "1")]), Some("claude-code"));
        assert_eq!(tool(&[("AI_AGENT", "claude-code_2-1_agent")]), Some("claude-code"));
        assert_eq!(tool(&[("CLAUDECODE", "1"), ("AGENT", "amp")]), Some("amp"));
        assert_eq!(tool(&[("AGENT", "1"), ("OPENCODE", "1")]), Some("opencode"));
        assert_eq!(tool(&[("BERTH_ACTOR", "discord:1")]), Some("agent"));
    }

    #[test]
    fn what_people_also_have_is_no_marker() {
        let human = [("CURSOR_TRACE_ID", "a"), ("AGENT_SESSION_ID", "b"), ("CLAUDECODE", "")];
        assert_eq!(tool(&human), None);
    }

    #[test]
    fn nothing_but_markers_is_kept() {
        let markers = Markers::from_environment([("TOKEN", "secret"), ("CODEX_CI", "1")]);
        assert_eq!(serde_json::to_string(&markers).unwrap(), r#"{"CODEX_CI":"1"}"#);
    }
}
