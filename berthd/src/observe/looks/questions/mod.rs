//! What a scout can be asked. Only a scout may call [`Question::answer`].

mod checkouts;
mod deletion;
mod heads;
mod policy;

use std::path::Path;

use berth_disk::files;
use berth_proto::RawPath;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

pub use self::checkouts::*;
pub use self::deletion::*;
pub use self::heads::*;
pub use self::policy::*;
use crate::domain::registry::Inode;

pub trait Question: Kind + Serialize + DeserializeOwned {
    type Answer: Serialize + DeserializeOwned;

    /// The path to name if no other is to blame for a failure.
    fn subject(&self) -> &Path;

    /// It need not report a look that proved nothing: the scout reads that from its trail.
    fn answer(self) -> Self::Answer;
}

/// The name that a question is sent under.
pub trait Kind {
    const KIND: &'static str;
}

macro_rules! questions {
    ($($question:ident),*) => {
        $(impl Kind for $question {
            const KIND: &'static str = stringify!($question);
        })*

        pub fn answer(kind: &str, json: &str) -> serde_json::Result<Box<RawValue>> {
            match kind {
                $($question::KIND => to_raw_value(&serde_json::from_str::<$question>(json)?.answer()),)*
                _ => Err(serde::de::Error::custom("the question is of an unknown kind")),
            }
        }
    };
}

questions! {
    InodeAt, DiskAround, IsSameFile,
    Around, IsBare, RepositoryAt, SameRepository, NonceIn, Mark, PresenceOf,
    SlotNoted, SlotsNoted, NoteSlot,
    IsDeleted,
    HeadOf, WorktreesOf,
    ReadPolicy, WritePolicy, BackUp
}

/// The file or directory at a path, if there is one.
#[derive(Serialize, Deserialize)]
pub struct InodeAt(pub RawPath);

impl Question for InodeAt {
    type Answer = Option<Inode>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        inode_at(&files::real_path(&self.0).ok()?)
    }
}

/// The device of the nearest directory that exists at or above a real path.
#[derive(Serialize, Deserialize)]
pub struct DiskAround(pub RawPath);

impl Question for DiskAround {
    type Answer = Option<u64>;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> Self::Answer {
        self.0.ancestors().find_map(inode_at).map(|inode| inode.device)
    }
}

#[derive(Serialize, Deserialize)]
pub struct IsSameFile(pub RawPath, pub RawPath);

impl Question for IsSameFile {
    type Answer = bool;

    fn subject(&self) -> &Path {
        &self.0
    }

    fn answer(self) -> bool {
        files::is_same(&self.0, &self.1)
    }
}
