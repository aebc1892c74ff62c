//! The states that a port can be in.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::text::{excerpt, list};

/// The state of a port. The first that applies wins.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Conflict,
    Orphan,
    Squatter,
    Overstay,
    Drift,
    Stale,
    Ok,
    Idle,
    Unmanaged,
    Free,
}

impl State {
    pub const ALL: [Self; 10] = [
        Self::Conflict,
        Self::Orphan,
        Self::Squatter,
        Self::Overstay,
        Self::Drift,
        Self::Stale,
        Self::Ok,
        Self::Idle,
        Self::Unmanaged,
        Self::Free,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Conflict => "conflict",
            Self::Orphan => "orphan",
            Self::Squatter => "squatter",
            Self::Overstay => "overstay",
            Self::Drift => "drift",
            Self::Stale => "stale",
            Self::Ok => "ok",
            Self::Idle => "idle",
            Self::Unmanaged => "unmanaged",
            Self::Free => "free",
        }
    }

    /// The state as people read it. JSON has [`Self::as_str`].
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Orphan => "checkout gone",
            Self::Squatter => "wrong checkout",
            Self::Overstay => "overdue",
            Self::Drift => "mismatch",
            _ => self.as_str(),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.in_words())
    }
}

impl FromStr for State {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_named = |state: &Self| [state.as_str(), state.in_words()].contains(&text);
        Self::ALL.into_iter().find(is_named).ok_or_else(|| {
            Error::invalid(format!("`{}` is not a state: use {}", excerpt(text), list(Self::ALL)))
        })
    }
}
