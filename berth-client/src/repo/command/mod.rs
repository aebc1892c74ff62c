//! What a command would start. Nothing is run: the answer comes from the table of tools and from
//! the scripts, configs and source that the command leads to.

pub mod class;
pub mod config;
mod makefile;
mod managers;
mod runners;
mod scope;
pub mod server;
pub mod source;
#[cfg(test)]
mod tests;
mod trace;
pub mod value;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use self::server::Server;

pub struct Analysis {
    /// Every program that the command leaves running and that may listen, in the order written.
    pub servers: Vec<Server>,
    /// A task runner whose commands berth could not find out.
    pub unread_runner: Option<&'static str>,
    /// If the command is Compose, the index at which Compose's own arguments start.
    pub compose: Option<usize>,
    /// Compose is started from a script, where berth cannot add to its command.
    pub hides_compose: bool,
    /// What keeps berth's `PATH` and variables from Compose: a program such as `sudo` or, in a
    /// script, Compose's own full path.
    pub compose_escapes_by: Option<String>,
    /// The directory whose role the command has, as `apps/admin` is for `npm start -w admin`.
    pub directory: PathBuf,
}

impl Analysis {
    pub fn of(command: &[OsString], directory: &Path) -> Self {
        trace::analyse(command, directory)
    }

    /// Whether the command runs Compose and starts no server of its own, as `make down` may.
    pub fn is_only_compose(&self) -> bool {
        let has_more = !self.servers.is_empty() || self.unread_runner.is_some();
        self.compose.is_some() || (self.hides_compose && !has_more)
    }
}
