//! Finding the ports that a repository hardcodes.

use std::path::Path;

use berth_proto::ops::Proposal;

/// What `project add` should register for the checkout at `root`, and warnings about files.
pub fn propose(_root: &Path) -> (Proposal, Vec<String>) {
    (Proposal::default(), Vec::new())
}
