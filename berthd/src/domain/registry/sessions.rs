//! The table of sessions, with the indexes that keep a request from reading all of it.

use std::ops::Deref;

use super::table::{Keyed, Table};
use super::{ProcessId, Session};

#[derive(Clone, Default)]
pub struct Sessions {
    records: Table<Session>,
    by_group: Index<String>,
    /// A session that has ended and whose process is unknown is left out.
    by_process: Index<Option<ProcessId>>,
    by_job: Index<ProcessId>,
}

type Index<K> = Table<Entry<K>>;

/// A value, and the id of a session that has it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry<K>(K, String);

impl<K: Clone + Ord> Keyed for Entry<K> {
    type Key = Self;

    fn key(&self) -> &Self {
        self
    }
}

impl Deref for Sessions {
    type Target = Table<Session>;

    fn deref(&self) -> &Table<Session> {
        &self.records
    }
}

impl FromIterator<Session> for Sessions {
    fn from_iter<I: IntoIterator<Item = Session>>(records: I) -> Self {
        let mut sessions = Self::default();
        records.into_iter().for_each(|session| sessions.put(session));
        sessions
    }
}

impl Sessions {
    pub fn put(&mut self, session: Session) {
        if self.get(&session.id) == Some(&session) {
            return;
        }
        self.remove(&session.id);
        self.by_group.put(Entry(session.group.clone(), session.id.clone()));
        if session.process.is_some() || !session.ended {
            self.by_process.put(Entry(session.process, session.id.clone()));
        }
        session.jobs.iter().for_each(|job| self.by_job.put(Entry(*job, session.id.clone())));
        self.records.put(session);
    }

    pub fn remove(&mut self, id: &String) {
        if let Some(old) = self.records.get(id) {
            self.by_group.remove(&Entry(old.group.clone(), id.clone()));
            self.by_process.remove(&Entry(old.process, id.clone()));
            old.jobs.iter().for_each(|job| self.by_job.remove(&Entry(*job, id.clone())));
            self.records.remove(id);
        }
    }

    pub fn of_group(&self, group: &str) -> impl Iterator<Item = &Session> + use<'_> {
        self.look_up(&self.by_group, group.into())
    }

    pub fn of_process(&self, process: ProcessId) -> impl Iterator<Item = &Session> {
        self.look_up(&self.by_process, Some(process))
    }

    pub fn of_job(&self, job: ProcessId) -> Option<&Session> {
        self.look_up(&self.by_job, job).next()
    }

    pub fn unended_without_process(&self) -> impl Iterator<Item = &Session> {
        self.look_up(&self.by_process, None)
    }

    /// The process of each session that has one. Several sessions may have the same.
    pub fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.by_process.iter().filter_map(|entry| entry.0)
    }

    fn look_up<'a, K: Clone + Ord>(
        &'a self,
        index: &'a Index<K>,
        key: K,
    ) -> impl Iterator<Item = &'a Session> {
        let first = Entry(key, String::new());
        let entries = index.starting_at(&first).take_while(move |entry| entry.0 == first.0);
        entries.filter_map(|entry| self.records.get(&entry.1))
    }
}
