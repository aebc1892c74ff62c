//! Claude Code's hooks: which there are, what they say, and their place in a settings file.

pub mod settings;
mod splice;
pub mod table;
