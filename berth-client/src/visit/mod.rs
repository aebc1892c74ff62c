//! Visiting one of this checkout's servers: its address, whether it is ready, and a browser for it.

pub mod address;
pub mod browser;
pub mod readiness;
