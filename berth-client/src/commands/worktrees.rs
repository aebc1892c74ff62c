use std::process::ExitCode;

use berth_proto::ops::{Operation, WorktreesList, WorktreesPrune};
use berth_proto::{Name, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::term::render::worktrees;

/// List each checkout's ports, and free those of removed worktrees
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth worktrees list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// Only this project
    #[arg(long, global = true, value_name = "NAME")]
    project: Option<Name>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the checkouts that have ports, removed ones included
    #[command(after_help = "Example:\n  berth worktrees list --project shop")]
    List,
    /// Free the ports of removed worktrees (human-only)
    #[command(after_help = "Example:\n  berth worktrees prune --project shop --w 3")]
    Prune {
        /// Only the worktree with this number
        #[arg(long, value_name = "N")]
        w: Option<u8>,
    },
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(match self.action {
            Action::List => WorktreesList::default().tier(),
            Action::Prune { .. } => WorktreesPrune::default().tier(),
        })
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let project = self.project;
        match self.action {
            Action::List => {
                let all = cx.daemon.call(&WorktreesList { project }).await?;
                cx.out.result(&all, |all| worktrees::table(all, &cx.paths))
            }
            Action::Prune { w } => {
                let pruned = cx.daemon.call(&WorktreesPrune { project, w }).await?;
                cx.out.result(&pruned, |pruned| worktrees::pruned(pruned, &cx.paths))
            }
        }
    }
}
