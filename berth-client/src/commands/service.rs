use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::rail::Tier;
use berth_proto::text::list;
use serde::Serialize;
use serde_json::json;

use super::{Access, Command};
use crate::context::Context;
use crate::daemon::install;
use crate::daemon::lifecycle;
use crate::daemon::service::definition::Definition;
use crate::daemon::service::{Manager, UserService};
use crate::term::render::style::{DIM, PLAIN, paint};
use crate::term::render::table::{Table, cell, plain};

/// Have systemd or launchd run the daemon
///
/// A service is optional. With one, the daemon runs from login and comes back after a crash.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth service install")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write and load the service, which takes over from a running daemon (human-only)
    ///
    /// It keeps this shell's state directory, policy and container engine. Run it again to
    /// change them.
    #[command(after_help = "Example:\n  berth service install")]
    Install {
        /// The service manager [default: this system's]
        #[arg(long)]
        manager: Option<Manager>,
    },
    /// Unload and remove the service. Claims and the policy stay (human-only)
    #[command(after_help = "Example:\n  berth service uninstall")]
    Uninstall,
    /// Say whether the service is installed and loaded
    #[command(after_help = "Example:\n  berth service status --json")]
    Status,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceStatus {
    manager: Manager,
    installed: bool,
    loaded: bool,
    /// Whether the installed service is for this state directory.
    serves_this_state: bool,
    files: Vec<String>,
    /// The pid of this state directory's daemon, whoever started it.
    pid: Option<u32>,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Local(match self.action {
            Action::Install { .. } | Action::Uninstall => Tier::HumanOnly,
            Action::Status => Tier::Open,
        })
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        match self.action {
            Action::Install { manager } => {
                let service = UserService::new(manager.unwrap_or(Manager::NATIVE), &cx.paths)?;
                let definition = Definition::from_env(&cx.paths)?;
                install::install(&service, definition, &cx.daemon).await?;
                status(cx)
            }
            Action::Uninstall => uninstall(cx),
            Action::Status => status(cx),
        }
    }
}

fn files(service: Option<&UserService>) -> Vec<String> {
    service.into_iter().flat_map(UserService::files).map(|it| it.to_string_lossy().into()).collect()
}

fn uninstall(cx: &Context) -> Result<ExitCode> {
    let service = UserService::installed(&cx.paths);
    let removed = files(service.as_ref());
    service.as_ref().map(install::uninstall).transpose()?;
    cx.out.result(&json!({ "removed": removed }), |_| match service {
        Some(_) => format!(
            "Removed {}. Any command that needs the daemon starts it.\n",
            paint(PLAIN, list(removed.iter().map(|file| cx.paths.abbreviate(file))))
        ),
        None => "No service was installed.\n".into(),
    })
}

fn status(cx: &Context) -> Result<ExitCode> {
    let service = UserService::installed(&cx.paths);
    let status = ServiceStatus {
        manager: service.as_ref().map_or(Manager::NATIVE, |service| service.manager),
        installed: service.is_some(),
        loaded: service.as_ref().is_some_and(UserService::is_loaded),
        serves_this_state: service.as_ref().is_some_and(|service| service.serves(&cx.paths)),
        files: files(service.as_ref()),
        pid: lifecycle::living_daemon(&cx.paths).filter(|pid| *pid != 0),
    };
    cx.out.result(&status, |status| {
        let Some(service) = &service else {
            return "No service is installed. Any command that needs the daemon starts it.\n"
                .into();
        };
        let mut table = Table::indented(2);
        table.text(format!(
            "The {} service is installed{}{}.",
            status.manager,
            if status.loaded { " and loaded" } else { " but not loaded" },
            if status.serves_this_state { "" } else { ", for another state directory" },
        ));
        for file in &status.files {
            table.row([cell(DIM, "file"), plain(cx.paths.abbreviate(file))]);
        }
        let daemon = status.pid.map_or("not running".into(), |pid| format!("pid {pid}"));
        table.row([cell(DIM, "daemon"), plain(daemon)]);
        table.row([cell(DIM, "log"), plain(service.log(&cx.paths))]);
        table.render()
    })
}
