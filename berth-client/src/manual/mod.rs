//! Man pages and the reference, made from the definitions that `--help` shows.

pub mod markdown;
pub mod roff;
#[cfg(test)]
mod tests;

use clap::{Command, CommandFactory};

use crate::cli::Cli;

const EXAMPLE_HEADING: &str = "Example:";

/// The command line, with each command's full name and inherited options filled in.
pub fn definition() -> Command {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    root
}

/// `command` and all below it, in the order of the help.
fn commands(command: &Command) -> Vec<&Command> {
    let below = command.get_subcommands().filter(|it| !it.is_hide_set()).flat_map(commands);
    std::iter::once(command).chain(below).collect()
}

/// Such as `berth project add`.
fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

/// The lines under "Example:" in its help.
fn examples(command: &Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = help.lines().skip_while(|line| *line != EXAMPLE_HEADING).skip(1);
    lines.map_while(|line| line.strip_prefix("  ")).map(Into::into).collect()
}
