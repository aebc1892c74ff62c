//! `berthd`: the daemon that owns the registry and watches this machine's sockets.
//!
//! The package `berth-cli` builds the program. This library has no stable interface.

mod api;
mod diagnose;
mod domain;
mod engine;
mod keeper;
mod lifecycle;
mod observe;
mod store;
mod switchboard;

use std::io;
use std::process::ExitCode;

use berth_disk::paths::Paths;
use berth_proto::error::Cannot;
use berth_proto::{Result, wire};
use clap::{CommandFactory, Parser};

use crate::lifecycle::{Mode, detach};

/// The daemon of berth, a port registry
///
/// Any berth command that needs it starts it. Run by itself, it stays in the foreground until
/// SIGTERM or Ctrl-C.
#[derive(Parser)]
#[command(name = "berthd", version = wire::version(), max_term_width = 100)]
#[group(multiple = false)]
struct Args {
    /// Start in the background, and exit once it is ready. A failure is printed as JSON
    #[arg(long)]
    detach: bool,

    /// Be the process that --detach starts
    #[arg(long, hide = true)]
    detached: bool,

    /// Be the switchboard, which the daemon starts for isolated projects
    #[arg(long, hide = true)]
    switchboard: bool,

    /// Be the keeper of this copy of a database, which the daemon starts for its first client
    #[arg(long, hide = true, value_name = "COPY")]
    keeper: Option<String>,

    /// Be a scout, which the daemon starts to look at users' paths
    #[arg(long, hide = true)]
    scout: bool,

    /// Print facts about the policy, the store and the scanner as JSON, and change nothing
    #[arg(long)]
    diagnose: bool,

    /// Print the manual page, for `berth man`
    #[arg(long, hide = true)]
    man: bool,
}

/// Runs the program with this process's arguments.
pub fn main() -> ExitCode {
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
    if args.man {
        let page = clap_mangen::Man::new(Args::command());
        return page.render(&mut io::stdout()).cannot("write to stdout");
    }
    if args.scout {
        return observe::looks::scout::run().cannot("answer the daemon");
    }
    let paths = Paths::from_env()?;
    if args.detached {
        return lifecycle::run(paths, Mode::Detached);
    }
    if args.switchboard {
        return switchboard::run(&paths);
    }
    if let Some(name) = &args.keeper {
        return keeper::run(&paths, name);
    }
    if args.diagnose {
        let diagnosis = diagnose::run(&paths)?;
        return serde_json::to_writer_pretty(io::stdout(), &diagnosis).cannot("write to stdout");
    }
    detach::refuse_chat_actors()?;
    if args.detach { detach::spawn(&paths) } else { lifecycle::run(paths, Mode::Foreground) }
}
