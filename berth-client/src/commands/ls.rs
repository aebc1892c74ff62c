use std::process::ExitCode;

use berth_proto::ops::{Ls, Operation, WorktreesList};
use berth_proto::records::State;
use berth_proto::{Name, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::term::render;

/// List what runs on which port, by project and checkout
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth ls --project shop\n  berth ls --state conflict")]
pub struct Args {
    /// Only this project's ports
    #[arg(long, value_name = "NAME")]
    project: Option<Name>,

    /// Only ports in this state, such as ok, idle, stale or conflict
    #[arg(long)]
    state: Option<State>,

    /// Also list unused hardcoded ports, ignored programs and other programs' temporary ports
    #[arg(long)]
    all: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Ls::default().tier())
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { project, state, all } = self;
        let request = Ls { project: project.clone(), state, all, here: false };
        let records = cx.daemon.call(&request).await?;
        let shows_branches = !cx.out.json && records.iter().any(|it| it.checkout.is_some());
        let worktrees = match shows_branches {
            true => cx.daemon.clone().quiet().call(&WorktreesList { project }).await?,
            false => Vec::new(),
        };
        cx.out.result(&records, |records| match (records.is_empty(), all) {
            (false, _) => render::ports::grouped(records, &worktrees, &cx.paths),
            (true, false) => "No ports to show. --all includes the hidden ones.\n".into(),
            (true, true) => "No ports to show.\n".into(),
        })
    }
}
