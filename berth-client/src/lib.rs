//! `berth`: the client for people, hooks and MCP.
//!
//! The package `berth-cli` builds the program. This library has no stable interface.

mod agents;
mod commands;
mod compose;
mod context;
mod daemon;
mod dashboard;
mod doctor;
mod env;
mod manual;
mod mover;
mod names;
mod pattern;
mod private;
mod programs;
mod repo;
mod run;
mod scan;
mod term;
#[cfg(test)]
mod testing;
mod visit;
mod worktree;

use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::error::Cannot;

use crate::commands::cli::Cli;
use crate::commands::{Command, rail};
use crate::context::Context;
use crate::daemon::links;
use crate::term::output::Output;

/// Runs the program with this process's arguments.
pub fn main() -> ExitCode {
    let cli = match Cli::from_env() {
        Ok(cli) => cli,
        Err(exit) => return exit,
    };
    let out = Output { json: cli.options.json };
    let never_fails = cli.command.access() == commands::Access::Hook;
    match run(cli, out) {
        Ok(exit) => exit,
        Err(_) if never_fails => ExitCode::SUCCESS,
        Err(error) => {
            out.error(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli, out: Output) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.cannot("start the async runtime")?;
    let exit = runtime.block_on(async {
        let cx = Context::reaching(cli.options.cwd.as_deref(), cli.command.target(), out).await?;
        links::renew_if_broken(&cx.paths);
        if cli.command.reads_checkout() {
            cx.reach().await?;
        }
        rail::check(cli.command.access(), &cx).await?;
        cli.command.run(&cx).await
    });
    // The runtime is not shut down, because that is slower than exiting and would wait for any
    // thread that is blocked on stdin.
    std::mem::forget(runtime);
    exit
}
