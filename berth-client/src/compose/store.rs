//! Overrides in the state directory, each beside a record of the variables that it replaced.
//!
//! A shell keeps `COMPOSE_FILE` and `COMPOSE_PROJECT_NAME` when it moves to another checkout.
//! The record is how berth tells its own values from the user's, and gets the user's back.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use berth_disk::files::{read_limited, replace};
use berth_disk::git::GitCheckout;
use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::records::Variables;
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use super::naming::{self, digest};
use crate::compose::model::discovery::{self, Invocation, Named};
use crate::compose::model::{FILE, PROJECT_NAME};
use crate::daemon::sandbox;
use crate::private::is_private_directory;
use crate::term::shell;

/// The variables that make Compose use the override.
pub const VARIABLES: [&str; 2] = [FILE, PROJECT_NAME];
const SUFFIX: &str = ".berth.yaml";
const HEADER: &str = "# Written by berth, which replaces it whenever it starts Compose.\n";

#[derive(Serialize, Deserialize)]
pub struct OverrideRecord {
    /// The files that the override is laid over.
    pub files: Vec<String>,
    pub project_name: String,
    /// Which of [`VARIABLES`] the user had set, and to what.
    pub replaced: Variables,
}

pub struct Store<'a>(pub &'a Paths);

impl Store<'_> {
    /// An agent's sandbox may leave only the temporary directory open to writing.
    fn directory(&self) -> PathBuf {
        match sandbox::is_walled_off(&self.0.state) {
            true => std::env::temp_dir().join(format!("berth-{}-compose/compose", geteuid())),
            false => self.0.state.join("compose"),
        }
    }

    /// Whoever can write to the directory chooses what Compose runs, so it must be private.
    fn create_directory(&self) -> io::Result<()> {
        let directory = self.directory();
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        let is_private = is_private_directory(directory.parent().unwrap_or(&directory))?;
        match directory.starts_with(&self.0.state) || is_private {
            true => Ok(()),
            false => Err(io::Error::other("the directory around it is not private")),
        }
    }

    pub fn holds(&self, file: &Path) -> bool {
        file.starts_with(self.directory())
    }

    /// Writes the override unless it is there already, and returns its path.
    pub fn save(&self, record: &OverrideRecord, text: &str) -> Result<PathBuf> {
        let json = serde_json::to_string(record).cannot("write JSON")?;
        let text = format!("{HEADER}{text}");
        let name = format!("{}.{}{SUFFIX}", record.project_name, digest(&json, 6));
        let file = self.directory().join(name);
        self.create_directory().cannot(format_args!("create {}", self.directory().display()))?;
        for (path, contents) in [(&file.with_extension("json"), &json), (&file, &text)] {
            if !read_limited(path).is_ok_and(|old| old == contents.as_bytes()) {
                replace(path, contents.as_bytes(), 0o600)
                    .cannot(format_args!("write {}", path.display()))?;
            }
        }
        Ok(file)
    }

    /// This process's environment without what berth exported, whether for this checkout or
    /// another.
    pub fn users_environment(&self, directory: &Path) -> Variables {
        let all = std::env::vars_os();
        let text = all.filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let mut environment: Variables = text.collect();
        let exports = shell::inherited_exports();
        environment.retain(|name, _| VARIABLES.contains(&name.as_str()) || !exports.contains(name));
        // The separator in `COMPOSE_FILE` may be set in `.env`, so that file is read first.
        let root = GitCheckout::around(directory).map_or(directory.into(), |git| git.root);
        let as_is = Invocation::at(directory, &root, &Named::default(), environment.clone());
        let as_is = as_is.map(|invocation| invocation.variables).unwrap_or_default();
        self.undo(&mut environment, discovery::separator(&as_is));
        environment
    }

    /// Puts back in `environment` what the user had before an override was applied.
    pub fn undo(&self, environment: &mut Variables, separator: &str) {
        let listed = environment.get(FILE).cloned().unwrap_or_default();
        let (ours, theirs): (Vec<&str>, Vec<&str>) =
            listed.split(separator).partition(|file| is_override(Path::new(file)));
        let record = match ours.last() {
            Some(file) => read(Path::new(file)),
            None => environment.get(PROJECT_NAME).and_then(|name| self.find(name)),
        };
        let mut restore = |name: &str, value: Option<String>| match value {
            Some(value) => environment.insert(name.into(), value),
            None => environment.remove(name),
        };
        match &record {
            _ if ours.is_empty() => {}
            // The user has since added files to berth's list, or taken some away.
            Some(record) if record.files != theirs => {
                drop(restore(FILE, Some(theirs.join(separator))))
            }
            Some(record) => drop(restore(FILE, record.replaced.get(FILE).cloned())),
            None => VARIABLES.into_iter().for_each(|name| drop(restore(name, None))),
        }
        if let Some(OverrideRecord { project_name, replaced, .. }) = record
            && environment.get(PROJECT_NAME) == Some(&project_name)
        {
            environment.remove(PROJECT_NAME);
            environment.extend(replaced.into_iter().filter(|(name, _)| name == PROJECT_NAME));
        }
    }

    fn overrides(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(self.directory()).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|file| is_override(file))
    }

    /// The record of an override that gave a worktree the project name `name`.
    fn find(&self, name: &str) -> Option<OverrideRecord> {
        // Only a worktree's name is berth's to undo. The main checkout's name is the one that the
        // user would have anyway.
        let named = self.overrides().filter(|file| file.file_prefix() == Some(name.as_ref()));
        read(&named.min().filter(|_| naming::is_for_worktree(name))?)
    }

    /// An override that was written for `files`, and its project's name. If there are several, it
    /// is the one for `likely_name`.
    pub fn earlier(&self, files: &[PathBuf], likely_name: &str) -> Option<(PathBuf, String)> {
        let fitting = self.overrides().filter_map(|file| {
            let record = read(&file).filter(|it| it.files.iter().map(Path::new).eq(files))?;
            Some((file, record.project_name))
        });
        let mut fitting: Vec<_> = fitting.collect();
        if fitting.len() > 1 {
            fitting.retain(|(_, name)| name == likely_name);
        }
        fitting.pop()
    }
}

pub fn is_override(file: &Path) -> bool {
    file.as_os_str().as_encoded_bytes().ends_with(SUFFIX.as_bytes())
        && file.parent().is_some_and(|directory| directory.ends_with("compose"))
}

fn read(file: &Path) -> Option<OverrideRecord> {
    serde_json::from_slice(&read_limited(&file.with_extension("json")).ok()?).ok()
}
