//! A copy's directory, which both the daemon and the copy's keeper use.
//!
//! ```text
//! data/shop_b_1a2b3c-5432/
//!     copy.json        the record
//!     keeper.lock      locked by the keeper for as long as it lives
//!     .s.PGSQL.5432    the door's Unix socket
//!     server/          the private server's data, socket and pid
//!     server.log
//! data/65535.sock      a link to the door's socket, by the door's port
//! ```

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use berth_disk::files;
use berth_disk::paths::{Paths, SocketAddress, private_file};
use berth_proto::ops::DataEngine;

use crate::domain::data::{Footprint, PrivateCopy};

/// Where the copies are, in the state directory.
pub const DIRECTORY: &str = berth_mover::table::DOORS;
pub const RECORD: &str = "copy.json";
const SERVER: &str = "server";
/// Its presence tells the keeper to stop, and any later daemon to finish the deletion.
const DISCARDED: &str = "discarded";

#[derive(Clone)]
pub struct Home {
    paths: Paths,
    name: String,
    socket: String,
}

impl Home {
    pub fn of(paths: &Paths, copy: &PrivateCopy) -> Self {
        let socket = match copy.engine {
            DataEngine::Postgres => format!(".s.PGSQL.{}", copy.number),
            engine => format!("{}.sock", engine.key()),
        };
        Self { paths: paths.clone(), name: copy.name(), socket }
    }

    /// Opens the directory with this name. It fails for any that berth did not make.
    pub fn open(paths: &Paths, name: &str) -> io::Result<(Self, PrivateCopy)> {
        let directory = paths.state.join(DIRECTORY).join(name);
        let copy: PrivateCopy =
            serde_json::from_slice(&files::read_limited(&directory.join(RECORD))?)?;
        if copy.name() != name || !fs::symlink_metadata(&directory)?.is_dir() {
            return Err(io::Error::other("berth did not put it there"));
        }
        Ok((Self::of(paths, &copy), copy))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn directory(&self) -> PathBuf {
        self.paths.state.join(DIRECTORY).join(&self.name)
    }

    /// The file with the secret that lets in a process which has given up root.
    pub fn pass(&self) -> PathBuf {
        self.paths.state.join(berth_mover::table::PASS_FILE)
    }

    pub fn server_directory(&self) -> PathBuf {
        self.directory().join(SERVER)
    }

    /// The name of both the door's socket and the server's.
    pub fn socket_name(&self) -> &str {
        &self.socket
    }

    pub fn door_address(&self) -> io::Result<SocketAddress> {
        self.paths.address_of(&format!("{DIRECTORY}/{}/{}", self.name, self.socket))
    }

    pub fn server_address(&self) -> io::Result<SocketAddress> {
        self.paths.address_of(&format!("{DIRECTORY}/{}/{SERVER}/{}", self.name, self.socket))
    }

    pub fn dial_server(&self) -> io::Result<UnixStream> {
        UnixStream::connect(&self.server_address()?.path)
    }

    pub fn read(&self) -> io::Result<PrivateCopy> {
        Self::open(&self.paths, &self.name).map(|(_, copy)| copy)
    }

    /// Replaces the record durably. It does not bring back a directory that was deleted.
    pub fn write(&self, copy: &PrivateCopy) -> io::Result<()> {
        let record = self.directory().join(RECORD);
        fs::metadata(&record)?;
        files::replace(&record, &serde_json::to_vec_pretty(copy)?, 0o600)
    }

    pub fn lock_file(&self, name: &str) -> io::Result<File> {
        private_file().write(true).open(self.directory().join(name).with_extension("lock"))
    }

    pub fn mark_discarded(&self) -> io::Result<()> {
        private_file().write(true).open(self.directory().join(DISCARDED)).map(drop)
    }

    pub fn is_discarded(&self) -> bool {
        let directory = self.directory();
        directory.join(DISCARDED).exists()
            || directory.join(RECORD).try_exists().is_ok_and(|it| !it)
    }

    pub fn footprint(&self) -> Footprint {
        Footprint { bytes: bytes_under(&self.directory()), is_running: self.dial_server().is_ok() }
    }
}

fn bytes_under(directory: &Path) -> u64 {
    let bytes = |entry: fs::DirEntry| match entry.metadata() {
        Ok(file) if file.is_dir() => bytes_under(&entry.path()),
        file => file.map_or(0, |file| file.blocks() * 512),
    };
    fs::read_dir(directory).into_iter().flatten().flatten().map(bytes).sum()
}
