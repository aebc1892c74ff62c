//! How each of a project's apps is started.

use std::collections::BTreeMap;
use std::path::Path;

pub use berth_programs::START_SCRIPTS as SCRIPTS;
use berth_programs::Tool;
use berth_proto::Name;

use super::packages::Package;

pub struct App {
    /// The path is relative to the checkout.
    pub directory: String,
    pub role: Name,
    /// There is none if the app's files do not say how it is started.
    pub command: Option<Vec<&'static str>>,
}

impl App {
    pub fn at(root: &Path, directory: &str, role: Name) -> Self {
        Self { directory: directory.into(), role, command: command(&root.join(directory)) }
    }

    /// Returns an app for each entry of a project's `apps`.
    pub fn all(root: &Path, apps: &BTreeMap<String, Name>) -> Vec<Self> {
        apps.iter().map(|(directory, role)| Self::at(root, directory, role.clone())).collect()
    }
}

fn command(directory: &Path) -> Option<Vec<&'static str>> {
    let by_script = Package::at(directory).and_then(|package| {
        let script = SCRIPTS.into_iter().find(|name| package.script(name).is_some())?;
        Some(vec![package.manager(), "run", script])
    });
    by_script.or_else(|| {
        let is_marked = |tool: &&Tool| tool.marks.iter().any(|file| directory.join(file).exists());
        // A repository's documentation is not its app, if it has anything else.
        let is_docs = |tool: &&Tool| tool.server().is_some_and(|it| it.role == "docs");
        let tool = berth_programs::all().filter(is_marked).min_by_key(is_docs)?;
        Some(tool.start?.split(' ').collect())
    })
}
