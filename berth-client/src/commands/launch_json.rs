use std::path::Path;
use std::process::ExitCode;

use berth_disk::files::{read_if_present, replace};
use berth_disk::git::GitCheckout;
use berth_proto::error::Cannot;
use berth_proto::ops::{Env, Exports};
use berth_proto::rail::Tier;
use berth_proto::text::split_mark;
use berth_proto::{Error, Name, Result};

use super::{Access, Command};
use crate::agents::launch_json::{self, GUESS};
use crate::context::Context;
use crate::repo::apps::App;
use crate::repo::findings::Problem;
use crate::repo::walk::is_tracked;
use crate::term::output;
use crate::term::render::style::{PLAIN, paint};

const FILE: &str = ".claude/launch.json";

/// Print or write .claude/launch.json, for Claude's previews of this checkout
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth launch-json --write")]
pub struct Args {
    /// Write the file and keep it out of git (human-only from outside the repository)
    #[arg(long)]
    write: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        if self.write { Access::Local(Tier::OwnRepository) } else { Access::Request(Tier::Open) }
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let checkout = cx.daemon.call(&Env {}).await?.checkout;
        let git = GitCheckout::around(cx.directory()?);
        let root = git.as_ref().map_or(Path::new(&checkout.worktree), |git| &git.root);
        let mut apps = App::all(root, &cx.daemon.call(&Exports {}).await?.apps);
        if !apps.iter().any(|app| app.role == Name::web() || app.directory == ".") {
            let at_root = App::at(root, ".", Name::web());
            if apps.is_empty() || at_root.command.is_some() {
                apps.insert(0, at_root);
            }
        }

        let file = root.join(FILE);
        let existing = String::from_utf8(contents(&file)?).cannot(format_args!("read {FILE}"))?;
        let merged = launch_json::merge(&existing, &apps, &checkout).map_err(|fault| {
            Error::invalid(Problem { file: file.clone(), fault }.describe(root))
                .hint("The file is as it was. Fix it and try again.")
        })?;
        for App { role, .. } in merged.added.iter().filter(|app| app.command.is_none()) {
            let guess = GUESS.join(" ");
            output::warn(&format!("cannot tell what starts {role}: correct `{guess}` in {FILE}"));
        }

        let is_changed = merged.text != existing;
        if self.write {
            if is_changed {
                write(&file, merged.text.as_bytes())?;
            }
            git.as_ref().map_or(Ok(()), keep_out_of_git)?;
        } else if !cx.out.json {
            return output::raw(merged.text).map(|_| ExitCode::SUCCESS);
        }
        let (_, text) = split_mark(&merged.text);
        let document =
            jsonc_parser::parse_to_serde_value::<serde_json::Value>(text, &Default::default());
        cx.out.result(&document.cannot("write JSON")?, |_| {
            let path = paint(PLAIN, cx.paths.abbreviate(&file));
            if is_changed { format!("Wrote {path}\n") } else { format!("{path} is up to date\n") }
        })
    }
}

/// Empty if there is no such file.
fn contents(file: &Path) -> Result<Vec<u8>> {
    read_if_present(file)
        .map(Option::unwrap_or_default)
        .cannot(format_args!("read {}", file.display()))
}

fn write(file: &Path, contents: &[u8]) -> Result<()> {
    replace(file, contents, 0o644).cannot(format_args!("write {}", file.display()))
}

/// The file holds one checkout's ports, so it must not reach another through a commit.
fn keep_out_of_git(git: &GitCheckout) -> Result<()> {
    let (file, pattern) = (git.common_dir.join("info/exclude"), format!("/{FILE}"));
    let mut patterns = contents(&file)?;
    if !String::from_utf8_lossy(&patterns).lines().any(|line| line.trim_end() == pattern) {
        let gap = if patterns.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" };
        patterns.extend(format!("{gap}{pattern}\n").bytes());
        write(&file, &patterns)?;
    }
    if is_tracked(&git.root.join(FILE)) {
        output::warn(&format!(
            "git tracks {FILE}, so these ports could be committed; `git rm --cached {FILE}` stops that"
        ));
    }
    Ok(())
}
