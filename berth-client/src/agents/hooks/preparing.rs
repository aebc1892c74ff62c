//! Preparing a worktree from a hook, which cannot wait long for it.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use berth_proto::Result;
use berth_proto::error::Cannot;

use crate::worktree::{self, Prepared};

/// Starts to prepare the worktree around `directory`, if it needs that. The work is done in a
/// process of its own, which goes on to the end after the hook has returned.
pub fn start(directory: &Path) -> Result<Option<Child>> {
    if worktree::unprepared(directory).is_none() {
        return Ok(None);
    }
    let mut berth = Command::new(std::env::current_exe().cannot("find berth")?);
    berth.args(["env", "--only-prepare", "--json"]).current_dir(directory);
    berth.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    berth.spawn().map(Some).cannot("start berth")
}

/// Like [`start`], and waits for the result.
pub async fn prepare(directory: &Path) -> Result<Prepared> {
    let Some(berth) = start(directory)? else { return Ok(Prepared::default()) };
    let done = tokio::task::spawn_blocking(|| berth.wait_with_output()).await.cannot("wait")?;
    Ok(serde_json::from_slice(&done.cannot("wait for berth")?.stdout).unwrap_or_default())
}
