//! The links in the state directory by which hooks, shells, shims and the service reach the native
//! programs.
//!
//! What `PATH` calls `berth` may be a script, such as npm's launcher or a pyenv shim, which would
//! slow every hook. The native programs may be in a directory that the next upgrade removes. The
//! links have neither fault, because whichever `berth` runs next mends them. Hooks, shells and
//! shims fall back to the `berth` on `PATH`, so they both cause that run and outlive an uninstall.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use berth_disk::files;
use berth_disk::paths::Paths;
use berth_proto::error::Cannot;
use berth_proto::{Result, wire};

use super::berthd;

/// Goes before `berth` in a hook's command line. It is the same on every machine, so a plugin or a
/// repository can hold it.
pub const FIRST_ON_PATH: &str = r#"PATH="${BERTH_STATE_DIR:-$HOME/.local/state/berth}/bin:$PATH""#;

/// Makes the link lead to this installation's `berthd`, even if it leads to a newer one.
pub fn point_to_own_daemon(paths: &Paths) -> Result<()> {
    let link = paths.link("berthd");
    let action = format!("make the link {}", paths.abbreviate(&link));
    files::replace_link(&link, &berthd::path()?).cannot(action)
}

/// Makes each link lead to this installation, unless it leads to one that is at least as new. So
/// two installations never take turns, and an older one never takes over the service.
pub fn renew(paths: &Paths) {
    let berth = std::env::current_exe().and_then(fs::canonicalize).ok();
    for (name, own) in [("berth", berth), ("berthd", berthd::path().ok())] {
        let link = paths.link(name);
        if let Some(own) = own.filter(|own| should_replace(&link, own)) {
            // Callers manage without a link, and the daemon reports a state directory that cannot
            // be written.
            let _ = files::replace_link(&link, &own);
        }
    }
}

/// Renews the links if an upgrade has removed what they led to. Every command calls this, so it
/// costs one system call when all is well.
pub fn renew_if_broken(paths: &Paths) {
    // Under sudo, root would leave a directory that the user could not write.
    let is_own = |state: fs::Metadata| state.uid() == nix::unistd::geteuid().as_raw();
    if !paths.link("berth").exists() && fs::metadata(&paths.state).is_ok_and(is_own) {
        renew(paths);
    }
}

fn should_replace(link: &Path, own: &Path) -> bool {
    let Ok(linked) = link.canonicalize() else { return true };
    linked != own
        && berthd::version_of(&linked).is_none_or(|linked| {
            berthd::version_of(own).is_some_and(|own| wire::is_newer(&own, &linked))
        })
}
