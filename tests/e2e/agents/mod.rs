//! Coding agents: their hooks, their settings, their sandboxes, and the real programs.

mod adapters;
pub mod hooks;
mod plugin;
#[cfg(target_os = "linux")]
mod real;
mod sessions;
mod settings;
