//! The one table of coding agents. Each has a file in `known`, with all that berth knows about it.

mod known;
pub mod profile;

use self::profile::Profile;

/// The `tool` of a caller in a shared host, such as tmux, that an agent started. It may be that
/// agent, another one or a person.
pub const UNKNOWN_OWNER: &str = "unknown";

#[derive(Debug, PartialEq, Eq)]
pub struct Agent {
    pub tool: &'static str,
    pub markers: &'static [&'static str],
    /// Variables that hold the session id, best first. One that is not also a marker is one
    /// that people have too.
    pub session: &'static [&'static str],
    pub pid: Option<&'static str>,
    pub executables: &'static [&'static str],
    pub profile: &'static Profile,
}

/// An agent that names itself in no way that the table knows.
pub const UNKNOWN_AGENT: Agent = Agent {
    tool: "agent",
    markers: &[],
    session: &[],
    pid: None,
    executables: &[],
    profile: &Profile::PLAIN,
};

/// Claude Code comes last because Amp and some editors set its marker too.
pub const AGENTS: &[Agent] = &[
    known::amp::AGENT,
    known::codex::AGENT,
    known::gemini::AGENT,
    known::cursor::AGENT,
    known::opencode::AGENT,
    known::copilot::AGENT,
    known::cline::AGENT,
    known::goose::AGENT,
    known::claude_code::AGENT,
];

impl Agent {
    /// The agent whose program has this file name, with or without an extension.
    pub fn of_executable(name: &str) -> Option<&'static Self> {
        let stem = [".exe", ".js", ".mjs"].iter().find_map(|end| name.strip_suffix(end));
        AGENTS.iter().find(|agent| agent.executables.contains(&stem.unwrap_or(name)))
    }

    pub fn of_tool(tool: &str) -> &'static Self {
        AGENTS.iter().find(|agent| agent.tool == tool).unwrap_or(&UNKNOWN_AGENT)
    }

    pub fn profile(&self) -> &'static Profile {
        self.profile
    }

    /// The names of its programs, starting with the one that people type.
    pub fn executables(&self) -> &'static [&'static str] {
        self.executables
    }
}
