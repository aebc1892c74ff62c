//! A map that is cheap to copy, and can say how a copy differs from it.

use std::collections::BTreeMap;
use std::sync::Arc;

/// A record that knows its own key.
pub trait Keyed: Clone + PartialEq {
    type Key: Clone + Ord + ToString;

    fn key(&self) -> &Self::Key;
}

#[derive(Clone)]
pub struct Table<V: Keyed>(Arc<BTreeMap<V::Key, Arc<V>>>);

impl<V: Keyed> Default for Table<V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<V: Keyed> FromIterator<V> for Table<V> {
    fn from_iter<I: IntoIterator<Item = V>>(records: I) -> Self {
        Self(Arc::new(records.into_iter().map(|it| (it.key().clone(), Arc::new(it))).collect()))
    }
}

impl<V: Keyed> Table<V> {
    pub fn get(&self, key: &V::Key) -> Option<&V> {
        self.0.get(key).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &V> + Clone {
        self.0.values().map(Arc::as_ref)
    }

    pub fn put(&mut self, record: V) {
        if self.get(record.key()) != Some(&record) {
            Arc::make_mut(&mut self.0).insert(record.key().clone(), Arc::new(record));
        }
    }

    pub fn remove(&mut self, key: &V::Key) {
        if self.0.contains_key(key) {
            Arc::make_mut(&mut self.0).remove(key);
        }
    }

    /// Whether nothing was put or removed since one was copied from the other.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Each key whose record differs from `before`'s, with its record now.
    pub fn changes<'a>(&'a self, before: &'a Self) -> Vec<(&'a V::Key, Option<&'a V>)> {
        if self.is(before) {
            return Vec::new();
        }
        let put = self.0.iter().filter(|(key, record)| {
            !before.0.get(*key).is_some_and(|old| Arc::ptr_eq(old, record))
        });
        let removed = before.0.keys().filter(|key| !self.0.contains_key(*key));
        put.map(|(key, record)| (key, Some(&**record)))
            .chain(removed.map(|key| (key, None)))
            .collect()
    }
}
