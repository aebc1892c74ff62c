//! Overrides in the state directory, each beside a record of the variables that it replaced.
//!
//! A shell keeps `COMPOSE_FILE` and `COMPOSE_PROJECT_NAME` when it moves to another checkout.
//! The record is how berth tells its own values from the user's, and gets the user's back.

use std::fs;
use std::path::{Path, PathBuf};

use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::files::{read_limited, replace};
use berth_proto::paths::Paths;
use berth_proto::records::Variables;
use serde::{Deserialize, Serialize};

use super::naming::{self, digest};
use super::{FILE, PROJECT_NAME, VARIABLES};

const SUFFIX: &str = ".berth.yaml";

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
    fn directory(&self) -> PathBuf {
        self.0.state.join("compose")
    }

    pub fn holds(&self, file: &Path) -> bool {
        file.starts_with(self.directory())
    }

    /// Writes the override unless it is there already, and returns its path.
    pub fn save(&self, record: &OverrideRecord, text: &str) -> Result<PathBuf> {
        let json = serde_json::to_string(record).cannot("write JSON")?;
        let name = format!("{}.{}{SUFFIX}", record.project_name, digest(&json, 6));
        let file = self.directory().join(name);
        self.0.create_state_dir().cannot(format_args!("create {}", self.0.state.display()))?;
        for (path, contents) in [(&file.with_extension("json"), json.as_str()), (&file, text)] {
            if !read_limited(path).is_ok_and(|old| old == contents.as_bytes()) {
                replace(path, contents.as_bytes(), 0o600)
                    .cannot(format_args!("write {}", path.display()))?;
            }
        }
        Ok(file)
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

    /// The record of an override that gave a worktree the project name `name`.
    fn find(&self, name: &str) -> Option<OverrideRecord> {
        let files = fs::read_dir(self.directory()).ok()?.flatten().map(|entry| entry.path());
        let is_named =
            |file: &PathBuf| is_override(file) && file.file_prefix() == Some(name.as_ref());
        // Only a worktree's name is berth's to undo. The main checkout's name is the one that the
        // user would have anyway.
        let file = files.filter(is_named).min().filter(|_| naming::is_for_worktree(name))?;
        read(&file)
    }
}

pub fn is_override(file: &Path) -> bool {
    file.as_os_str().as_encoded_bytes().ends_with(SUFFIX.as_bytes())
        && file.parent().is_some_and(|directory| directory.ends_with("compose"))
}

fn read(file: &Path) -> Option<OverrideRecord> {
    serde_json::from_slice(&read_limited(&file.with_extension("json")).ok()?).ok()
}
