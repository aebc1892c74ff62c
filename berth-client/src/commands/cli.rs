//! The command line: global options, and how a usage error ends.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use berth_proto::{Error, wire};
use clap::{Args, CommandFactory, FromArgMatches, Parser};

use crate::agents::hooks::layout::ENTRY_POINTS;
use crate::commands::{Commands, GROUPS};
use crate::term::output::Output;

/// A usage error in a hook exits 0 instead, because this code would block the agent.
const USAGE_ERROR: u8 = 2;

/// Gives every git checkout a localhost of its own, and knows who holds any port
#[derive(Parser)]
#[command(
    name = "berth",
    version = wire::version(),
    max_term_width = 100,
    after_help = "Example:
  berth run -- npm run dev    Start a server, in every worktree at once
  berth who 3000              See who holds a port

What is marked human-only runs for a person at a terminal, and never for a coding agent."
)]
pub struct Cli {
    #[command(flatten)]
    pub options: Options,

    #[command(subcommand)]
    pub command: Commands,
}

#[derive(Args)]
pub struct Options {
    /// Print the result, or the error, as JSON
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,

    /// Act on the checkout at DIR instead of the current one
    #[arg(long, global = true, value_name = "DIR", display_order = 101)]
    pub cwd: Option<PathBuf>,
}

impl Cli {
    /// Parses this process's arguments, or prints help or a usage error and says how to exit.
    pub fn from_env() -> Result<Self, ExitCode> {
        let args: Vec<OsString> = std::env::args_os().collect();
        let parse_fully =
            || Self::from_arg_matches(&with_grouped_help().try_get_matches_from(&args)?);
        let parsed = Self::parse_quickly(&args).map_or_else(parse_fully, Ok);
        parsed.map_err(|error| report(&error, &args))
    }

    /// Defining every command would take a tenth of a call's time, so the usual case defines
    /// only the one that is named. Help and errors are left to the full definition.
    fn parse_quickly(args: &[OsString]) -> Option<Self> {
        let command = Commands::define(args.get(1)?.to_str()?)?;
        let root = Options::augment_args(clap::Command::new("berth")).subcommand(command);
        Self::from_arg_matches_mut(&mut root.try_get_matches_from(args).ok()?).ok()
    }
}

/// The command line, with its commands under headings. clap itself can only give them one list.
fn with_grouped_help() -> clap::Command {
    let root = Cli::command();
    let (header, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let mut groups = String::new();
    for (heading, modules) in GROUPS {
        let commands = modules.iter().filter_map(|it| root.find_subcommand(it.replace('_', "-")));
        let lines = String::from_iter(commands.filter(|it| !it.is_hide_set()).map(|command| {
            let about = command.get_about().cloned().unwrap_or_default();
            format!("  {literal}{:12}{literal:#} {about}\n", command.get_name())
        }));
        if !lines.is_empty() {
            groups += &format!("{header}{heading}:{header:#}\n{lines}\n");
        }
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}\
         {header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    root.help_template(template)
}

/// The command line, with each command's full name and inherited options filled in.
pub fn definition() -> clap::Command {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    root
}

fn report(error: &clap::Error, args: &[OsString]) -> ExitCode {
    let mut own_args = args.iter().skip(1).take_while(|arg| *arg != "--").peekable();
    let is_hook =
        own_args.peek().is_some_and(|first| ENTRY_POINTS.iter().any(|hook| *first == hook));
    if error.use_stderr() && !is_hook && own_args.any(|arg| arg == "--json") {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or(&text).trim_start_matches("error: ");
        let message = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        Output { json: true }.error(&Error::invalid(message).hint("See `berth --help`."));
    } else {
        // If the pipe is closed, there is nobody left to tell.
        let _ = error.print();
    }
    if error.use_stderr() && !is_hook { ExitCode::from(USAGE_ERROR) } else { ExitCode::SUCCESS }
}
