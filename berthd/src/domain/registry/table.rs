//! A map that is cheap to copy and to change, and can say how a copy differs from it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// A change copies one page of at most this many records, and the list of pages.
const PAGE: usize = 128;

/// A record that knows its own key.
pub trait Keyed: Clone + PartialEq {
    type Key: Clone + Ord;

    fn key(&self) -> &Self::Key;
}

/// Records in the order of their keys. No page is empty.
#[derive(Clone)]
pub struct Table<V: Keyed>(Arc<Vec<Page<V>>>);

type Page<V> = Arc<Vec<Arc<V>>>;

impl<V: Keyed> Default for Table<V> {
    fn default() -> Self {
        Self(Arc::default())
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
    /// The page that a key belongs on, and where on that page it is or would go.
    fn find(&self, key: &V::Key) -> (usize, Result<usize, usize>) {
        let starts_by = |page: &Page<V>| page.first().is_some_and(|first| first.key() <= key);
        let page = self.0.partition_point(starts_by).saturating_sub(1);
        let search = |records: &Page<V>| records.binary_search_by(|it| it.key().cmp(key));
        (page, self.0.get(page).map_or(Err(0), search))
    }

    pub fn get(&self, key: &V::Key) -> Option<&V> {
        let (page, place) = self.find(key);
        place.ok().map(|place| &*self.0[page][place])
    }

    pub fn iter(&self) -> impl Iterator<Item = &V> + Clone {
        self.0.iter().flat_map(|page| page.iter()).map(Arc::as_ref)
    }

    /// The records from `key` on.
    pub fn starting_at(&self, key: &V::Key) -> impl Iterator<Item = &V> + Clone + use<'_, V> {
        let (page, Ok(place) | Err(place)) = self.find(key);
        self.0[page..].iter().flat_map(|page| page.iter()).skip(place).map(Arc::as_ref)
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|page| page.len()).sum()
    }

    pub fn put(&mut self, record: V) {
        if self.get(record.key()) == Some(&record) {
            return;
        }
        let (page, place) = self.find(record.key());
        let pages = Arc::make_mut(&mut self.0);
        if pages.is_empty() {
            pages.push(Arc::default());
        }
        let records = Arc::make_mut(&mut pages[page]);
        match place {
            Ok(place) => records[place] = Arc::new(record),
            Err(place) => records.insert(place, Arc::new(record)),
        }
        if records.len() > PAGE {
            let upper_half = records.split_off(PAGE / 2);
            pages.insert(page + 1, Arc::new(upper_half));
        }
    }

    pub fn remove(&mut self, key: &V::Key) {
        let (page, Ok(place)) = self.find(key) else { return };
        let pages = Arc::make_mut(&mut self.0);
        Arc::make_mut(&mut pages[page]).remove(place);
        if pages[page].is_empty() {
            pages.remove(page);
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
        let mut old: BTreeMap<_, _> = before.unshared(self).map(|it| (it.key(), it)).collect();
        let mut changes = Vec::new();
        for record in self.unshared(before) {
            if old.remove(record.key()).is_none_or(|old| !Arc::ptr_eq(old, record)) {
                changes.push((record.key(), Some(&**record)));
            }
        }
        changes.extend(old.into_keys().map(|key| (key, None)));
        changes
    }

    /// The records on the pages that `other` does not have too.
    fn unshared(&self, other: &Self) -> impl Iterator<Item = &Arc<V>> + use<'_, V> {
        let shared: HashSet<_> = other.0.iter().map(Arc::as_ptr).collect();
        let own = self.0.iter().filter(move |page| !shared.contains(&Arc::as_ptr(page)));
        own.flat_map(|page| page.iter())
    }
}

#[cfg(test)]
mod tests {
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
        fn a_table_of_many_pages_is_a_map_whose_changes_lead_from_any_copy_to_it(
            edits in prop::collection::vec((0..600_u16, prop::option::weighted(0.7, 0..3_u8)), 1500),
            copied_at in 0..1500_usize,
        ) {
            let (mut table, mut model) = (Table::default(), BTreeMap::new());
            let mut copy = table.clone();
            for (index, (key, value)) in edits.into_iter().enumerate() {
                if index == copied_at {
                    copy = table.clone();
                }
                match value {
                    Some(value) => (table.put((key, value)), model.insert(key, (key, value))),
                    None => (table.remove(&key), model.remove(&key)),
                };
            }
            prop_assert!(table.iter().eq(model.values()));
            prop_assert!(table.starting_at(&300).eq(model.range(300..).map(|it| it.1)));
            let mut replayed = copy.clone();
            for (key, record) in table.changes(&copy) {
                match record {
                    Some(record) => replayed.put(*record),
                    None => replayed.remove(key),
                }
            }
            prop_assert!(replayed.iter().eq(model.values()));
        }
    }
}
