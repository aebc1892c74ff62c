//! What every command is given.

use std::path::{Path, PathBuf};

use berth_proto::error::Cannot;
use berth_proto::paths::Paths;
use berth_proto::{Error, Result};

use crate::daemon::Daemon;
use crate::term::output::Output;

pub struct Context {
    pub paths: Paths,
    /// The handle that sends requests about [`Context::directory`].
    pub daemon: Daemon,
    pub out: Output,
    /// This is `None` if the current directory was deleted.
    directory: Option<PathBuf>,
}

impl Context {
    pub fn new(cwd: Option<&Path>, target: Option<&Path>, out: Output) -> Result<Self> {
        let paths = Paths::from_env()?;
        let named: PathBuf = cwd.into_iter().chain(target).collect();
        let directory = if named.as_os_str().is_empty() {
            std::env::current_dir().ok()
        } else {
            Some(existing_directory(&named)?)
        };
        let daemon = Daemon::new(&paths, directory.as_deref())?;
        Ok(Self { paths, daemon, out, directory })
    }

    /// The real path of the directory that the command is about.
    pub fn directory(&self) -> Result<&Path> {
        self.directory.as_deref().ok_or_else(|| {
            Error::invalid("the current directory no longer exists")
                .hint("Change to one that does, or pass --cwd DIR.")
        })
    }
}

fn existing_directory(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Err(Error::invalid(format!("{} is not a directory", path.display())));
    }
    path.canonicalize().cannot(format_args!("resolve {}", path.display()))
}
