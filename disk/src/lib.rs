//! What `berth` and `berthd` both do on disk: where berth's files live, how people's files are read
//! and replaced, and how a checkout is found. It has no stable Rust interface.

pub mod audit;
pub mod files;
pub mod git;
pub mod journal;
pub mod mounts;
pub mod paths;
pub mod trail;
