//! Reading a repository. Nothing here runs a program, writes a file or asks the daemon.

pub mod apps;
pub mod findings;
pub mod packages;
pub mod syntax;
pub mod walk;
pub mod words;
