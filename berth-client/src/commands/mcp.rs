use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::rail::Tier;

use super::{Access, Command};
use crate::agents::mcp;
use crate::context::Context;

/// Serve berth's tools to a coding agent, over MCP on stdin and stdout
#[derive(clap::Args)]
#[command(after_help = "Example:\n  codex mcp add berth -- berth mcp")]
pub struct Args {}

impl Command for Args {
    /// The bridge starts for anyone. A caller who is not permitted is offered no tools.
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        mcp::serve(cx).await.map(|()| ExitCode::SUCCESS)
    }
}
