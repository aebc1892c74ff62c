//! A worktree's own data: which checkouts get a private database server, and who reaches it.
//!
//! An *original* is a database server that is installed on the machine itself. A *copy* stands in
//! for one original in one worktree. Its *door* is the port and the Unix socket that lead to it.

mod routing;
mod views;

pub use self::routing::Route;
pub use super::facts::copies::*;
use super::numbering::checkout_name::checkout_name;

impl PrivateCopy {
    /// The name of its directory. It is short, because a socket's path must be.
    pub fn name(&self) -> String {
        format!("{}-{}", checkout_name(&self.checkout), self.number)
    }
}
