//! Which checkout a directory is in, and whether a known checkout still exists.
//!
//! git reuses worktree names, and file systems reuse inodes, so a checkout is known by a
//! nonce that berth leaves in its administrative directory.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use berth_proto::RawPath;
use berth_proto::trail::Unseen;

use super::looks::Looks;
use super::looks::questions::{
    Around, Checkout, DiskAround, IsBare, Mark, NonceIn, NoteSlot, PresenceOf, SlotsNoted,
};
use crate::domain::facts::{Presence, SlotNotes};
use crate::domain::policy::Policy;
use crate::domain::registry::{CheckoutId, GitMarks, Layout, Registry, Seat, Site, Slot};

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
    pub fn locate(&self, directory: &Path, marking: Marking) -> Result<Option<Site>, Unseen> {
        let setting = self.looks.ask(&Around(directory.into()))?;
        let git_root = setting.checkout.as_ref().map(|checkout| &*checkout.root);
        let mut inside = setting.path.ancestors().take_while(|it| Some(*it) != git_root);
        if let Some(root) = inside.find(|it| self.policy.project_at(it).is_some()) {
            return plain_site(self.looks, root).map(Some);
        }
        setting.checkout.map(|checkout| self.git_site(&checkout, marking)).transpose()
    }

    /// The checkout on record around a directory that cannot be looked at.
    pub fn last_known(&self, directory: &Path) -> Option<Site> {
        let seats = self.registry.seats.iter().filter(|it| directory.starts_with(&*it.site.root));
        let nearest =
            |seat: &&Seat| (seat.site.root.as_os_str().len(), seat.missing_since.is_none());
        seats.max_by_key(nearest).map(|seat| seat.site.clone())
    }

    /// The checkout on record that the repository around `directory` is a copy of.
    pub fn original_of(&self, directory: &Path) -> Option<&'a Site> {
        self.copied_from(&self.looks.ask(&Around(directory.into())).ok()?.checkout?)
    }

    fn git_site(&self, checkout: &Checkout, marking: Marking) -> Result<Site, Unseen> {
        let layout = match (checkout.git_dir != checkout.common_dir, checkout.is_bare) {
            (false, false) => Layout::Main,
            (false, true) => Layout::BareRoot,
            (true, false) => Layout::Linked,
            (true, true) => Layout::LinkedToBare,
        };
        // A checkout that could not be marked when it was seated keeps the id that it got then.
        let by_path = path_id(&checkout.root);
        let git =
            self.marks(checkout, marking)?.filter(|_| self.registry.seats.get(&by_path).is_none());
        Ok(Site {
            id: git.as_ref().map_or(by_path, |git| {
                CheckoutId(format!("{}/{}", git.repository_nonce, git.checkout_nonce))
            }),
            root: checkout.root.clone(),
            repository: self.repository(checkout),
            layout,
            git,
        })
    }

    fn marked_sites(&self) -> impl Iterator<Item = (&'a Site, &'a GitMarks)> + use<'a> {
        self.registry.seats.iter().filter_map(|seat| Some((&seat.site, seat.site.git.as_ref()?)))
    }

    /// With `--separate-git-dir`, nothing in git's files leads back to the main checkout.
    fn repository(&self, checkout: &Checkout) -> RawPath {
        let root = &checkout.repository;
        let main = || self.marked_sites().find(|(_, git)| git.git_dir == *root);
        let main = (*root == checkout.common_dir).then(main).flatten();
        main.map_or(root, |(main, _)| &main.repository).clone()
    }

    fn marks(&self, checkout: &Checkout, marking: Marking) -> Result<Option<GitMarks>, Unseen> {
        let Checkout { root, git_dir, common_dir, .. } = checkout;
        let own_nonce = |directory: &RawPath, found: &Option<String>, is_copy: bool| match found {
            Some(nonce) if !is_copy => Ok(Some(nonce.clone())),
            _ if marking == Marking::ReadOnly => Ok(None),
            _ => {
                self.looks.forget();
                Looks::act(&Mark { directory: directory.clone(), replacing: found.clone() })
            }
        };
        let is_copy = self.copied_from(checkout).is_some();
        let Some(repository_nonce) = own_nonce(common_dir, &checkout.repository_nonce, is_copy)?
        else {
            return Ok(None);
        };
        let checkout_nonce = match &checkout.linked_root {
            _ if git_dir == common_dir => Some(repository_nonce.clone()),
            // A copy of a worktree's directory points at the original's administrative one.
            Some(original) if original != root => None,
            _ => own_nonce(git_dir, &checkout.linked_nonce, self.is_copied_workspace(checkout))?,
        };
        Ok(checkout_nonce.map(|checkout_nonce| GitMarks {
            common_dir: common_dir.clone(),
            common_inode: checkout.common_inode,
            repository_nonce,
            git_dir: git_dir.clone(),
            checkout_nonce,
        }))
    }

    /// A repository that has the nonce of one on record elsewhere was either moved or copied. An
    /// original that cannot be found may only be on an unplugged disk, so a move needs evidence.
    fn copied_from(&self, checkout: &Checkout) -> Option<&'a Site> {
        let nonce = checkout.repository_nonce.as_ref()?;
        let (site, original) =
            self.marked_sites().find(|(_, git)| git.repository_nonce == *nonce)?;
        if original.common_dir == checkout.common_dir {
            return None;
        }
        let left_its_disk =
            |device| self.looks.ask(&DiskAround(original.common_dir.clone())) == Ok(Some(device));
        let has_moved = || match (original.common_inode, checkout.common_inode) {
            // A person has said so, by changing the project's path.
            _ if self.policy.project_at(&checkout.repository).is_some() => true,
            (Some(old), Some(new)) if old.device == new.device => old.is(new),
            // Between disks, `mv` copies and deletes.
            (Some(old), Some(new)) => old.is(new) || left_its_disk(old.device),
            // Earlier releases kept no inode.
            _ => true,
        };
        (self.may_have_nonce(&original.common_dir, nonce) || !has_moved()).then_some(site)
    }

    /// A copy of a Jujutsu workspace has a copy of its administrative directory, nonce and all.
    fn is_copied_workspace(&self, checkout: &Checkout) -> bool {
        let nonce = checkout
            .linked_nonce
            .as_ref()
            .filter(|_| checkout.git_dir.starts_with(&*checkout.root));
        let original = self.marked_sites().find(|(_, git)| Some(&git.checkout_nonce) == nonce);
        original.is_some_and(|(_, git)| {
            git.git_dir != checkout.git_dir
                && self.may_have_nonce(&git.git_dir, &git.checkout_nonce)
        })
    }

    fn may_have_nonce(&self, directory: &RawPath, nonce: &str) -> bool {
        let found = self.looks.ask(&NonceIn(directory.clone()));
        found.map_or(true, |found| found.as_deref() == Some(nonce))
    }
}

pub fn plain_site(looks: &Looks, root: &Path) -> Result<Site, Unseen> {
    let layout = if looks.ask(&IsBare(root.into()))? { Layout::BareRoot } else { Layout::Main };
    Ok(Site { id: path_id(root), root: root.into(), repository: root.into(), layout, git: None })
}

pub fn presence(looks: &Looks, site: &Site) -> Presence {
    looks.ask(&PresenceOf(site.clone())).unwrap_or(Presence::Unknown)
}

pub fn slot_notes(looks: &Looks, site: &Site) -> SlotNotes {
    let Some(git) = site.git.as_ref().filter(|git| git.git_dir != git.common_dir) else {
        return SlotNotes::default();
    };
    let mut notes = looks.ask(&SlotsNoted(git.common_dir.clone())).unwrap_or_default();
    let own = notes.extract_if(.., |(directory, _)| *directory == git.git_dir).next();
    SlotNotes {
        own: own.map(|(_, slot)| slot),
        others: notes.into_iter().map(|(_, slot)| slot).collect(),
    }
}

/// Leaves a linked worktree a note of its slot.
pub fn note_slot(seat: &Seat) {
    let linked = seat.site.git.as_ref().filter(|git| git.git_dir != git.common_dir);
    if let Some(git) = linked.filter(|_| seat.slot != Slot::Waiting) {
        let _ = Looks::act(&NoteSlot(git.git_dir.clone(), seat.slot));
    }
}

fn path_id(root: &Path) -> CheckoutId {
    CheckoutId(format!("path:{}", root.as_os_str().as_bytes().escape_ascii()))
}
