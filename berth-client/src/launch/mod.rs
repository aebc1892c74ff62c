//! Putting other programs on this checkout's ports.

pub mod address;
pub mod browser;
pub mod compose;
pub mod composing;
pub mod environment;
pub mod inherited;
pub mod movers;
pub mod names;
mod private;
pub mod readiness;
pub mod shell_init;
