use std::ffi::OsString;
use std::process::ExitCode;

use berth_programs::agents::profile::Moment;
use berth_proto::Result;

use super::{Access, Command};
use crate::agents::hooks::call::{Call, Flags};
use crate::agents::hooks::{start, variables};
use crate::context::Context;
use crate::term::output;

/// Session-start hook: tell an agent this checkout's ports, and export them
///
/// Reads the hook's JSON on stdin, and always exits 0.
#[derive(clap::Args)]
#[command(hide = true, after_help = "Example:\n  echo '{}' | berth context")]
pub struct Args {
    #[command(flatten)]
    flags: Flags,

    /// Print what a shell that has the variables of the checkout at ROOT must change to work here
    #[arg(long, hide = true, value_name = "ROOT")]
    follow: Option<OsString>,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Hook
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if let Some(origin) = self.follow {
            let daemon = cx.daemon.clone().quiet().without_starting();
            let changes = variables::follow(cx, &daemon, cx.directory()?, origin.as_ref()).await;
            output::raw(variables::script(changes))?;
        } else if let Some(call) = Call::receive(cx, &self.flags)
            && let Some(text) = start::begin(&call).await
        {
            call.tell(Moment::SessionStart, &text)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
