use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::ops::SessionEnd;

use super::{Access, Command};
use crate::agents::hooks::{self, input::Input};
use crate::context::Context;

/// Session-end hook: mark an agent's session as ended. Stops no server
///
/// Reads the hook's JSON on stdin, and always exits 0.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo '{\"reason\":\"other\"}' | berth session-end")]
pub struct Args {}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Hook
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        hooks::briefly(end_session(cx)).await
    }
}

async fn end_session(cx: &Context) -> Result<()> {
    let input = Input::read();
    // After `/clear` the same agent carries on under a new id.
    if input.reason.as_deref() == Some("clear") {
        return Ok(());
    }
    let daemon = input.daemon(cx).without_starting();
    daemon.call(&SessionEnd { session_id: input.session_id }).await.map(drop)
}
