//! The directories that may stop answering, found without looking at any of them.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// The file systems that wait for a server or for another program, by the start of their type.
const REMOTE: [&str; 11] =
    ["fuse", "nfs", "cifs", "smb", "9p", "virtiofs", "vboxsf", "ceph", "afs", "lustre", "coda"];
/// macOS holds a background program's first look into these until a person answers a dialog.
const GUARDED_BY_MACOS: [&str; 5] =
    ["Documents", "Desktop", "Downloads", "Library/Mobile Documents", "Library/CloudStorage"];

/// A directory whose contents all stop answering together.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub root: PathBuf,
    /// Tells it from a later mount at the same place, where the system says.
    pub id: String,
}

/// Every such directory on this machine, in the order in which they were mounted.
pub fn unreliable() -> Vec<Mount> {
    if !cfg!(target_os = "macos") {
        return remote_in(&fs::read("/proc/self/mountinfo").unwrap_or_default());
    }
    let volumes = fs::read_dir("/Volumes").into_iter().flatten().flatten().map(|it| it.path());
    let guarded = std::env::home_dir().into_iter().flat_map(|home| guarded_by_macos(&home));
    volumes.chain(guarded).map(|root| Mount { root, id: String::new() }).collect()
}

/// The innermost of them around a real path.
pub fn around(path: &Path) -> Option<Mount> {
    let around = unreliable().into_iter().filter(|mount| path.starts_with(&mount.root));
    around.max_by_key(|mount| mount.root.as_os_str().len())
}

/// The directories that macOS's privacy settings guard.
pub fn guarded_by_macos(home: &Path) -> [PathBuf; 5] {
    GUARDED_BY_MACOS.map(|name| home.join(name))
}

/// The root file system is left out: nothing at all runs while that one does not answer.
fn remote_in(mountinfo: &[u8]) -> Vec<Mount> {
    let mount = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
        let [id, _, device, _, root, rest @ ..] = &fields[..] else { return None };
        let kind = rest.iter().skip_while(|field| **field != b"-").nth(1)?;
        let is_remote = REMOTE.iter().any(|it| kind.starts_with(it.as_bytes()))
            && !matches!(*kind, b"fusectl" | b"nfsd");
        (is_remote && *root != b"/").then(|| Mount {
            root: unescaped(root),
            id: format!("{} {}", id.escape_ascii(), device.escape_ascii()),
        })
    };
    mountinfo.split(|byte| *byte == b'\n').filter_map(mount).collect()
}

/// Linux writes a space, a tab, a newline or a backslash as a backslash and three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mounts_that_wait_for_a_server_are_listed() {
        let table = "20 1 0:30 / / rw - virtiofs root rw\n\
            21 20 8:1 / /home rw shared:1 - ext4 /dev/sda1 rw\n\
            22 20 0:31 / /sys/fs/fuse/connections rw - fusectl fusectl rw\n\
            23 21 0:52 / /home/me/build\\040box rw shared:7 master:2 - fuse.sshfs box: rw\n\
            24 20 0:53 / /net/code rw - nfs4 nas:/code rw\n";
        let roots: Vec<_> = remote_in(table.as_bytes()).into_iter().map(|it| it.root).collect();
        assert_eq!(roots, ["/home/me/build box", "/net/code"].map(PathBuf::from));
    }
}
