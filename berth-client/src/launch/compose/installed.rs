//! Which of several programs are on `PATH`, without a search for each at every session's start.
//!
//! A directory's change time moves whenever a name is added to it or removed. So one look at each
//! directory shows whether an earlier search still holds. Its result is kept as the text of a
//! symlink, which takes one system call to read.

use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use berth_proto::files;
use serde::{Deserialize, Serialize};

use crate::programs;

/// Shells and agents have different values of `PATH`, and some make up a new one each time. This
/// many searches are kept at most.
const NOTES: u64 = 16;
/// A directory that changed this recently could change again and keep the same change time.
const SETTLING_SECONDS: i64 = 2;

#[derive(Serialize, Deserialize)]
struct Search {
    /// The hash of the names, the directories and their change times.
    of: u64,
    /// Each entry with one of the names. A symlink among them may come to life or die later.
    entries: Vec<PathBuf>,
}

/// Those of `names` that are programs in one of `directories`. Searches are kept in `notes`.
pub fn among<'a>(names: &[&'a str], directories: &[PathBuf], notes: &Path) -> Vec<&'a str> {
    let entries = entries(names, directories, notes, jiff::Timestamp::now().as_second());
    let is_installed = |name: &&str| {
        let mut named = entries.iter().filter(|it| it.file_name() == Some(OsStr::new(name)));
        named.any(|it| programs::is_executable(it))
    };
    names.iter().copied().filter(is_installed).collect()
}

fn entries(names: &[&str], directories: &[PathBuf], notes: &Path, now: i64) -> Vec<PathBuf> {
    let stamp = |directory: &PathBuf| {
        fs::metadata(directory).ok().map(|it| (it.ctime(), it.ctime_nsec(), it.dev(), it.ino()))
    };
    let stamps: Vec<_> = directories.iter().map(stamp).collect();
    let of = hash((names, directories, &stamps));
    let note = notes.join((hash(directories) % NOTES).to_string());
    if let Some(search) = read(&note).filter(|search| search.of == of) {
        return search.entries;
    }

    let paths = directories.iter().flat_map(|it| names.iter().map(|name| it.join(name)));
    let search = Search { of, entries: paths.filter(|it| it.symlink_metadata().is_ok()).collect() };
    let is_settled = stamps.iter().flatten().all(|(changed, ..)| changed + SETTLING_SECONDS < now);
    if is_settled && let Ok(text) = serde_json::to_string(&search) {
        // Without the note, the next call only searches again.
        let _ = files::replace_link(&note, text.as_ref());
    }
    search.entries
}

fn read(note: &Path) -> Option<Search> {
    serde_json::from_str(fs::read_link(note).ok()?.to_str()?).ok()
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const NAMES: [&str; 2] = ["docker", "podman"];

    #[test]
    fn a_search_is_kept_once_its_directories_have_settled_and_until_one_changes() {
        let root = tempfile::tempdir().unwrap();
        let (notes, path) = (root.path().join("notes"), ["a", "b"].map(|it| root.path().join(it)));
        fs::create_dir(&path[0]).unwrap();
        let changed = fs::metadata(&path[0]).unwrap().ctime();
        assert!(entries(&NAMES, &path, &notes, changed).is_empty() && !notes.exists());

        assert!(entries(&NAMES, &path, &notes, i64::MAX).is_empty());
        let note = fs::read_dir(&notes).unwrap().next().unwrap().unwrap().path();
        let planted = Search { entries: vec!["planted".into()], ..read(&note).unwrap() };
        files::replace_link(&note, serde_json::to_string(&planted).unwrap().as_ref()).unwrap();
        assert_eq!(entries(&NAMES, &path, &notes, i64::MAX), planted.entries);

        fs::create_dir(&path[1]).unwrap();
        fs::write(path[1].join("podman"), "").unwrap();
        assert_eq!(entries(&NAMES, &path, &notes, i64::MAX), [path[1].join("podman")]);
    }

    #[test]
    fn a_link_that_comes_to_life_counts_although_its_directory_has_not_changed() {
        let root = tempfile::tempdir().unwrap();
        let (notes, path) = (root.path().join("notes"), [root.path().join("bin")]);
        fs::create_dir(&path[0]).unwrap();
        symlink(root.path().join("desktop"), path[0].join("docker")).unwrap();
        entries(&NAMES, &path, &notes, i64::MAX);
        assert!(among(&NAMES, &path, &notes).is_empty());

        symlink("/bin/sh", root.path().join("desktop")).unwrap();
        assert_eq!(among(&NAMES, &path, &notes), ["docker"]);
    }
}
