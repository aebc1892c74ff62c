//! Writing the preloads where they outlast an upgrade, an uninstall and a deleted state directory.
//!
//! A variable that names a missing preload stops every `node` and `ruby`, so berth never moves or
//! deletes one.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use berth_proto::error::Cannot;
use berth_proto::paths::{Paths, SOCKET_ADDRESS_BYTES};
use berth_proto::{Error, Result, files};
use sha2::{Digest, Sha256};

use crate::launch::private::is_private_directory;

/// Every path to a preload has a directory of this name, by which berth knows its own entries in
/// a variable.
pub const MARK: &str = "berth-preload";
pub const NODE: &str = "berth.cjs";
pub const PYTHON_DIRECTORY: &str = "python";
pub const RUBY: &str = "berth.rb";

const SOURCES: [(&str, &str); 3] = [
    (NODE, include_str!("berth.cjs")),
    ("python/sitecustomize.py", include_str!("sitecustomize.py")),
    (RUBY, include_str!("berth.rb")),
];

/// Where the preloads are.
#[derive(Debug)]
pub struct Installed {
    pub directory: String,
    /// The same directory by a path with no space and no colon. RUBYOPT and PYTHONPATH have no
    /// way to quote those.
    pub plain_directory: String,
}

/// The preloads' directory. Each holds the path of its daemon's socket, so a state directory
/// other than the usual one has preloads of its own.
pub fn directory(paths: &Paths) -> Option<PathBuf> {
    let home = paths.home.as_ref()?;
    let shared = home.join(".local/share/berth");
    Some(match paths.state == home.join(".local/state/berth") {
        true => shared.join(MARK),
        false => shared.join(digest(&paths.state)).join(MARK),
    })
}

pub fn install(paths: &Paths) -> Result<Installed> {
    let directory = directory(paths)
        .ok_or_else(|| Error::failed("there is no home directory to keep the preloads in"))?;
    let action = format!("write the preloads to {}", paths.abbreviate(&directory));
    let socket = socket_literal(paths).cannot(&action)?;
    for (name, source) in SOURCES {
        let (path, source) = (directory.join(name), placed(source, &socket));
        if fs::read(&path).ok().is_none_or(|now| now != source.as_bytes()) {
            files::replace(&path, source.as_bytes(), 0o644).cannot(&action)?;
        }
    }
    let is_plain = |text: &&str| !text.contains(|c: char| c.is_whitespace() || c == ':');
    let plain_directory = match directory.to_str().filter(is_plain) {
        Some(plain) => plain.into(),
        None => {
            let around = directory.parent().unwrap_or(&directory);
            format!("{}/{MARK}", link_to(around).cannot(&action)?)
        }
    };
    let directory = directory.to_str().map_or_else(|| String::clone(&plain_directory), Into::into);
    Ok(Installed { directory, plain_directory })
}

fn placed(source: &str, socket_literal: &str) -> String {
    source.replace("'@SOCKET@'", socket_literal).replace("\"@SOCKET@\"", socket_literal)
}

/// The path of the daemon's socket, as a string that all three languages read alike.
fn socket_literal(paths: &Paths) -> io::Result<String> {
    let socket = paths.socket();
    let path = match socket.to_str().filter(|path| path.len() <= SOCKET_ADDRESS_BYTES) {
        Some(path) => path.into(),
        None => {
            let name = socket.file_name().unwrap_or_default().to_string_lossy();
            format!("{}/{name}", link_to(&paths.state)?)
        }
    };
    // Ruby would run whatever stands in `#{…}`.
    Ok(serde_json::Value::from(path).to_string().replace('#', r"\u0023"))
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
