use berth_proto::ops::{Compact, Compacted};
use berth_proto::paths::Paths;
use berth_proto::text::count;

use super::OneRequest;

/// Do the housekeeping now, and shrink the store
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
        format!(
            "Dropped {} and {}, and returned {} to the pools.\nThe store went from {} to {} KiB.\n",
            count(done.dropped_leases, "old lease"),
            count(done.dropped_sessions, "ended session"),
            count(done.returned_ports, "port"),
            done.bytes_before.div_ceil(1024),
            done.bytes_after.div_ceil(1024),
        )
    }
}
