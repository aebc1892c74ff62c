//! Making a linked worktree ready at its first use: its ignored files, and its Compose override.
//!
//! Every later use reads one small record and looks at the dates of a few files.

mod choosing;
mod copying;
mod record;

use std::path::{Path, PathBuf};

use berth_disk::git::GitCheckout;
use berth_proto::ops::{Env, ProjectList};
use berth_proto::records::CheckoutPorts;
use berth_proto::text::list;
use berth_proto::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use self::record::Record;
use crate::compose::{self, in_checkout};
use crate::context::Context;
use crate::repo::findings::relative;
use crate::term::output;

const MOST_NAMED_FILES: usize = 5;

/// What was done, in one line, and what could not be.
#[derive(Default, Serialize, Deserialize)]
pub struct Prepared {
    pub note: Option<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub has_stacks: bool,
}

impl Prepared {
    pub fn print(&self) {
        self.note.iter().for_each(|note| output::note(note));
        self.warnings.iter().for_each(|warning| output::warn(warning));
    }

    /// The lines that [`Prepared::print`] prints.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        self.note.iter().map(|note| format!("berth: {note}")).chain(warnings)
    }
}

/// The linked worktree around `directory`, if it has something left to prepare.
pub fn unprepared(directory: &Path) -> Option<GitCheckout> {
    let git = GitCheckout::around(directory).filter(GitCheckout::is_linked)?;
    (!Record::read(&git).is_current(&git)).then_some(git)
}

/// Prepares the context's worktree, if it has ports and needs it. This never fails, because the
/// command that met the worktree must go on.
pub async fn prepare(cx: &Context) -> Option<Prepared> {
    prepare_knowing(cx, None).await
}

/// Like [`prepare`], for a caller that may have been told the worktree's ports already.
pub async fn prepare_knowing(cx: &Context, ports: Option<&CheckoutPorts>) -> Option<Prepared> {
    let git = unprepared(cx.directory().ok()?)?;
    let ports = match ports.filter(|it| Path::new(&it.worktree) == git.root) {
        Some(ports) => ports.clone(),
        None => cx.daemon.call(&Env {}).await.ok()?.checkout,
    };
    let _turn = record::take_turn(&git);
    let mut record = Record::read(&git);
    let mut work = Work { cx, git: &git, done: Vec::new(), warnings: Vec::new() };
    if !record.is_current(&git) {
        // Without a record, a file that was deleted on purpose would come back at each use.
        match record.write(&git) {
            Ok(()) => work.all(&ports, &mut record).await,
            Err(cause) => work.warnings.push(format!("this worktree is not prepared: {cause}")),
        }
    }
    let Work { done, warnings, .. } = work;
    let note = (!done.is_empty()).then(|| format!("prepared this worktree: {}", done.join("; ")));
    Some(Prepared { note, warnings, has_stacks: !record.stacks.is_empty() })
}

/// Remembers whether a person wants berth's override in the worktree around `directory`.
pub fn want_override(directory: &Path, is_wanted: bool) -> Result<()> {
    let Some(git) = GitCheckout::around(directory).filter(GitCheckout::is_linked) else {
        return Ok(());
    };
    let _turn = record::take_turn(&git);
    Record { leaves_compose: !is_wanted, ..Record::read(&git) }.write(&git)
}

struct Work<'a> {
    cx: &'a Context,
    git: &'a GitCheckout,
    done: Vec<String>,
    warnings: Vec<String>,
}

impl Work<'_> {
    async fn all(&mut self, ports: &CheckoutPorts, record: &mut Record) {
        // Compose reads `.env`, so the copies come first.
        if !record.has_copied {
            let outcome = self.copy(ports, record).await;
            record.has_copied = outcome.is_ok();
            let unfinished = |error| format!("{error}; berth will try again at its next use here");
            self.warnings.extend(outcome.err().map(unfinished));
        }
        // In a bare repository, the first worktree has the names that a main checkout would.
        let is_settled =
            record.leaves_compose || ports.slot == Some(0) || self.stacks(record).await;
        let watched = record.stacks.iter().flat_map(|it| compose::sources(&self.git.root.join(it)));
        let watched = watched.chain(compose::sources(&self.git.root));
        record.stamp = is_settled.then(|| record::Stamp::of(self.git, watched));
        self.warnings.extend(record.write(self.git).err().map(|error| error.message));
    }

    /// Fails only if trying again may help.
    async fn copy(&mut self, ports: &CheckoutPorts, record: &mut Record) -> Result<()> {
        let projects = self.cx.daemon.call(&ProjectList {}).await?;
        let named = projects.into_iter().find(|it| it.name == ports.project).and_then(|it| it.copy);
        if named.as_ref().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let Some(main) = compose::main_of(self.git) else {
            self.done.push("copied nothing, since the repository has no main checkout".into());
            return Ok(());
        };
        self.cx.daemon.reach(&main.root).await?;
        let mut files = choosing::choose(&main, self.git, named, &mut self.warnings)?;
        files.retain(|file| !record.copied.contains(&*file.to_string_lossy()));
        let (mut copied, mut outcome) = (Vec::new(), Ok(()));
        for file in files {
            let why = |cause| format!("{} was not copied: {cause}", file.display());
            match copying::copy(self.cx, &main.root, &self.git.root, &file).await {
                Ok(is_copied) => copied.extend(is_copied.then(|| file.to_string_lossy().into())),
                Err(copying::Failure::Lasting(cause)) => self.warnings.push(why(cause)),
                Err(copying::Failure::Passing(cause)) => outcome = Err(Error::failed(why(cause))),
            }
        }
        if !copied.is_empty() {
            let from = self.cx.paths.abbreviate(&main.root);
            self.done.push(format!("copied {} from {from}", some_of(&copied)));
        }
        record.copied.extend(copied);
        outcome
    }

    /// Writes each Compose project's override. Says whether trying again would be of no use.
    async fn stacks(&mut self, record: &mut Record) -> bool {
        let (root, mut is_settled, mut named) = (&self.git.root, true, Vec::new());
        let directories: Vec<PathBuf> = compose::directories(root).into_iter().collect();
        for former in record.stacks.iter().map(|it| root.join(it)) {
            if !directories.contains(&former) {
                self.warnings.extend(in_checkout::remove(&former).err().map(|it| it.message));
            }
        }
        for directory in &directories {
            let is_new = in_checkout::written_in(directory).is_none();
            match in_checkout::write(self.cx, directory).await {
                Ok(placed) if is_new => match placed.warning {
                    Some(warning) => self.warnings.push(warning),
                    None => named.push(placed.written.stack.name),
                },
                Ok(_) => {}
                Err(error) => {
                    is_settled &= matches!(
                        error.code,
                        Code::Invalid | Code::Conflict | Code::NotFound | Code::Exhausted
                    );
                    self.warnings.push(format!(
                        "Compose without berth may act on the main checkout's stack, because {error}"
                    ));
                }
            }
        }
        record.stacks = directories.iter().map(|it| relative(it, root)).collect();
        if !named.is_empty() {
            self.done.push(format!("Compose here means {} in any terminal", some_of(&named)));
        }
        is_settled
    }
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED_FILES) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", list(first), rest.len()),
        _ => list(names),
    }
}
