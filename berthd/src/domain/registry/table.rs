//! A map that is cheap to copy and to change, and can say how a copy differs from it.

use std::hash::Hash;
use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::shared_ptr::DefaultSharedPtr;
use imbl::{GenericHashMap, OrdMap};
use rustc_hash::FxBuildHasher;

/// A record that knows its own key.
pub trait Keyed: Clone + PartialEq {
    type Key: Clone + Ord;
    type Tag: Clone + Eq + Hash;

    fn key(&self) -> &Self::Key;
    /// What else it can be found by, so that no request has to read the whole table.
    fn tags(&self) -> impl Iterator<Item = Self::Tag>;
}

/// Records in the order of their keys.
#[derive(Clone)]
pub struct Table<V: Keyed> {
    records: OrdMap<V::Key, Arc<V>>,
    by_tag: GenericHashMap<V::Tag, Arc<[Arc<V>]>, FxBuildHasher, DefaultSharedPtr>,
}

impl<V: Keyed> Default for Table<V> {
    fn default() -> Self {
        Self { records: OrdMap::new(), by_tag: GenericHashMap::default() }
    }
}

impl<V: Keyed> FromIterator<V> for Table<V> {
    fn from_iter<I: IntoIterator<Item = V>>(records: I) -> Self {
        let mut table = Self::default();
        records.into_iter().for_each(|record| table.put(record));
        table
    }
}

impl<V: Keyed> Table<V> {
    pub fn get(&self, key: &V::Key) -> Option<&V> {
        self.records.get(key).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &V> + Clone {
        self.records.iter().map(|(_, record)| &**record)
    }

    /// The records that have this tag, in the order of their keys.
    pub fn tagged(&self, tag: &V::Tag) -> &[Arc<V>] {
        self.by_tag.get(tag).map_or(&[], |records| records)
    }

    /// Each tag that some record has, in no order.
    pub fn tags(&self) -> impl Iterator<Item = &V::Tag> {
        self.by_tag.keys()
    }

    pub fn count(&self) -> usize {
        self.records.len()
    }

    // These two leave the map alone when there is nothing to do, so that `is` stays true.
    pub fn put(&mut self, record: V) {
        if self.get(record.key()) == Some(&record) {
            return;
        }
        self.remove(record.key());
        let record = Arc::new(record);
        record.tags().for_each(|tag| self.retag(tag, record.key(), Some(&record)));
        self.records.insert(record.key().clone(), record);
    }

    pub fn remove(&mut self, key: &V::Key) {
        if let Some(record) = self.records.get(key).cloned() {
            record.tags().for_each(|tag| self.retag(tag, key, None));
            self.records.remove(key);
        }
    }

    fn retag(&mut self, tag: V::Tag, key: &V::Key, record: Option<&Arc<V>>) {
        let old = self.tagged(&tag).iter();
        let (before, after) =
            (old.clone().filter(|it| it.key() < key), old.filter(|it| it.key() > key));
        match Arc::<[_]>::from_iter(before.chain(record).chain(after).cloned()) {
            records if records.is_empty() => self.by_tag.remove(&tag),
            records => self.by_tag.insert(tag, records),
        };
    }

    /// Whether nothing was put or removed since one was copied from the other.
    pub fn is(&self, other: &Self) -> bool {
        self.records.ptr_eq(&other.records)
    }

    /// Each key whose record differs from `before`'s, with its record now.
    pub fn changes<'a>(&'a self, before: &'a Self) -> Vec<(&'a V::Key, Option<&'a V>)> {
        let changes = before.records.diff(&self.records).map(|change| match change {
            DiffItem::Add(key, now) | DiffItem::Update { new: (key, now), .. } => {
                (key, Some(&**now))
            }
            DiffItem::Remove(key, _) => (key, None),
        });
        changes.collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::domain::properties::seeded;

    impl Keyed for (u16, u8) {
        type Key = u16;
        type Tag = u8;

        fn key(&self) -> &u16 {
            &self.0
        }

        fn tags(&self) -> impl Iterator<Item = u8> {
            [self.1, self.1 / 2].into_iter()
        }
    }

    proptest! {
        #![proptest_config(seeded(16))]

        #[test]
        fn a_large_table_is_a_map_whose_changes_lead_from_any_copy_to_it(
            edits in prop::collection::vec((0..600_u16, prop::option::weighted(0.7, 0..3_u8)), 1500),
            edits_per_copy in 1..40_usize,
        ) {
            let (mut table, mut model) = (Table::default(), BTreeMap::new());
            for batch in edits.chunks(edits_per_copy) {
                let (copy, mut replayed) = (table.clone(), model.clone());
                for &(key, value) in batch {
                    match value {
                        Some(value) => (table.put((key, value)), model.insert(key, (key, value))),
                        None => (table.remove(&key), model.remove(&key)),
                    };
                }
                for (key, record) in table.changes(&copy) {
                    match record {
                        Some(record) => replayed.insert(*key, *record),
                        None => replayed.remove(key),
                    };
                }
                prop_assert_eq!(&replayed, &model);
            }
            prop_assert!(table.iter().eq(model.values()));
            for tag in 0..4 {
                let expected = model.values().filter(|it| it.tags().any(|it| it == tag));
                prop_assert!(table.tagged(&tag).iter().map(Arc::as_ref).eq(expected));
            }
        }
    }
}
