//! The policy file: read again on every request, and parsed again when it differs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_disk::files;
use berth_disk::paths::{Paths, expand_home};
use berth_disk::trail::{Cause, Unseen};
use berth_proto::error::Cannot;
use berth_proto::wire::ACTOR_LISTS;
use berth_proto::{Code, Error, RawPath, Result};
use parking_lot::{Mutex, MutexGuard};

use crate::domain::policy::defaults::System;
use crate::domain::policy::{Actors, Policy, Problem, Project};
use crate::observe::looks::questions::{
    BackUp, Contents, Digest, ReadPolicy, RepositoryAt, WritePolicy,
};
use crate::observe::looks::{self, Looks};

/// The last policy that parsed, for a daemon that starts while the file is broken.
const LAST_GOOD: &str = "policy.last-good.toml";

/// How long a file that has lost its end is given to be whole again, before it is believed.
const SAVING_TIME: Duration = Duration::from_secs(1);
const EMPTIED: &str =
    "it is empty, as after a save that failed; restore it, or delete it to start over";

pub struct PolicyFile {
    paths: Paths,
    system: System,
    /// Where the last good policy is kept, if it is.
    last_good: Option<PathBuf>,
    /// The latest reading. It is locked only to be copied or replaced.
    latest: Mutex<Loaded>,
    /// Held from writing an edit until the edit is kept or taken back. Only other edits wait.
    editing: Mutex<()>,
}

#[derive(Clone)]
pub struct Loaded {
    /// The last good policy, if the file is broken.
    pub policy: Arc<Policy>,
    /// What is wrong with the file.
    pub broken: Option<String>,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Read(Arc<Contents>, Digest),
    Unreadable(String),
}

/// A policy that has been written, and is taken back unless it is kept.
#[must_use]
pub struct Edit<'a> {
    file: &'a PolicyFile,
    before: Option<Loaded>,
    written: Option<Digest>,
    _turn: MutexGuard<'a, ()>,
}

impl Source {
    fn of(contents: Contents) -> Self {
        let digest = contents.digest();
        Self::Read(Arc::new(contents), digest)
    }

    fn contents(&self) -> Option<&Contents> {
        match self {
            Self::Read(contents, _) => Some(contents),
            Self::Unreadable(_) => None,
        }
    }

    fn identity(&self) -> Result<Digest, &str> {
        match self {
            Self::Read(_, digest) => Ok(*digest),
            Self::Unreadable(why) => Err(why),
        }
    }
}

impl Loaded {
    /// The daemon's own environment wins over the file, and a broken file lists nobody.
    pub fn actors(&self) -> Actors {
        if self.broken.is_some() {
            return Actors::default();
        }
        let [system, rooms] = ACTOR_LISTS
            .map(|name| Some(std::env::var(name).ok()?.split(',').map(Into::into).collect()));
        let listed = &self.policy.actors;
        Actors {
            system: system.unwrap_or_else(|| listed.system.clone()),
            trusted_rooms: rooms.unwrap_or_else(|| listed.trusted_rooms.clone()),
        }
    }

    pub fn exists(&self) -> bool {
        !matches!(self.source.contents(), Some(Contents::Absent))
    }

    pub fn text(&self) -> Option<&str> {
        match self.source.contents()? {
            Contents::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Whether the file is now gone, or only the start of what it was.
    fn loses_its_end_in(&self, now: &Source) -> bool {
        let Some(before) = self.text().filter(|_| !self.policy.projects.is_empty()) else {
            return false;
        };
        match now.contents() {
            Some(Contents::Absent) => true,
            Some(Contents::Text(text)) => text.len() < before.len() && before.starts_with(text),
            _ => false,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.source.identity() == other.source.identity()
    }

    pub fn require_sound(&self) -> Result<()> {
        match &self.broken {
            Some(why) => {
                Err(Error::new(Code::BadPolicy, why)
                    .hint("No port is given out until it is fixed."))
            }
            None => Ok(()),
        }
    }
}

impl PolicyFile {
    pub fn new(paths: &Paths, system: System) -> Result<Self> {
        Self::remembering(Some(paths.state.join(LAST_GOOD)), paths, system)
    }

    /// Reads the file as it is now. It neither reads nor keeps a copy of the last good policy.
    pub fn read_once(paths: &Paths, system: System) -> Result<Loaded> {
        Ok(Self::remembering(None, paths, system)?.current())
    }

    fn remembering(last_good: Option<PathBuf>, paths: &Paths, system: System) -> Result<Self> {
        let remembered = last_good.as_deref().and_then(|copy| files::read_limited(copy).ok());
        let remembered = remembered.unwrap_or_default();
        let policy = Policy::parse(&String::from_utf8_lossy(&remembered), &system);
        let policy = policy.or_else(|_| Policy::parse("", &system));
        let policy = Arc::new(policy.cannot("make the default policy")?);
        let source = Source::Unreadable(String::new());
        Ok(Self {
            paths: paths.clone(),
            system,
            last_good,
            latest: Mutex::new(Loaded { policy, broken: None, source }),
            editing: Mutex::default(),
        })
    }

    fn slot(&self) -> MutexGuard<'_, Loaded> {
        self.latest.lock()
    }

    /// The last reading, without a look at the file.
    pub fn latest(&self) -> Loaded {
        self.slot().clone()
    }

    pub fn current(&self) -> Loaded {
        self.current_with(&Looks::default())
    }

    /// Like [`PolicyFile::current`], in one errand with whatever else `looks` expects.
    pub fn current_with(&self, looks: &Looks) -> Loaded {
        let (mut before, started) = (self.latest(), Instant::now());
        let mut source = self.read(&before, looks);
        // An editor empties or removes the file, and then writes it from its start.
        while before.loses_its_end_in(&source) && started.elapsed() < SAVING_TIME {
            std::thread::sleep(SAVING_TIME / 50);
            before = self.latest();
            source = self.read(&before, looks);
        }
        if source.identity() == before.source.identity() {
            let is_settled = before.policy.projects.iter().all(|project| !project.is_unseen);
            return if is_settled { before } else { self.resolved_again(&before) };
        }
        let is_emptied = matches!(source.contents(), Some(Contents::Text(text)) if text.is_empty());
        let loaded = match is_emptied && !before.policy.projects.is_empty() {
            true => Err(Problem { line: None, message: EMPTIED.into() }),
            false => self.load(&source),
        };
        let (policy, broken) = match loaded {
            Ok(policy) => (policy, None),
            Err(problem) => (Policy::clone(&before.policy), Some(self.describe(&problem))),
        };
        let policy = self.resolved(policy, &Looks::default());
        self.succeed(&before, Loaded { policy, broken, source })
    }

    fn read(&self, before: &Loaded, looks: &Looks) -> Source {
        let path = self.paths.policy.as_path().into();
        match looks.ask_apart(&ReadPolicy { path, known: before.source.identity().ok() }) {
            Ok(Ok(changed)) => changed.map_or(before.source.clone(), Source::of),
            Ok(Err(why)) | Err(Unseen { cause: Cause::Failed(why), .. }) => Source::Unreadable(why),
            Err(unseen) => Source::Unreadable(looks::explain(&unseen, &self.paths).message),
        }
    }

    /// Like [`PolicyFile::current`], and looks again at where the projects' paths lead.
    pub fn refreshed(&self) -> Loaded {
        self.resolved_again(&self.current())
    }

    fn resolved_again(&self, before: &Loaded) -> Loaded {
        let policy = self.resolved(Policy::clone(&before.policy), &Looks::default());
        // What was worked out from a policy is kept for as long as it is the very same one.
        if policy.projects == before.policy.projects {
            return before.clone();
        }
        self.succeed(before, Loaded { policy, ..before.clone() })
    }

    /// Makes `after` the latest reading, unless another has replaced `before` in the meantime.
    fn succeed(&self, before: &Loaded, after: Loaded) -> Loaded {
        let mut latest = self.slot();
        if latest.is_same(before) {
            *latest = after.clone();
        }
        after
    }

    pub fn parse(&self, text: &str, looks: &Looks) -> Result<Arc<Policy>> {
        let policy = Policy::parse(text, &self.system).map_err(|problem| {
            Error::invalid(format!("that would break the policy: {}", problem.message))
        });
        Ok(self.resolved(policy?, looks))
    }

    /// Writes `text`, which parses as `policy`. Gives nothing if the file is no longer `before`.
    pub fn edit(
        &self,
        before: &Loaded,
        text: &str,
        policy: &Arc<Policy>,
    ) -> Result<Option<Edit<'_>>> {
        let turn = self.editing.lock();
        let source = Source::of(Contents::Text(text.into()));
        let after = Loaded { policy: policy.clone(), broken: None, source };
        let written = after.source.identity().ok();
        let is_written = self.replace(before.source.identity().ok(), after)?;
        Ok(is_written.then(|| Edit {
            file: self,
            before: Some(before.clone()),
            written,
            _turn: turn,
        }))
    }

    fn replace(&self, expected: Option<Digest>, after: Loaded) -> Result<bool> {
        let Some(contents) = after.source.contents().cloned() else { return Ok(false) };
        let path = &self.paths.policy;
        let written = Looks::act(&WritePolicy { path: path.as_path().into(), expected, contents });
        let written = written.map_err(|unseen| looks::explain(&unseen, &self.paths))?;
        let is_written =
            written.cannot(format_args!("write the policy {}", self.paths.abbreviate(path)))?;
        if is_written {
            *self.slot() = after;
        }
        Ok(is_written)
    }

    /// A repository's path as the file should hold it.
    pub fn spell(&self, repository: &Path) -> Result<String> {
        if repository.to_str().is_none() {
            let why =
                format!("{} is not UTF-8, so the policy cannot name it", repository.display());
            return Err(Error::invalid(why)
                .hint("Rename the directory. Until then its checkouts share one localhost."));
        }
        Ok(self.paths.abbreviate(repository))
    }

    /// Copies the file to a name that is not yet taken.
    pub fn back_up(&self) -> Result<PathBuf> {
        let path = &self.paths.policy;
        let copied = Looks::act(&BackUp(path.as_path().into()));
        let copied = copied.map_err(|unseen| looks::explain(&unseen, &self.paths))?;
        Ok(copied.cannot(format_args!("back up {}", path.display()))?.0)
    }

    fn load(&self, source: &Source) -> Result<Policy, Problem> {
        let text = match source {
            Source::Unreadable(why) => return Err(Problem { line: None, message: why.clone() }),
            Source::Read(contents, _) => match &**contents {
                Contents::Absent => "",
                Contents::Text(text) => text,
                Contents::NotText(bytes) => {
                    let offset = str::from_utf8(bytes).err().map(|error| error.valid_up_to());
                    let why = "this is not UTF-8 text; save the file as UTF-8";
                    return Err(Problem::at(bytes, offset, why));
                }
            },
        };
        Policy::parse(text, &self.system).inspect(|_| self.remember(text))
    }

    fn remember(&self, text: &str) {
        if let Some(copy) = &self.last_good
            && files::read_limited(copy).unwrap_or_default() != text.as_bytes()
            && self.paths.state.is_dir()
            && let Err(cause) = files::replace(copy, text.as_bytes(), 0o600)
        {
            tracing::warn!("cannot write {LAST_GOOD}: {cause}");
        }
    }

    fn describe(&self, problem: &Problem) -> String {
        format!("the policy {} is broken: {problem}", self.paths.abbreviate(&self.paths.policy))
    }

    /// The policy with each project's real directory. A relative path starts at the policy's own.
    fn resolved(&self, mut policy: Policy, looks: &Looks) -> Arc<Policy> {
        let Paths { home, policy: file, .. } = &self.paths;
        let question = |project: &Project| {
            let path = expand_home(Path::new(project.path.as_ref()?), home.as_deref());
            Some(RepositoryAt(RawPath(file.with_file_name("").join(path))))
        };
        policy.projects.iter().filter_map(question).for_each(|it| looks.expect(&it));
        let earlier = self.latest().policy;
        for project in &mut policy.projects {
            let Some(question) = question(project) else { continue };
            let found = looks.ask(&question);
            let last_known =
                || earlier.projects.iter().find(|it| it.path == project.path)?.root.clone();
            project.is_unseen = found.is_err();
            project.exists = found != Ok(None);
            let root = found.map_or_else(|_| last_known(), |real| real.map(|it| it.0));
            project.root = root.or(Some(question.0.0));
        }
        Arc::new(policy)
    }
}

impl Edit<'_> {
    pub fn keep(mut self) {
        self.before = None;
        let latest = self.file.latest();
        latest
            .text()
            .filter(|_| latest.broken.is_none())
            .into_iter()
            .for_each(|it| self.file.remember(it));
    }
}

impl Drop for Edit<'_> {
    fn drop(&mut self) {
        if let Some(before) = self.before.take()
            && let Err(error) = self.file.replace(self.written, before)
        {
            tracing::error!("an edit of the policy could not be taken back: {error}");
        }
    }
}
