//! A file that changes when a project's isolation does.
//!
//! The hook reads it at each prompt, which starts no process. So a shell that is already in the
//! checkout gets the movers, or loses them, without leaving it.

use std::path::PathBuf;

use berth_disk::files;
use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::error::Cannot;

pub fn path(paths: &Paths) -> PathBuf {
    paths.state.join("shells.stamp")
}

pub fn renew(paths: &Paths) -> Result<()> {
    let stamp = format!("{}\n", uuid::Uuid::new_v4());
    files::replace(&path(paths), stamp.as_bytes(), 0o600).cannot("tell open shells of the change")
}
