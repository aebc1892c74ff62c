//! Which ports each project and each of its checkouts has.

pub mod allotments;
pub mod assignment;
pub mod checkout_name;
pub mod declared;
pub mod projects;
pub mod variables;
