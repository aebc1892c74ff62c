//! Putting other programs on this checkout's ports.

pub mod address;
pub mod browser;
pub mod compose;
pub mod crossed;
pub mod environment;
pub mod names;
pub mod offer;
pub mod preloads;
mod private;
pub mod readiness;
pub mod run;
pub mod shell_init;
