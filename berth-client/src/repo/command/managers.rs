//! What npm, pnpm, yarn and bun make of their arguments.

use std::path::{Path, PathBuf};

use berth_tools::Tool;
use berth_tools::arguments::{
    Names, Setting, after_separator, has, leading_options, partition, skip_separator, values,
};

use crate::repo::findings::Place;
use crate::repo::packages::Package;
use crate::repo::words::Word;

pub enum Call {
    /// It runs one script or program.
    One { task: Task, directory: PathBuf, passing: Passing },
    /// It runs something in several packages. Without selectors, it means all of them.
    Several { script: Option<String>, selectors: Vec<String>, directory: PathBuf },
}

pub enum Task {
    Script { text: String, place: Place, arguments: Vec<Word> },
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

/// Returns what a package manager runs, if it runs anything. `tool` is the row of `manager`.
pub fn read(tool: &Tool, manager: &str, arguments: &[Word], directory: &Path) -> Option<Call> {
    match manager {
        "npm" => npm(tool, arguments, directory),
        _ => other(tool, manager, arguments, directory),
    }
}

/// npm takes every option before `--` for its own, wherever it stands.
fn npm(tool: &Tool, arguments: &[Word], directory: &Path) -> Option<Call> {
    let (options, operands) = partition(arguments, |it| tool.is_valued(it));
    let passed = after_separator(arguments);
    let passing = if passed.is_some() { Passing::Verbatim } else { Passing::AfterSeparator };
    let operands = operands.into_iter().map(|index| &arguments[index]);
    let words: Vec<Word> = operands.chain(passed.unwrap_or_default()).cloned().collect();
    let (verb, rest) = words.split_first()?;
    let start = changed_directory(directory, &options);
    let members = values(&options, Names("--workspace -w"));
    let is_recursive = has(&options, Names("--workspaces --ws -ws"));
    let Some(directory) = select(&members, is_recursive, &start) else {
        let script = if verb.text.starts_with("run") { rest.first() } else { Some(verb) };
        return Some(several(script, &members, start));
    };
    match &*verb.text {
        "exec" | "x" => Some(Call::One { task: Task::Program(rest.into()), directory, passing }),
        "run" | "run-script" => script(&rest.first()?.text, &rest[1..], &directory, passing),
        "start" => script("start", rest, &directory, passing),
        _ => None,
    }
}

/// pnpm, yarn and bun pass on all that follows the script's name, and need no `run` before it.
fn other(tool: &Tool, manager: &str, arguments: &[Word], directory: &Path) -> Option<Call> {
    let (mut options, mut words) = leading_options(arguments, |it| tool.is_valued(it));
    if let [verb, member, rest @ ..] = words
        && verb.text == "workspace"
    {
        options.push(("--filter", &member.text));
        words = rest;
    }
    let verb = &*words.first()?.text;
    if Names("run run-script exec dlx x").contains(verb) {
        let (more, rest) = leading_options(&words[1..], |it| tool.is_valued(it));
        options.extend(more);
        words = skip_separator(rest);
    }
    let start = changed_directory(directory, &options);
    let members = values(&options, Names("--filter -F"));
    let has_own_grammar = Names("workspaces recursive").contains(verb);
    let is_recursive =
        has_own_grammar || has(&options, Names("-r --recursive --parallel --workspaces"));
    let Some(directory) = select(&members, is_recursive, &start) else {
        let is_script = !has_own_grammar && verb != "exec";
        return Some(several(words.first().filter(|_| is_script), &members, start));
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
    // `pnpm install` runs no program called install.
    if Names("install i add remove update").contains(verb) {
        return None;
    }
    let may_be_script = !Names("exec dlx x").contains(verb);
    may_be_script.then(|| script(&name.text, passed, &directory, passing)).flatten().or_else(|| {
        let task = Task::Program([std::slice::from_ref(name), passed].concat());
        Some(Call::One { task, directory, passing })
    })
}

fn changed_directory(directory: &Path, options: &[Setting<'_>]) -> PathBuf {
    let named = values(options, Names("--prefix -C --dir --cwd")).pop();
    let directory = named.map_or_else(|| directory.into(), |named| directory.join(named));
    // pnpm's `-w` is a switch. npm's names a member.
    let wants_root = values(options, Names("-w --workspace-root")).contains(&"");
    let root =
        directory.ancestors().find(|it| wants_root && it.join("pnpm-workspace.yaml").exists());
    root.unwrap_or(&directory).into()
}

fn several(script: Option<&Word>, members: &[&str], directory: PathBuf) -> Call {
    let selectors = members.iter().map(|it| it.to_string()).collect();
    Call::Several { script: script.map(|word| word.text.clone()), selectors, directory }
}

/// Returns the directory to run in, or none if there are several.
fn select(members: &[&str], is_recursive: bool, directory: &Path) -> Option<PathBuf> {
    match members {
        [] if !is_recursive => Some(directory.into()),
        [member] => Package::selected(member, directory).map(|package| package.directory),
        _ => None,
    }
}

fn script(name: &str, arguments: &[Word], directory: &Path, passing: Passing) -> Option<Call> {
    let package = Package::around(directory)?;
    let text = package.script(name)?.into();
    let place = package.place_of(name)?;
    let task = Task::Script { text, place, arguments: arguments.into() };
    Some(Call::One { task, directory: package.directory, passing })
}
