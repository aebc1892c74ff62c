//! Putting other programs on this checkout's ports.

pub mod address;
pub mod browser;
pub mod compose;
#[expect(dead_code, reason = "`run` does not call it yet")]
pub mod crossed;
pub mod names;
pub mod preloads;
pub mod run;
pub mod shell_init;
