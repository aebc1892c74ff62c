//! A file that changes when open shells must set their variables anew.
//!
//! The hook reads it at each prompt, and compares its time with the policy's, which starts no
//! process. The first shell to find the policy newer renews it, and so tells the others.

use std::fs::File;
use std::path::{Path, PathBuf};

use berth_disk::files;
use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::error::Cannot;

pub fn path(paths: &Paths) -> PathBuf {
    paths.state.join("shells.stamp")
}

/// Returns the new stamp.
pub fn renew(paths: &Paths) -> Result<String> {
    let stamp = uuid::Uuid::new_v4().to_string();
    let written = files::replace(&path(paths), format!("{stamp}\n").as_bytes(), 0o600);
    written.map(|()| stamp).cannot("tell open shells of the change")
}

/// Renews the stamp if the policy is newer, and returns it then.
pub fn follow_policy(paths: &Paths) -> Option<String> {
    let modified = |file: &Path| files::metadata(file).and_then(|it| it.modified()).ok();
    let edited = modified(&paths.policy).filter(|it| Some(*it) > modified(&path(paths)))?;
    let stamp = renew(paths).ok()?;
    // With the present time, a policy from a clock that is ahead would be newer at every prompt.
    let _ = File::open(path(paths)).and_then(|file| file.set_modified(edited));
    Some(stamp)
}
