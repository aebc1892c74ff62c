use berth_disk::paths::Paths;
use berth_proto::ops::{Init, Initialised};
use berth_proto::{Port, RawPath};

use super::OneRequest;
use crate::term::render::style::{COMMAND, PLAIN, paint};

/// Write the policy, which is berth's configuration file
///
/// This is optional: the first `project add` writes it too.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth init --base 20000")]
pub struct Args {
    /// The lowest port that berth gives to projects [default: 10000]
    #[arg(long, value_name = "N")]
    base: Option<Port>,

    /// Replace an existing policy, keeping a backup (human-only)
    #[arg(long)]
    force: bool,
}

impl OneRequest for Args {
    type Request = Init;

    fn request(&self) -> Init {
        let policy = Paths::from_env().ok().map(|paths| RawPath(paths.policy));
        Init { base: self.base, policy, force: self.force }
    }

    fn render(&self, reply: &Initialised, paths: &Paths) -> String {
        let shown = |path: &str| paint(PLAIN, paths.abbreviate(path));
        let backup = reply.backup.as_ref().map(|path| format!(" The old one is {}.", shown(path)));
        format!(
            "Wrote {}.{}\nNext, in a repository: {}\n",
            shown(&reply.path),
            backup.unwrap_or_default(),
            paint(COMMAND, "berth project add"),
        )
    }
}
