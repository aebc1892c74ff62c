//! The names that a worktree's stacks had before berth, and keep because they have data.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use berth_disk::files::{read_limited, replace_unsynced};
use berth_disk::git::GitCheckout;
use berth_proto::Result;
use berth_proto::ops::{StackNames, Stacks};

use crate::context::Context;

/// It is in git's directory for the worktree, so the names survive a move.
const FILE: &str = "berth-stacks";
/// A worktree that is younger than this is taken to have no stack yet, if no engine can say.
const NEW_FOR: Duration = Duration::from_secs(600);

/// From the name that berth would give a stack to the one that it has.
pub type Names = BTreeMap<String, String>;

/// None until it has been decided.
pub fn read(git: &GitCheckout) -> Option<Names> {
    serde_json::from_slice(&read_limited(&git.git_dir.join(FILE)).ok()?).ok()
}

/// Decides, once, which of `candidates` are kept. Each is a name that the main checkout does not
/// use.
pub async fn decide(cx: &Context, git: &GitCheckout, mut candidates: Names) -> Result<Names> {
    if !candidates.is_empty() {
        let stacks = cx.daemon.call(&Stacks {}).await?;
        let is_new = age(&git.git_dir.join("commondir")).is_some_and(|age| age < NEW_FOR);
        candidates.retain(|usual, own| is_kept(usual, own, &stacks, is_new));
    }
    // In a sandbox this fails, and the same decision is made again next time.
    let json = serde_json::json!(candidates).to_string();
    let _ = replace_unsynced(&git.git_dir.join(FILE), json.as_bytes());
    Ok(candidates)
}

/// While the engine is off, a stack may have data, and would seem to lose it with its name.
fn is_kept(usual: &String, own: &String, stacks: &StackNames, is_new: bool) -> bool {
    let may_have_data = if stacks.is_known { stacks.stocked.contains(own) } else { !is_new };
    may_have_data && !stacks.recorded.contains(usual) && !stacks.mains.contains(own)
}

fn age(file: &Path) -> Option<Duration> {
    file.metadata().ok()?.modified().ok()?.elapsed().ok()
}
