//! A map that is cheap to copy and to change, and can say how a copy differs from it.

use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

/// A record that knows its own key.
pub trait Keyed: Clone + PartialEq {
    type Key: Clone + Ord;

    fn key(&self) -> &Self::Key;
}

/// Records in the order of their keys.
#[derive(Clone)]
pub struct Table<V: Keyed>(OrdMap<V::Key, Arc<V>>);

impl<V: Keyed> Default for Table<V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<V: Keyed> FromIterator<V> for Table<V> {
    fn from_iter<I: IntoIterator<Item = V>>(records: I) -> Self {
        Self(records.into_iter().map(|record| (record.key().clone(), Arc::new(record))).collect())
    }
}

impl<V: Keyed> Table<V> {
    pub fn get(&self, key: &V::Key) -> Option<&V> {
        self.0.get(key).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &V> + Clone {
        self.0.iter().map(|(_, record)| &**record)
    }

    /// The records from `key` on.
    pub fn starting_at(&self, key: &V::Key) -> impl Iterator<Item = &V> + Clone + use<'_, V> {
        self.0.range(key.clone()..).map(|(_, record)| &**record)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    // These two leave the map alone when there is nothing to do, so that `is` stays true.
    pub fn put(&mut self, record: V) {
        if self.get(record.key()) != Some(&record) {
            self.0.insert(record.key().clone(), Arc::new(record));
        }
    }

    pub fn remove(&mut self, key: &V::Key) {
        if self.0.contains_key(key) {
            self.0.remove(key);
        }
    }

    /// Whether nothing was put or removed since one was copied from the other.
    pub fn is(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }

    /// Each key whose record differs from `before`'s, with its record now.
    pub fn changes<'a>(&'a self, before: &'a Self) -> Vec<(&'a V::Key, Option<&'a V>)> {
        let changes = before.0.diff(&self.0).map(|change| match change {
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

        fn key(&self) -> &u16 {
            &self.0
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
            prop_assert!(table.starting_at(&300).eq(model.range(300..).map(|it| it.1)));
        }
    }
}
