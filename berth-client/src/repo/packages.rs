//! The `package.json` files around a command.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use berth_proto::git::GitCheckout;

use crate::repo::findings::Place;
use crate::repo::syntax::{Node, json, read_text, yaml};
use crate::repo::walk;

const MANIFEST: &str = "package.json";
const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";

pub struct Package {
    pub directory: PathBuf,
    manifest: Node,
}

impl Package {
    /// Returns none also for a manifest that does not parse, since its package manager will say why.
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

    /// Returns the root package of the workspace that `directory` is in.
    pub fn workspace_around(directory: &Path) -> Option<Self> {
        directory.ancestors().filter_map(Self::at).find(|it| !it.member_patterns().is_empty())
    }

    fn member_patterns(&self) -> Vec<String> {
        let pnpm = read_text(&self.directory.join(PNPM_WORKSPACE)).ok();
        let pnpm = pnpm.and_then(|text| yaml::parse(&text).ok()?.into_iter().next());
        let list = pnpm.as_ref().or(self.manifest.get("workspaces"));
        let patterns = list.iter().flat_map(|it| it.get("packages").unwrap_or(it).items());
        patterns.filter_map(Node::text).map(Into::into).collect()
    }

    /// Returns the members of the workspace that this package is the root of.
    pub fn members(&self) -> Vec<Self> {
        let (excluded, included): (Vec<_>, Vec<_>) =
            self.member_patterns().into_iter().partition(|it| it.starts_with('!'));
        let expand =
            |pattern: &String| directories(&self.directory, pattern.trim_start_matches('!'));
        let excluded: Vec<PathBuf> = excluded.iter().flat_map(expand).collect();
        let included: BTreeSet<PathBuf> = included.iter().flat_map(expand).collect();
        let kept = included.iter().filter(|it| !excluded.contains(it) && **it != self.directory);
        kept.filter_map(|directory| Self::at(directory)).collect()
    }

    /// Whether a pattern for its name, or for its path from `directory`, selects it.
    pub fn is_selected_by(&self, selector: &str, directory: &Path) -> bool {
        let names = [self.name(), self.name().rsplit('/').next().unwrap_or_default()];
        names.iter().any(|name| matches_glob(selector, name))
            || selector.contains('/') && directories(directory, selector).contains(&self.directory)
    }

    pub fn name(&self) -> &str {
        self.manifest.text_at("name").unwrap_or_default()
    }

    /// Returns the file that `node .` starts here.
    pub fn main(&self) -> PathBuf {
        self.directory.join(self.manifest.text_at("main").unwrap_or("index.js"))
    }

    pub fn script_names(&self) -> impl Iterator<Item = &str> {
        self.manifest.entries_at("scripts").map(|(name, _)| name)
    }

    pub fn place_of(&self, script: &str) -> Option<Place> {
        let line = self.manifest.get("scripts")?.get(script)?.line;
        Some(Place { file: self.directory.join(MANIFEST), line })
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

/// Whether `name` matches a pattern that has at most one `*`.
pub fn matches_glob(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}

/// Returns the directories under `root` that a pattern such as `apps/*` names. A `**` stands for
/// up to three levels, so that starting a server never walks a whole repository.
fn directories(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let children = |parents: &[PathBuf], pattern: &str| -> Vec<PathBuf> {
        let entries = parents.iter().filter_map(|it| fs::read_dir(it).ok()).flatten().flatten();
        let matching = entries.filter(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            matches_glob(pattern, &name) && name != "node_modules" && !name.starts_with('.')
        });
        matching.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
    };
    pattern.split('/').fold(vec![root.into()], |found, part| match part {
        "" | "." => found,
        "**" => {
            let levels = std::iter::successors(Some(found), |level| Some(children(level, "*")));
            levels.take(4).flatten().collect()
        }
        _ => children(&found, part),
    })
}
