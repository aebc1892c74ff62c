//! One Compose project of a checkout, and its name there.

use std::path::{Path, PathBuf};

use berth_disk::files::is_same;
use berth_disk::git::GitCheckout;
use berth_proto::records::{CheckoutPorts, Variables};
use berth_proto::{Name, Result};
use indexmap::IndexSet;

use super::{kept, naming};
use crate::compose::model::discovery::{DEFAULT_NAMES, Invocation, Named, OVERRIDE_NAMES};
use crate::compose::model::project::Project;
use crate::compose::model::survey::everyday_directories;
use crate::context::Context;
use crate::repo::findings::Problem;
use crate::repo::walk::{self, name_of};

/// A project is looked for in this many directories, where a command must stay quick.
const NEAREST_DIRECTORIES: usize = 100;

/// What the names of a checkout's Compose projects are made from.
pub struct NameParts {
    pub root: PathBuf,
    project: Name,
    /// git's id for a linked worktree. None in the checkout whose projects keep their names.
    worktree_id: Option<String>,
    /// None until it has been decided which names the worktree keeps.
    kept: Option<kept::Names>,
}

impl NameParts {
    pub fn new(directory: &Path, ports: &CheckoutPorts) -> Self {
        let git = GitCheckout::around(directory);
        let linked = git.as_ref().filter(|git| git.is_linked() && ports.slot != Some(0));
        Self {
            worktree_id: linked.map(GitCheckout::name),
            kept: linked.and_then(kept::read),
            root: git.map_or_else(|| ports.worktree.clone().into(), |git| git.root),
            project: ports.project.clone(),
        }
    }

    /// A checkout, as far as it can be known without the daemon. A worktree's projects get their
    /// usual names unless the repository was registered under another name than its directory's.
    pub fn presumed(git: &GitCheckout) -> Self {
        Self {
            root: git.root.clone(),
            project: Name::nearest(&name_of(&git.repository_root()), "project"),
            worktree_id: git.is_linked().then(|| git.name()),
            kept: kept::read(git),
        }
    }

    /// Like [`Checkout::new`] for the context's checkout, with the names that it keeps decided.
    pub async fn of(cx: &Context, ports: &CheckoutPorts) -> Result<Self> {
        let mut checkout = Self::new(cx.directory()?, ports);
        let is_undecided = checkout.kept.is_none() && !checkout.keeps_names();
        if let Some(git) = is_undecided.then(|| GitCheckout::at(&checkout.root)).flatten() {
            let own = directories(&git.root).into_iter().filter_map(|directory| {
                let stack =
                    Stack::load(&checkout, &directory, &Named::default(), Variables::new()).ok()?;
                let own = own_name(&stack.project);
                // Every checkout has a directory of that name, but only one has this root.
                let is_shared = match stack.name_in_main(&git, &directory) {
                    Some(mains) => mains == own,
                    None => directory != git.root,
                };
                (!is_shared && !own.is_empty()).then_some((stack.name, own))
            });
            let candidates = own.collect();
            checkout.kept = Some(kept::decide(cx, &git, candidates).await?);
        }
        Ok(checkout)
    }

    pub fn keeps_names(&self) -> bool {
        self.worktree_id.is_none()
    }

    /// The name of `project` in this checkout. The main checkout keeps the name that Compose gives
    /// it, and so keeps its volumes.
    pub fn name_of(&self, project: &Project) -> String {
        if self.keeps_names() {
            let name = Some(own_name(project)).filter(|name| !name.is_empty());
            return name.unwrap_or_else(|| naming::normalise(self.project.as_str()));
        }
        let directory = name_of(&project.directory);
        let default =
            if project.directory == self.root { self.project.as_str() } else { &directory };
        let usual = self.name_for(project.name.as_deref().unwrap_or(default));
        self.kept.as_ref().and_then(|kept| kept.get(&usual)).cloned().unwrap_or(usual)
    }

    /// The name that berth gives here to what the main checkout calls `base`.
    pub fn name_for(&self, base: &str) -> String {
        match &self.worktree_id {
            Some(id) => naming::for_worktree(base, &self.project, id),
            None => base.into(),
        }
    }
}

/// The repository's main checkout, unless it is bare.
pub fn main_of(git: &GitCheckout) -> Option<GitCheckout> {
    GitCheckout::at(&git.repository_root()).filter(|it| !it.is_bare())
}

/// The directories in which a bare `docker compose up` starts a project of the checkout's own.
pub fn directories(root: &Path) -> IndexSet<PathBuf> {
    everyday_directories(root, &walk::files(root, &mut Vec::new()))
}

/// Those of [`directories`] that can be found quickly.
pub fn nearby(root: &Path) -> IndexSet<PathBuf> {
    everyday_directories(root, &walk::files_near(root, root, NEAREST_DIRECTORIES, &mut Vec::new()))
}

/// The files that decide what a bare `docker compose` does in `directory`, or would if they
/// existed.
pub fn sources(directory: &Path) -> Vec<PathBuf> {
    let loaded = plain(directory).map(|project| project.files);
    let overrides = OVERRIDE_NAMES.into_iter().filter(|_| loaded.is_some());
    let possible = DEFAULT_NAMES.into_iter().chain(overrides).chain([".env"]);
    let mut files = Vec::from_iter(possible.map(|name| directory.join(name)));
    files.extend(loaded.into_iter().flatten());
    files
}

/// The project that a bare `docker compose` loads in `directory`, and not in one above it.
pub fn plain(directory: &Path) -> Option<Project> {
    let invocation = Invocation::plain(directory).ok()?;
    (!invocation.files.is_empty()).then(|| Project::load(&invocation))
}

/// The name that Compose itself gives `project`.
pub fn own_name(project: &Project) -> String {
    // Compose goes by the path that the shell took, which may end in a symlink of another name.
    let shells = PathBuf::from(std::env::var_os("PWD").unwrap_or_default());
    let as_reached = shells.ancestors().find(|it| is_same(it, &project.directory));
    let directory = name_of(as_reached.unwrap_or(&project.directory));
    naming::normalise(project.name.as_deref().unwrap_or(&directory))
}

/// A Compose project as the repository and the user have it, without berth's override.
pub struct Stack {
    pub invocation: Invocation,
    pub project: Project,
    /// Its name in this checkout.
    pub name: String,
}

impl Stack {
    /// Loads what Compose would, if it were started in `directory` with the flags `named`.
    pub fn load(
        checkout: &NameParts,
        directory: &Path,
        named: &Named,
        environment: Variables,
    ) -> Result<Self, Problem> {
        let invocation = Invocation::at(directory, &checkout.root, named, environment)?;
        let project = Project::load(&invocation);
        Ok(Self { name: checkout.name_of(&project), invocation, project })
    }

    /// The name that the main checkout has for this stack, which starts in the worktree's
    /// `directory`.
    pub fn name_in_main(&self, git: &GitCheckout, directory: &Path) -> Option<String> {
        let inside = directory.strip_prefix(&git.root).ok()?;
        let mains = main_of(git)
            .and_then(|main| plain(&PathBuf::from_iter(main.root.iter().chain(inside))));
        mains
            .map(|it| own_name(&it))
            .or_else(|| self.project.name.as_deref().map(naming::normalise))
    }
}
