//! Which checkout a directory is in, and whether a known checkout still exists.
//!
//! git reuses worktree names, and file systems reuse inodes, so a checkout is known by a
//! nonce that berth leaves in its administrative directory.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use berth_disk::trail::Unseen;
use berth_proto::RawPath;

use super::looks::Looks;
use super::looks::questions::{
    Around, DiskAround, GitFiles, IsBare, Mark, NonceIn, NoteSlot, PresenceOf, SlotNoted,
    SlotsNoted,
};
use crate::domain::facts::Presence;
use crate::domain::policy::Policy;
use crate::domain::registry::{Allotment, Checkout, CheckoutId, GitMarks, Layout, Registry, Slot};

/// Whether a checkout that has no nonce is given one.
#[derive(Clone, Copy, PartialEq)]
pub enum Marking {
    ReadOnly,
    Mark,
}

/// Finds checkouts, by what is on disk and what is on record.
pub struct Locator<'a> {
    pub looks: &'a Looks,
    pub policy: &'a Policy,
    pub registry: &'a Registry,
}

impl<'a> Locator<'a> {
    /// The innermost checkout, or registered plain directory, around a path.
    pub fn locate(&self, directory: &Path, marking: Marking) -> Result<Option<Checkout>, Unseen> {
        let setting = self.looks.ask(&Around(directory.into()))?;
        let git_root = setting.checkout.as_ref().map(|files| &*files.root);
        let mut inside = setting.path.ancestors().take_while(|it| Some(*it) != git_root);
        if let Some(root) = inside.find(|it| self.policy.project_at(it).is_some()) {
            return plain_checkout(self.looks, root).map(Some);
        }
        setting.checkout.map(|files| self.git_checkout(&files, marking)).transpose()
    }

    /// The checkout on record around a directory that cannot be looked at.
    pub fn last_known(&self, directory: &Path) -> Option<Checkout> {
        let allotments =
            self.registry.allotments.iter().filter(|it| directory.starts_with(&*it.checkout.root));
        let nearest = |allotment: &&Allotment| {
            (allotment.checkout.root.as_os_str().len(), allotment.missing_since.is_none())
        };
        allotments.max_by_key(nearest).map(|allotment| allotment.checkout.clone())
    }

    /// The checkout on record that the repository around `directory` is a copy of.
    pub fn original_of(&self, directory: &Path) -> Option<&'a Checkout> {
        self.copied_from(&self.looks.ask(&Around(directory.into())).ok()?.checkout?)
    }

    fn git_checkout(&self, files: &GitFiles, marking: Marking) -> Result<Checkout, Unseen> {
        let layout = match (files.git_dir != files.common_dir, files.is_bare) {
            (false, false) => Layout::Main,
            (false, true) => Layout::BareRoot,
            (true, false) => Layout::Linked,
            (true, true) => Layout::LinkedToBare,
        };
        // A checkout that could not be marked when it got its ports keeps the id that it got then.
        let by_path = path_id(&files.root);
        let git = self
            .marks(files, marking)?
            .filter(|_| self.registry.allotments.get(&by_path).is_none());
        Ok(Checkout {
            id: git.as_ref().map_or(by_path, |git| {
                CheckoutId(format!("{}/{}", git.repository_nonce, git.checkout_nonce).into())
            }),
            root: files.root.clone(),
            repository: self.repository(files),
            layout,
            git: git.map(Arc::new),
        })
    }

    fn marked_checkouts(&self) -> impl Iterator<Item = (&'a Checkout, &'a GitMarks)> + use<'a> {
        self.registry
            .allotments
            .iter()
            .filter_map(|allotment| Some((&allotment.checkout, allotment.checkout.git.as_deref()?)))
    }

    /// With `--separate-git-dir`, nothing in git's files leads back to the main checkout.
    fn repository(&self, files: &GitFiles) -> RawPath {
        let root = &files.repository;
        let main = || self.marked_checkouts().find(|(_, git)| git.git_dir == *root);
        let main = (*root == files.common_dir).then(main).flatten();
        main.map_or(root, |(main, _)| &main.repository).clone()
    }

    fn marks(&self, files: &GitFiles, marking: Marking) -> Result<Option<GitMarks>, Unseen> {
        let GitFiles { root, git_dir, common_dir, .. } = files;
        let own_nonce = |directory: &RawPath, found: &Option<String>, is_copy: bool| match found {
            Some(nonce) if !is_copy => Ok(Some(nonce.clone())),
            _ if marking == Marking::ReadOnly => Ok(None),
            _ => {
                self.looks.forget();
                Looks::act(&Mark { directory: directory.clone(), replacing: found.clone() })
            }
        };
        let is_copy = self.copied_from(files).is_some();
        let Some(repository_nonce) = own_nonce(common_dir, &files.repository_nonce, is_copy)?
        else {
            return Ok(None);
        };
        let checkout_nonce = match &files.linked_root {
            _ if git_dir == common_dir => Some(repository_nonce.clone()),
            // A copy of a worktree's directory points at the original's administrative one.
            Some(original) if original != root => None,
            _ => own_nonce(git_dir, &files.linked_nonce, self.is_copied_workspace(files))?,
        };
        Ok(checkout_nonce.map(|checkout_nonce| GitMarks {
            common_dir: common_dir.clone(),
            common_inode: files.common_inode,
            repository_nonce,
            git_dir: git_dir.clone(),
            checkout_nonce,
        }))
    }

    /// A repository that has the nonce of one on record elsewhere was either moved or copied. An
    /// original that cannot be found may only be on an unplugged disk, so a move needs evidence.
    fn copied_from(&self, files: &GitFiles) -> Option<&'a Checkout> {
        let nonce = files.repository_nonce.as_ref()?;
        let (checkout, original) =
            self.marked_checkouts().find(|(_, git)| git.repository_nonce == *nonce)?;
        if original.common_dir == files.common_dir {
            return None;
        }
        let left_its_disk =
            |device| self.looks.ask(&DiskAround(original.common_dir.clone())) == Ok(Some(device));
        let has_moved = || match (original.common_inode, files.common_inode) {
            // A person has said so, by changing the project's path.
            _ if self.policy.project_at(&files.repository).is_some() => true,
            (Some(old), Some(new)) if old.device == new.device => old.is(new),
            // Between disks, `mv` copies and deletes.
            (Some(old), Some(new)) => old.is(new) || left_its_disk(old.device),
            // Earlier releases kept no inode.
            _ => true,
        };
        (self.may_have_nonce(&original.common_dir, nonce) || !has_moved()).then_some(checkout)
    }

    /// A copy of a Jujutsu workspace has a copy of its administrative directory, nonce and all.
    fn is_copied_workspace(&self, files: &GitFiles) -> bool {
        let nonce = files.linked_nonce.as_ref().filter(|_| files.git_dir.starts_with(&*files.root));
        let original = self.marked_checkouts().find(|(_, git)| Some(&git.checkout_nonce) == nonce);
        original.is_some_and(|(_, git)| {
            git.git_dir != files.git_dir && self.may_have_nonce(&git.git_dir, &git.checkout_nonce)
        })
    }

    fn may_have_nonce(&self, directory: &RawPath, nonce: &str) -> bool {
        let found = self.looks.ask(&NonceIn(directory.clone()));
        found.map_or(true, |found| found.as_deref() == Some(nonce))
    }
}

pub fn plain_checkout(looks: &Looks, root: &Path) -> Result<Checkout, Unseen> {
    let layout = if looks.ask(&IsBare(root.into()))? { Layout::BareRoot } else { Layout::Main };
    Ok(Checkout {
        id: path_id(root),
        root: root.into(),
        repository: root.into(),
        layout,
        git: None,
    })
}

pub fn presence(looks: &Looks, checkout: &Checkout) -> Presence {
    looks.ask(&PresenceOf(checkout.clone())).unwrap_or(Presence::Unknown)
}

fn linked_marks(checkout: &Checkout) -> Option<&GitMarks> {
    checkout.git.as_deref().filter(|git| git.git_dir != git.common_dir)
}

pub fn noted_slot(looks: &Looks, checkout: &Checkout) -> Option<Slot> {
    looks.ask(&SlotNoted(linked_marks(checkout)?.git_dir.clone())).ok()?
}

pub fn noted_slots(looks: &Looks, checkout: &Checkout) -> Vec<Slot> {
    let ask = |git: &GitMarks| looks.ask(&SlotsNoted(git.common_dir.clone())).ok();
    linked_marks(checkout).and_then(ask).unwrap_or_default()
}

/// Leaves a linked worktree a note of its slot.
pub fn note_slot(allotment: &Allotment) {
    if let Some(git) = linked_marks(&allotment.checkout).filter(|_| allotment.slot != Slot::Waiting)
    {
        let _ = Looks::act(&NoteSlot(git.git_dir.clone(), allotment.slot));
    }
}

fn path_id(root: &Path) -> CheckoutId {
    CheckoutId(format!("path:{}", root.as_os_str().as_bytes().escape_ascii()).into())
}
