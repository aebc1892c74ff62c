//! Keeping the registry on disk.
//!
//! Beside sled's `store/` lie two plain files. `store.head` names the format and the last
//! commit, so that a newer store is refused unopened and a shortened one is noticed.
//! `slots.json` holds the allotments, which nothing else could bring back.

mod codec;
mod database;
mod opening;
pub mod policy_file;
pub mod receipts;
mod run_log;
mod session_log;
mod slots_file;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use berth_disk::files;
use berth_disk::paths::private_file;
use berth_proto::error::Cannot;
use berth_proto::text::count;
use berth_proto::{Error, Result};

use self::codec::{Contents, FORMAT, Unreadable};
use self::database::Database;
use self::opening::Opened;
use self::receipts::{Receipt, Receipts};
use self::session_log::SessionLog;
use self::slots_file::SlotsFile;
use crate::domain::registry::table::Table;
use crate::domain::registry::{Allotment, Registry, Run, Session};

const STORE: &str = "store";
/// A store that is being built to replace the current one.
const NEXT: &str = "store.next";
const PREVIOUS: &str = "store.previous";
const HEAD: &str = "store.head";
const SLOTS: &str = "slots.json";
const RUNS: &str = "runs.jsonl";
const SESSIONS: &str = "sessions.jsonl";
/// A rebuilt store is no smaller: sled pads it to a segment of 512 KiB.
const SMALLEST_BYTES: u64 = 520 << 10;
/// sled reuses its space only slowly, and the registry needs a fraction of this.
const COMPACT_AT_BYTES: u64 = 3 << 20;
const COMMITS_BETWEEN_WEIGHINGS: u64 = 32;

pub struct Store {
    state: PathBuf,
    /// None after a failed write: sled then refuses all others, so it is built anew.
    database: Option<Database>,
    /// The size of the database after it was last built anew, or 0.
    rebuilt_bytes: u64,
    head: File,
    session_log: SessionLog,
    slots: SlotsFile,
    contents: Contents,
    /// The sessions that sled holds, while the session log holds newer ones.
    synced_sessions: Option<Table<Session>>,
}

/// The format and the last commit that `store.head` names.
fn read_head(state: &Path) -> Option<(u32, u64)> {
    let text = io::read_to_string(files::open_regular(&state.join(HEAD)).ok()?).ok()?;
    let mut words = text.split_whitespace().skip(1).step_by(2);
    Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?))
}

/// Fails if a later release wrote the store. Opens nothing and changes nothing.
pub fn check_format(state: &Path) -> Result<()> {
    match read_head(state) {
        Some((format, _)) if format > FORMAT => Err(too_new(state, format)),
        _ => Ok(()),
    }
}

fn too_new(state: &Path, format: u32) -> Error {
    let store = state.join(STORE);
    Error::failed(format!(
        "a newer release wrote {} in format {format}, and this one reads format {FORMAT}",
        store.display()
    ))
    .hint("Upgrade berth. The store was left as it is.")
}

impl Store {
    /// Opens the store, and says so if a damaged one had to be set aside.
    pub fn open(state: &Path) -> Result<(Self, Option<String>)> {
        check_format(state)?;
        let directory = state.join(STORE);
        let action = format!("open the store {}", directory.display());
        if !directory.exists() && state.join(PREVIOUS).exists() {
            fs::rename(state.join(PREVIOUS), &directory).cannot(&action)?;
        }
        let expected = read_head(state).map_or(0, |(_, commit)| commit);
        let cannot_open = |name| format!("open {}", state.join(name).display());
        let head = private_file().write(true).open(state.join(HEAD)).cannot(cannot_open(HEAD))?;
        let mut store = Self {
            state: state.into(),
            database: None,
            rebuilt_bytes: 0,
            head,
            session_log: SessionLog::open(&state.join(SESSIONS)).cannot(cannot_open(SESSIONS))?,
            slots: SlotsFile::at(state.join(SLOTS)),
            contents: Contents::default(),
            synced_sessions: None,
        };
        let slots = store.slots.read();
        if !directory.exists() {
            // sled creates a database in steps, and one left half made would count as damaged.
            match store.write_anew() {
                Err(cause) if opening::is_full(&cause) && expected == 0 && slots.is_empty() => {
                    return Ok((store, None));
                }
                written => written.cannot(&action)?,
            }
        }

        let Opened { contents, database } = opening::open(&directory).cannot(&action)?;
        let damage = match contents {
            Ok(contents) => {
                let is_whole =
                    contents.commit >= expected && (contents.commit > 0 || slots.is_empty());
                store.contents = contents;
                store.contents.registry.runs = run_log::read(&state.join(RUNS));
                if is_whole {
                    store.database = database;
                    store.replay_sessions().cannot(&action)?;
                    // The last daemon may have died between a commit and its copy.
                    if !slots.iter().eq(store.registry().allotments.iter()) {
                        store.write_slots();
                    }
                    return Ok((store, None));
                }
                "its latest writes are missing".into()
            }
            Err(Unreadable::Newer(format)) => return Err(too_new(state, format)),
            Err(Unreadable::Damaged(cause)) => cause,
        };
        drop(database);
        opening::require_fit_machine(&directory).cannot(&action)?;
        let notice = store.recover(&damage, slots).cannot(action)?;
        Ok((store, Some(notice)))
    }

    fn recover(&mut self, damage: &str, slots: Vec<Allotment>) -> io::Result<String> {
        let aside =
            format!("{STORE}.damaged-{}", berth_proto::now().strftime("%Y%m%dT%H%M%S%.3fZ"));
        fs::rename(self.state.join(STORE), self.state.join(&aside))?;
        for allotment in slots {
            self.contents.registry.allotments.put(allotment);
        }
        self.rebuild()?;
        self.write_head();
        Ok(format!(
            "the store was damaged ({damage}) and is set aside as {}; the ports of {} were restored, but claims may be lost",
            self.state.join(aside).display(),
            count(self.registry().allotments.count(), "checkout"),
        ))
    }

    pub fn registry(&self) -> &Registry {
        &self.contents.registry
    }

    pub fn receipts(&self) -> &Receipts {
        &self.contents.receipts
    }

    pub fn bytes(&self) -> u64 {
        database::bytes_in(&self.state.join(STORE))
    }

    /// Makes these the registry's runs. If they cannot be written, they last while the daemon does.
    pub fn log_runs(&mut self, runs: &Table<Run>) {
        let before = std::mem::replace(&mut self.contents.registry.runs, runs.clone());
        if !before.is(runs)
            && let Err(cause) = run_log::write(&self.state.join(RUNS), &before, runs)
        {
            tracing::warn!("cannot write {RUNS}: {cause}");
        }
    }

    /// Makes `after` the registry without waiting for the disk, if it only adds or updates
    /// sessions. Says whether it did.
    pub fn log_sessions(&mut self, after: &Registry) -> bool {
        let before = self.registry().clone();
        let changes = after.sessions.changes(&before.sessions).into_iter();
        let sessions: Option<Vec<_>> = changes.map(|(_, session)| session).collect();
        let is_logged = after.leases.is(&before.leases)
            && after.allotments.is(&before.allotments)
            && sessions
                .is_some_and(|it| self.session_log.append(self.contents.commit, &it).is_ok());
        if is_logged {
            self.synced_sessions.get_or_insert(before.sessions);
            self.contents.registry = after.clone();
        }
        is_logged
    }

    /// Commits what only the session log holds.
    pub fn sync(&mut self) -> Result<()> {
        match self.synced_sessions {
            Some(_) => self.commit(self.registry().clone(), None),
            None => Ok(()),
        }
    }

    fn replay_sessions(&mut self) -> io::Result<()> {
        for session in self.session_log.replay(self.contents.commit)? {
            let sessions = &mut self.contents.registry.sessions;
            self.synced_sessions.get_or_insert_with(|| sessions.clone());
            sessions.put(session);
        }
        Ok(())
    }

    /// Makes `after` the registry, durably. On failure the registry is as it was.
    pub fn commit(&mut self, after: Registry, receipt: Option<Receipt>) -> Result<()> {
        let commit = self.contents.commit + 1;
        let written = self.write(&after, commit, receipt.as_ref());
        if written.is_err() {
            // Part of the write may be on disk, and must not come back after a restart.
            self.database = None;
            let _ = self.rebuild();
        }
        written.cannot(format_args!("write to the store in {}", self.state.display()))?;

        let before = std::mem::replace(&mut self.contents.registry, after);
        self.contents.commit = commit;
        if self.synced_sessions.take().is_some() {
            self.session_log.clear();
        }
        if let Some(receipt) = receipt {
            self.contents.receipts.push(commit, receipt);
        }
        self.write_head();
        if !before.allotments.is(&self.registry().allotments) {
            self.write_slots();
        }
        if commit.is_multiple_of(COMMITS_BETWEEN_WEIGHINGS) && self.bytes() > COMPACT_AT_BYTES {
            self.compact().unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        Ok(())
    }

    fn write(
        &mut self,
        after: &Registry,
        commit: u64,
        receipt: Option<&Receipt>,
    ) -> io::Result<()> {
        let mut stored = self.registry().clone();
        stored.sessions = self.synced_sessions.clone().unwrap_or(stored.sessions);
        let mut batch = codec::changes(&stored, after, commit)?;
        if let Some(receipt) = receipt {
            self.receipts()
                .surplus(commit)
                .into_iter()
                .for_each(|old| batch.remove(codec::receipt_key(old)));
            codec::add_receipt(&mut batch, commit, receipt)?;
        }
        match &self.database {
            Some(database) => database.write(batch),
            None => self.rebuild()?.write(batch),
        }
    }

    /// Replaces the database with a new one that holds only what is current.
    pub fn compact(&mut self) -> Result<()> {
        // Writes wait for a rebuild, so one that would gain little is left out.
        if self.bytes() <= SMALLEST_BYTES.max(self.rebuilt_bytes + self.rebuilt_bytes / 2) {
            return Ok(());
        }
        self.rebuild()
            .map(drop)
            .cannot(format_args!("compact the store in {}", self.state.display()))
    }

    fn rebuild(&mut self) -> io::Result<&Database> {
        self.write_anew()?;
        let database = Database::open(&self.state.join(STORE))?;
        self.rebuilt_bytes = self.bytes();
        Ok(self.database.insert(database))
    }

    /// Builds a database of the current contents aside, and swaps it in, closed.
    fn write_anew(&mut self) -> io::Result<()> {
        let [current, next, previous] = [STORE, NEXT, PREVIOUS].map(|name| self.state.join(name));
        let mut batch =
            codec::changes(&Registry::default(), self.registry(), self.contents.commit)?;
        for (commit, receipt) in self.receipts().iter() {
            codec::add_receipt(&mut batch, *commit, receipt)?;
        }
        remove_directory(&next)?;
        let built = Database::open(&next).map_err(Into::into).and_then(|it| it.write(batch));
        // What is half built would take the last room on a disk that is nearly full.
        built.inspect_err(|_| drop(remove_directory(&next)))?;
        database::wait_until_unlocked(&next);

        // A crash between these renames leaves `previous`, which `open` puts back.
        self.database = None;
        if current.exists() {
            remove_directory(&previous)?;
            fs::rename(&current, &previous)?;
        }
        fs::rename(&next, &current)?;
        files::sync_directory(&self.state)?;
        let _ = remove_directory(&previous);
        Ok(())
    }

    /// It need not be synced: a head that lags behind the store proves nothing against it.
    fn write_head(&self) {
        let line = format!("format {FORMAT} commit {:020}\n", self.contents.commit);
        if let Err(cause) = self.head.write_all_at(line.as_bytes(), 0) {
            tracing::warn!("cannot write {HEAD}: {cause}");
        }
    }

    fn write_slots(&mut self) {
        if let Err(cause) = self.slots.write(&self.contents.registry.allotments) {
            tracing::warn!("cannot write {SLOTS}: {cause}");
        }
    }
}

fn remove_directory(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_dir_all(path) } else { Ok(()) }
}
