use berth_disk::paths::Paths;
use berth_proto::Name;
use berth_proto::ops::{Tidied, Tidy};

use super::OneRequest;
use crate::term::render::style::{PLAIN, WARN, paint};
use crate::term::render::{left_behind, ports, worktrees};

/// Clear up after removed worktrees and ended agents (human-only, unless --dry-run)
///
/// Frees their ports, deletes their copies of databases, and forgets deleted repositories. It
/// stops no process, and lists what needs a person's decision.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth tidy --dry-run")]
pub struct Args {
    /// Only this project
    #[arg(long, value_name = "NAME")]
    project: Option<Name>,

    /// Say what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
}

impl OneRequest for Args {
    type Request = Tidy;

    fn request(&self) -> Tidy {
        Tidy { project: self.project.clone(), dry_run: self.dry_run }
    }

    fn render(&self, tidied: &Tidied, paths: &Paths) -> String {
        let left = Vec::from_iter(&tidied.left_behind);
        let (release, prune) =
            if tidied.dry_run { ("Would release", "Would free") } else { ("Released", "Freed") };
        let mut text = String::new();
        for lease in &tidied.released {
            let owner = paint(PLAIN, &lease.owner);
            text += &format!("{release} {}, claimed by {owner}.\n", lease.port);
        }
        for worktree in &tidied.pruned {
            text += &format!("{prune} the ports of {}.\n", worktrees::title(worktree, paths));
        }
        for project in &tidied.forgotten {
            let forget = if tidied.dry_run { "Would forget" } else { "Forgot" };
            text += &format!("{forget} the project {project}, whose repository was deleted.\n");
        }
        if let Some(backup) = &tidied.backup {
            text += &format!(
                "The policy as it was is in {}.\n",
                paint(PLAIN, paths.abbreviate(backup))
            );
        }
        let delete = if tidied.dry_run { "Would delete" } else { "Deleted" };
        for copy in &tidied.copies {
            text += &format!("{delete} {}.\n", crate::term::render::data::title(copy, paths));
        }
        if text.is_empty() {
            text += "Nothing to tidy.\n";
        }
        if !tidied.undecided.is_empty() {
            text += &format!("\n{}\n", paint(WARN, "These need a decision:"));
        }
        for record in
            tidied.undecided.iter().filter(|it| left.iter().all(|left| left.port != it.port))
        {
            text += &format!("\n{}", ports::detail(record));
        }
        text + &left_behind::section(&left, &[], paths)
    }
}
