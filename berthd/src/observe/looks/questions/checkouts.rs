//! Questions about checkouts.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use berth_disk::files::{self, is_dir, real_path};
use berth_disk::git::{self, GitCheckout, read_pointer};
use berth_disk::paths::private_file;
use berth_disk::trail;
use berth_proto::RawPath;
use serde::{Deserialize, Serialize};

use super::Question;
use crate::domain::facts::Presence;
use crate::domain::registry::{Checkout, Inode, Slot};

pub(super) const NONCE_FILE: &str = "berth-id";
const SLOT_FILE: &str = "berth-slot";

/// A directory, and the innermost checkout around it.
#[derive(Serialize, Deserialize)]
pub struct Around(pub RawPath);

#[derive(Serialize, Deserialize)]
pub struct Setting {
    /// The real path, or the one that was given if nothing is there.
    pub path: RawPath,
    pub is_directory: bool,
    pub checkout: Option<GitFiles>,
}

/// What git's files say of a checkout.
#[derive(Serialize, Deserialize)]
pub struct GitFiles {
    pub root: RawPath,
    pub git_dir: RawPath,
    pub common_dir: RawPath,
    pub common_inode: Option<Inode>,
    pub repository: RawPath,
    pub is_bare: bool,
    pub repository_nonce: Option<String>,
    /// The nonce of a linked worktree, and where git says that it is.
    pub linked_nonce: Option<String>,
    pub linked_root: Option<RawPath>,
}

impl Question for Around {
    type Answer = Setting;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Setting {
        let path = real_path(&self.0).map_or(self.0, RawPath);
        let checkout = path.ancestors().find_map(GitCheckout::at).map(|git| {
            let linked = Some(&*git.git_dir).filter(|_| git.is_linked());
            GitFiles {
                common_inode: inode_at(&git.common_dir),
                repository: RawPath(git.repository_root()),
                is_bare: git.is_bare(),
                repository_nonce: nonce_in(&git.common_dir),
                linked_nonce: linked.and_then(nonce_in),
                linked_root: linked.and_then(linked_root).map(RawPath),
                root: RawPath(git.root),
                git_dir: RawPath(git.git_dir),
                common_dir: RawPath(git.common_dir),
            }
        });
        Setting { is_directory: is_dir(&path), path, checkout }
    }
}

/// Whether a directory is itself a bare repository.
#[derive(Serialize, Deserialize)]
pub struct IsBare(pub RawPath);

impl Question for IsBare {
    type Answer = bool;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> bool {
        files::metadata(&self.0.join("HEAD")).is_ok_and(|it| it.is_file())
            && is_dir(&self.0.join("objects"))
    }
}

/// What a project's `path` stands for: the repository there, or just that directory.
#[derive(Serialize, Deserialize)]
pub struct RepositoryAt(pub RawPath);

impl Question for RepositoryAt {
    type Answer = Option<RawPath>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        let real = real_path(&self.0).ok()?;
        Some(RawPath(GitCheckout::at(&real).map_or(real, |checkout| checkout.repository_root())))
    }
}

/// Whether a caller in the first directory is inside the repository of the second.
#[derive(Serialize, Deserialize)]
pub struct SameRepository(pub RawPath, pub RawPath);

impl Question for SameRepository {
    type Answer = bool;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> bool {
        git::same_repository(&self.0, &self.1)
    }
}

/// The nonce in an administrative directory.
#[derive(Serialize, Deserialize)]
pub struct NonceIn(pub RawPath);

impl Question for NonceIn {
    type Answer = Option<String>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        nonce_in(&self.0)
    }
}

/// Leaves a new nonce in an administrative directory, unless another request has just done so.
/// The answer is the nonce that is there afterwards.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    pub directory: RawPath,
    pub replacing: Option<String>,
}

impl Question for Mark {
    type Answer = Option<String>;

    fn subject(&self) -> &Path {
        &self.directory
    }

    fn answer(self) -> Self::Answer {
        let turn = trail::step(&self.directory, File::open).ok()?;
        // A file system that cannot lock a directory still gets its nonce.
        let _ = turn.lock();
        let found = nonce_in(&self.directory);
        if found != self.replacing {
            return found;
        }
        // This fails if the errand was given up while it waited.
        files::metadata(&self.directory).ok()?;
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        files::replace(&self.directory.join(NONCE_FILE), nonce.as_bytes(), 0o644)
            .ok()
            .map(|()| nonce)
    }
}

/// The slot that the linked worktree with this administrative directory has a note of.
#[derive(Serialize, Deserialize)]
pub struct SlotNoted(pub RawPath);

impl Question for SlotNoted {
    type Answer = Option<Slot>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        slot_noted_in(&self.0)
    }
}

/// The slots that a repository's linked worktrees have notes of.
#[derive(Serialize, Deserialize)]
pub struct SlotsNoted(pub RawPath);

impl Question for SlotsNoted {
    type Answer = Vec<Slot>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        let list = |path| Ok(Vec::from_iter(fs::read_dir(path)?.flatten().map(|it| it.path())));
        let directories = trail::step(&self.0.join("worktrees"), list).unwrap_or_default();
        directories.iter().filter_map(|it| slot_noted_in(it)).collect()
    }
}

/// Leaves a note of a worktree's slot in its administrative directory. The store has the last
/// word, so a note that is lost or cannot be written does no harm.
#[derive(Serialize, Deserialize)]
pub struct NoteSlot(pub RawPath, pub Slot);

impl Question for NoteSlot {
    type Answer = ();

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) {
        let note = serde_json::to_vec(&self.1).unwrap_or_default();
        let write = |path| private_file().write(true).truncate(true).open(path)?.write_all(&note);
        let _ = trail::step(&self.0.join(SLOT_FILE), write);
    }
}

fn slot_noted_in(directory: &Path) -> Option<Slot> {
    serde_json::from_slice(&files::read_limited(&directory.join(SLOT_FILE)).ok()?).ok()
}

/// Whether a known checkout still exists, and where.
#[derive(Serialize, Deserialize)]
pub struct PresenceOf(pub Checkout);

impl Question for PresenceOf {
    type Answer = Presence;

    fn subject(&self) -> &Path {
        &self.0.root
    }

    fn answer(self) -> Presence {
        let checkout = self.0;
        let has_nonce = |directory, nonce: &String| nonce_in(directory).as_ref() == Some(nonce);
        let where_it_was = || is_dir(&checkout.root).then(|| checkout.root.0.clone());
        let root = match &checkout.git {
            None => where_it_was(),
            Some(git) if !has_nonce(&git.common_dir, &git.repository_nonce) => None,
            Some(git) if git.git_dir == git.common_dir => where_it_was(),
            // A Jujutsu workspace keeps its nonce inside itself, so it may be on an unmounted disk.
            Some(git) if git.git_dir.ends_with(".jj") && !is_dir(&checkout.root) => None,
            Some(git) if !has_nonce(&git.git_dir, &git.checkout_nonce) => return Presence::Dropped,
            Some(git) => linked_root(&git.git_dir).or_else(where_it_was),
        };
        match root {
            Some(root) => Presence::At(RawPath(root)),
            None if is_dir(&checkout.repository) => Presence::Missing,
            None => Presence::Displaced,
        }
    }
}

pub(super) fn inode_at(path: &Path) -> Option<Inode> {
    let file = files::metadata(path).ok()?;
    let born = file.created().ok().and_then(|time| time.try_into().ok());
    Some(Inode { device: file.dev(), number: file.ino(), born })
}

fn nonce_in(directory: &Path) -> Option<String> {
    let nonce = files::read_limited(&directory.join(NONCE_FILE)).ok()?;
    String::from_utf8(nonce).ok().filter(|nonce| !nonce.is_empty())
}

/// Where git says a linked worktree is, if it is there.
fn linked_root(git_dir: &Path) -> Option<PathBuf> {
    let dot_git = read_pointer(&git_dir.join("gitdir"), "")?;
    let root = real_path(dot_git.parent()?).ok()?;
    files::metadata(&root.join(dot_git.file_name()?)).ok().map(|_| root)
}
