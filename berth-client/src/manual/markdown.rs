//! The reference in `docs/reference/cli.md`.

use clap::builder::{PossibleValue, StyledStr};
use clap::{Arg, Command};

use super::{commands, examples, full_name};

const INTRODUCTION: &str = "\
# Command reference

<!-- Made by `berth man --markdown`. Edit the commands' help, and run the tests with BERTH_BLESS=1. -->

A command exits 0 when it is done, 1 when it is refused or fails, and 2 on a usage error. Results \
go to stdout and the rest to stderr. What is marked human-only runs only for a person at a terminal.
";

pub fn reference(root: &Command) -> String {
    let index = root.get_subcommands().filter(|it| !it.is_hide_set()).map(|command| {
        let anchor = full_name(command).replace(' ', "-");
        [format!("[`{}`](#{anchor})", command.get_name()), prose(command.get_about())]
    });
    let global = root.get_arguments().filter(|it| it.is_global_set()).map(argument);
    let mut blocks = vec![
        INTRODUCTION.into(),
        table("Command", index),
        "Every command takes these:\n".into(),
        table("Option", global),
    ];
    blocks.extend(commands(root).into_iter().skip(1).flat_map(section));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn section(command: &Command) -> [String; 5] {
    let name = full_name(command);
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string);
    let paragraphs = about.iter().flat_map(|about| about.split("\n\n"));
    let paragraphs: Vec<_> =
        paragraphs.map(|it| format!("{}.\n", it.trim_end_matches('.'))).collect();
    let usage = command.clone().render_usage().to_string();
    let usage: Vec<_> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    let is_everywhere = |it: &&Arg| ["help", "json", "cwd"].contains(&it.get_id().as_str());
    let own = command.get_arguments().filter(|it| !it.is_hide_set() && !is_everywhere(it));
    [
        format!("{} {name}\n", "#".repeat(name.split(' ').count())),
        paragraphs.join("\n"),
        format!("```text\n{}\n```\n", usage.join("\n")),
        table("Argument", own.map(argument)),
        format!("```sh\n{}\n```\n", examples(command).join("\n")),
    ]
}

fn argument(argument: &Arg) -> [String; 2] {
    let mut help = prose(argument.get_long_help().or(argument.get_help()));
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        if !choices.is_empty() {
            help += &format!(" [{}]", choices.iter().map(choice).collect::<Vec<_>>().join("; "));
        }
        for default in argument.get_default_values() {
            help += &format!(" [default: {}]", default.display());
        }
    }
    [format!("`{argument}`"), help]
}

fn choice(value: &PossibleValue) -> String {
    match value.get_help() {
        Some(help) => format!("`{}`: {help}", value.get_name()),
        None => format!("`{}`", value.get_name()),
    }
}

fn prose(text: Option<&StyledStr>) -> String {
    text.map(ToString::to_string)
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// A Markdown table of two columns, or an empty string if there are no rows.
fn table(heading: &str, rows: impl Iterator<Item = [String; 2]>) -> String {
    let escaped = rows.map(|row| row.map(|text| text.replace('|', r"\|")));
    let rows: String = escaped.map(|[name, help]| format!("| {name} | {help} |\n")).collect();
    if rows.is_empty() { rows } else { format!("| {heading} | Does |\n|---|---|\n{rows}") }
}
