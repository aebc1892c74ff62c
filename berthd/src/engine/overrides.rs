//! Clearing away the Compose overrides of checkouts that are gone.
//!
//! The client writes each override to `compose/` in the state directory, beside a JSON record of
//! the files that it is laid over. It writes them again whenever they are needed.

use std::fs;
use std::path::{Path, PathBuf};

use berth_disk::files::read_limited;
use berth_disk::paths::Paths;
use serde::Deserialize;

use crate::observe::looks::Looks;

#[derive(Deserialize)]
struct Record {
    files: Vec<PathBuf>,
}

pub(super) fn sweep(paths: &Paths) {
    let entries = fs::read_dir(paths.state.join("compose")).into_iter().flatten().flatten();
    let records = entries.map(|entry| entry.path());
    for record in records.filter(|it| it.extension().is_some_and(|it| it == "json")) {
        if is_abandoned(&record) == Some(true) {
            // The record goes last, so that a failure leaves something to try again by.
            let _ = fs::remove_file(record.with_extension("yaml"));
            let _ = fs::remove_file(record);
        }
    }
}

/// Goes by the project's directory, because the file itself may only be missing from one branch.
fn is_abandoned(record: &Path) -> Option<bool> {
    let record: Record = serde_json::from_slice(&read_limited(record).ok()?).ok()?;
    Some(Looks::default().is_missing(record.files.first()?.parent()?))
}
