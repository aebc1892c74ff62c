//! Looking at users' paths, which the daemon never touches itself.
//!
//! A call on a stalled mount may never return. Its thread then outlives even SIGKILL, and keeps its
//! process's file locks. So the daemon puts each [`Question`] to a scout: a small process that
//! holds none of the daemon's descriptors, and that can be left behind.

pub mod questions;
pub mod scout;
mod scouts;
mod stalls;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use berth_disk::mounts;
use berth_disk::paths::Paths;
use berth_disk::trail::{Cause, Unseen};
use berth_proto::{Code, Error, RawPath};

use self::questions::{InodeAt, Question};
use self::scout::{Answer, Asked};
use self::scouts::{Patience, SCOUTS};
use super::Host;
use super::platform::{Directory, Platform};

/// What one request has learned about users' paths. Each question is asked once.
#[derive(Default)]
pub struct Looks {
    answers: RefCell<HashMap<Asked, Answer>>,
    /// The questions that go out with the next one that is asked.
    wanted: RefCell<BTreeSet<Asked>>,
    /// While this is set, a new question is only noted.
    is_locked: Cell<bool>,
}

impl Looks {
    /// Gives up quickly on a stalled path, and at once on one that is known to be stalled.
    pub fn ask<Q: Question>(&self, question: &Q) -> Result<Q::Answer, Unseen> {
        self.remembered(question, Patience::Brief)
    }

    /// Like [`Looks::ask`], for the path that a request is about, which is worth a longer wait.
    pub fn insist<Q: Question>(&self, question: &Q) -> Result<Q::Answer, Unseen> {
        self.answers.borrow_mut().retain(|_, answer| answer.is_ok());
        self.remembered(question, Patience::Insistent)
    }

    /// Like [`Looks::ask`], for a question whose answer and whose failure are the asker's alone.
    pub fn ask_apart<Q: Question>(&self, question: &Q) -> Result<Q::Answer, Unseen> {
        let answer = self.ask(question);
        self.answers.borrow_mut().remove(&Asked::of(question));
        answer
    }

    /// Has a scout change something.
    pub fn act<Q: Question>(question: &Q) -> Result<Q::Answer, Unseen> {
        let answer = SCOUTS.ask(&[Asked::of(question)], Patience::ForWriting).pop();
        decoded(question, answer.as_ref())
    }

    /// Says that a question is about to be asked, so that it can share a message with others.
    pub fn expect(&self, question: &impl Question) {
        // Under a lock, a question that is never asked must not make the decision start again.
        if self.is_locked.get() {
            return;
        }
        let asked = Asked::of(question);
        if !self.answers.borrow().contains_key(&asked) {
            self.wanted.borrow_mut().insert(asked);
        }
    }

    /// Forgets every answer, after an act that changed what they describe.
    pub fn forget(&self) {
        self.answers.borrow_mut().clear();
    }

    /// Runs `decide` on the answers so far, as one must while holding a lock. Gives nothing if it
    /// needed others, which [`Looks::gather`] then fetches.
    pub fn without_waiting<T>(&self, decide: impl FnOnce() -> T) -> Option<T> {
        self.wanted.borrow_mut().clear();
        self.is_locked.set(true);
        let decided = decide();
        self.is_locked.set(false);
        self.wanted.borrow().is_empty().then_some(decided)
    }

    pub fn gather(&self) {
        self.fetch(Patience::Brief);
    }

    /// The paths that gave no answer, each once.
    pub fn unseen(&self) -> Vec<Unseen> {
        let answers = self.answers.borrow();
        let mut unseen: Vec<_> =
            answers.values().filter_map(|it| it.as_ref().err().cloned()).collect();
        unseen.sort_by(|a, b| a.path.cmp(&b.path));
        unseen.dedup();
        unseen
    }

    /// Whether a path is known not to exist.
    pub fn is_missing(&self, path: &Path) -> bool {
        self.ask(&InodeAt(path.into())) == Ok(None)
    }

    /// A process's working directory, with the system's hint that it was deleted checked.
    pub fn directory_of(&self, host: &Host, pid: u32) -> Option<Directory> {
        host.directory(pid).map(|found| self.settle(found))
    }

    pub fn settle(&self, found: Directory) -> Directory {
        let inode_at = |path: PathBuf| self.ask(&InodeAt(RawPath(path)));
        found.settled(|path| Some(inode_at(path).ok()?.map(|it| it.number)))
    }

    fn remembered<Q: Question>(
        &self,
        question: &Q,
        patience: Patience,
    ) -> Result<Q::Answer, Unseen> {
        let asked = Asked::of(question);
        if !self.answers.borrow().contains_key(&asked) {
            self.wanted.borrow_mut().insert(asked.clone());
            self.fetch(patience);
        }
        decoded(question, self.answers.borrow().get(&asked))
    }

    fn fetch(&self, patience: Patience) {
        if !self.is_locked.get() && !self.wanted.borrow().is_empty() {
            let wanted = Vec::from_iter(self.wanted.take());
            let answers = SCOUTS.ask(&wanted, patience);
            self.answers.borrow_mut().extend(wanted.into_iter().zip(answers));
        }
    }
}

fn decoded<Q: Question>(question: &Q, answer: Option<&Answer>) -> Result<Q::Answer, Unseen> {
    let failed = |why| Unseen { path: question.subject().into(), cause: Cause::Failed(why) };
    let answer = answer.ok_or_else(|| failed("it has not been looked at".into()))?;
    serde_json::from_str(answer.as_ref().map_err(Clone::clone)?.get())
        .map_err(|it| failed(it.to_string()))
}

/// The paths that do not answer now.
pub fn stalled() -> Vec<Unseen> {
    let stalled = |root| Unseen { path: RawPath(root), cause: Cause::Stalled };
    SCOUTS.stalled().into_iter().map(stalled).collect()
}

/// Says what is wrong with a path, and what to do about it.
pub fn explain(unseen: &Unseen, paths: &Paths) -> Error {
    explain_on(cfg!(target_os = "macos"), unseen, paths)
}

fn explain_on(is_macos: bool, unseen: &Unseen, paths: &Paths) -> Error {
    const ALLOW: &str = "Allow berthd under Privacy & Security, Files & Folders, in System \
        Settings. macOS asks again after each upgrade of berth.";
    let path = paths.abbreviate(&*unseen.path);
    let mut guarded = paths.home.iter().flat_map(|home| mounts::guarded_by_macos(home));
    let is_guarded = is_macos && guarded.any(|it| unseen.path.starts_with(it));
    match &unseen.cause {
        Cause::Stalled if is_guarded => Error::new(Code::Timeout, format!("{path} does not answer"))
            .hint(format!("macOS may be showing a dialog that asks whether berthd may read it. {ALLOW}")),
        Cause::Stalled => Error::new(Code::Timeout, format!("{path} does not answer")).hint(
            "It may be on a network or FUSE mount that has stalled. berth goes on by itself once it answers.",
        ),
        Cause::Denied if is_macos => {
            Error::failed(format!("macOS does not let berthd read {path}")).hint(ALLOW)
        }
        Cause::Failed(why) => Error::failed(format!("cannot read {path}: {why}")),
        _ => Error::failed(format!("cannot read {path}: permission denied")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_privacy_prompt_or_denial_on_macos_is_named_as_one() {
        let paths =
            Paths { home: Some("/Users/me".into()), policy: "/p".into(), state: "/s".into() };
        let said = |path: &str, cause| {
            let error = explain_on(true, &Unseen { path: RawPath(path.into()), cause }, &paths);
            format!("{error}. {}", error.hint.clone().unwrap_or_default())
        };
        let prompt = said("/Users/me/Documents", Cause::Stalled);
        assert!(prompt.starts_with("~/Documents does not answer. macOS may be showing a dialog"));
        let denial = said("/Users/me/Desktop/shop", Cause::Denied);
        assert!(denial.starts_with("macOS does not let berthd read ~/Desktop/shop. Allow berthd"));
        assert!(said("/Volumes/nas", Cause::Stalled).contains("network or FUSE mount"));
    }

    #[test]
    fn a_question_that_is_asked_under_a_lock_waits_until_it_is_gathered() {
        let looks = Looks::default();
        let decide = || looks.is_missing(Path::new("/no/such/path"));
        assert_eq!(looks.without_waiting(decide), None);
        looks.gather();
        assert_eq!(looks.without_waiting(decide), Some(true));
    }
}
