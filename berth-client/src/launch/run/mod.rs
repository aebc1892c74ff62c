//! Starting someone else's command on this checkout's ports.

pub mod advice;
pub mod compose;
pub mod inherited;
mod managers;
mod servers;
#[cfg(test)]
mod tests;
pub mod trace;
mod wrappers;
