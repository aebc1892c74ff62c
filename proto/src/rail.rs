//! Who may do what. The client and the daemon both decide through [`verdict`].

use std::fmt;

use berth_programs::agents::UNKNOWN_OWNER;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::markers::Markers;
use crate::text::{excerpt, shorten};
use crate::{Code, Error};

/// Set to exactly `1`, this lets a person past the rail.
pub const OVERRIDE: &str = "BERTH_ALLOW_DESTRUCTIVE";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    /// Self-scoped or read-only: open to agents.
    Open,
    /// Open to agents, but not to chat-driven ones: it discloses what others do, or starts
    /// or stops the daemon.
    Console,
    /// Open inside the repository that it writes to, and human-only from anywhere else.
    OwnRepository,
    HumanOnly,
}

impl Tier {
    /// The tier of something that `force` makes human-only.
    #[must_use]
    pub fn unless_forced(self, force: bool) -> Self {
        if force { Self::HumanOnly } else { self }
    }
}

/// What a client says about itself. The daemon checks it against the peer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    pub argv: Vec<String>,
    pub cwd: Option<String>,
    pub stdin_tty: bool,
    pub stdout_tty: bool,
    pub markers: Markers,
    #[serde(rename = "override")]
    pub overridden: bool,
    /// Set by the MCP bridge, which is never the human.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bridge: Option<Bridge>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bridge {
    /// Codex's `_meta.threadId` for this call.
    pub thread_id: Option<String>,
}

impl Evidence {
    pub fn reading(&self) -> Reading {
        Reading {
            stdin_tty: self.stdin_tty,
            stdout_tty: self.stdout_tty,
            overridden: self.overridden,
            agent: AgentSign::from_markers(&self.markers),
            chat_mark: self.markers.chat_mark(),
        }
    }

    /// The command as a person would type it, cut to a readable length.
    pub fn command(&self) -> String {
        let words = ["berth"].into_iter().chain(self.argv.iter().skip(1).map(String::as_str));
        excerpt(&words.collect::<Vec<_>>().join(" "))
    }
}

/// Why a caller is taken for an agent.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentSign {
    pub tool: String,
    pub session: Option<String>,
    /// The marker's name; none when only an ancestor process gives it away.
    pub marker: Option<&'static str>,
}

impl AgentSign {
    pub fn from_markers(markers: &Markers) -> Option<Self> {
        let agent = markers.agent()?;
        Some(Self {
            tool: agent.tool.into(),
            session: markers.session(agent).map(Into::into),
            marker: markers.marker(),
        })
    }
}

/// One view of a caller: its own, or the daemon's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub stdin_tty: bool,
    pub stdout_tty: bool,
    pub overridden: bool,
    pub agent: Option<AgentSign>,
    pub chat_mark: Option<&'static str>,
}

impl Reading {
    /// Whatever either view holds against the caller.
    #[must_use]
    pub fn stricter(self, other: Self) -> Self {
        Self {
            stdin_tty: self.stdin_tty && other.stdin_tty,
            stdout_tty: self.stdout_tty && other.stdout_tty,
            overridden: self.overridden && other.overridden,
            agent: self.agent.or(other.agent),
            chat_mark: self.chat_mark.or(other.chat_mark),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grant {
    Terminal,
    Override,
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terminal => f.write_str("a person at a terminal"),
            Self::Override => write!(f, "{OVERRIDE}=1 is set"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Agent(AgentSign),
    NoTerminal {
        stdin_tty: bool,
        stdout_tty: bool,
    },
    /// A chat-driven agent asked for something human-only.
    ChatDriven(&'static str),
    /// A chat-driven agent asked for something of the console tier.
    ConsoleOnly(&'static str),
    /// A chat-driven agent that the policy does not list, and why not.
    Unlisted(String),
    NoEvidence,
    UnknownPeer,
    HiddenEnvironment,
    FalseOverride,
}

/// Whether a caller may do something human-only.
pub fn verdict(reading: &Reading) -> Result<Grant, Refusal> {
    let Reading { stdin_tty, stdout_tty, .. } = *reading;
    if let Some(mark) = reading.chat_mark {
        Err(Refusal::ChatDriven(mark))
    } else if reading.overridden {
        Ok(Grant::Override)
    } else if let Some(agent) = &reading.agent {
        Err(Refusal::Agent(agent.clone()))
    } else if stdin_tty && stdout_tty {
        Ok(Grant::Terminal)
    } else {
        Err(Refusal::NoTerminal { stdin_tty, stdout_tty })
    }
}

impl Refusal {
    /// The error that tells the caller of `command` why, and what to do instead.
    pub fn error(&self, command: &str) -> Error {
        let ask = format!(
            "A human should run it in their own terminal. A person may set {OVERRIDE}=1 to allow \
             it; an agent must ask, and never set it."
        );
        let hint = match self {
            Self::ConsoleOnly(_) | Self::Unlisted(_) => {
                return Error::new(
                    Code::NotPermitted,
                    format!("`{command}` is not permitted: {self}"),
                )
                .hint("Ask this machine's operator.");
            }
            Self::ChatDriven(_) => {
                let why = format!("`{command}` is not permitted: it is human-only, and {self}");
                return Error::new(Code::NotPermitted, why)
                    .hint("A human should run it in their own terminal.");
            }
            Self::Agent(AgentSign { marker: Some("CLAUDECODE"), .. }) => {
                format!("{ask} (Some editors set CLAUDECODE in a person's own terminal too.)")
            }
            _ => ask,
        };
        Error::new(Code::HumanOnly, format!("`{command}` is human-only, and {self}")).hint(hint)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent(AgentSign { tool, .. }) if tool == UNKNOWN_OWNER => f.write_str(
                "this has inherited an agent's markers, as through a tmux, pm2 or editor that the \
                 agent started, so berth cannot tell a person from that agent",
            ),
            Self::Agent(AgentSign { tool, session, marker }) => {
                write!(f, "this is an agent session: {tool}")?;
                if let Some(session) = session {
                    write!(f, " {}", shorten(session, 64))?;
                }
                match marker {
                    Some(marker) => write!(f, " ({marker} is set)"),
                    None => f.write_str(" (a parent process is the agent)"),
                }
            }
            Self::NoTerminal { stdin_tty, stdout_tty } => {
                let streams = match (stdin_tty, stdout_tty) {
                    (true, _) => "stdout",
                    (_, true) => "stdin",
                    _ => "stdin or stdout",
                };
                write!(f, "there is no terminal on {streams}")
            }
            Self::ChatDriven(mark) => write!(f, "this is a chat-driven agent ({mark} is set)"),
            Self::ConsoleOnly(mark) => {
                write!(f, "it is closed to chat-driven agents ({mark} is set)")
            }
            Self::Unlisted(why) => f.write_str(why),
            Self::NoEvidence => f.write_str("the request has no valid evidence of who sent it"),
            Self::UnknownPeer => f.write_str("the calling process is unknown"),
            Self::HiddenEnvironment => f.write_str("the calling process's environment is hidden"),
            Self::FalseOverride => {
                f.write_str("the request claims an override that its process's environment lacks")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn person() -> Reading {
        Reading { stdin_tty: true, stdout_tty: true, ..Reading::default() }
    }

    fn marked(name: &str) -> Reading {
        let markers = Markers::from_environment([(name, "1")]);
        Evidence { markers, stdin_tty: true, stdout_tty: true, ..Evidence::default() }.reading()
    }

    #[test]
    fn every_marker_refuses_a_terminal() {
        assert_eq!(verdict(&person()), Ok(Grant::Terminal));
        for name in crate::markers::marker_names() {
            let error = verdict(&marked(name)).unwrap_err().error("berth free 1");
            assert!(error.message.contains(name), "{}", error.message);
        }
    }

    #[test]
    fn the_override_beats_markers_but_not_chat_marks() {
        let with_override = |name| verdict(&Reading { overridden: true, ..marked(name) });
        assert_eq!(with_override("CLAUDECODE"), Ok(Grant::Override));
        assert_eq!(with_override("BERTH_ROOM"), Err(Refusal::ChatDriven("BERTH_ROOM")));
    }

    #[test]
    fn the_stricter_reading_wins_from_either_side() {
        for strict in [marked("CODEX_CI"), Reading { stdout_tty: false, ..person() }] {
            assert!(verdict(&person().stricter(strict.clone())).is_err());
            assert!(verdict(&strict.stricter(person())).is_err());
        }
    }
}
