//! Finding the checkout around a directory from git's files alone.
//!
//! git is never run: that would cost more than a whole request, and obey a `GIT_DIR` that a
//! git hook left in the environment. Jujutsu keeps its commits in a git repository, so each of
//! its workspaces counts as a checkout of that repository.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::{is_dir, metadata, read_limited, real_path};
use crate::trail;

/// The directory that Jujutsu keeps at the root of each workspace.
const JUJUTSU: &str = ".jj";

/// A working tree. All paths are real: no symlinks remain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitCheckout {
    pub root: PathBuf,
    /// This checkout's own administrative directory.
    pub git_dir: PathBuf,
    /// The directory that all of the repository's checkouts share.
    pub common_dir: PathBuf,
}

impl GitCheckout {
    /// The innermost checkout that contains `directory`.
    pub fn around(directory: &Path) -> Option<Self> {
        real_path(directory).ok()?.ancestors().find_map(Self::at)
    }

    /// The checkout whose root is exactly `root`, which must be a real path.
    pub fn at(root: &Path) -> Option<Self> {
        Self::of_git(root).or_else(|| Self::of_jujutsu(root))
    }

    fn of_git(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let entry = trail::step(&dot_git, fs::symlink_metadata).ok()?;
        let git_dir = if entry.is_dir() {
            dot_git
        } else if let Some(real) = real_path(&dot_git).ok().filter(|it| is_dir(it)) {
            real
        } else {
            follow_pointer(&dot_git, "gitdir:")?
        };
        metadata(&git_dir.join("HEAD")).ok()?;
        // A submodule also has a `.git` file, but only a linked worktree has a `commondir`.
        let common_dir = follow_pointer(&git_dir.join("commondir"), "");
        Some(Self { root: root.into(), common_dir: common_dir.unwrap_or(git_dir.clone()), git_dir })
    }

    fn of_jujutsu(root: &Path) -> Option<Self> {
        let own = root.join(JUJUTSU);
        // `repo` is a directory in the first workspace, and names that directory in the others.
        let repo = own.join("repo");
        let repo = if is_dir(&repo) { repo } else { follow_pointer(&repo, "")? };
        let store = follow_pointer(&repo.join("store/git_target"), "")?;
        let common_dir = follow_pointer(&store.join("commondir"), "").unwrap_or(store);
        let git_dir = if common_dir.starts_with(&own) { common_dir.clone() } else { own };
        Some(Self { root: root.into(), git_dir, common_dir })
    }

    /// A name that no other linked checkout of the repository has, and that survives a move.
    pub fn name(&self) -> String {
        if !self.git_dir.ends_with(JUJUTSU) {
            return self.git_dir.file_name().unwrap_or_default().to_string_lossy().into();
        }
        let state = read_limited(&self.git_dir.join("working_copy/checkout")).unwrap_or_default();
        let name = workspace_name(&state).unwrap_or(self.root.as_os_str().as_bytes());
        String::from_utf8_lossy(name).into()
    }

    /// The Jujutsu workspace that keeps the git repository inside its `.jj`, if one does.
    fn jujutsu_home(&self) -> Option<&Path> {
        self.common_dir.ancestors().find(|it| it.ends_with(JUJUTSU))?.parent()
    }

    pub fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    /// Whether the repository has no main checkout.
    pub fn is_bare(&self) -> bool {
        self.config("bare").is_some_and(|value| value == "true") && self.jujutsu_home().is_none()
    }

    /// The directory that stands for the whole repository: its main checkout, the directory
    /// around a `.bare`, or a bare repository itself.
    pub fn repository_root(&self) -> PathBuf {
        if !self.is_linked() {
            return self.root.clone();
        }
        let configured = self.config("worktree").map(|path| self.common_dir.join(path));
        let around = self.jujutsu_home().or(self.common_dir.parent());
        let candidates = [around.map(Path::to_owned), configured];
        let main = candidates.into_iter().flatten().find_map(|candidate| {
            Self::at(&real_path(&candidate).ok()?).filter(|it| it.git_dir == self.common_dir)
        });
        main.map_or_else(|| self.common_dir.clone(), |main| main.root)
    }

    fn config(&self, key: &str) -> Option<String> {
        let config = read_limited(&self.common_dir.join("config")).ok()?;
        String::from_utf8_lossy(&config).lines().find_map(|line| {
            let (name, value) = line.split_once('=')?;
            (name.trim() == key).then(|| value.trim().to_owned())
        })
    }
}

/// The name in a Jujutsu workspace's state, a protocol buffer with an operation's id in field 2
/// and the name in field 3.
fn workspace_name(state: &[u8]) -> Option<&[u8]> {
    let [0x12, id_length, rest @ ..] = state else { return None };
    match rest.get(usize::from(*id_length)..)? {
        [0x1a, length @ 1..0x80, name @ ..] => name.get(..usize::from(*length)),
        _ => None,
    }
}

/// The branch that the checkout with this administrative directory is on.
pub fn branch(git_dir: &Path) -> Option<String> {
    let head = read_limited(&git_dir.join("HEAD")).ok()?;
    let branch = String::from_utf8_lossy(&head).trim().strip_prefix("ref: refs/heads/")?.to_owned();
    // A repository that keeps its references in a reftable has only this placeholder in `HEAD`.
    (branch != ".invalid").then_some(branch)
}

/// The path that one of git's one-line files names, after `prefix`. It may not exist.
pub fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let contents = read_limited(file).ok()?;
    let target = contents.strip_prefix(prefix.as_bytes())?.trim_ascii();
    Some(file.parent()?.join(OsStr::from_bytes(target)))
}

fn follow_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    real_path(&read_pointer(file, prefix)?).ok()
}

/// Whether a caller in `here` is inside the repository, or plain directory, at `target`.
pub fn same_repository(here: &Path, target: &Path) -> bool {
    match (GitCheckout::around(here), GitCheckout::around(target)) {
        (Some(ours), Some(theirs)) => ours.common_dir == theirs.common_dir,
        (Some(ours), None) => real_path(target).is_ok_and(|it| it == ours.common_dir),
        (None, Some(_)) => false,
        (None, None) => match (real_path(here), real_path(target)) {
            (Ok(here), Ok(target)) => here.starts_with(target),
            _ => false,
        },
    }
}
