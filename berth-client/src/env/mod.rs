//! Setting the variables that put a command or a shell in its checkout, and undoing them.

pub mod data;
pub mod environment;
pub mod exposure;
pub mod inherited;
pub mod movers;
pub mod shell_init;
