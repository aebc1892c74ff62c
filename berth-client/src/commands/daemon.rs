use std::process::ExitCode;
use std::time::Duration;

use berth_proto::ops::Status;
use berth_proto::rail::Tier;
use berth_proto::records::Containers;
use berth_proto::{Code, Result};
use serde_json::json;

use super::{Access, Command};
use crate::context::Context;
use crate::daemon::lifecycle;
use crate::daemon::service::UserService;
use crate::term::output;
use crate::term::render::local_time;
use crate::term::render::style::{DIM, GOOD, paint};
use crate::term::render::table::{Table, cell, plain};

const SILENT_AFTER: Duration = Duration::from_secs(1);

/// Inspect, stop or restart berth's background process
///
/// Any command that needs the daemon starts it. Claims outlive it. While systemd holds its
/// socket, every request starts it, `status` too.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth daemon status")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say whether the daemon is running, and exit 1 if it is not
    #[command(after_help = "Example:\n  berth daemon status --json")]
    Status,
    /// Start the daemon unless it is running, as the movers do
    #[command(hide = true)]
    Start,
    /// Stop the daemon
    #[command(after_help = "Example:\n  berth daemon stop")]
    Stop,
    /// Stop any daemon, and start a new one
    #[command(after_help = "Example:\n  berth daemon restart")]
    Restart,
}

impl Command for Args {
    fn access(&self) -> Access {
        match self.action {
            Action::Start => Access::Request(Tier::Open),
            Action::Status => Access::Local(Tier::Open),
            Action::Stop | Action::Restart => Access::Local(Tier::Console),
        }
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        match self.action {
            Action::Status => status(cx).await,
            Action::Start => match cx.daemon.start(&[].into()).await {
                Err(error) if matches!(error.code, Code::Sandboxed | Code::NotPermitted) => {
                    Ok(berth_mover::FORBIDDEN.into())
                }
                started => started.map(|()| ExitCode::SUCCESS),
            },
            Action::Stop => {
                resume_if_silent(cx).await;
                let pid = cx.daemon.stop().await?.map(|stopping| stopping.pid);
                let again = UserService::serving(&cx.paths)
                    .map(|it| format!(" {} starts it again when it is needed.", it.manager))
                    .unwrap_or_default();
                cx.out.result(&json!({ "stopped": pid.is_some(), "pid": pid }), |_| match pid {
                    Some(pid) => format!("Stopped berthd (pid {pid}).{again}\n"),
                    None => "berthd was not running.\n".into(),
                })
            }
            Action::Restart => {
                resume_if_silent(cx).await;
                cx.daemon.clone().quiet().restart().await?;
                if UserService::serving(&cx.paths).is_some_and(|it| !it.has_policy(&cx.paths)) {
                    output::note("the service sets the policy; `berth service install` changes it");
                }
                status(cx).await
            }
        }
    }
}

/// A suspended daemon cannot hear that it should stop. Resuming it, and not killing it, lets it
/// close its store and hand on its variables.
async fn resume_if_silent(cx: &Context) {
    let greeting = cx.daemon.clone().quiet().within(SILENT_AFTER).hello().await;
    if greeting.is_err_and(|error| error.code == Code::Timeout) {
        lifecycle::resume(&cx.paths);
    }
}

async fn status(cx: &Context) -> Result<ExitCode> {
    if cx.daemon.hello().await?.is_none() {
        cx.out.result(&json!({ "running": false }), |_| {
            "berthd is not running. Any command that needs it starts it.\n".into()
        })?;
        return Ok(ExitCode::FAILURE);
    }
    let status = cx.daemon.clone().without_starting().call(&Status {}).await?;
    status.warnings.iter().for_each(|warning| cx.daemon.warn(warning));
    let mut json = json!(status);
    let manager = UserService::serving(&cx.paths).map(|service| service.manager);
    json["running"] = true.into();
    json["service"] = json!(manager);
    cx.out.result(&json, |_| {
        let containers = match status.containers {
            Containers::Known => status.engines.join(", "),
            Containers::Unavailable => format!("no answer from {}", status.engines.join(", ")),
            Containers::Absent | Containers::Skipped => "no engine".into(),
        };
        let mut table = Table::indented(2);
        table.text(format!("berthd {} is {}", status.version, paint(GOOD, "running")));
        for (label, value) in [
            ("pid", status.pid.to_string()),
            ("since", local_time(status.started)),
            ("socket", cx.paths.abbreviate(&status.socket)),
            ("policy", cx.paths.abbreviate(&status.policy)),
            ("service", manager.map_or("none".into(), |it| it.to_string())),
            ("scanner", status.scanner.clone()),
            ("containers", containers),
            ("claims", status.leases.to_string()),
        ] {
            table.row([cell(DIM, label), plain(value)]);
        }
        table.render()
    })
}
