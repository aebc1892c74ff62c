use std::path::{Path, PathBuf};
use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::ops::{Data, DataReset, Operation};

use super::{Access, Command};
use crate::context::Context;
use crate::env::data::{environment, for_tests};
use crate::term::output;
use crate::term::render::data;

/// List each worktree's private Postgres and Redis, or discard a worktree's
///
/// A linked worktree gets a copy of the machine's database when it first connects. A program that
/// berth did not start, such as a database GUI, reaches the copy on the port in this list.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth data\n  berth data reset ../shop-b")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Discard a worktree's copies, so that its next connection copies afresh (human-only)
    #[command(after_help = "Example:\n  berth data reset")]
    Reset {
        /// Any directory in the worktree [default: the current one]
        #[arg(value_name = "DIR")]
        directory: Option<PathBuf>,
    },
    /// Print the variables that give a program the settings of its tests, for a preload
    #[command(hide = true)]
    ForTests { file: Option<PathBuf> },
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(match self.action {
            None | Some(Action::ForTests { .. }) => Data {}.tier(),
            Some(Action::Reset { .. }) => DataReset {}.tier(),
        })
    }

    fn target(&self) -> Option<&Path> {
        let Some(Action::Reset { directory }) = &self.action else { return None };
        directory.as_deref()
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if let Some(Action::ForTests { file }) = &self.action {
            let changes = for_tests(cx.directory()?, file.as_deref(), &environment());
            let entries = changes.iter().flatten().map(|(name, it)| format!("{name}={it}\0"));
            output::raw(entries.collect::<String>())?;
            return Ok(ExitCode::SUCCESS);
        }
        if self.action.is_none() {
            let copies = cx.daemon.call(&Data {}).await?;
            return cx.out.result(&copies, |copies| data::table(copies, &cx.paths));
        }
        let copies = cx.daemon.call(&DataReset {}).await?;
        cx.out.result(&copies, |copies| {
            let lines =
                copies.iter().map(|it| format!("Deleted {}.\n", data::title(it, &cx.paths)));
            lines.collect::<String>() + "This worktree's next connection gets a fresh copy.\n"
        })
    }
}
