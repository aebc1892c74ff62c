//! Installs and tries each application in turn, and sums up.

use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::applications::{ALL, Application};
use crate::install;

/// Run other people's applications, unedited, in three checkouts at once. It needs root on Debian.
#[derive(Parser)]
struct Args {
    /// The applications to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(ALL.iter().map(|it| it.name)))]
    names: Vec<String>,

    /// This process is the one that [`try_apart`] started.
    #[arg(long, hide = true)]
    apart: bool,
}

pub fn run() -> ExitCode {
    let Args { names, apart } = Args::parse();
    if !nix::unistd::geteuid().is_root() {
        eprintln!("the proof needs root: it installs packages, and makes networks of its own");
        return ExitCode::FAILURE;
    }
    let chosen = ALL.iter().filter(|it| names.is_empty() || names.iter().any(|n| n == it.name));
    if apart {
        chosen.for_each(|application| (application.trial)(application));
        return ExitCode::SUCCESS;
    }
    // Building berth is no part of the first trial's time.
    berth_tests::bin_dir();
    let (mut passed, mut failed) = (Vec::new(), Vec::new());
    for application in chosen {
        println!("== {}: {}", application.name, application.about);
        match install::application(application).and_then(|()| try_apart(application)) {
            Ok(()) => passed.push(application.name),
            Err(cause) => {
                println!("   FAILED: {cause}");
                failed.push(application.name);
            }
        }
    }
    println!("== {} passed, {} failed {}", passed.len(), failed.len(), failed.join(" "));
    if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Runs a trial in a process namespace, so that its daemons end with it however it ends.
fn try_apart(application: &Application) -> Result<(), String> {
    let started = Instant::now();
    let mut unshare = Command::new("unshare");
    unshare.args(["--pid", "--mount-proc", "--fork", "--kill-child"]);
    // The shell stays as the namespace's first process, which collects the orphans.
    unshare.args(["sh", "-c", r#""$@"; exit $?"#, "sh"]).arg(std::env::current_exe().unwrap());
    let status = unshare.args(["--apart", application.name]).status();
    let status = status.map_err(|cause| format!("cannot run unshare: {cause}"))?;
    println!("   took {} s", started.elapsed().as_secs());
    let transcript = install::transcript(application);
    status.success().then_some(()).ok_or(format!("{} has each command", transcript.display()))
}
