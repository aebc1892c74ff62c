//! Preparing a worktree from a hook, which cannot wait long for it.

use std::path::Path;
use std::process::{Command, Stdio};

use berth_proto::Result;
use berth_proto::error::Cannot;

use crate::worktree::{self, Prepared};

/// Prepares the worktree around `directory` in a process of its own, which goes on to the end if
/// the hook gives up at its deadline.
pub async fn prepare(directory: &Path) -> Result<Prepared> {
    if worktree::unprepared(directory).is_none() {
        return Ok(Prepared::default());
    }
    let mut berth = Command::new(std::env::current_exe().cannot("find berth")?);
    berth.args(["env", "--only-prepare", "--json"]).current_dir(directory);
    berth.stdin(Stdio::null()).stderr(Stdio::null());
    let done =
        tokio::task::spawn_blocking(move || berth.output()).await.cannot("wait for berth")?;
    Ok(serde_json::from_slice(&done.cannot("start berth")?.stdout).unwrap_or_default())
}
