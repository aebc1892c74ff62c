//! Every decision: numbering, ownership, states and advice.
//!
//! Nothing here touches a clock, a disk or a socket. It asks a [`facts::Probe`].
//!
//! Each folder is a boundary. What it offers the others is `pub`, and the rest stays inside it.

pub mod data;
pub mod draft;
pub mod facts;
pub mod identity;
pub mod isolation;
pub mod leases;
pub mod numbering;
mod overview;
pub mod owners;
pub mod policy;
pub mod ports;
#[cfg(test)]
pub mod properties;
pub mod registry;
pub mod stacks;
pub mod world;
