use std::path::PathBuf;
use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::rail::Tier;
use berth_proto::text::printable;
use serde::Serialize;
use serde_json::json;

use super::{Access, Command};
use crate::agents::hooks::adapter::{Adapter, USUAL};
use crate::agents::hooks::{layout, settings};
use crate::agents::setup;
use crate::context::Context;
use crate::daemon::links;

/// Put berth's hooks in an agent's settings, for use without the plugin
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth hooks install --agent codex")]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// The agent that the hooks are for
    #[arg(long, global = true, value_name = "NAME", default_value = USUAL)]
    agent: Adapter,

    /// The settings file [default: the one that the agent reads for all projects]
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
    /// Print the hooks, as the agent's file would hold them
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
            Action::Print => {
                let text = layout::document(self.agent);
                let value = serde_json::from_str(&text).unwrap_or(json!({ "script": text }));
                return cx.out.result(&value, |_| text.clone());
            }
        };
        let path =
            self.settings.map_or_else(|| settings::default_path(self.agent, &cx.paths), Ok)?;
        let (changed, installed) = (edit(self.agent, &path)?, self.action == Action::Install);
        if installed {
            links::renew(&cx.paths);
        }
        let edited = Edited { settings: path.to_string_lossy().into(), installed, changed };
        let remaining = installed.then(|| setup::remaining_steps(self.agent, &cx.paths, &[]));
        let remaining =
            remaining.into_iter().flatten().map(|it| format!("{}. {}\n", it.lack, it.how));
        let remaining: String = remaining.collect();
        cx.out.result(&edited, |_| {
            let file = cx.paths.abbreviate(&path);
            let file = printable(&file);
            let outcome = match (installed, changed) {
                (true, true) => format!("Added berth's hooks to {file}. New sessions use them.\n"),
                (true, false) => format!("berth's hooks are already in {file}.\n"),
                (false, true) => format!("Removed berth's hooks from {file}.\n"),
                (false, false) => format!("berth has no hooks in {file}.\n"),
            };
            outcome + &remaining
        })
    }
}
