//! Reading and writing the policy file, which people keep wherever their dotfiles are.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::Path;

use berth_disk::files;
use berth_proto::RawPath;
use serde::{Deserialize, Serialize};

use super::Question;

/// What a file that could be read holds.
#[derive(Clone, Hash, Serialize, Deserialize)]
pub enum Contents {
    Absent,
    Text(String),
    NotText(Vec<u8>),
}

/// Stands for some [`Contents`] between the daemon and its scouts, which are one program.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Digest(u64);

impl Contents {
    fn read(path: &Path) -> io::Result<Self> {
        match files::real_path(path).and_then(|real| files::read_limited(&real)) {
            Ok(bytes) => Ok(String::from_utf8(bytes)
                .map_or_else(|it| Self::NotText(it.into_bytes()), Self::Text)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Self::Absent),
            Err(cause) => Err(cause),
        }
    }

    pub fn digest(&self) -> Digest {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        Digest(hasher.finish())
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        let bytes = match self {
            Self::Absent => return fs::remove_file(files::final_target(path)?),
            Self::Text(text) => text.as_bytes(),
            Self::NotText(bytes) => bytes,
        };
        files::replace(path, bytes, 0o644).or_else(|cause| {
            // An edit is taken back because a disk is full, and then there is no room for a draft.
            let is_full =
                matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
            let fits = fs::metadata(path).is_ok_and(|file| file.len() > bytes.len() as u64);
            if !is_full || !fits {
                return Err(cause);
            }
            let mut file = File::options().write(true).open(path)?;
            file.write_all(bytes)?;
            file.set_len(bytes.len() as u64)?;
            files::sync(&file)
        })
    }
}

/// The file's contents, unless they are still the `known` ones.
#[derive(Serialize, Deserialize)]
pub struct ReadPolicy {
    pub path: RawPath,
    pub known: Option<Digest>,
}

impl Question for ReadPolicy {
    type Answer = Result<Option<Contents>, String>;

    fn subject(&self) -> &Path {
        &self.path
    }

    fn answer(self) -> Self::Answer {
        let contents = Contents::read(&self.path).map_err(|cause| cause.to_string())?;
        Ok((Some(contents.digest()) != self.known).then_some(contents))
    }
}

/// Replaces the file, unless it no longer holds what was `expected`. The answer says whether it
/// did.
#[derive(Serialize, Deserialize)]
pub struct WritePolicy {
    pub path: RawPath,
    /// None to replace a file that cannot be read.
    pub expected: Option<Digest>,
    pub contents: Contents,
}

impl Question for WritePolicy {
    type Answer = Result<bool, String>;

    fn subject(&self) -> &Path {
        &self.path
    }

    fn answer(self) -> Self::Answer {
        let write = || {
            if let Some(expected) = self.expected {
                // The second look fails if the errand was given up during the first.
                let found = Contents::read(&self.path)?;
                files::metadata(Path::new("/"))?;
                if found.digest() != expected {
                    return Ok(false);
                }
            }
            self.contents.write(&self.path).map(|()| true)
        };
        write().map_err(|cause: io::Error| cause.to_string())
    }
}

/// Copies a file to a name beside it that is not yet taken.
#[derive(Serialize, Deserialize)]
pub struct BackUp(pub RawPath);

impl Question for BackUp {
    type Answer = Result<RawPath, String>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        let extension = |n| if n == 0 { "bak".into() } else { format!("bak{n}") };
        let mut names = (0..).map(|n| self.0.with_added_extension(extension(n)));
        let backup = names.find(|name| files::metadata(name).is_err()).unwrap_or_default();
        let copied = files::open_regular(&self.0).and_then(|_| fs::copy(&*self.0, &backup));
        copied.map(|_| RawPath(backup)).map_err(|cause| cause.to_string())
    }
}
