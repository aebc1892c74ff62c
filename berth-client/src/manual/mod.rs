//! Man pages and the reference, made from the definitions that `--help` shows.

pub mod markdown;
pub mod roff;

use clap::Command;

const EXAMPLE_HEADING: &str = "Example:";

/// `command` and all of its visible subcommands at any depth, in the order of the help.
pub fn commands(command: &Command) -> Vec<&Command> {
    let below = command.get_subcommands().filter(|it| !it.is_hide_set()).flat_map(commands);
    std::iter::once(command).chain(below).collect()
}

/// The command's name as it is typed, such as `berth project add`.
pub fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

/// The lines under "Example:" in the command's help.
pub fn examples(command: &Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = help.lines().skip_while(|line| *line != EXAMPLE_HEADING).skip(1);
    lines.map_while(|line| line.strip_prefix("  ")).map(Into::into).collect()
}
