//! What every command is given.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use berth_disk::paths::Paths;
use berth_proto::error::Cannot;
use berth_proto::{Error, Result};

use crate::daemon::{Daemon, reach};
use crate::term::output::Output;

#[derive(Clone)]
pub struct Context {
    pub paths: Paths,
    /// The handle that sends requests about [`Context::directory`].
    pub daemon: Daemon,
    pub out: Output,
    /// This is `None` if the current directory was deleted.
    directory: Option<PathBuf>,
    foreign_mounts: OnceLock<Vec<PathBuf>>,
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
        Ok(Self { paths, daemon, out, directory, foreign_mounts: OnceLock::new() })
    }

    /// Like [`Context::new`], once a directory that the arguments name is known to answer.
    pub async fn reaching(cwd: Option<&Path>, target: Option<&Path>, out: Output) -> Result<Self> {
        let named: PathBuf = cwd.into_iter().chain(target).collect();
        if let Ok(named) = std::path::absolute(named) {
            Daemon::new(&Paths::from_env()?, None)?.reach(&named).await?;
        }
        Self::new(cwd, target, out)
    }

    /// The same, but waiting this long for each of the daemon's answers.
    pub fn within(&self, patience: Duration) -> Self {
        Self { daemon: self.daemon.clone().within(patience), ..self.clone() }
    }

    /// Fails if the command's directory is on a mount that does not answer.
    pub async fn reach(&self) -> Result<()> {
        match &self.directory {
            Some(directory) => self.daemon.reach(directory).await,
            None => Ok(()),
        }
    }

    /// Looks at another checkout, unless that is on a mount which could hang this command.
    pub fn without_hanging<T>(&self, look: impl FnOnce() -> T) -> Option<T> {
        let mounts =
            self.foreign_mounts.get_or_init(|| reach::foreign_mounts(self.directory.as_deref()));
        reach::avoiding(mounts.clone(), look)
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
