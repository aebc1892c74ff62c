use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::rail::Tier;

use super::{Access, Command};
use crate::context::Context;
use crate::doctor;

/// Check the installation, and say how to fix what is wrong
///
/// Exits 1 only for what stops berth working. It works when the daemon cannot start.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth doctor\n  berth doctor --all")]
pub struct Args {
    /// Also list the checks that found nothing to do
    #[arg(long)]
    all: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Local(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let checkup = doctor::examine(cx).await;
        cx.out.result(&checkup, |checkup| checkup.render(self.all))?;
        Ok(if checkup.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
