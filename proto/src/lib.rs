//! What `berth` and `berthd` must agree on: the wire's types, the operation table and who may
//! call each operation. It has no stable Rust interface.

pub mod audit;
pub mod diagnosis;
pub mod error;
pub mod events;
pub mod limits;
pub mod markers;
pub mod ops;
pub mod rail;
pub mod records;
pub mod roles;
pub mod text;
pub mod values;
pub mod wire;

pub use error::{Code, Error, Result};
pub use values::{Name, Note, Port, RawPath};

/// The time, to the millisecond: many readers of RFC 3339 take no more digits.
pub fn now() -> jiff::Timestamp {
    let now = jiff::Timestamp::now();
    jiff::Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
