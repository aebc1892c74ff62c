//! Whose a server, a lease or a command is, and what each caller may do to it.

mod activity;
pub mod admission;
pub mod commands;
pub mod freeing;
pub mod hosts;
pub mod ownership;
#[cfg(test)]
mod properties;
pub mod roster;
pub mod running;
pub mod sessions;
