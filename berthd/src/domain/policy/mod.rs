//! The policy: how ports are numbered, and which are never handed out.

mod check;
pub mod defaults;
pub mod edit;
mod file;
mod parse;
pub mod range;
pub mod template;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use berth_proto::ops::{NamesProvider, SharedStack};
use berth_proto::records::{Decoded, Variables};
use berth_proto::text::list;
use berth_proto::{Error, Name, Port, Result};
use globset::GlobSet;
use jiff::SignedDuration;

pub use self::parse::Problem;
use self::range::Range;

pub const FIRST_UNPRIVILEGED: u16 = 1024;
pub const EXTRA_OFFSETS: std::ops::RangeInclusive<u8> = 10..=99;

/// Ports above 1023 that the Fetch standard tells browsers to refuse.
const BROWSERS_REFUSE: [u16; 19] = [
    1719, 1720, 1723, 2049, 3659, 4045, 4190, 5060, 5061, 6000, 6566, 6665, 6666, 6667, 6668, 6669,
    6679, 6697, 10080,
];

#[derive(Clone, Debug)]
pub struct Policy {
    pub base: u16,
    pub project_max: u8,
    pub worktree_max: u8,
    pub throwaway: Vec<String>,
    throwaway_globs: GlobSet,
    pub roles: BTreeMap<Name, u8>,
    pub dynamic: Range,
    pub overflow: Range,
    pub ttl: SignedDuration,
    pub reserved_ranges: Vec<Range>,
    pub reserved_ports: BTreeSet<Port>,
    pub lint: BTreeSet<Port>,
    pub ignore_processes: Vec<String>,
    pub names_provider: NamesProvider,
    pub actors: Actors,
    pub shared: BTreeMap<Name, SharedStack>,
    pub projects: Vec<Project>,
    /// The system's range for outgoing connections.
    pub ephemeral: Range,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Actors {
    pub system: Vec<String>,
    pub trusted_rooms: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    pub name: Name,
    pub number: Option<u8>,
    /// As it is written in the file.
    pub path: Option<String>,
    /// The real path of the repository at `path`. Parsing leaves this to the caller.
    pub root: Option<PathBuf>,
    /// False only if `root` is known not to exist.
    pub exists: bool,
    /// `path` could not be looked at, so `root` is where it last led.
    pub is_unseen: bool,
    pub declared: BTreeSet<Port>,
    pub extras: BTreeMap<Name, u8>,
    pub apps: BTreeMap<String, Name>,
    pub env: Variables,
    pub isolate: bool,
    /// Its worktrees work on the machine's own databases, and get no copies.
    pub shares_data: bool,
    /// The role of each number that the repository serves without berth.
    pub usual: BTreeMap<Port, Name>,
    /// The table has the key `usual`, even if it is empty, so the repository has been scanned.
    pub has_usual: bool,
    /// The ignored files that a new worktree gets, in the syntax of `.gitignore`.
    pub copy: Option<Vec<String>>,
    pub note: Option<String>,
}

impl Project {
    /// The number that the repository uses for a role.
    pub fn usual_port(&self, role: &Name) -> Option<Port> {
        self.usual.iter().find(|(_, usual)| *usual == role).map(|(number, _)| *number)
    }
}

/// Why a port is never allocated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Forbidden<'a> {
    Reserved,
    Lint,
    Browsers,
    Shared(&'a Name),
    Declared(&'a Name),
}

impl fmt::Display for Forbidden<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reserved => f.write_str("reserved by the policy"),
            Self::Lint => f.write_str("a well-known service's port, on the policy's lint list"),
            Self::Browsers => f.write_str("a port that browsers refuse"),
            Self::Shared(stack) => write!(f, "a port of the shared stack {stack}"),
            Self::Declared(project) => write!(f, "hardcoded in {project}"),
        }
    }
}

impl Policy {
    pub fn project(&self, name: &Name) -> Option<&Project> {
        self.projects.iter().find(|project| project.name == *name)
    }

    pub fn project_at(&self, repository: &Path) -> Option<&Project> {
        self.projects.iter().find(|project| project.root.as_deref() == Some(repository))
    }

    pub fn project_numbered(&self, number: u8) -> Option<&Project> {
        self.projects.iter().find(|project| project.number == Some(number))
    }

    /// The standard roles and the project's extras, by offset.
    pub fn roles_of<'a>(&'a self, project: Option<&'a Project>) -> Vec<(&'a Name, u8)> {
        let extras = project.into_iter().flat_map(|project| &project.extras);
        let mut roles: Vec<_> = self.roles.iter().chain(extras).map(|(n, r)| (n, *r)).collect();
        roles.sort_by_key(|(_, offset)| *offset);
        roles
    }

    pub fn has_role(&self, project: Option<&Project>, role: &Name) -> bool {
        self.roles.contains_key(role) || project.is_some_and(|it| it.extras.contains_key(role))
    }

    pub fn require_role(&self, project: Option<&Project>, role: &Name) -> Result<()> {
        if self.has_role(project, role) {
            return Ok(());
        }
        let known = list(self.roles_of(project).into_iter().map(|(name, _)| name));
        Err(Error::invalid(format!("unknown role `{role}`: the roles here are {known}"))
            .hint(format!("`berth claim --extra {role}` adds it to the project.")))
    }

    pub fn encode(&self, Decoded { p, w, r }: Decoded) -> Option<Port> {
        let number = i64::from(self.base) + 1000 * i64::from(p) + 100 * i64::from(w) + i64::from(r);
        Port::try_from(number).ok()
    }

    pub fn decode(&self, port: Port) -> Option<Decoded> {
        let offset = port.get().checked_sub(self.base)?;
        let [p, w, r] = [offset / 1000, offset / 100 % 10, offset % 100].map(u8::try_from);
        let decoded = Decoded { p: p.ok()?, w: w.ok()?, r: r.ok()? };
        (decoded.p <= self.project_max || self.project_numbered(decoded.p).is_some())
            .then_some(decoded)
    }

    /// The first port of a slot's hundred.
    pub fn block(&self, project: &Project, slot: u8) -> Option<u16> {
        self.encode(Decoded { p: project.number?, w: slot, r: 0 }).map(Port::get)
    }

    pub fn is_reserved(&self, port: Port) -> bool {
        self.reserved_ports.contains(&port)
            || self.reserved_ranges.iter().any(|range| range.contains(port))
    }

    pub fn in_pool(&self, port: Port) -> bool {
        self.dynamic.contains(port) || self.overflow.contains(port)
    }

    /// Why `port` may not be allocated to `project`, if it may not.
    pub fn forbids(&self, port: Port, project: Option<&Project>) -> Option<Forbidden<'_>> {
        let is_other = |other: &&Project| project.is_none_or(|own| own.name != other.name);
        if self.is_reserved(port) {
            Some(Forbidden::Reserved)
        } else if self.lint.contains(&port) {
            Some(Forbidden::Lint)
        } else if BROWSERS_REFUSE.contains(&port.get()) {
            Some(Forbidden::Browsers)
        } else if let Some((stack, _)) = self.shared_service(port) {
            Some(Forbidden::Shared(stack))
        } else {
            self.declaring(port).find(is_other).map(|other| Forbidden::Declared(&other.name))
        }
    }

    pub fn declaring(&self, port: Port) -> impl Iterator<Item = &Project> {
        self.projects.iter().filter(move |project| project.declared.contains(&port))
    }

    /// The stack and service that `port` is shared for.
    pub fn shared_service(&self, port: Port) -> Option<(&Name, &Name)> {
        self.shared.iter().find_map(|(stack, shared)| {
            shared.ports.iter().find(|(_, it)| **it == port).map(|(service, _)| (stack, service))
        })
    }

    pub fn is_throwaway(&self, root: &Path) -> bool {
        self.throwaway_globs.is_match(root)
    }
}
