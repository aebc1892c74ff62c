//! Taking a port for a time, and giving it back.

pub mod adoption;
pub mod claims;
pub mod housekeeping;
pub mod releases;
pub mod runs;
