use std::ffi::OsString;
use std::process::ExitCode;

use berth_proto::ops::RunPort;
use berth_proto::rail::Tier;
use berth_proto::{Error, Name, Result};

use super::{Access, Command, project};
use crate::context::Context;
use crate::run::{self, Plan};
use crate::term::output;

/// Run a command with this checkout's own localhost
///
/// Each server that the command starts is moved to a port of this checkout's when it binds, and
/// the command's clients reach it by the number that it asked for. Compose gets this checkout's own
/// stack. A repository that berth has not met is registered first.
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth run -- npm run dev
  berth run -- npm test
  berth run --role api -- uvicorn app:app
  berth run -- docker compose up")]
pub struct Args {
    /// Lease this role's port, and set PORT to it [default: the directory's role in `apps`, else web]
    #[arg(long, conflicts_with_all = ["dynamic", "no_claim"])]
    role: Option<Name>,

    /// Lease a port from the dynamic pool, and set PORT to it
    #[arg(long, conflicts_with = "no_claim")]
    dynamic: bool,

    /// Take no role, so that no server of the command gets the role's port by default
    #[arg(long)]
    no_claim: bool,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let here = cx.directory()?;
        let port = match self.role {
            Some(role) => RunPort::Role(role),
            None if self.dynamic => RunPort::Dynamic,
            None if self.no_claim => RunPort::NoClaim,
            None => RunPort::Default,
        };
        let mut plan = Plan::new(self.command, port, here);
        let mut start = plan.ask(cx, project::may_register(here)).await?;
        if start.is_none() {
            // A policy that cannot be written must not keep the command from running.
            if let Err(error) = project::register_unasked(cx).await {
                output::warn(&format!("cannot register this repository: {error}"));
            }
            start = plan.ask(cx, false).await?;
        }
        let start = start.ok_or_else(|| Error::failed("the daemon did not prepare the command"))?;
        let environment = plan.prepare(cx, start).await?;
        Ok(run::become_command(cx, &plan.command, here, &environment))
    }
}
