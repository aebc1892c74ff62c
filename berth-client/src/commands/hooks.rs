use std::path::PathBuf;
use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::rail::Tier;
use berth_proto::text::printable;
use serde::Serialize;

use super::{Access, Command};
use crate::agents::hooks::{settings, table};
use crate::context::Context;
use crate::programs;
use crate::term::output;

/// Put berth's hooks in Claude Code's settings, for use without the plugin
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth hooks install")]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// The settings file [default: ~/.claude/settings.json]
    #[arg(long, global = true, value_name = "PATH")]
    settings: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::Subcommand)]
enum Action {
    /// Add the hooks, and change nothing else in the file (human-only)
    #[command(
        after_help = "Example:\n  berth hooks install --settings .claude/settings.local.json"
    )]
    Install,
    /// Remove berth's hooks, and no others (human-only)
    #[command(after_help = "Example:\n  berth hooks uninstall")]
    Uninstall,
    /// Print the hooks as JSON
    #[command(after_help = "Example:\n  berth hooks print")]
    Print,
}

#[derive(Serialize)]
struct Edited {
    settings: String,
    installed: bool,
    changed: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Local(match self.action {
            Action::Install | Action::Uninstall => Tier::HumanOnly,
            Action::Print => Tier::Open,
        })
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let edit = match self.action {
            Action::Install => settings::install,
            Action::Uninstall => settings::uninstall,
            Action::Print => return cx.out.result(&table::document(), |it| format!("{it:#}\n")),
        };
        let path = self.settings.map_or_else(|| settings::default_path(&cx.paths), Ok)?;
        let (changed, installed) = (edit(&path)?, self.action == Action::Install);
        if installed && programs::find("berth").is_none() {
            output::warn("berth is not on PATH, and the hooks do nothing until it is");
        }
        let edited = Edited { settings: path.to_string_lossy().into(), installed, changed };
        cx.out.result(&edited, |_| {
            let file = cx.paths.abbreviate(&path);
            let file = printable(&file);
            match (installed, changed) {
                (true, true) => format!("Added berth's hooks to {file}. New sessions use them.\n"),
                (true, false) => format!("berth's hooks are already in {file}.\n"),
                (false, true) => format!("Removed berth's hooks from {file}.\n"),
                (false, false) => format!("berth has no hooks in {file}.\n"),
            }
        })
    }
}
