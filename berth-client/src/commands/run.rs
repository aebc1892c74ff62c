use std::ffi::OsString;
use std::process::ExitCode;

use berth_proto::error::Cannot;
use berth_proto::ops::RunPort;
use berth_proto::rail::Tier;
use berth_proto::{Error, Name, Result};

use super::{Access, Command, project};
use crate::context::Context;
use crate::daemon::sandbox;
use crate::run::detach::{self, Detached};
use crate::run::{self, Plan};
use crate::term::output::{self, Output};
use crate::worktree;

/// Run a command with this checkout's own localhost
///
/// Each server that the command starts is moved to a port of this checkout's when it binds, and
/// the command's clients reach it by the number that it asked for. Compose gets this checkout's own
/// stack. A repository that berth has not met is registered first, and a new worktree gets the
/// main checkout's ignored env files.
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth run -- npm run dev
  berth run --detach -- npm run dev
  berth run -- npm test
  berth run --role api -- uvicorn app:app
  berth run -- docker compose up")]
pub struct Args {
    /// Claim this role's port, and set PORT to it [default: the directory's role, else web]
    #[arg(long, conflicts_with_all = ["dynamic", "no_claim"])]
    role: Option<Name>,

    /// Claim a spare port, and set PORT to it
    #[arg(long, conflicts_with = "no_claim")]
    dynamic: bool,

    /// Take no role, so that no server of the command gets the role's port by default
    #[arg(long)]
    no_claim: bool,

    /// Start it in the background with a log, and return once it serves. If it is up already,
    /// start nothing
    #[arg(long)]
    detach: bool,

    /// Become the command of the `--detach` that has chosen this id
    #[arg(long, hide = true, conflicts_with = "detach", value_name = "ID")]
    detached_as: Option<u64>,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let cx = &cx.within(run::PATIENCE);
        let here = cx.directory()?;
        let port = match self.role {
            Some(role) => RunPort::Role(role),
            None if self.dynamic => RunPort::Dynamic,
            None if self.no_claim => RunPort::NoClaim,
            None => RunPort::Default,
        };
        let mut plan = Plan::new(self.command, port, here);
        if self.detach {
            return report(&detach::start(cx, &plan).await?, cx);
        } else if let Some(id) = self.detached_as {
            plan.detach_as(cx, id)?;
        }
        let mut start = plan.ask(cx, project::may_register(here)).await?;
        if start.is_none() {
            // A policy that cannot be written must not keep the command from running.
            if let Err(error) = project::register_unasked(cx).await {
                output::warn(&format!("cannot register this repository: {error}"));
            }
            start = plan.ask(cx, false).await?;
        }
        if let Some(ports) = start.as_ref().and_then(|it| it.exported.checkout.as_ref())
            && let Some(prepared) = worktree::prepare_knowing(cx, Some(ports)).await
        {
            prepared.print();
            if prepared.has_stacks {
                // An override has moved roles, whose variables the command gets too.
                start = plan.ask(cx, false).await?;
            }
        }
        let start = start.ok_or_else(|| Error::failed("the daemon did not prepare the command"))?;
        let environment = plan.prepare(cx, start).await?;
        if self.detached_as.is_none() {
            return Ok(run::become_command(cx, &plan.command, here, &environment));
        }
        let in_log = Context::new(Some(here), None, Output { json: false })?;
        plan.leave_caller().cannot("detach the command")?;
        Ok(run::become_command(&in_log, &plan.command, here, &environment))
    }
}

/// Prints a detached command's addresses, and on stderr how to go on.
fn report(detached: &Detached, cx: &Context) -> Result<ExitCode> {
    let Detached { pid, urls, ports, log, .. } = detached;
    let state = match (detached.ended, detached.already_up, ports.is_empty()) {
        (true, ..) => "it has finished".into(),
        (_, true, _) => format!("it is already up as pid {pid}"),
        (_, _, true) => format!("it runs as pid {pid}, and has opened no port so far"),
        _ => format!("it runs as pid {pid}"),
    };
    let log = log.as_ref().map(|_| "`berth logs` has its output".into());
    let stop = detached.stop.as_ref().map(|kill| format!("`{kill}` stops it"));
    output::note(&Vec::from_iter([state].into_iter().chain(log).chain(stop)).join("; "));
    if sandbox::ends_with_command() && !detached.ended && !detached.already_up {
        output::warn(
            "this sandbox will end it as soon as the current shell command returns. To keep it, \
             start `berth run -- COMMAND` as a background task of your own",
        );
    }
    cx.out.result(detached, |_| match urls.is_empty() {
        true => ports.iter().map(|port| format!("localhost:{port}\n")).collect(),
        false => urls.iter().map(|url| format!("{url}\n")).collect(),
    })
}
