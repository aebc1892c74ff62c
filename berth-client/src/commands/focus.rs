use std::path::{Path, PathBuf};
use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::ops::{Focus, Operation, Routes};

use super::{Access, Command};
use crate::context::Context;
use crate::term::render::routes;

/// Choose which checkout your browser reaches (human-only, unless --show)
///
/// A hardcoded port, such as localhost:3000, leads browsers to the checkout in focus. Programs that
/// run in a checkout reach that checkout, whatever the focus is.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth focus\n  berth focus ../shop-b\n  berth focus --show")]
pub struct Args {
    /// Any directory in the checkout [default: the current one]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,

    /// Only show where the hardcoded ports lead, which agents may do too
    #[arg(long, conflicts_with = "none")]
    show: bool,

    /// Let go of the project's hardcoded ports, until the next `berth focus`
    #[arg(long)]
    none: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(if self.show {
            Routes::default().tier()
        } else {
            Focus { none: self.none }.tier()
        })
    }

    fn target(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if !self.show {
            let routing = cx.daemon.call(&Focus { none: self.none }).await?;
            return cx.out.result(&routing, |routing| routes::project(routing, &cx.paths));
        }
        let mut projects = cx.daemon.call(&Routes::default()).await?;
        if projects.iter().any(|project| project.here) {
            projects.retain(|project| project.here);
        }
        cx.out.result(&projects, |projects| routes::projects(projects, &cx.paths))
    }
}
