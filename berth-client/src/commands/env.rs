use std::path::Path;
use std::process::ExitCode;

use berth_proto::ops::{Env, Exports};
use berth_proto::rail::Tier;
use berth_proto::records::Variables;
use berth_proto::text::printable;
use berth_proto::{Code, Result};

use super::{Access, Command};
use crate::compose::model::discovery::Invocation;
use crate::compose::{self, Named, Override, shims};
use crate::context::Context;
use crate::env::{data, environment, exposure};
use crate::scan::Reading;
use crate::term::output;
use crate::term::shell;
use crate::worktree;

/// Print this checkout's ports as variables
///
/// This is for reading the numbers. To start a server, use `berth run`: these variables would put
/// every server of a command on PORT, and point an app at a database that never moved.
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth env
  berth env --json | jq .ports")]
pub struct Args {
    /// Print `export` lines (the default)
    #[arg(long, conflicts_with_all = ["dotenv", "json"])]
    shell: bool,

    /// Print NAME=value lines
    #[arg(long, conflicts_with = "json")]
    dotenv: bool,

    /// Write a Compose override that moves published ports to this checkout's, and print the
    /// variables that apply it
    #[arg(long)]
    compose_override: bool,

    /// Print `unset` lines for the same variables
    #[arg(long, conflicts_with_all = ["dotenv", "json"])]
    unset: bool,

    /// Print as JSON what the shell hook would change in this environment, for a program that
    /// opens terminals. Null means that a variable is removed
    #[arg(long, conflicts_with_all = ["shell", "dotenv", "compose_override", "unset", "strict"])]
    changes: bool,

    /// Exit 1 where the checkout has no ports
    #[arg(long)]
    strict: bool,

    /// Print only what preparing this worktree has done, for a hook
    #[arg(long, hide = true)]
    only_prepare: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let prepared = worktree::prepare(cx).await.unwrap_or_default();
        if self.only_prepare {
            return cx.out.result(&prepared, |_| String::new());
        }
        prepared.print();
        if self.changes {
            let mut exported = cx.daemon.call(&Exports {}).await?;
            exposure::withhold_port(&mut exported);
            data::export_to_shell(&cx.daemon, cx.directory()?, &mut exported.variables).await;
            let changes = environment::changes(cx, &exported.variables);
            return cx.out.result(&changes, |it| format!("{:#}\n", serde_json::json!(it)));
        }
        let text = match (self.compose_override, self.unset) {
            (true, true) => shell::unsets(compose::VARIABLES),
            (true, false) => {
                let here = cx.directory()?;
                let written = Override::write(cx, here, &Named::default()).await?;
                written.warn();
                written
                    .warn_of_settings(cx, &Reading::of(&written.checkout.root).findings.settings)
                    .await?;
                let variables = written.variables()?;
                if cx.out.json {
                    return cx.out.result(&variables, |_| String::new());
                }
                self.assignments(&variables) + &self.shims(cx)
            }
            (false, _) => match cx.daemon.call(&Env {}).await {
                Ok(env) if cx.out.json => return cx.out.result(&env, |_| String::new()),
                Ok(env) if has_compose_file(cx, env.checkout.worktree.as_ref()) => {
                    self.ports(env.variables) + &self.shims(cx)
                }
                Ok(env) => self.ports(env.variables),
                Err(error) if error.code == Code::NoPorts && self.is_lenient(cx) => {
                    let shared = cx.daemon.call(&Exports {}).await?.variables;
                    let why = format!("{error}. {}", error.hint.as_deref().unwrap_or_default());
                    // Last, because an unquoted `eval $(berth env)` joins the lines.
                    format!("{}# {}\n", self.ports(shared), printable(&why))
                }
                Err(error) => return Err(error),
            },
        };
        output::raw(text)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn has_compose_file(cx: &Context, root: &Path) -> bool {
    let find = |here| Invocation::at(here, root, &Named::default(), Variables::new()).ok();
    cx.directory().ok().and_then(find).is_some_and(|it| !it.files.is_empty())
}

impl Args {
    fn is_lenient(&self, cx: &Context) -> bool {
        !(self.strict || self.dotenv || cx.out.json)
    }

    fn assignments(&self, variables: &Variables) -> String {
        if self.dotenv { shell::dotenv(variables) } else { shell::exports(variables) }
    }

    /// The line that makes a shell's Compose follow the checkout, unless it does already.
    fn shims(&self, cx: &Context) -> String {
        let directory = (!self.dotenv && !self.unset).then(|| shims::install(&cx.paths)).flatten();
        let missing = directory.filter(|it| shims::change(Some(it)).is_some());
        missing.map(|it| shims::export(&it)).unwrap_or_default()
    }

    fn ports(&self, variables: Variables) -> String {
        if self.dotenv {
            return shell::dotenv(&variables);
        }
        let variables = shell::with_manifest(variables);
        if self.unset {
            return shell::unsets(variables.keys().map(String::as_str));
        }
        shell::exports(&variables)
    }
}
