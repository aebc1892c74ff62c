//! The daemon as a service of systemd or launchd.
//!
//! The service's own files are the only record of it. There is one service for each user.

pub mod definition;
mod launchd;
mod manager;
mod systemd;

use std::fs;
use std::path::{Path, PathBuf};

use berth_disk::paths::Paths;
use berth_proto::{Error, Result};
use clap::ValueEnum;

use self::definition::{Definition, POLICY, STATE_DIR};
pub use self::manager::{Manager, ManagerTask};

#[derive(Clone)]
pub struct UserService {
    pub manager: Manager,
    pub(super) directory: PathBuf,
}

impl UserService {
    /// The service as it would be under `manager`, whether or not it is installed.
    pub fn new(manager: Manager, paths: &Paths) -> Result<Self> {
        let home = paths.home.as_ref();
        let home =
            home.ok_or_else(|| Error::failed("there is no home directory").hint("Set HOME."))?;
        let directory = home.join(match manager {
            Manager::Systemd => systemd::DIRECTORY,
            Manager::Launchd => launchd::DIRECTORY,
        });
        Ok(Self { manager, directory })
    }

    /// The installed service, whichever state directory it is for.
    pub fn installed(paths: &Paths) -> Option<Self> {
        let services = Manager::value_variants().iter().filter_map(|it| Self::new(*it, paths).ok());
        services.into_iter().find(|service| !service.files().is_empty())
    }

    /// The installed service, if it is for this state directory.
    pub fn serving(paths: &Paths) -> Option<Self> {
        Self::installed(paths).filter(|service| service.serves(paths))
    }

    pub fn serves(&self, paths: &Paths) -> bool {
        self.sets(STATE_DIR, &paths.state)
    }

    pub fn has_policy(&self, paths: &Paths) -> bool {
        self.sets(POLICY, &paths.policy)
    }

    /// The `berthd` that the service runs.
    pub fn program(&self) -> Option<PathBuf> {
        let program = match self.manager {
            Manager::Systemd => systemd::program,
            Manager::Launchd => launchd::program,
        };
        program(&self.text()).map(Into::into)
    }

    /// The paths of the service's files that exist.
    pub fn files(&self) -> Vec<PathBuf> {
        self.present().iter().map(|name| self.directory.join(name)).collect()
    }

    pub fn run(&self, task: ManagerTask) -> Result<()> {
        let commands = match self.manager {
            Manager::Systemd => systemd::commands(task, &self.present()),
            Manager::Launchd => launchd::commands(task, &self.directory),
        };
        commands.iter().try_for_each(manager::ManagerCommand::run)
    }

    pub fn is_loaded(&self) -> bool {
        self.run(ManagerTask::IsLoaded).is_ok()
    }

    /// Where the daemon's log is when this service runs it.
    pub fn log(&self, paths: &Paths) -> String {
        match self.manager {
            Manager::Systemd => "journalctl --user -u berthd".into(),
            Manager::Launchd => paths.abbreviate(paths.daemon_log()),
        }
    }

    pub(super) fn names(&self) -> &'static [&'static str] {
        match self.manager {
            Manager::Systemd => &[systemd::SOCKET, systemd::SERVICE],
            Manager::Launchd => &[launchd::PLIST],
        }
    }

    pub(super) fn present(&self) -> Vec<&'static str> {
        self.names().iter().copied().filter(|name| self.directory.join(name).exists()).collect()
    }

    pub(super) fn render(&self, definition: &Definition) -> Vec<(&'static str, String)> {
        match self.manager {
            Manager::Systemd => systemd::render(definition),
            Manager::Launchd => launchd::render(definition),
        }
    }

    fn sets(&self, name: &str, path: &Path) -> bool {
        let setting = match self.manager {
            Manager::Systemd => systemd::setting,
            Manager::Launchd => launchd::setting,
        };
        let setting = setting(name, &definition::tidy(path).to_string_lossy());
        self.text().lines().any(|line| line.trim() == setting.trim())
    }

    fn text(&self) -> String {
        self.files().into_iter().filter_map(|file| fs::read_to_string(file).ok()).collect()
    }
}
