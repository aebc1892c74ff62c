//! The state of each port, the evidence for it, and what to do about it.

pub mod advice;
pub mod evidence;
pub mod records;
pub mod report;
pub mod states;
pub mod strays;
