//! Checkouts and their ports, as text.

use berth_disk::paths::Paths;
use berth_proto::ops::Pruned;
use berth_proto::records::{Worktree, WorktreeStatus};

use super::ports::slot_name;
use super::style::{BOLD, DIM, GOOD, PLAIN, WARN, paint};
use super::table::{Table, cell, optional, plain};

pub fn table(worktrees: &[Worktree], paths: &Paths) -> String {
    if worktrees.is_empty() {
        return "No checkout has ports yet. Each gets them at its first `berth run`.\n".into();
    }
    let mut table = Table::with_header(&["PROJECT", "NUMBER", "WEB", "STATUS", "BRANCH", "PATH"]);
    for Worktree { checkout, status, branch, .. } in worktrees {
        table.row([
            cell(BOLD, &checkout.project),
            optional(checkout.slot),
            optional(checkout.port("web")),
            match status {
                WorktreeStatus::Active | WorktreeStatus::Overflow => cell(GOOD, "active"),
                WorktreeStatus::Tombstone => cell(WARN, "removed"),
                WorktreeStatus::Missing => cell(WARN, "missing"),
                WorktreeStatus::Gone => cell(DIM, "gone"),
            },
            optional(branch.as_ref()).name(),
            plain(paths.abbreviate(&checkout.worktree)).name(),
        ]);
    }
    if worktrees.iter().any(|it| it.status == WorktreeStatus::Tombstone) {
        table.text("\nA removed worktree keeps its ports until a human runs `berth tidy`.".into());
    }
    table.render()
}

/// Names a worktree, as in `shop worktree 2 (~/code/shop-fix)`.
pub fn title(Worktree { checkout, .. }: &Worktree, paths: &Paths) -> String {
    let path = paths.abbreviate(&checkout.worktree);
    paint(PLAIN, format!("{} {} ({path})", checkout.project, slot_name(checkout.slot)))
}

pub fn pruned(reply: &Pruned, paths: &Paths) -> String {
    let pruned =
        reply.pruned.iter().map(|it| format!("Freed the ports of {}.\n", title(it, paths)));
    let kept = reply
        .kept
        .iter()
        .map(|it| format!("Kept {}: something still listens on its ports.\n", title(it, paths)));
    match pruned.chain(kept).collect::<String>() {
        text if text.is_empty() => "No removed worktree has ports to free.\n".into(),
        text => text,
    }
}
