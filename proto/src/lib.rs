//! What `berth` and `berthd` must agree on: wire types, the operation table, the rail's
//! verdict, and where files live. It has no stable Rust interface.

pub mod agents;
pub mod audit;
pub mod diagnosis;
pub mod error;
pub mod events;
pub mod files;
pub mod git;
pub mod hosts;
pub mod journal;
pub mod limits;
pub mod mounts;
pub mod ops;
pub mod paths;
pub mod rail;
pub mod records;
pub mod roles;
pub mod text;
pub mod trail;
pub mod values;
pub mod wire;

pub use error::{Code, Error, Result};
pub use values::{Name, Note, Port, RawPath};

/// The time, to the millisecond: many readers of RFC 3339 take no more digits.
pub fn now() -> jiff::Timestamp {
    let now = jiff::Timestamp::now();
    jiff::Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
