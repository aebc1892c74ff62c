//! Putting other programs on this checkout's ports.

pub mod compose;
pub mod names;
pub mod run;
pub mod shell_init;
