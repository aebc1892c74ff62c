//! `berthd`: the daemon that owns the registry and watches this machine's sockets.

mod api;
mod domain;
mod engine;
mod lifecycle;
mod observe;
mod store;

use std::process::ExitCode;

use berth_proto::paths::Paths;
use berth_proto::{Result, wire};
use clap::Parser;

use crate::lifecycle::{Mode, detach};

/// The daemon of berth, a port registry
///
/// Any berth command that needs it starts it. Run by itself, it stays in the foreground until
/// SIGTERM or Ctrl-C.
#[derive(Parser)]
#[command(name = "berthd", version = wire::version(), max_term_width = 100)]
struct Args {
    /// Start in the background, and exit once it is ready. A failure is printed as JSON
    #[arg(long)]
    detach: bool,

    /// Be the process that --detach starts
    #[arg(long, hide = true, conflicts_with = "detach")]
    detached: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let Err(error) = run(&args) else { return ExitCode::SUCCESS };
    if args.detach || args.detached {
        detach::report_failure(error);
    } else {
        eprintln!("error: {error}");
        error.hint.iter().for_each(|hint| eprintln!("  {hint}"));
    }
    ExitCode::FAILURE
}

fn run(args: &Args) -> Result<()> {
    let paths = Paths::from_env()?;
    if args.detached {
        return lifecycle::run(paths, Mode::Detached);
    }
    detach::refuse_chat_actors()?;
    if args.detach { detach::spawn(&paths) } else { lifecycle::run(paths, Mode::Foreground) }
}
