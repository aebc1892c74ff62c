//! The policy file: read again on every request, and parsed again when it differs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use berth_proto::error::Cannot;
use berth_proto::paths::{Paths, expand_home};
use berth_proto::{Code, Error, Result, files};

use crate::domain::policy::defaults::System;
use crate::domain::policy::{Policy, Problem};
use crate::observe::checkouts::repository_at;

/// The last policy that parsed, for a daemon that starts while the file is broken.
const LAST_GOOD: &str = "policy.last-good.toml";

pub struct PolicyFile {
    paths: Paths,
    system: System,
    loaded: Mutex<Loaded>,
}

#[derive(Clone)]
pub struct Loaded {
    /// The last good policy, if the file is broken.
    pub policy: Arc<Policy>,
    /// What is wrong with the file.
    pub broken: Option<String>,
    source: Arc<Source>,
}

#[derive(PartialEq)]
enum Source {
    Absent,
    Bytes(Vec<u8>),
    Unreadable(String),
}

impl Loaded {
    pub fn exists(&self) -> bool {
        *self.source != Source::Absent
    }

    pub fn text(&self) -> Option<&str> {
        match &*self.source {
            Source::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source)
    }

    pub fn require_sound(&self) -> Result<()> {
        match &self.broken {
            Some(why) => {
                Err(Error::new(Code::BadPolicy, why)
                    .hint("Nothing is allocated until it is mended."))
            }
            None => Ok(()),
        }
    }
}

impl PolicyFile {
    pub fn new(paths: &Paths, system: System) -> Result<Self> {
        let remembered = std::fs::read_to_string(paths.state.join(LAST_GOOD)).unwrap_or_default();
        let policy = Policy::parse(&remembered, &system).or_else(|_| Policy::parse("", &system));
        let policy = Arc::new(resolved(policy.cannot("make the default policy")?, paths));
        let source = Arc::new(Source::Unreadable(String::new()));
        Ok(Self {
            paths: paths.clone(),
            system,
            loaded: Mutex::new(Loaded { policy, broken: None, source }),
        })
    }

    pub fn current(&self) -> Loaded {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let source = match files::read_if_present(&self.paths.policy) {
            Ok(bytes) => bytes.map_or(Source::Absent, Source::Bytes),
            Err(cause) => Source::Unreadable(cause.to_string()),
        };
        if *loaded.source != source {
            loaded.broken = match self.load(&source) {
                Ok(policy) => {
                    loaded.policy = Arc::new(policy);
                    None
                }
                Err(problem) => Some(self.describe(&problem)),
            };
            loaded.source = Arc::new(source);
        }
        loaded.clone()
    }

    /// Like [`PolicyFile::current`], and looks again at where the projects' paths lead.
    pub fn refreshed(&self) -> Loaded {
        self.current();
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.policy = Arc::new(resolved(Policy::clone(&loaded.policy), &self.paths));
        loaded.clone()
    }

    pub fn parse(&self, text: &str) -> Result<Policy> {
        let policy = Policy::parse(text, &self.system).map_err(|problem| {
            Error::invalid(format!("that would break the policy: {}", problem.message))
        });
        Ok(resolved(policy?, &self.paths))
    }

    /// Reads the file back at once, so that this is the last good policy if an edit breaks it.
    pub fn write(&self, text: &str) -> Result<Loaded> {
        let path = &self.paths.policy;
        files::replace(path, text.as_bytes(), 0o644)
            .cannot(format_args!("write the policy {}", self.paths.abbreviate(path)))?;
        Ok(self.current())
    }

    /// A repository's path as the file should hold it.
    pub fn spell(&self, repository: &Path) -> Result<String> {
        if repository.to_str().is_none() {
            let why =
                format!("{} is not UTF-8, so the policy cannot name it", repository.display());
            return Err(Error::invalid(why).hint(
                "Rename the directory, or leave it unregistered: `berth run` works there too.",
            ));
        }
        Ok(self.paths.abbreviate(repository))
    }

    /// Copies the file to a name that is not yet taken.
    pub fn back_up(&self) -> Result<PathBuf> {
        let path = &self.paths.policy;
        let names = (0..).map(|n| {
            path.with_added_extension(if n == 0 { "bak".into() } else { format!("bak{n}") })
        });
        let backup = names.into_iter().find(|name| !name.exists()).unwrap_or_default();
        std::fs::copy(path, &backup).cannot(format_args!("back up {}", path.display()))?;
        Ok(backup)
    }

    fn load(&self, source: &Source) -> Result<Policy, Problem> {
        let bytes = match source {
            Source::Absent => &[][..],
            Source::Bytes(bytes) => bytes,
            Source::Unreadable(cause) => {
                return Err(Problem { line: None, message: cause.clone() });
            }
        };
        let text = str::from_utf8(bytes).map_err(|error| {
            Problem::at(
                bytes,
                Some(error.valid_up_to()),
                "this is not UTF-8 text; save the file as UTF-8",
            )
        })?;
        let policy = resolved(Policy::parse(text, &self.system)?, &self.paths);
        let copy = self.paths.state.join(LAST_GOOD);
        if std::fs::read(&copy).unwrap_or_default() != bytes
            && self.paths.state.is_dir()
            && let Err(cause) = files::replace(&copy, bytes, 0o600)
        {
            tracing::warn!("cannot write {LAST_GOOD}: {cause}");
        }
        Ok(policy)
    }

    fn describe(&self, problem: &Problem) -> String {
        format!("the policy {} is broken: {problem}", self.paths.abbreviate(&self.paths.policy))
    }
}

/// The policy with each project's real directory. A relative path starts at the policy's own.
fn resolved(mut policy: Policy, paths: &Paths) -> Policy {
    for project in &mut policy.projects {
        let Some(path) = &project.path else { continue };
        let path = paths
            .policy
            .with_file_name("")
            .join(expand_home(Path::new(path), paths.home.as_deref()));
        let real = repository_at(&path);
        project.exists = real.is_some();
        project.root = real.or(Some(path));
    }
    policy
}
