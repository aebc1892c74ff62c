//! Putting other programs on this checkout's ports.

pub mod address;
pub mod browser;
pub mod data;
pub mod environment;
pub mod exposure;
pub mod inherited;
pub mod movers;
pub mod names;
pub mod readiness;
pub mod shell_init;
