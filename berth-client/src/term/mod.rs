//! Text for terminals and shells, and the only writes to stdout and stderr.

pub mod json;
pub mod output;
pub mod render;
pub mod shell;
