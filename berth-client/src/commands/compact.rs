use berth_disk::paths::Paths;
use berth_proto::ops::{Compact, Compacted};
use berth_proto::text::count;

use super::OneRequest;

/// Drop old records now, and shrink berth's files
///
/// The daemon also does this unaided.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth compact")]
pub struct Args {}

impl OneRequest for Args {
    type Request = Compact;

    fn request(&self) -> Compact {
        Compact {}
    }

    fn render(&self, done: &Compacted, _: &Paths) -> String {
        let [before, after] = [done.bytes_before, done.bytes_after].map(|it| it.div_ceil(1024));
        let was = if after < before { format!(", down from {before}") } else { String::new() };
        format!(
            "Dropped {} and {}, and freed {}.\nThe store takes {after} KiB{was}.\n",
            count(done.dropped_leases, "old claim"),
            count(done.dropped_sessions, "ended session"),
            count(done.returned_ports, "port"),
        )
    }
}
