//! Which of a checkout's files are its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;

use berth_disk::git::GitCheckout;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use nix::poll::{PollFd, PollFlags, poll};

use super::findings::Problem;
use super::syntax::{Fault, read_text};

/// Dependencies and build output, for repositories that do not tell git to ignore them.
const FOREIGN: [&str; 17] = [
    "__pycache__",
    "_build",
    "bower_components",
    "coverage",
    "deps",
    "dist",
    "jspm_packages",
    "node_modules",
    "obj",
    "out",
    "Pods",
    "reflex.lock",
    "site-packages",
    "target",
    "third_party",
    "vendor",
    "venv",
];

/// The hidden directories that people write configs in. The others belong to tools.
const OWN_HIDDEN: [&str; 8] = [
    ".compose",
    ".config",
    ".dev",
    ".devcontainer",
    ".docker",
    ".mise",
    ".storybook",
    ".streamlit",
];

/// A directory that holds one of these is another checkout, a Python environment or a cache.
const FOREIGN_MARKS: [&str; 4] = [".git", ".jj", "pyvenv.cfg", "CACHEDIR.TAG"];

/// Directories whose contents illustrate the project, or are data for its tests.
const EXAMPLES: [&str; 10] = [
    "__fixtures__",
    "example",
    "examples",
    "fixture",
    "fixtures",
    "sample",
    "samples",
    "template",
    "templates",
    "testdata",
];

/// git itself waits for ever on a named pipe among its files.
const GIT_PATIENCE_MILLIS: u16 = 3000;

/// Directories whose contents test the project.
const TESTS: [&str; 4] = ["__tests__", "e2e", "test", "tests"];

/// The files under `root`, shallowest first.
///
/// git's ignore rules prune directories but not files: `.env` and `compose.override.yaml` are
/// usually ignored, and are what decides the ports on this machine.
pub fn files(root: &Path, problems: &mut Vec<Problem>) -> Vec<PathBuf> {
    files_near(root, root, usize::MAX, problems)
}

/// The files of the `most` directories under `root` that are nearest to `here`, nearest first.
pub fn files_near(
    root: &Path,
    here: &Path,
    most: usize,
    problems: &mut Vec<Problem>,
) -> Vec<PathBuf> {
    let excluded = GitCheckout::at(root).map(|git| git.common_dir.join("info/exclude"));
    let rules: Vec<_> = excluded.iter().filter_map(|file| ignore_rules(root, file)).collect();
    let mut waiting = BTreeMap::from([((0, root.to_owned()), rules)]);
    let mut files = Vec::new();
    for _ in 0..most {
        let Some(((_, directory), mut rules)) = waiting.pop_first() else { break };
        let mut entries: Vec<_> = match fs::read_dir(&directory) {
            Ok(entries) => entries.flatten().map(|it| (it.path(), it.file_type().ok())).collect(),
            Err(cause) => {
                let fault = Fault { line: None, message: cause.to_string() };
                problems.push(Problem { file: directory, fault });
                continue;
            }
        };
        let has = |name: &&str| entries.iter().any(|(path, _)| path.ends_with(name));
        if directory != root && FOREIGN_MARKS.iter().any(has) {
            continue;
        }
        if has(&".gitignore") {
            rules.extend(ignore_rules(&directory, &directory.join(".gitignore")));
        }
        entries.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        for (path, kind) in entries {
            if kind.is_some_and(|kind| kind.is_dir()) {
                if is_own_directory(&path, &rules) {
                    waiting.insert((distance(&path, here), path), rules.clone());
                }
            } else if kind.is_some_and(|kind| kind.is_file()) || !path.is_dir() {
                files.push(path);
            }
        }
    }
    files
}

/// The steps up and down from `here` to `directory`. The directories above `here` count as none.
fn distance(directory: &Path, here: &Path) -> usize {
    let shared = directory.iter().zip(here).take_while(|(a, b)| a == b).count();
    match directory.iter().count() - shared {
        0 => 0,
        down => down + here.iter().count() - shared,
    }
}

fn ignore_rules(directory: &Path, file: &Path) -> Option<Rc<Gitignore>> {
    let mut rules = GitignoreBuilder::new(directory);
    for line in read_text(file).ok()?.lines() {
        // git also passes over a pattern that it cannot read.
        let _ = rules.add_line(None, line);
    }
    rules.build().ok().map(Rc::new)
}

/// `rules` are in the order in which git applies them, so the last that matches decides.
fn is_own_directory(directory: &Path, rules: &[Rc<Gitignore>]) -> bool {
    let name = name_of(directory);
    let mut verdicts = rules.iter().rev().map(|it| it.matched(directory, true));
    !FOREIGN.contains(&&*name)
        && (!name.starts_with('.') || OWN_HIDDEN.contains(&&*name))
        && !verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
        // `build/` often holds scripts that people wrote, so it is read if git tracks it.
        && (name != "build" || is_tracked(directory))
}

/// Whether git tracks `path`, or anything below it.
pub fn is_tracked(path: &Path) -> bool {
    let Some((directory, name)) = path.parent().zip(path.file_name()) else { return false };
    let mut git = Command::new("git");
    // The repository's config may name a monitor, which git would execute.
    git.args(["-c", "core.fsmonitor=", "ls-files", "--"]).arg(name).current_dir(directory);
    // Under a git hook, these variables may name another checkout.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let Ok(mut git) = git.spawn() else { return false };
    let is_listed = git.stdout.take().is_some_and(|mut listed| {
        let is_ready =
            poll(&mut [PollFd::new(listed.as_fd(), PollFlags::POLLIN)], GIT_PATIENCE_MILLIS);
        is_ready == Ok(1) && listed.read(&mut [0]).is_ok_and(|length| length == 1)
    });
    let _ = git.kill().and_then(|()| git.wait());
    is_listed
}

/// Whether `path` is among the examples or tests of the checkout at `root`.
pub fn is_aside(path: &Path, root: &Path) -> bool {
    is_example(path, root) || is_under(path, root, &TESTS)
}

/// Whether `path` is among the examples or the test data of the checkout at `root`.
pub fn is_example(path: &Path, root: &Path) -> bool {
    is_under(path, root, &EXAMPLES)
}

/// Whether `path` passes through one of `names` below `root`.
pub fn is_under(path: &Path, root: &Path, names: &[&str]) -> bool {
    let mut parts = path.strip_prefix(root).into_iter().flatten();
    parts.any(|part| names.iter().any(|name| part == *name))
}

/// The last part of `path`, or nothing.
pub fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
