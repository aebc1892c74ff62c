//! Changes, as the event stream sends them and the history keeps them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::records::{Holder, Owner, State};
use crate::{Name, Port};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    /// Opens every stream, and follows a gap: read the report again.
    Resync,
    /// A listener came.
    Listening,
    /// A listener went.
    Closed,
    Claimed,
    Adopted,
    Released,
    /// A lease was dropped unaided.
    Expired,
    /// A human ran `free`.
    Freed,
    /// Something else that the report shows changed, such as the policy or a session. Kinds
    /// of later releases read as this.
    #[serde(other)]
    Changed,
}

impl EventKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resync => "resync",
            Self::Listening => "listening",
            Self::Closed => "closed",
            Self::Claimed => "claimed",
            Self::Adopted => "adopted",
            Self::Released => "released",
            Self::Expired => "expired",
            Self::Freed => "freed",
            Self::Changed => "changed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub time: Timestamp,
    pub kind: EventKind,
    pub port: Option<Port>,
    pub project: Option<Name>,
    pub worktree: Option<u8>,
    pub role: Option<Name>,
    /// The checkout of the listener or the lease. No other has this id, even at the same path.
    #[serde(rename = "checkoutId")]
    pub checkout_id: Option<String>,
    /// The branch that the listener's checkout was on when the listener came.
    pub branch: Option<String>,
    /// The port's state once a listener came.
    pub state: Option<State>,
    /// The listener that came, went or was signalled.
    pub holder: Option<Holder>,
    /// The owner of the lease.
    pub owner: Option<Owner>,
    /// What happened, in one line.
    pub text: String,
}

impl Event {
    /// An event about no port in particular.
    pub fn new(time: Timestamp, kind: EventKind, text: impl Into<String>) -> Self {
        Self {
            time,
            kind,
            port: None,
            project: None,
            worktree: None,
            role: None,
            checkout_id: None,
            branch: None,
            state: None,
            holder: None,
            owner: None,
            text: text.into(),
        }
    }
}
