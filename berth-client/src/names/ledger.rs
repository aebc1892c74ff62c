//! berth's memory of the aliases that it made. portless keeps no owner for an alias.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use berth_disk::files::{read_if_present, replace};
use berth_disk::paths::{Paths, private_file};
use berth_proto::Result;
use berth_proto::error::Cannot;

use super::Made;

pub struct Ledger {
    file: PathBuf,
    /// The state directory of the portless in use.
    key: String,
    by_portless: BTreeMap<String, Made>,
    /// Without this lock, two syncs at once would forget each other's aliases.
    _lock: File,
}

impl Ledger {
    pub fn open(paths: &Paths, portless: &Path) -> Result<Self> {
        let file = paths.state.join("names.json");
        let action = format!("read {}", paths.abbreviate(&file));
        let lock = private_file().write(true).open(file.with_extension("lock")).cannot(&action)?;
        lock.lock().cannot(&action)?;
        let json = read_if_present(&file).cannot(&action)?.unwrap_or_else(|| "{}".into());
        let by_portless = serde_json::from_slice(&json).cannot(&action).map_err(|error| {
            error.hint("Delete it, and berth leaves every existing alias alone.")
        })?;
        Ok(Self { file, key: portless.to_string_lossy().into(), by_portless, _lock: lock })
    }

    pub fn made(&self) -> Made {
        self.by_portless.get(&self.key).cloned().unwrap_or_default()
    }

    pub fn save(&mut self, made: &Made) -> Result<()> {
        if self.made() == *made {
            return Ok(());
        }
        self.by_portless.insert(self.key.clone(), made.clone());
        let json = serde_json::to_vec_pretty(&self.by_portless).cannot("write JSON")?;
        replace(&self.file, &json, 0o600).cannot(format_args!("write {}", self.file.display()))
    }
}
