use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::ops::{Check, Operation};
use berth_proto::records::Report;
use serde::Deserialize;

use super::{Access, Command};
use crate::compose;
use crate::context::Context;
use crate::term::{json, output, render};

/// Say what needs attention, and what to do about it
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
        let written = cx.daemon.call_for_json(&self.request()).await?;
        let Warned { mut warnings } = written.read()?;
        // The daemon's warnings name a directory that does not answer.
        let own = if cx.reach().await.is_ok() { compose::plain_warnings(cx) } else { Vec::new() };
        warnings.iter().chain(&own).for_each(|warning| cx.daemon.warn(warning));
        // Reading the records and writing them again would take longer than all the rest.
        if cx.out.json && own.is_empty() {
            let lay_out = |out: &mut _| json::write_indented(out, &written.json);
            return output::streamed(lay_out).map(|_| ExitCode::SUCCESS);
        }
        warnings.extend(own);
        let report = Report { warnings, ..written.read()? };
        cx.out.result(&report, |report| render::ports::report(report, &cx.paths))
    }
}

/// The one part of a report that the client needs in order to pass the rest on.
#[derive(Deserialize)]
struct Warned {
    warnings: Vec<String>,
}
