use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::ops::{Check, Operation};
use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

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
        if cx.out.json {
            return pass_on(cx.daemon.call_as(&self.request()).await?, cx).await;
        }
        let mut report = cx.daemon.call(&self.request()).await?;
        report.warnings = warn(report.warnings, cx).await;
        cx.out.result(&report, |report| render::ports::report(report, &cx.paths))
    }
}

/// Prints the report's JSON. Reading its records and writing them again would take longer than the
/// rest of the client's work, so they stay text.
async fn pass_on(mut report: IndexMap<String, Box<RawValue>>, cx: &Context) -> Result<ExitCode> {
    if let Some(warnings) = report.get_mut("warnings") {
        let all = warn(serde_json::from_str(warnings.get()).cannot("read the report")?, cx).await;
        *warnings = to_raw_value(&all).cannot("write JSON")?;
    }
    let mut text = json::indented(&serde_json::to_vec(&report).cannot("write JSON")?);
    text.push(b'\n');
    output::raw(text).map(|_| ExitCode::SUCCESS)
}

/// Adds the client's own warnings to the daemon's, and prints them all.
async fn warn(mut warnings: Vec<String>, cx: &Context) -> Vec<String> {
    // The daemon's warnings name a directory that does not answer.
    if cx.reach().await.is_ok() {
        warnings.extend(compose::plain_warnings(cx));
    }
    warnings.iter().for_each(|warning| cx.daemon.warn(warning));
    warnings
}
