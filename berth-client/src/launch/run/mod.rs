//! Starting someone else's command on this checkout's ports.

pub mod advice;
pub mod changes;
pub mod compose;
pub mod inherited;
pub mod isolated;
pub mod occupied;
pub mod placing;
mod separately;
#[cfg(test)]
mod tests;
