//! Which checkout a directory is in, and whether a known checkout still exists.
//!
//! git reuses worktree names, and file systems reuse inodes, so a checkout is known by a
//! nonce that berth leaves in its administrative directory.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use berth_proto::git::{GitCheckout, read_pointer};
use berth_proto::{RawPath, files};

use crate::domain::facts::Presence;
use crate::domain::policy::Policy;
use crate::domain::registry::{CheckoutId, GitMarks, Layout, Registry, Site};

const NONCE_FILE: &str = "berth-id";

/// Whether a checkout that has no nonce is given one.
#[derive(Clone, Copy, PartialEq)]
pub enum Marking {
    ReadOnly,
    Mark,
}

/// The innermost checkout, or registered plain directory, around a real path.
pub fn locate(
    directory: &Path,
    policy: &Policy,
    registry: &Registry,
    marking: Marking,
) -> Option<Site> {
    directory.ancestors().find_map(|root| match GitCheckout::at(root) {
        Some(checkout) => Some(git_site(&checkout, registry, marking)),
        None => policy.project_at(root).map(|_| plain_site(root)),
    })
}

pub fn plain_site(root: &Path) -> Site {
    let is_bare = root.join("HEAD").is_file() && root.join("objects").is_dir();
    let layout = if is_bare { Layout::BareRoot } else { Layout::Main };
    Site { id: path_id(root), root: root.into(), repository: root.into(), layout, git: None }
}

/// What a project's `path` stands for: the repository there, or just that directory.
pub fn repository_at(path: &Path) -> Option<PathBuf> {
    let real = fs::canonicalize(path).ok()?;
    Some(GitCheckout::at(&real).map_or(real, |checkout| checkout.repository_root()))
}

fn path_id(root: &Path) -> CheckoutId {
    CheckoutId(format!("path:{}", root.as_os_str().as_bytes().escape_ascii()))
}

fn git_site(checkout: &GitCheckout, registry: &Registry, marking: Marking) -> Site {
    let layout = match (checkout.is_linked(), checkout.is_bare()) {
        (false, false) => Layout::Main,
        (false, true) => Layout::BareRoot,
        (true, false) => Layout::Linked,
        (true, true) => Layout::LinkedToBare,
    };
    // A checkout that could not be marked when it was seated keeps the id that it got then.
    let by_path = path_id(&checkout.root);
    let git = marks(checkout, registry, marking).filter(|_| registry.seats.get(&by_path).is_none());
    Site {
        id: git.as_ref().map_or(by_path, |git| {
            CheckoutId(format!("{}/{}", git.repository_nonce, git.checkout_nonce))
        }),
        root: checkout.root.as_path().into(),
        repository: repository(checkout, registry),
        layout,
        git,
    }
}

/// With `--separate-git-dir`, nothing in git's files leads back to the main checkout.
fn repository(checkout: &GitCheckout, registry: &Registry) -> RawPath {
    let root = checkout.repository_root();
    let mut sites = registry.seats.iter().map(|seat| &seat.site);
    let is_main = |site: &&Site| site.git.as_ref().is_some_and(|git| *git.git_dir == *root);
    let main = (root == checkout.common_dir).then(|| sites.find(is_main)).flatten();
    main.map_or(root.as_path().into(), |main| main.repository.clone())
}

fn marks(checkout: &GitCheckout, registry: &Registry, marking: Marking) -> Option<GitMarks> {
    let GitCheckout { git_dir, common_dir, root } = checkout;
    let mark = |directory: &Path| {
        (marking == Marking::Mark).then_some(())?;
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        files::replace(&directory.join(NONCE_FILE), nonce.as_bytes(), 0o644).ok().map(|()| nonce)
    };
    let is_copy = |nonce: &String| {
        let mut known = registry.seats.iter().filter_map(|seat| seat.site.git.as_ref());
        known.find(|git| git.repository_nonce == *nonce).is_some_and(|original| {
            *original.common_dir != **common_dir && has_nonce(&original.common_dir, nonce)
        })
    };
    let repository_nonce =
        nonce_in(common_dir).filter(|it| !is_copy(it)).or_else(|| mark(common_dir))?;
    // A copy of a Jujutsu workspace has a copy of its administrative directory, nonce and all.
    let is_copied_workspace = |nonce: &String| {
        let mut known = registry.seats.iter().filter_map(|seat| seat.site.git.as_ref());
        known.find(|git| git.checkout_nonce == *nonce).is_some_and(|original| {
            git_dir.starts_with(root)
                && *original.git_dir != **git_dir
                && has_nonce(&original.git_dir, nonce)
        })
    };
    let checkout_nonce = match linked_root(git_dir) {
        _ if !checkout.is_linked() => repository_nonce.clone(),
        // A copy of a worktree's directory points at the original's administrative one.
        Some(original) if original != *root => return None,
        _ => nonce_in(git_dir).filter(|it| !is_copied_workspace(it)).or_else(|| mark(git_dir))?,
    };
    let (common_dir, git_dir) = (common_dir.as_path().into(), git_dir.as_path().into());
    Some(GitMarks { common_dir, repository_nonce, git_dir, checkout_nonce })
}

fn nonce_in(directory: &Path) -> Option<String> {
    fs::read_to_string(directory.join(NONCE_FILE)).ok().filter(|nonce| !nonce.is_empty())
}

fn has_nonce(directory: &Path, nonce: &str) -> bool {
    nonce_in(directory).is_some_and(|found| found == nonce)
}

/// Where git says a linked worktree is, if it is there.
fn linked_root(git_dir: &Path) -> Option<PathBuf> {
    let dot_git = read_pointer(&git_dir.join("gitdir"), "").filter(|path| path.exists())?;
    fs::canonicalize(dot_git.parent()?).ok()
}

pub fn presence(site: &Site) -> Presence {
    let git_dirs = site.git.iter().map(|git| git.git_dir.join(NONCE_FILE));
    let is_forbidden =
        |path: PathBuf| path.try_exists().is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
    let where_it_was = || site.root.is_dir().then(|| site.root.0.clone());
    let root = match &site.git {
        None => where_it_was(),
        Some(git) if !has_nonce(&git.common_dir, &git.repository_nonce) => None,
        Some(git) if git.git_dir == git.common_dir => where_it_was(),
        // A Jujutsu workspace keeps its nonce inside itself, so it may be on an unmounted disk.
        Some(git) if git.git_dir.ends_with(".jj") && !site.root.exists() => None,
        Some(git) if !has_nonce(&git.git_dir, &git.checkout_nonce) => return Presence::Dropped,
        Some(git) => linked_root(&git.git_dir).or_else(where_it_was),
    };
    match root {
        Some(root) => Presence::At(root),
        // What may not be looked at is not known to be gone.
        None if git_dirs.chain([site.root.0.clone()]).any(is_forbidden) => {
            Presence::At(site.root.0.clone())
        }
        None if site.repository.exists() => Presence::Missing,
        None => Presence::Displaced,
    }
}
