//! The registry as sled's keys and values.
//!
//! Keys are `lease/PORT`, `seat/ID`, `session/ID`, `receipt/N` and `head`. Each value is
//! JSON: `{"format": 1, "record": …}`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sled::{Batch, Db};

use super::receipts::{Receipt, Receipts, WINDOW};
use crate::domain::registry::Registry;
use crate::domain::registry::table::{Keyed, Table};

/// Raise this, and migrate, when an older release could no longer read what is written.
pub const FORMAT: u32 = 1;
const HEAD: &str = "head";

#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    pub format: u32,
    pub record: T,
}

/// Written with every commit. sled silently drops what it cannot read; this shows it.
#[derive(Default, Serialize, Deserialize)]
struct Head {
    commit: u64,
    records: usize,
}

#[derive(Default)]
pub struct Contents {
    pub registry: Registry,
    pub receipts: Receipts,
    pub commit: u64,
}

pub enum Unreadable {
    Newer(u32),
    Damaged(String),
}

impl<E: std::error::Error> From<E> for Unreadable {
    fn from(cause: E) -> Self {
        Self::Damaged(cause.to_string())
    }
}

pub fn encode<T: Serialize>(record: &T) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Versioned { format: FORMAT, record })?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    let Versioned::<&serde_json::value::RawValue> { format, record } =
        serde_json::from_slice(bytes)?;
    if format > FORMAT {
        return Err(Unreadable::Newer(format));
    }
    Ok(serde_json::from_str(record.get())?)
}

fn size(registry: &Registry) -> usize {
    registry.leases.count() + registry.allotments.count() + registry.sessions.count()
}

pub fn read(db: &Db) -> Result<Contents, Unreadable> {
    let head: Head = db.get(HEAD)?.map(|bytes| decode(&bytes)).transpose()?.unwrap_or_default();
    let registry = Registry {
        runs: Default::default(),
        leases: read_all(db, "lease/")?,
        allotments: read_all(db, "seat/")?,
        sessions: read_all(db, "session/")?,
    };
    if size(&registry) != head.records {
        let (found, written) = (size(&registry), head.records);
        return Err(Unreadable::Damaged(format!("it holds {found} of {written} records")));
    }
    let mut receipts = Receipts::default();
    for (commit, receipt) in read_all::<(u64, Receipt), BTreeMap<_, _>>(db, "receipt/")? {
        receipts.push(commit, receipt);
    }
    Ok(Contents { registry, receipts, commit: head.commit })
}

fn read_all<T: DeserializeOwned, C: FromIterator<T>>(
    db: &Db,
    prefix: &str,
) -> Result<C, Unreadable> {
    db.scan_prefix(prefix).values().map(|bytes| decode(&bytes?)).collect()
}

/// What turns a store that holds `before` into one that holds `after`.
pub fn changes(before: &Registry, after: &Registry, commit: u64) -> io::Result<Batch> {
    let mut batch = Batch::default();
    add_changes(&mut batch, "lease", &before.leases, &after.leases)?;
    add_changes(&mut batch, "seat", &before.allotments, &after.allotments)?;
    add_changes(&mut batch, "session", &before.sessions, &after.sessions)?;
    batch.insert(HEAD, encode(&Head { commit, records: size(after) })?);
    Ok(batch)
}

fn add_changes<V: Keyed<Key: Display> + Serialize>(
    batch: &mut Batch,
    table: &str,
    before: &Table<V>,
    after: &Table<V>,
) -> io::Result<()> {
    for (key, record) in after.changes(before) {
        let key = format!("{table}/{key}").into_bytes();
        match record {
            Some(record) => batch.insert(key, encode(record)?),
            None => batch.remove(key),
        }
    }
    Ok(())
}

pub fn add_receipt(batch: &mut Batch, commit: u64, receipt: &Receipt) -> io::Result<()> {
    batch.insert(receipt_key(commit), encode(&(commit, receipt))?);
    Ok(())
}

/// Keys are reused in a ring: sled is slow to evict the pages of keys that it has moved past.
pub fn receipt_key(commit: u64) -> Vec<u8> {
    format!("receipt/{}", commit % WINDOW).into_bytes()
}
