//! The one error shape of the socket, the command line and MCP.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A stable name for the kind of failure. Programs match on this, never on the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The arguments make no sense.
    Invalid,
    /// Only a person at a terminal may do this.
    HumanOnly,
    /// The caller is a chat-driven agent that may not do this.
    NotPermitted,
    NotFound,
    /// The directory is in no checkout that has ports.
    NoPorts,
    /// Someone else holds what was asked for.
    Conflict,
    /// A pool or a numbering has nothing left.
    Exhausted,
    /// The policy file is broken, so nothing is allocated.
    BadPolicy,
    TooLarge,
    Timeout,
    /// The daemon is older than the client, and did nothing.
    Outdated,
    /// The daemon is not running and could not be started.
    Unavailable,
    /// A sandbox keeps the caller from the daemon.
    Sandboxed,
    /// Anything else, such as a full disk, and codes of later releases.
    #[serde(other)]
    Failed,
}

impl Code {
    pub fn http_status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::HumanOnly | Self::NotPermitted | Self::Sandboxed => 403,
            Self::NotFound | Self::NoPorts => 404,
            Self::Timeout => 408,
            Self::Conflict | Self::Exhausted | Self::BadPolicy => 409,
            Self::TooLarge => 413,
            Self::Outdated => 426,
            Self::Failed => 500,
            Self::Unavailable => 503,
        }
    }
}

/// What went wrong, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Code::Conflict, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Code::NotFound, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Code::Failed, message)
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

/// An error as it is written: `{"error": {…}}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ErrorBody {
    pub error: Error,
}

/// Turns a foreign error into `cannot <action>: <cause>`.
pub trait Cannot<T> {
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Cannot<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("cannot {action}: {cause}")))
    }
}
