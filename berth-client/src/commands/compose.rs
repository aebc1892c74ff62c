use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use berth_disk::paths::Paths;
use berth_proto::rail::Tier;
use berth_proto::{Error, Result};
use serde::Serialize;

use super::{Access, Command};
use crate::compose::command::intercept;
use crate::compose::{self, Standing, in_checkout};
use crate::context::Context;
use crate::env::inherited;
use crate::programs;
use crate::term::output;
use crate::term::render::style::{BOLD, COMMAND, GOOD, PLAIN, WARN, paint};
use crate::term::render::table::{Table, cell, plain};
use crate::worktree::{self, Prepared};

/// Show this checkout's Compose projects, or make plain Compose use them
///
/// berth's first use in a linked worktree does what --write does, so that Compose means that
/// worktree's stack in any terminal. In the main checkout, --write keeps plain Compose on berth's
/// ports.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth compose\n  berth compose --write")]
pub struct Args {
    /// Put an override where Compose finds it, and keep it out of git (human-only from outside the
    /// repository)
    #[arg(long)]
    write: bool,

    /// Take out what berth has put in, until the next --write (human-only from outside the
    /// repository)
    #[arg(long, conflicts_with = "write")]
    remove: bool,

    /// The command that a shim passes on
    #[arg(last = true, hide = true, conflicts_with_all = ["write", "remove"])]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Reply {
    projects: Vec<Standing>,
    /// The files that `--write` or `--remove` has dealt with.
    files: Vec<PathBuf>,
}

impl Command for Args {
    fn access(&self) -> Access {
        match self.write || self.remove {
            true => Access::Local(Tier::OwnRepository),
            false => Access::Request(Tier::Open),
        }
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if !self.command.is_empty() {
            return Err(exec(self.command, cx).await);
        }
        let prepared = worktree::prepare(cx).await;
        prepared.filter(|_| !self.write && !self.remove).inspect(Prepared::print);
        let mut projects = compose::standings(cx).await?;
        if self.write && projects.is_empty() {
            return Err(Error::not_found("this checkout has no file that a bare Compose loads")
                .hint("Start a file of another name with `berth run -- docker compose -f FILE`."));
        }
        let mut files = Vec::new();
        for Standing { directory, .. } in &projects {
            if self.write {
                let placed = in_checkout::write(cx, directory).await?;
                placed.written.warn();
                placed.warning.iter().for_each(|warning| output::warn(warning));
                files.extend(placed.files);
            } else if self.remove {
                files.extend(in_checkout::remove(directory)?);
            }
        }
        if !files.is_empty() {
            projects = compose::standings(cx).await?;
        }
        if self.write || self.remove {
            worktree::want_override(cx.directory()?, self.write)?;
        }
        let verb = if self.write { "Wrote to" } else { "Removed berth's part of" };
        cx.out.result(&Reply { projects, files }, |reply| render(reply, verb, &cx.paths))
    }
}

/// Becomes `command`, and returns only if that cannot be started.
async fn exec(mut command: Vec<OsString>, cx: &Context) -> Error {
    if let Ok(mut here) = Context::new(None, None, cx.out) {
        here.daemon = here.daemon.quiet().within(compose::command::PATIENCE);
        worktree::prepare(&here).await.inspect(Prepared::print);
    }
    let environment = intercept(cx, &mut command, inherited::renewed).await;
    let cause = programs::command(&command[0], &environment).args(&command[1..]).exec();
    Error::failed(format!("cannot run {}: {cause}", command[0].display()))
}

fn render(Reply { projects, files }: &Reply, verb: &str, paths: &Paths) -> String {
    if projects.is_empty() {
        return "This checkout has no file that a bare Compose loads.\n".into();
    }
    let done = files.iter().map(|it| format!("{verb} {}\n", paint(PLAIN, paths.abbreviate(it))));
    let mut table = Table::with_header(&["PROJECT", "DIRECTORY", "IN A TERMINAL WITHOUT BERTH"]);
    let is_followed = |it: &Standing| it.written.is_some() && it.plain_project == it.project;
    for it in projects {
        let without = match it.plain_project == it.project {
            true if is_followed(it) => cell(GOOD, "the same stack"),
            true => cell(WARN, "the same stack, on its old ports"),
            false => cell(WARN, format!("the project {}", it.plain_project)),
        };
        table.row([
            cell(BOLD, &it.project),
            plain(paths.abbreviate(&it.directory)).name(),
            without,
        ]);
    }
    if !projects.iter().all(is_followed) {
        let command = paint(COMMAND, "berth compose --write");
        table.text(format!("{command} makes Compose the same in every terminal."));
    }
    done.collect::<String>() + &table.render()
}
