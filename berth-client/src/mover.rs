//! The choice between the two ways of moving servers.

use berth_mover::CHOICE;
use berth_mover::files::HAS_LIBRARY;

/// How servers are moved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mover {
    /// The library for Linux, which reaches every program that uses libc, and the filter.
    Library,
    /// The preloads for Node, Bun, Deno, Python and Ruby, which are all that macOS allows.
    Preloads,
}

impl Mover {
    /// The one for this system, unless the environment asks for another or for none.
    pub fn chosen() -> Option<Self> {
        match std::env::var(CHOICE).as_deref() {
            Ok("off") => None,
            Ok("preloads") => Some(Self::Preloads),
            _ => Some(if HAS_LIBRARY { Self::Library } else { Self::Preloads }),
        }
    }
}
