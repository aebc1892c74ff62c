//! What `berth` and `berthd` must agree on: wire types, the operation table, the rail's
//! verdict, and where files live.

pub mod agents;
pub mod audit;
pub mod error;
pub mod events;
pub mod files;
pub mod git;
pub mod journal;
pub mod limits;
pub mod ops;
pub mod paths;
pub mod rail;
pub mod records;
pub mod text;
pub mod values;
pub mod wire;

pub use error::{Code, Error, Result};
pub use values::{Name, Note, Port, RawPath};
