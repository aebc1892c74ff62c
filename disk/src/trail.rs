//! A record of the path that a thread is looking at, and of what went wrong there.
//!
//! A look at a path on a stalled mount never returns, and only another thread can then say which
//! path it was. A look that fails may also prove nothing: only "no such file" says that a file is
//! gone. So [`crate::files`] and [`crate::git`] make each look through [`step`].

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use berth_proto::RawPath;

thread_local! {
    static TRAIL: Trail = Trail::default();
}

/// One thread's looks.
#[derive(Clone, Default)]
pub struct Trail(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    avoided: Vec<PathBuf>,
    steps: u64,
    looking_at: Option<PathBuf>,
    unseen: Option<Unseen>,
}

/// A path about which a look proved nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unseen {
    pub path: RawPath,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// It does not answer.
    Stalled,
    /// Its permissions keep this user out.
    Forbidden,
    /// The system keeps this program out, as macOS's privacy settings do.
    Denied,
    Failed(String),
}

impl Cause {
    /// None for an error that shows that there is no such file.
    fn of(error: &io::Error) -> Option<Self> {
        use ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound, PermissionDenied};
        match error.kind() {
            NotFound | NotADirectory | InvalidInput | InvalidFilename => None,
            PermissionDenied if error.raw_os_error() == Some(libc::EACCES) => Some(Self::Forbidden),
            PermissionDenied => Some(Self::Denied),
            _ => Some(Self::Failed(error.to_string())),
        }
    }
}

impl Trail {
    pub fn of_this_thread() -> Self {
        TRAIL.with(Self::clone)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes every later look at or below these paths fail at once, as stalled.
    pub fn avoid(&self, roots: Vec<PathBuf>) {
        self.state().avoided = roots;
    }

    /// The look that is under way, with a number that tells it from a later one at the same path.
    pub fn position(&self) -> Option<(u64, PathBuf)> {
        let state = self.state();
        Some((state.steps, state.looking_at.clone()?))
    }

    /// The result of `look`, unless one of its steps proved nothing.
    pub fn checked<T>(&self, look: impl FnOnce() -> T) -> Result<T, Unseen> {
        self.state().unseen = None;
        let result = look();
        self.state().unseen.take().map_or(Ok(result), Err)
    }
}

/// Makes one look at `path`.
pub fn step<'a, T>(path: &'a Path, look: impl FnOnce(&'a Path) -> io::Result<T>) -> io::Result<T> {
    let trail = Trail::of_this_thread();
    let mut state = trail.state();
    if let Some(root) = state.avoided.iter().find(|root| path.starts_with(root)).cloned() {
        state.unseen.get_or_insert(Unseen { path: RawPath(root), cause: Cause::Stalled });
        return Err(ErrorKind::TimedOut.into());
    }
    state.steps += 1;
    state.looking_at = Some(path.into());
    drop(state);

    let result = look(path);
    let mut state = trail.state();
    state.looking_at = None;
    if let Some(cause) = result.as_ref().err().and_then(Cause::of) {
        state.unseen.get_or_insert(Unseen { path: path.into(), cause });
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_no_such_file_proves_that_a_file_is_gone() {
        let cause = |number| {
            let fail = |_| Err::<(), _>(io::Error::from_raw_os_error(number));
            let looked = Trail::of_this_thread().checked(|| drop(step(Path::new("/a"), fail)));
            looked.err().map(|unseen| unseen.cause)
        };
        assert_eq!([cause(libc::ENOENT), cause(libc::ENOTDIR)], [None, None]);
        assert_eq!(cause(libc::EPERM), Some(Cause::Denied));
        assert_eq!(cause(libc::EACCES), Some(Cause::Forbidden));
        assert!(matches!(cause(libc::EIO), Some(Cause::Failed(_))));
    }

    #[test]
    fn an_avoided_path_is_not_reached_through_a_symlink() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("mount/shop")).unwrap();
        std::os::unix::fs::symlink("mount/shop", root.join("link")).unwrap();
        let trail = Trail::of_this_thread();
        let resolve = || trail.checked(|| crate::files::real_path(&root.join("link/.")).ok());
        assert_eq!(resolve(), Ok(Some(root.join("mount/shop"))));
        trail.avoid(vec![root.join("mount")]);
        assert_eq!(resolve().unwrap_err().path.0, root.join("mount"));
    }
}
