//! Reading a repository. Nothing here runs a program but git, writes a file or asks the daemon.

pub mod apps;
pub mod findings;
pub mod git;
pub mod packages;
pub mod syntax;
pub mod walk;
pub mod words;
