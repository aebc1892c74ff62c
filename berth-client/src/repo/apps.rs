//! How each of a project's apps is started.

use std::collections::BTreeMap;
use std::path::Path;

use berth_proto::Name;

use super::packages::Package;

/// The scripts that start an app, best first.
pub const SCRIPTS: [&str; 5] = ["dev", "start:dev", "develop", "serve", "start"];
/// A file, and the command that an app which has it is usually started with.
const CONVENTIONS: [(&str, &str); 4] = [
    ("manage.py", "python3 manage.py runserver"),
    ("bin/rails", "bin/rails server"),
    ("Cargo.toml", "cargo run"),
    ("go.mod", "go run ."),
];

pub struct App {
    /// Relative to the checkout.
    pub directory: String,
    pub role: Name,
    /// None if its files do not say.
    pub command: Option<Vec<&'static str>>,
}

impl App {
    pub fn at(root: &Path, directory: &str, role: Name) -> Self {
        Self { directory: directory.into(), role, command: command(&root.join(directory)) }
    }

    /// One for each entry of a project's `apps`.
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
        let (_, command) = CONVENTIONS.iter().find(|(file, _)| directory.join(file).exists())?;
        Some(command.split(' ').collect())
    })
}
