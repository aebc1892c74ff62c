//! The plain copy of the allotments, from which a damaged store is rebuilt.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;

use berth_disk::files;
use serde_json::value::{RawValue, to_raw_value};

use super::codec;
use crate::domain::registry::table::Table;
use crate::domain::registry::{Allotment, CheckoutId};

pub struct SlotsFile {
    path: PathBuf,
    /// The allotments as of the last write, and the JSON of each, so that a new checkout does not
    /// pay for encoding all the others.
    allotments: Table<Allotment>,
    encoded: BTreeMap<CheckoutId, Box<RawValue>>,
}

impl SlotsFile {
    pub fn at(path: PathBuf) -> Self {
        Self { path, allotments: Table::default(), encoded: BTreeMap::new() }
    }

    pub fn read(&self) -> Vec<Allotment> {
        let mut bytes = Vec::new();
        let read = files::open_regular(&self.path).and_then(|mut it| it.read_to_end(&mut bytes));
        read.ok().and_then(|_| codec::decode(&bytes).ok()).unwrap_or_default()
    }

    pub fn write(&mut self, allotments: &Table<Allotment>) -> io::Result<()> {
        for (id, allotment) in allotments.changes(&self.allotments) {
            match allotment {
                Some(allotment) => self.encoded.insert(id.clone(), to_raw_value(allotment)?),
                None => self.encoded.remove(id),
            };
        }
        self.allotments = allotments.clone();
        files::replace(&self.path, &codec::encode(&Vec::from_iter(self.encoded.values()))?, 0o600)
    }
}
