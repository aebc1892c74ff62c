//! Starting someone else's command on this checkout's ports.

pub mod advice;
pub mod apps;
pub mod compose;
pub mod inherited;
mod managers;
mod packages;
mod servers;
#[cfg(test)]
mod tests;
pub mod trace;
mod words;
mod wrappers;
