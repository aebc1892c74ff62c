//! What npm, pnpm, yarn and bun make of their arguments.

use std::path::{Path, PathBuf};

use crate::repo::packages::Package;
use crate::repo::words::{
    Setting, Word, after_separator, is_among, leading_options, partition, skip_separator, values,
};

pub const MANAGERS: &str = "npm pnpm yarn bun";

const NPM_VALUED: &str = "--prefix -C --workspace -w --loglevel --package --script-shell";
const VALUED: &str = "--dir -C --cwd --filter -F --package --reporter --loglevel --env-file";

pub enum Call {
    /// It runs one script or program.
    One { task: Task, directory: PathBuf, passing: Passing },
    /// It runs something in several packages.
    Several,
}

pub enum Task {
    Script { name: String, text: String, arguments: Vec<Word> },
    Program(Vec<Word>),
}

/// What becomes of words that are added to a package manager's command.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    /// All are passed on.
    Verbatim,
    /// Those after a `--` are passed on.
    AfterSeparator,
    /// All are passed on but a `--` that comes first.
    DropsSeparator,
}

pub fn read(manager: &str, arguments: &[Word], directory: &Path) -> Option<Call> {
    if manager == "npm" { npm(arguments, directory) } else { other(manager, arguments, directory) }
}

/// npm takes every option before `--` for its own, wherever it stands.
fn npm(arguments: &[Word], directory: &Path) -> Option<Call> {
    let (options, operands) = partition(arguments, NPM_VALUED);
    let directory = changed_directory(directory, &options);
    let members = values(&options, "--workspace -w");
    let is_recursive = !values(&options, "--workspaces --ws -ws").is_empty();
    let Some(directory) = select(&members, is_recursive, directory) else {
        return Some(Call::Several);
    };
    let passed = after_separator(arguments);
    let passing = if passed.is_some() { Passing::Verbatim } else { Passing::AfterSeparator };
    let words: Vec<Word> =
        operands.into_iter().chain(passed.unwrap_or_default()).cloned().collect();
    let (verb, rest) = words.split_first()?;
    match &*verb.text {
        "exec" | "x" => Some(Call::One { task: Task::Program(rest.into()), directory, passing }),
        "run" | "run-script" => script(&rest.first()?.text, &rest[1..], &directory, passing),
        "start" => script("start", rest, &directory, passing),
        _ => None,
    }
}

/// The others pass on all that follows the script's name, and need no `run` before it.
fn other(manager: &str, arguments: &[Word], directory: &Path) -> Option<Call> {
    let (mut options, mut words) = leading_options(arguments, VALUED);
    if let [verb, member, rest @ ..] = words
        && verb.text == "workspace"
    {
        options.push(("--filter", &member.text));
        words = rest;
    }
    let verb = &*words.first()?.text;
    if is_among(verb, "run run-script exec dlx x") {
        let (more, rest) = leading_options(&words[1..], VALUED);
        options.extend(more);
        words = skip_separator(rest);
    }
    let directory = changed_directory(directory, &options);
    let is_recursive = is_among(verb, "workspaces recursive")
        || !values(&options, "-r --recursive --parallel --workspaces").is_empty();
    let Some(directory) = select(&values(&options, "--filter -F"), is_recursive, directory) else {
        return Some(Call::Several);
    };
    let (name, rest) = words.split_first()?;
    let is_classic_yarn =
        manager == "yarn" && !directory.ancestors().any(|it| it.join(".yarnrc.yml").exists());
    let (passed, passing) = match (is_classic_yarn || manager == "bun", rest) {
        (false, _) => (rest, Passing::Verbatim),
        _ if is_classic_yarn && verb == "exec" && after_separator(arguments).is_none() => {
            (rest, Passing::AfterSeparator)
        }
        (true, []) => (rest, Passing::DropsSeparator),
        (true, _) => (skip_separator(rest), Passing::Verbatim),
    };
    let may_be_script = !is_among(verb, "exec dlx x");
    may_be_script.then(|| script(&name.text, passed, &directory, passing)).flatten().or_else(|| {
        let task = Task::Program([std::slice::from_ref(name), passed].concat());
        Some(Call::One { task, directory, passing })
    })
}

fn changed_directory(directory: &Path, options: &[Setting<'_>]) -> PathBuf {
    let named = values(options, "--prefix -C --dir --cwd").pop();
    let directory = named.map_or_else(|| directory.into(), |named| directory.join(named));
    // pnpm's `-w` is a switch. npm's names a member.
    let wants_root = values(options, "-w --workspace-root").contains(&"");
    let root =
        directory.ancestors().find(|it| wants_root && it.join("pnpm-workspace.yaml").exists());
    root.unwrap_or(&directory).into()
}

/// The directory to run in; none if there are several.
fn select(members: &[&str], is_recursive: bool, directory: PathBuf) -> Option<PathBuf> {
    match members {
        [] if !is_recursive => Some(directory),
        [member] => Package::selected(member, &directory).map(|package| package.directory),
        _ => None,
    }
}

fn script(name: &str, arguments: &[Word], directory: &Path, passing: Passing) -> Option<Call> {
    let package = Package::around(directory)?;
    let text = package.script(name)?.into();
    let task = Task::Script { name: name.into(), text, arguments: arguments.into() };
    Some(Call::One { task, directory: package.directory, passing })
}
