use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::ops::SessionEnd;

use super::{Access, Command};
use crate::agents::hooks::call::{Call, Flags};
use crate::context::Context;

/// Session-end hook: mark an agent's session as ended. Stops no server
///
/// Reads the hook's JSON on stdin, and always exits 0.
#[derive(clap::Args)]
#[command(
    hide = true,
    after_help = "Example:\n  echo '{\"reason\":\"other\"}' | berth session-end"
)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Hook
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        // After `/clear` the same agent carries on under a new id.
        let call = Call::receive(cx, &self.flags).filter(|it| !it.event.is_caused_by("clear"));
        if let Some(call) = call.map(Call::without_starting) {
            let end = SessionEnd { session_id: call.event.session.clone() };
            call.in_time(call.daemon.call(&end)).await;
        }
        Ok(ExitCode::SUCCESS)
    }
}
