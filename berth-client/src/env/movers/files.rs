//! Writing the movers where they outlast an upgrade, an uninstall and a deleted state directory.
//!
//! A variable that names a missing mover stops every `node` and `ruby`, or makes each program print
//! a warning. So berth never moves or deletes one.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use berth_disk::files;
use berth_disk::paths::{Paths, SOCKET_ADDRESS_BYTES};
use berth_mover::files::Places;
use berth_mover::{FILTER, STARTER, treatment};
use berth_proto::error::Cannot;
use berth_proto::text::shell_word;
use berth_proto::{Error, Result};
use sha2::{Digest, Sha256};

use super::known::known_programs;
use crate::mover::Mover;
use crate::private::is_private_directory;

/// Every path to a mover has a directory of this name, by which berth knows its own entries in a
/// variable.
pub const MARK: &str = "berth-preload";

#[derive(Debug)]
pub struct Installed {
    pub mover: Mover,
    /// A path to the movers that needs no quoting, which most of the variables have no way to do.
    pub directory: String,
}

/// The movers' directory. Each holds the path of its daemon's state, so a state directory other
/// than the usual one has movers of its own.
pub fn directory(paths: &Paths) -> Option<PathBuf> {
    let home = paths.home.as_ref()?;
    let shared = home.join(".local/share/berth");
    Some(match paths.state == home.join(".local/state/berth") {
        true => shared.join(MARK),
        false => shared.join(digest(&paths.state)).join(MARK),
    })
}

pub fn install(paths: &Paths, wanted: Mover) -> Result<Installed> {
    let real = directory(paths).ok_or_else(|| {
        Error::failed("there is no home directory for the files that move servers")
    })?;
    let write = |name: &str, contents: &[u8]| {
        let path = real.join(name);
        let is_current = fs::read(&path).is_ok_and(|now| now == contents);
        let mode = if name == FILTER { 0o755 } else { 0o644 };
        if is_current { Ok(()) } else { files::replace(&path, contents, mode) }
    };
    let install = || {
        write(STARTER, starter(paths).as_bytes())?;
        let state = plain(&paths.state, SOCKET_ADDRESS_BYTES - "/berthd.sock".len())?;
        let directory = format!("{}/{MARK}", plain(real.parent().unwrap_or(&real), 200)?);
        let places = Places { state: &state, movers: &directory };
        let can_load = wanted == Mover::Library && allows_code(&real);
        let (mover, files) = match can_load.then(|| places.compiled()).flatten() {
            Some(compiled) => {
                write(treatment::FILE, known_programs().as_bytes())?;
                (Mover::Library, compiled)
            }
            None => (Mover::Preloads, places.preloads()),
        };
        files.iter().try_for_each(|(name, contents)| write(name, contents))?;
        io::Result::Ok(Installed { mover, directory })
    };
    install()
        .cannot(format_args!("write the files that move servers to {}", paths.abbreviate(&real)))
}

fn starter(paths: &Paths) -> String {
    let home = paths.home.as_deref().unwrap_or(Path::new("/"));
    let places = [("@HOME@", home), ("@STATE@", &paths.state), ("@POLICY@", &paths.policy)];
    places
        .into_iter()
        .fold(include_str!("start-daemon.sh").into(), |script: String, (mark, path)| {
            script.replace(mark, &shell_word(&path.to_string_lossy()))
        })
}

/// A home directory may be mounted `noexec`, and then no library can be loaded from it.
fn allows_code(directory: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(mount) = nix::sys::statvfs::statvfs(directory) {
        return !mount.flags().contains(nix::sys::statvfs::FsFlags::ST_NOEXEC);
    }
    directory.is_dir()
}

/// The path itself if it is short enough and needs no quoting in any language, else a link to it.
fn plain(path: &Path, longest: usize) -> io::Result<String> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._+-".contains(c);
    let text = path.to_str().filter(|text| text.len() <= longest && text.chars().all(is_plain));
    text.map_or_else(|| link_to(path), |text| Ok(text.into()))
}

/// A short and plain path that leads to `target`. It is in /var/tmp, which a reboot leaves alone.
fn link_to(target: &Path) -> io::Result<String> {
    let uid = nix::unistd::geteuid();
    let directory = format!("/var/tmp/berth-{uid}");
    unless_it_exists(DirBuilder::new().mode(0o700).create(&directory))?;
    // Whoever can write here chooses the code that the user's programs load.
    if !is_private_directory(directory.as_ref())? {
        return Err(io::Error::other(format!("{directory} is not this user's private directory")));
    }
    let link = format!("{directory}/{}", digest(target));
    unless_it_exists(symlink(target, &link)).map(|()| link)
}

fn unless_it_exists(created: io::Result<()>) -> io::Result<()> {
    created
        .or_else(|cause| if cause.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(cause) })
}

fn digest(path: &Path) -> String {
    format!("{:.12x}", Sha256::digest(path.as_os_str().as_bytes()))
}
