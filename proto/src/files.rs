//! Reading and replacing files that belong to people.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::limits::FILE_BYTES;

const SYMLINK_HOPS: usize = 40;

/// The bytes of a regular file of at most 4 MiB.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a named pipe would block.
    let file = fs::metadata(path)?;
    if !file.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::with_capacity(file.len().min(FILE_BYTES) as usize + 1);
    File::open(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > FILE_BYTES {
        return Err(io::Error::new(ErrorKind::FileTooLarge, "it is larger than the 4 MiB limit"));
    }
    Ok(bytes)
}

/// Like [`read_limited`], and none if there is no such file.
pub fn read_if_present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match read_limited(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}

/// Where `path` leads through any symlinks, whether or not a file is there yet.
pub fn final_target(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..SYMLINK_HOPS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(io::Error::other("its symlinks form a loop"))
}

/// Replaces or creates the file that `path` leads to, all at once and durably. Symlinks and
/// the mode stay, and a read-only file is refused, even for root.
pub fn replace(path: &Path, contents: &[u8], mode_if_new: u32) -> io::Result<()> {
    let target = std::path::absolute(final_target(path)?)?;
    let permissions = match fs::metadata(&target) {
        Ok(existing) if existing.permissions().readonly() => {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
        }
        Ok(existing) => existing.permissions(),
        Err(error) if error.kind() == ErrorKind::NotFound => Permissions::from_mode(mode_if_new),
        Err(error) => return Err(error),
    };
    let directory = target.parent().unwrap_or(&target);
    fs::create_dir_all(directory)?;
    let mut draft = tempfile::Builder::new().prefix(".berth-").tempfile_in(directory)?;
    draft.write_all(contents)?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    draft.persist(&target)?;
    File::open(directory)?.sync_all()
}

/// Whether two paths name one file.
pub fn is_same(a: &Path, b: &Path) -> bool {
    a == b || matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
