//! The `package.json` files around a command.

use std::path::{Path, PathBuf};

use berth_disk::git::GitCheckout;

use crate::repo::syntax::{Node, json, read_text};
use crate::repo::walk;

const MANIFEST: &str = "package.json";

pub struct Package {
    pub directory: PathBuf,
    manifest: Node,
}

impl Package {
    /// Returns none also for a manifest that does not parse, since its package manager will say
    /// why.
    pub fn at(directory: &Path) -> Option<Self> {
        let manifest = json::parse(&read_text(&directory.join(MANIFEST)).ok()?).ok()?;
        Some(Self { directory: directory.into(), manifest })
    }

    /// Returns the package whose scripts a package manager runs in `directory`.
    pub fn around(directory: &Path) -> Option<Self> {
        Self::at(directory.ancestors().find(|it| it.join(MANIFEST).exists())?)
    }

    /// Returns the one member of the workspace around `directory` that a path or a name selects.
    pub fn selected(selector: &str, directory: &Path) -> Option<Self> {
        let by_path = || Self::at(&directory.join(selector.trim_matches(['{', '}'])));
        // No package's name begins like this, so the checkout need not be searched.
        if selector.starts_with(['.', '/', '{']) {
            return by_path();
        }
        let root = GitCheckout::around(directory).map_or_else(|| directory.into(), |git| git.root);
        let files = walk::files(&root, &mut Vec::new());
        let manifests = files.iter().filter(|file| file.ends_with(MANIFEST));
        let named = manifests.filter_map(|file| Self::at(file.parent()?)).filter(|package| {
            let name = package.manifest.text_at("name").unwrap_or_default();
            name == selector || name.rsplit('/').next() == Some(selector)
        });
        let best = named.min_by_key(|package| package.manifest.text_at("name") != Some(selector));
        best.or_else(by_path)
    }

    pub fn script(&self, name: &str) -> Option<&str> {
        self.manifest.get("scripts")?.get(name)?.text()
    }

    /// Returns the package manager that this package or its workspace names or has a lockfile of.
    pub fn manager(&self) -> &'static str {
        const LOCKFILES: [(&str, &str); 5] = [
            ("pnpm", "pnpm-lock.yaml"),
            ("yarn", "yarn.lock"),
            ("bun", "bun.lock"),
            ("bun", "bun.lockb"),
            ("npm", "package-lock.json"),
        ];
        let found = self.directory.ancestors().find_map(|directory| {
            let package = Self::at(directory);
            let named = package.as_ref().and_then(|it| it.manifest.text_at("packageManager"));
            let by_name = LOCKFILES.iter().find(|it| named.is_some_and(|n| n.starts_with(it.0)));
            by_name.or_else(|| LOCKFILES.iter().find(|(_, file)| directory.join(file).exists()))
        });
        found.map_or("npm", |(manager, _)| manager)
    }
}
