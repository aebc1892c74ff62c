//! Every decision: numbering, ownership, states and advice.
//!
//! Nothing here touches a clock, a disk or a socket. It asks a [`facts::Probe`].

pub mod admission;
mod adoption;
mod advice;
pub mod assignment;
mod checkout_name;
pub mod claims;
pub mod commands;
pub mod containers;
mod copies;
pub mod data;
mod declared;
pub mod draft;
mod evidence;
pub mod facts;
pub mod freeing;
mod hosts;
pub mod housekeeping;
pub mod identity;
pub mod isolation;
mod lineage;
mod overview;
mod ownership;
#[cfg(test)]
mod ownership_properties;
pub mod policy;
pub mod projects;
#[cfg(test)]
pub mod properties;
mod records;
pub mod registry;
mod releases;
pub mod report;
mod roster;
pub mod running;
mod runs;
pub mod seats;
mod sessions;
pub mod stacks;
mod states;
mod strays;
pub mod table;
mod variables;
pub mod world;
