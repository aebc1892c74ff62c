//! What must hold for every command, found by walking the definitions.

use berth_proto::rail::Tier;
use clap::{Arg, Command, Parser};
use regex_lite::Regex;

use crate::commands::cli::{Cli, definition};
use crate::commands::{Access, Command as _};
use crate::manual::{commands, examples, full_name};

const MARK: &str = "human-only";

/// Each call of berth in a command's examples, without the shell syntax around it or the remark
/// beside it.
fn calls(command: &Command) -> Vec<String> {
    let call = Regex::new(r#"\bberth [a-z][a-z-]*( ('[^']*'|"[^"]*"|[^ |<>)&#;]+))*"#).unwrap();
    let lines = examples(command);
    lines.iter().flat_map(|line| call.find_iter(line)).map(|it| it.as_str().into()).collect()
}

fn own_calls(command: &Command) -> Vec<String> {
    calls(command).into_iter().filter(|call| call.starts_with(full_name(command))).collect()
}

fn is_human_only(call: &str) -> Result<bool, clap::Error> {
    let access = Cli::try_parse_from(shlex::split(call).unwrap())?.command.access();
    Ok(matches!(access, Access::Request(Tier::HumanOnly) | Access::Local(Tier::HumanOnly)))
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// The help of `flag`, followed by the help of each of its values.
fn help(flag: &Arg) -> String {
    let values = flag.get_possible_values();
    let of_values = values.iter().filter_map(|value| value.get_help());
    flag.get_help().into_iter().chain(of_values).map(ToString::to_string).collect()
}

#[test]
fn every_command_has_help_and_an_example_that_parses() {
    let root = definition();
    let mut faults = Vec::new();
    for command in commands(&root) {
        let name = full_name(command);
        if about(command).is_empty() || own_calls(command).is_empty() {
            faults.push(format!("{name} lacks a description or an example of itself"));
        }
        let bare = command.get_arguments().filter(|it| it.get_help().is_none());
        faults.extend(bare.map(|argument| format!("{name} {argument} has no help")));
        faults.extend(
            calls(command).iter().filter_map(|call| {
                is_human_only(call).err().map(|error| format!("{call}: {error}"))
            }),
        );
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn every_force_flag_is_human_only_and_says_so() {
    let root = definition();
    let mut forcible = 0;
    for command in commands(&root) {
        let name = full_name(command);
        let Some(force) = command.get_arguments().find(|it| it.get_long() == Some("force")) else {
            continue;
        };
        assert!(help(force).contains(MARK), "{name} --force is unmarked");
        assert!(!own_calls(command).is_empty(), "{name} has no example to force");
        for call in own_calls(command) {
            let forced = call.replace(" --force", "").replacen(name, &format!("{name} --force"), 1);
            assert!(is_human_only(&forced).unwrap(), "{forced} is open to agents");
        }
        forcible += 1;
    }
    assert!(forcible >= 4);
}

#[test]
fn the_mark_is_on_what_is_human_only_and_on_nothing_else() {
    let root = definition();
    let otherwise_unshown = ["berth adopt 1 --owner human", "berth tidy"];
    for command in commands(&root).into_iter().filter(|it| !it.has_subcommands()) {
        let extra = otherwise_unshown.into_iter().filter(|it| it.starts_with(full_name(command)));
        for call in own_calls(command).into_iter().chain(extra.map(Into::into)) {
            let is_passed = |flag: &str| call.split(' ').any(|word| word == format!("--{flag}"));
            let flags = command.get_arguments().filter(|it| it.get_long().is_some_and(is_passed));
            let help: String = flags.map(help).collect();
            if is_human_only(&call).unwrap() {
                assert!((about(command) + &help).contains(MARK), "{call} is unmarked");
            } else {
                assert!(!about(command).ends_with("(human-only)"), "{call} is open to agents");
            }
        }
    }
}
