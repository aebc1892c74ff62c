//! Reading and replacing files that belong to people.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use berth_proto::limits::FILE_BYTES;

use crate::trail;

const SYMLINK_HOPS: usize = 40;
/// Most of the files that berth reads fit in this, and so take one read.
const USUAL_BYTES: usize = 4 << 10;

/// Opens a regular file for reading. Anything else is refused, since a named pipe would block.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

/// The bytes of a regular file of at most 4 MiB.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    trail::step(path, |path| {
        let mut bytes = Vec::with_capacity(USUAL_BYTES);
        open_regular(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > FILE_BYTES {
            let why = "it is larger than the 4 MiB limit";
            return Err(io::Error::new(ErrorKind::FileTooLarge, why));
        }
        Ok(bytes)
    })
}

/// Like [`fs::canonicalize`], a step at a time, so that the [`trail`] shows which directory does
/// not answer even when a symlink leads there.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut rest = std::path::absolute(path)?;
    'hops: for _ in 0..SYMLINK_HOPS {
        let (mut walked, mut parts) = (PathBuf::new(), rest.components());
        while let Some(part) = parts.next() {
            if part == Component::ParentDir {
                walked.pop();
                continue;
            }
            walked.push(part);
            match trail::step(&walked, fs::read_link) {
                Ok(target) => {
                    walked.pop();
                    rest = walked.join(target).components().chain(parts).collect();
                    continue 'hops;
                }
                // It is no symlink.
                Err(cause) if cause.kind() == ErrorKind::InvalidInput => {}
                Err(cause) => return Err(cause),
            }
        }
        // macOS ignores case, and knows how each name is really spelled.
        return if cfg!(target_os = "macos") {
            trail::step(&walked, fs::canonicalize)
        } else {
            Ok(walked)
        };
    }
    Err(io::Error::other("its symlinks form a loop"))
}

/// Like [`fs::metadata`], as a step on the [`trail`].
pub fn metadata(path: &Path) -> io::Result<fs::Metadata> {
    trail::step(path, fs::metadata)
}

/// Like [`Path::is_dir`], as a step on the [`trail`].
pub fn is_dir(path: &Path) -> bool {
    metadata(path).is_ok_and(|it| it.is_dir())
}

/// Waits until a file is on the disk. macOS's own way of asking fails on some network file
/// systems, where the plain way is the most that can be had.
pub fn sync(file: &File) -> io::Result<()> {
    or_plain_sync(file.sync_data(), file)
}

fn or_plain_sync(synced: io::Result<()>, file: &File) -> io::Result<()> {
    match synced {
        Err(cause) if cause.raw_os_error() == Some(libc::ENOTSUP) => Ok(rustix::fs::fsync(file)?),
        synced => synced,
    }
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
    or_plain_sync(draft.as_file().sync_all(), draft.as_file())?;
    draft.persist(&target)?;
    sync_directory(directory)
}

/// Replaces a private file of berth's all at once, without waiting for the disk.
pub fn replace_unsynced(path: &Path, contents: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let mut draft = tempfile::Builder::new().prefix(".berth-").tempfile_in(directory)?;
    draft.write_all(contents)?;
    draft.persist(path).map(drop).map_err(Into::into)
}

/// Makes `link` a symlink to `target` in one step, so that nobody finds it missing. It is not
/// synced to the disk, and any directory that is made for it is private.
pub fn replace_link(link: &Path, target: &Path) -> io::Result<()> {
    let directory = link.parent().unwrap_or(link);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let point = |draft: &Path| std::os::unix::fs::symlink(target, draft);
    Ok(tempfile::Builder::new().prefix(".berth-").make_in(directory, point)?.persist(link)?)
}

/// Waits until a directory's list of files is on the disk.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    let directory = File::open(path)?;
    or_plain_sync(directory.sync_all(), &directory)
}

/// Whether two paths name one file.
pub fn is_same(a: &Path, b: &Path) -> bool {
    a == b || matches!((real_path(a), real_path(b)), (Ok(a), Ok(b)) if a == b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_without_a_full_sync_gets_a_plain_one() {
        let file = tempfile::tempfile().unwrap();
        let after = |number| or_plain_sync(Err(io::Error::from_raw_os_error(number)), &file);
        assert!(after(libc::ENOTSUP).is_ok());
        assert!(after(libc::EIO).is_err());
    }
}
