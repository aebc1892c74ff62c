//! One file for each agent. A new one also needs its row in [`super::AGENTS`].

pub mod amp;
pub mod claude_code;
pub mod cline;
pub mod codex;
pub mod copilot;
pub mod cursor;
pub mod gemini;
pub mod goose;
pub mod opencode;
