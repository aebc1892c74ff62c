//! Keeping off mounts that do not answer.
//!
//! A process that is waiting for such a mount may be unable to exit, so no deadline helps once the
//! client has touched it. The daemon looks first, in a process that it can leave behind.

use std::path::{Path, PathBuf};

use berth_disk::git::GitCheckout;
use berth_disk::mounts;
use berth_disk::trail::{Cause, Trail};
use berth_proto::ops::Reach;
use berth_proto::{Code, Result};

use super::Daemon;

impl Daemon {
    /// Fails if the checkout around `directory` does not answer. For one on a local disk the daemon
    /// is not asked.
    pub async fn reach(&self, directory: &Path) -> Result<()> {
        let unreliable = unreliable_roots();
        if unreliable.is_empty()
            || avoiding(unreliable, || GitCheckout::around(directory)).is_some()
        {
            return Ok(());
        }
        match self.clone().quiet().about(directory).call(&Reach {}).await {
            Err(error) if error.code == Code::Timeout => Err(error),
            // The command may need no daemon, and meets any other trouble by itself.
            _ => Ok(()),
        }
    }
}

/// The mounts that could stall, less those that the checkout around `here` is on.
pub fn foreign_mounts(here: Option<&Path>) -> Vec<PathBuf> {
    let mut unreliable = unreliable_roots();
    if let Some(here) = here.filter(|_| !unreliable.is_empty()) {
        let repository = GitCheckout::around(here).map(|checkout| checkout.common_dir);
        let own = || repository.as_deref().into_iter().chain([here]);
        unreliable.retain(|root| !own().any(|it| it.starts_with(root)));
    }
    unreliable
}

fn unreliable_roots() -> Vec<PathBuf> {
    mounts::unreliable().into_iter().map(|mount| mount.root).collect()
}

/// The result of `look`, unless that would have to touch one of these mounts.
pub fn avoiding<T>(roots: Vec<PathBuf>, look: impl FnOnce() -> T) -> Option<T> {
    let (trail, mut result) = (Trail::of_this_thread(), None);
    trail.avoid(roots);
    let checked = trail.checked(|| result = Some(look()));
    trail.avoid(Vec::new());
    result.filter(|_| !checked.is_err_and(|unseen| unseen.cause == Cause::Stalled))
}
