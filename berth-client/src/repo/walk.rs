//! Which of a checkout's files are its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ignore::{DirEntry, WalkBuilder};

use super::findings::Problem;
use super::syntax::Fault;

/// Dependencies and build output, for repositories that do not tell git to ignore them.
const FOREIGN: [&str; 16] = [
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
    "site-packages",
    "target",
    "third_party",
    "vendor",
    "venv",
];

/// The hidden directories that people write configs in. The others belong to tools.
const OWN_HIDDEN: [&str; 6] = [".compose", ".config", ".dev", ".devcontainer", ".docker", ".mise"];

/// A directory that holds one of these is another checkout, a Python environment or a cache.
const FOREIGN_MARKS: [&str; 4] = [".git", ".jj", "pyvenv.cfg", "CACHEDIR.TAG"];

/// Directories whose contents illustrate or test the project instead of making it up.
const ASIDES: [&str; 14] = [
    "__fixtures__",
    "__tests__",
    "e2e",
    "example",
    "examples",
    "fixture",
    "fixtures",
    "sample",
    "samples",
    "template",
    "templates",
    "test",
    "testdata",
    "tests",
];

/// The files under `root`, shallowest first.
///
/// git's ignore rules prune directories but not files: `.env` and `compose.override.yaml` are
/// usually ignored, and are what decides the ports on this machine.
pub fn files(root: &Path, problems: &mut Vec<Problem>) -> Vec<PathBuf> {
    let directories = WalkBuilder::new(root)
        .standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .require_git(false)
        .filter_entry(is_own_directory)
        .build();
    let mut files = Vec::new();
    for directory in directories.flatten().map(DirEntry::into_path) {
        match fs::read_dir(&directory) {
            Ok(entries) => {
                files.extend(entries.flatten().map(|it| it.path()).filter(|path| !path.is_dir()));
            }
            Err(cause) => {
                let fault = Fault { line: None, message: cause.to_string() };
                problems.push(Problem { file: directory, fault });
            }
        }
    }
    files.sort_by_cached_key(|file| (file.components().count(), file.clone()));
    files
}

fn is_own_directory(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.file_type().is_some_and(|kind| kind.is_dir())
        && !FOREIGN.contains(&&*name)
        && (!name.starts_with('.') || OWN_HIDDEN.contains(&&*name))
        && !FOREIGN_MARKS.iter().any(|mark| entry.path().join(mark).exists())
        // As often a build's scripts as its output.
        && (name != "build" || is_tracked(entry.path()))
}

/// Whether git tracks `path`, or anything below it.
pub fn is_tracked(path: &Path) -> bool {
    let Some((directory, name)) = path.parent().zip(path.file_name()) else { return false };
    let mut git = Command::new("git");
    // The repository's config may name a monitor, which git would execute.
    git.args(["-c", "core.fsmonitor=", "ls-files", "--"]).arg(name).current_dir(directory);
    // Under a git hook these may be another checkout's.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.output().is_ok_and(|listed| !listed.stdout.is_empty())
}

/// Whether `path` is among the examples or tests of the checkout at `root`.
pub fn is_aside(path: &Path, root: &Path) -> bool {
    is_under(path, root, &ASIDES)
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
