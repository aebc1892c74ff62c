//! Installing the movers, and getting them loaded into the programs of an isolated checkout.

mod files;
pub mod filter;
mod known;
mod variables;

use berth_disk::paths::Paths;
use berth_proto::ops::ISOLATED;
use berth_proto::records::Variables;

pub use self::files::{Installed, directory};
pub use self::variables::{PLUGIN, changes, loaded, script};
use crate::daemon::sandbox;
use crate::mover::Mover;
use crate::term::output;

/// Whether these exports are those of an isolated checkout.
pub fn are_wanted(exports: &Variables) -> bool {
    exports.contains_key(ISOLATED)
}

/// Installs the movers if the checkout with these exports wants them. A failure is a warning,
/// because the command or the shell must go on.
pub fn install_for(paths: &Paths, exports: &Variables) -> Option<Installed> {
    let installed = files::install(paths, Mover::chosen().filter(|_| are_wanted(exports))?);
    let warn = |error: &_| {
        output::warn(&format!("{error}, so no server is moved{}", sandbox::writing_advice(paths)));
    };
    installed.inspect_err(warn).ok()
}
