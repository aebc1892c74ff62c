//! Reading a store, and telling a damaged one from a machine that is in no state to read it.
//!
//! sled reports both alike, and takes a file that it cannot open for one that is not there. Setting
//! a store aside loses its leases, so that needs the machine to be cleared of blame first.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::panic::catch_unwind;
use std::path::Path;

use berth_disk::files;

use super::codec::{self, Contents, Unreadable};
use super::database::Database;

/// More than sled needs to open a store, with some left for the daemon to answer on.
const SPARE_DESCRIPTORS: usize = 16;

pub struct Opened {
    pub contents: Result<Contents, Unreadable>,
    /// None if it is damaged, or if it could only be read from a copy.
    pub database: Option<Database>,
}

/// An error says that the machine is at fault, and nothing about the store.
pub fn open(directory: &Path) -> io::Result<Opened> {
    require_fit_machine(directory)?;
    match read(directory) {
        // sled writes whenever it opens a database.
        Err(full) if is_full(&full) => match read_copy(directory) {
            Ok(Ok(contents)) => Ok(Opened { contents: Ok(contents), database: None }),
            _ => Err(full),
        },
        opened => opened,
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

fn read(directory: &Path) -> io::Result<Opened> {
    let opened = catch_unwind(|| Database::open(directory).map(|it| (codec::read(&it.db), it)));
    let damaged = |why| Ok(Opened { contents: Err(Unreadable::Damaged(why)), database: None });
    match opened {
        Ok(Ok((contents, database))) => Ok(Opened { contents, database: Some(database) }),
        Ok(Err(sled::Error::Io(cause))) if !is_about_contents(&cause) => Err(cause),
        Ok(Err(cause)) => damaged(cause.to_string()),
        Err(_) => damaged("sled failed on reading it".into()),
    }
}

/// Whether an error says that a file is short or garbled, which the system itself never says.
fn is_about_contents(error: &io::Error) -> bool {
    error.raw_os_error().is_none() && !error.to_string().contains("could not acquire lock")
}

fn read_copy(directory: &Path) -> io::Result<Result<Contents, Unreadable>> {
    let copy = tempfile::Builder::new().prefix("berth-").tempdir()?;
    fs::create_dir(copy.path().join("blobs"))?;
    each_file(directory, &mut |file| {
        fs::copy(file, copy.path().join(file.strip_prefix(directory).unwrap_or(file))).map(drop)
    })?;
    Ok(read(copy.path())?.contents)
}

/// Fails unless this process can open files and start threads, and can open each of the store's
/// files.
pub fn require_fit_machine(directory: &Path) -> io::Result<()> {
    let spare: io::Result<Vec<File>> =
        (0..SPARE_DESCRIPTORS).map(|_| File::open("/dev/null")).collect();
    drop(spare?);
    drop(std::thread::Builder::new().spawn(|| ())?.join());
    each_file(directory, &mut |file| {
        let named =
            |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", file.display()));
        files::open_regular(file).map(drop).map_err(named)
    })
}

fn each_file(directory: &Path, visit: &mut dyn FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() { each_file(&path, visit)? } else { visit(&path)? }
    }
    Ok(())
}
