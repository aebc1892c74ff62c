use std::path::{Path, PathBuf};
use std::process::ExitCode;

use berth_disk::git::{GitCheckout, same_repository};
use berth_proto::ops::{Operation, ProjectAdd, ProjectIsolate, ProjectList, Registered};
use berth_proto::{Name, Note, Result};

use super::{Access, Command};
use crate::compose;
use crate::context::Context;
use crate::env::shell_init::stamp;
use crate::scan;
use crate::term::output;
use crate::term::render::projects;
use crate::term::render::style::{COMMAND, paint};
use crate::worktree::{self, Prepared};

/// Register repositories, and list them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth project add")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a repository a thousand ports of its own (human-only from outside it)
    ///
    /// Running it again only adds to the project's table.
    #[command(
        after_help = "Example:\n  berth project add --name shop\n  berth project add --no-isolate"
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

    /// Move this project's servers again, after --no-isolate (human-only)
    #[arg(long, conflicts_with = "no_isolate")]
    isolate: bool,

    /// Move no hardcoded port in this project: `run` then only sets PORT (human-only)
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
        let root = GitCheckout::around(cx.directory()?).map(|checkout| checkout.root);
        let root = root.or(allow_non_git.then_some(cx.directory()?.into())).filter(|_| !no_scan);
        let (found, warnings) = root.as_deref().map(scan::propose).unwrap_or_default();
        warnings.iter().for_each(|warning| output::warn(warning));
        let project = ProjectAdd { name, number, allow_non_git, note, found };
        let added = match isolate || no_isolate {
            true => cx.daemon.call(&ProjectIsolate { project, isolate }).await?,
            false => cx.daemon.call(&project).await?,
        };
        after_adding(&added, cx).await;
        worktree::prepare(cx).await.inspect(Prepared::print);
        cx.out.result(&added, |added| {
            let command = paint(COMMAND, "berth run -- COMMAND");
            let next = added.created.then(|| format!("Start a server with {command}.\n"));
            projects::registered(added, &cx.paths) + &next.unwrap_or_default()
        })
    }
}

/// Whether a command about `directory` may register its repository without a human's word.
pub fn may_register(directory: &Path) -> bool {
    std::env::current_dir().is_ok_and(|here| here == directory || same_repository(&here, directory))
}

/// Does for `berth run` what `project add` does, and says so in one line.
pub async fn register_unasked(cx: &Context) -> Result<()> {
    let root = GitCheckout::around(cx.directory()?).map(|checkout| checkout.root);
    let (found, _) = scan::propose(root.as_deref().unwrap_or(cx.directory()?));
    let added = cx.daemon.call(&ProjectAdd { found, ..ProjectAdd::default() }).await?;
    after_adding(&added, cx).await;
    let name = &added.project.name;
    match (added.created, added.changed) {
        (true, _) => output::note(&format!(
            "registered {name}, so each of its checkouts has its own localhost"
        )),
        (false, true) => {
            output::note(&format!("each checkout of {name} now has its own localhost"))
        }
        (false, false) => {}
    }
    Ok(())
}

/// Tells open shells, and makes the main checkout's Compose projects known.
async fn after_adding(added: &Registered, cx: &Context) {
    if added.changed {
        stamp::renew(&cx.paths).map(drop).unwrap_or_else(|error| output::warn(&error.message));
    }
    if let Err(error) = compose::record_main(cx).await {
        output::warn(&format!("{error}, so `check` will not see a worktree recreate a stack"));
    }
}
