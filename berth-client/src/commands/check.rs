use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::ops::{Check, Operation};

use super::{Access, Command};
use crate::context::Context;
use crate::launch::compose;
use crate::term::render;

/// Summarise every port, and say what needs attention
///
/// Exits 0 whatever it finds.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth check")]
pub struct Args {
    /// Leave out what container engines say
    #[arg(long)]
    no_docker: bool,
}

impl Args {
    fn request(&self) -> Check {
        Check { no_docker: self.no_docker }
    }
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(self.request().tier())
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let mut report = cx.daemon.call_in_full(&self.request()).await?;
        // The report names a directory that does not answer.
        if cx.reach().await.is_ok() {
            report.warnings.extend(compose::plain_warnings(cx));
        }
        report.warnings.iter().for_each(|warning| cx.daemon.warn(warning));
        cx.out.result(&report, |report| render::ports::report(report, &cx.paths))
    }
}
