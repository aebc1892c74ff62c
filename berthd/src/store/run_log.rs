//! The commands that `berth run` started, one to a line.
//!
//! No command waits for the disk before it starts, so this file is never synced. It survives the
//! daemon's death, and a power cut ends the commands too.

use std::io::{self, Write};
use std::path::Path;

use berth_disk::files;
use berth_disk::paths::private_file;

use crate::domain::registry::Run;
use crate::domain::registry::table::Table;

pub fn read(path: &Path) -> Table<Run> {
    let text = files::read_limited(path).unwrap_or_default();
    text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

/// Appends what is new, or writes the file anew if something was removed.
pub fn write(path: &Path, before: &Table<Run>, after: &Table<Run>) -> io::Result<()> {
    let changed: Option<Vec<&Run>> = after.changes(before).into_iter().map(|(_, it)| it).collect();
    let mut lines = Vec::new();
    for run in changed.clone().unwrap_or_else(|| after.iter().collect()) {
        // The break comes first, to end any line that a full disk cut short.
        lines.push(b'\n');
        serde_json::to_writer(&mut lines, run)?;
    }
    match changed {
        Some(_) => private_file().append(true).open(path)?.write_all(&lines),
        None => files::replace_unsynced(path, &lines),
    }
}
