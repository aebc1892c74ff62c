//! Agents' hooks: what they are told, what they say, and their place in a settings file.

pub mod adapter;
pub mod advice;
pub mod bind_failure;
pub mod briefing;
pub mod call;
mod event;
mod input;
pub mod layout;
pub mod preparing;
pub mod settings;
mod splice;
pub mod start;
pub mod variables;
