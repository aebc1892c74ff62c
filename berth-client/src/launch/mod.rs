//! Putting other programs on this checkout's ports.

pub mod address;
pub mod browser;
pub mod compose;
pub mod names;
pub mod preloads;
pub mod run;
pub mod shell_init;
