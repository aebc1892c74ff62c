use std::process::ExitCode;

use berth_proto::rail::Tier;
use berth_proto::{Result, wire};
use serde_json::json;

use super::{Access, Command};
use crate::context::Context;

/// Print this client's version
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth version --json")]
pub struct Args {}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Local(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let version = json!({ "version": wire::version(), "protocol": wire::PROTOCOL });
        cx.out.result(&version, |_| format!("berth {}\n", wire::version()))
    }
}
