//! What berth offers and tells coding agents.

pub mod hooks;
pub mod launch_json;
pub mod mcp;
pub mod setup;
