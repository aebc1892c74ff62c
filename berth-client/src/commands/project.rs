use std::path::{Path, PathBuf};
use std::process::ExitCode;

use berth_proto::git::GitCheckout;
use berth_proto::ops::{Operation, ProjectAdd, ProjectIsolate, ProjectList, Proposal};
use berth_proto::{Name, Note, Port, Result};

use super::{Access, Command, isolate};
use crate::context::Context;
use crate::launch::{compose, offer};
use crate::repo::scan;
use crate::term::output;
use crate::term::render::projects;
use crate::term::render::style::{COMMAND, paint};

/// Register repositories, and list them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth project add")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a repository its permanent block of ports (human-only from outside it)
    ///
    /// Running it again only adds to the project's table.
    #[command(
        after_help = "Example:\n  berth project add --name shop\n  berth project add --isolate"
    )]
    Add(Add),
    /// List the registered projects
    #[command(after_help = "Example:\n  berth project list")]
    List,
}

#[derive(clap::Args)]
struct Add {
    /// Any directory in the repository [default: the current one]
    path: Option<PathBuf>,

    /// The project's name [default: its directory's]
    #[arg(long)]
    name: Option<Name>,

    /// The project's number [default: the lowest free one from 1]
    #[arg(long, value_name = "P")]
    number: Option<u8>,

    /// Do not look for ports that the repository hardcodes
    #[arg(long)]
    no_scan: bool,

    /// Register a directory that is not a git repository
    #[arg(long)]
    allow_non_git: bool,

    /// Move the repository's hardcoded ports in every checkout, and answer for them (human-only)
    #[arg(long, conflicts_with = "no_isolate")]
    isolate: bool,

    /// Turn isolation off again (human-only)
    #[arg(long)]
    no_isolate: bool,

    /// What the project is
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(match &self.action {
            Action::Add(add) if add.isolate || add.no_isolate => ProjectIsolate::default().tier(),
            Action::Add(_) => ProjectAdd::default().tier(),
            Action::List => ProjectList {}.tier(),
        })
    }

    fn target(&self) -> Option<&Path> {
        match &self.action {
            Action::Add(add) => add.path.as_deref(),
            Action::List => None,
        }
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let Action::Add(Add {
            name,
            number,
            no_scan,
            allow_non_git,
            isolate,
            no_isolate,
            note,
            ..
        }) = self.action
        else {
            let all = cx.daemon.call(&ProjectList {}).await?;
            return cx.out.result(&all, |all| projects::table(all, &cx.paths));
        };
        let directory = cx.directory()?;
        let root = GitCheckout::around(directory).map(|checkout| checkout.root);
        let root = root.or_else(|| allow_non_git.then(|| directory.to_owned()));
        let root = root.filter(|_| !no_scan);
        let (found, warnings) = match root.as_ref() {
            Some(root) => scan::propose(root),
            None => (Proposal::default(), Vec::new()),
        };
        warnings.iter().for_each(|warning| output::warn(warning));
        let request = ProjectAdd { name, number, allow_non_git, note, found };
        if isolate || no_isolate {
            let scan = root.filter(|_| isolate).map(|root| scan::scan(&root));
            let exit = isolate::set(request, isolate, scan, cx).await?;
            watch_stacks(cx).await;
            return Ok(exit);
        }
        let added = cx.daemon.call(&request).await?;
        let exit = cx.out.result(&added, |added| {
            let command = paint(COMMAND, "berth run -- COMMAND");
            let next = added.created.then(|| format!("Start a server with {command}.\n"));
            projects::registered(added, &cx.paths) + &next.unwrap_or_default()
        });
        watch_stacks(cx).await;
        if let Some(port) = root.and_then(|root| offer::immovable_port(&root)) {
            offer_isolation(port, &added.project.name, cx).await;
        }
        exit
    }
}

/// Makes the main checkout's Compose projects known, and warns of any that a worktree shares.
async fn watch_stacks(cx: &Context) {
    if let Err(error) = compose::record_main(cx).await {
        output::warn(&format!("{error}, so `check` will not see a worktree recreate a stack"));
    }
    compose::plain_warnings(cx).iter().for_each(|warning| output::warn(warning));
}

async fn offer_isolation(port: Port, project: &Name, cx: &Context) {
    let projects = cx.daemon.call(&ProjectList {}).await.unwrap_or_default();
    if projects.iter().any(|it| it.name == *project && !it.isolate) {
        output::note(&format!(
            "this repository hardcodes {port} where no flag reaches it, so its checkouts would \
             share that port; a human can run `berth project add --isolate`, which needs no edit"
        ));
    }
}
