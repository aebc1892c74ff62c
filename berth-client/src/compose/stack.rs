//! One Compose project of a checkout, and its name there.

use std::path::{Path, PathBuf};

use berth_proto::Name;
use berth_proto::files::is_same;
use berth_proto::git::GitCheckout;
use berth_proto::records::{CheckoutPorts, Variables};

use super::naming;
use crate::compose::model::discovery::{Invocation, Named};
use crate::compose::model::project::Project;
use crate::repo::findings::Problem;
use crate::repo::walk::name_of;

/// What the names of a checkout's Compose projects are made from.
pub struct Checkout {
    pub root: PathBuf,
    project: Name,
    /// git's id for a linked worktree. None in the checkout whose projects keep their names.
    worktree_id: Option<String>,
}

impl Checkout {
    pub fn new(directory: &Path, ports: &CheckoutPorts) -> Self {
        let git = GitCheckout::around(directory);
        let linked = git.as_ref().filter(|git| git.is_linked() && ports.slot != Some(0));
        Self {
            worktree_id: linked.map(GitCheckout::name),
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
        }
    }

    pub fn keeps_names(&self) -> bool {
        self.worktree_id.is_none()
    }

    /// The name of `project` in this checkout. The main checkout keeps the name that Compose gives
    /// it, and so keeps its volumes.
    pub fn name_of(&self, project: &Project) -> String {
        let Some(id) = &self.worktree_id else {
            let name = Some(own_name(project)).filter(|name| !name.is_empty());
            return name.unwrap_or_else(|| naming::normalise(self.project.as_str()));
        };
        let directory = name_of(&project.directory);
        let default =
            if project.directory == self.root { self.project.as_str() } else { &directory };
        naming::for_worktree(project.name.as_deref().unwrap_or(default), &self.project, id)
    }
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
        checkout: &Checkout,
        directory: &Path,
        named: &Named,
        environment: Variables,
    ) -> Result<Self, Problem> {
        let invocation = Invocation::at(directory, &checkout.root, named, environment)?;
        let project = Project::load(&invocation);
        Ok(Self { name: checkout.name_of(&project), invocation, project })
    }
}
