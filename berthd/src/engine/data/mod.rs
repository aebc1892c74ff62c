//! The daemon's part in worktrees' own data: putting copies on record, watching their doors, and
//! deleting them. Each copy's keeper does the rest, so no request waits for a database.

mod door;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::JoinHandle;

use berth_disk::files;
use berth_mover::table::SOCKETS_FILE;
use berth_mover::table::writing::Writer;
use berth_proto::error::Cannot;
use berth_proto::{Error, Port, Result};
use parking_lot::Mutex;
use socket2::Socket;

use super::Engine;
use crate::domain::data::{Door, Original, PrivateCopy, Route, Stage, is_copied};
use crate::domain::registry::Allotment;
use crate::keeper::server::Server;
use crate::observe::copies::{DIRECTORY, Home, RECORD};

/// Starts the name of a directory that berth is still making, or has begun to delete.
const SCRAP: &str = ".berth-";

pub struct Data {
    /// By the name of their directories.
    copies: Mutex<BTreeMap<String, Arc<PrivateCopy>>>,
    /// The threads that watch their doors. It is held while a copy is put on record.
    watchers: Mutex<BTreeMap<String, JoinHandle<()>>>,
    /// The copies of worktrees that share because no record could be written, as on a full disk.
    unrecorded: Mutex<Vec<PrivateCopy>>,
    seen: Mutex<Vec<Original>>,
    /// Found at the start, because the file may be replaced while the daemon runs.
    program: PathBuf,
    /// Requests borrow the engine, but the threads that they start must own it.
    engine: OnceLock<Weak<Engine>>,
}

impl Data {
    pub fn new() -> Result<Self> {
        Ok(Self {
            copies: Mutex::default(),
            watchers: Mutex::default(),
            unrecorded: Mutex::default(),
            seen: Mutex::default(),
            program: std::env::current_exe().cannot("find berthd")?,
            engine: OnceLock::new(),
        })
    }

    pub fn copies(&self) -> Vec<Arc<PrivateCopy>> {
        let mut copies = Vec::from_iter(self.copies.lock().values().cloned());
        copies.extend(self.unrecorded.lock().iter().cloned().map(Arc::new));
        copies
    }
}

impl Engine {
    /// Takes over the copies that earlier daemons left. It must come before the movers' table is
    /// written, which would otherwise send their worktrees to the original.
    pub fn open_copies(self: &Arc<Self>) {
        self.data.engine.get_or_init(|| Arc::downgrade(self));
        let entries =
            fs::read_dir(self.paths.state.join(DIRECTORY)).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())) {
            let name = entry.file_name().to_string_lossy().into_owned();
            let opened = match Home::open(&self.paths, &name) {
                _ if name.starts_with(SCRAP) => fs::remove_dir_all(entry.path()),
                Ok((home, copy)) if home.is_discarded() => self.discard(&copy),
                Ok((home, copy)) => self.watch(&mut self.data.watchers.lock(), home, copy),
                Err(cause) => Err(cause),
            };
            opened.unwrap_or_else(|cause| tracing::warn!("{}: {cause}", entry.path().display()));
        }
    }

    fn watch(
        &self,
        watchers: &mut BTreeMap<String, JoinHandle<()>>,
        home: Home,
        mut copy: PrivateCopy,
    ) -> io::Result<()> {
        let name = home.name().to_owned();
        let mut sockets: Vec<Socket> = Vec::new();
        // No client is ever sent to the door of an engine that berth cannot copy.
        if is_copied(copy.engine) {
            let is_kept = door::has_keeper(&home);
            sockets.extend(
                (!is_kept).then(|| door::bind(&home, copy.port)).into_iter().flatten().flatten(),
            );
            copy.door = match (is_kept, sockets.is_empty()) {
                (true, _) => Door::Kept,
                (false, false) => Door::Watched,
                (false, true) => Door::Closed,
            };
        }
        self.data.copies.lock().insert(name.clone(), copy.clone().into());
        if let Some(engine) =
            self.data.engine.get().and_then(Weak::upgrade).filter(|_| is_copied(copy.engine))
        {
            let thread = std::thread::Builder::new().name("door".into());
            watchers.insert(name, thread.spawn(move || engine.watch_door(&home, sockets))?);
        }
        Ok(())
    }

    /// Notes who answers at a door, and reads the record that a keeper may have changed.
    fn note_door(&self, home: &Home, door: Door) {
        let mut copies = self.data.copies.lock();
        let Some(copy) = copies.get_mut(home.name()) else { return };
        let now = PrivateCopy { door, ..home.read().unwrap_or_else(|_| PrivateCopy::clone(copy)) };
        if **copy != now {
            *copy = now.into();
            self.router.wake();
        }
    }

    /// Catches up with what the keepers have recorded.
    pub(super) fn follow_keepers(&self) {
        let mut copies = self.data.copies.lock();
        for copy in copies.values_mut().filter(|copy| copy.door == Door::Kept) {
            let Ok(recorded) = Home::of(&self.paths, copy).read() else { continue };
            if recorded.stage != copy.stage {
                self.router.wake();
            }
            *copy = PrivateCopy { door: Door::Kept, ..recorded }.into();
        }
    }

    /// Whether the machine's database servers have changed since this was last asked.
    pub(super) fn has_news_of_databases(&self) -> bool {
        let now = self.view(|world| world.probe.database_servers().to_vec()).unwrap_or_default();
        std::mem::replace(&mut *self.data.seen.lock(), now.clone()) != now
    }

    /// Where a checkout's connection to a number goes, if not to the original. A copy that is
    /// needed is put on record first, and is made when a client comes to its door.
    pub(super) fn route_to_copy(
        &self,
        allotment: &Allotment,
        number: Port,
    ) -> Result<Option<Route>> {
        self.follow_keepers();
        let route = || self.view(|world| world.data_route(allotment, number));
        match route()? {
            Some(Route::New) => {}
            settled => return Ok(settled),
        }
        let mut watchers = self.data.watchers.lock();
        let new = self.view(|world| {
            let is_new = world.data_route(allotment, number) == Some(Route::New);
            let original = world.original(number).filter(|_| is_new)?;
            let copy = |port| {
                PrivateCopy::new(
                    allotment.checkout.clone(),
                    allotment.project.clone(),
                    original,
                    port,
                )
            };
            Some(world.door_port(&allotment.checkout.id, number).map(copy))
        })?;
        if let Some(copy) = new {
            let copy =
                copy.ok_or_else(|| Error::failed("no port of the pools is free for its copy"))?;
            let home = Home::of(&self.paths, &copy);
            let place = self.paths.abbreviate(home.directory());
            if home.directory().symlink_metadata().is_ok() {
                let why = format!("this worktree's copy in {place} has a damaged {RECORD}");
                return Err(Error::failed(why).hint("Move that directory away to start afresh."));
            }
            match self.list_sockets(&copy).and_then(|()| create(&home, &copy)) {
                Ok(()) => self.watch(&mut watchers, home, copy).cannot("watch the copy's port")?,
                Err(cause) => {
                    let stage = Stage::Shared { cause: format!("cannot create {place}: {cause}") };
                    self.data.unrecorded.lock().push(PrivateCopy { stage, ..copy });
                }
            }
            self.router.wake();
        }
        drop(watchers);
        route()
    }

    /// Lists the originals' Unix sockets for movers that find no table, as on a full disk. They
    /// would not otherwise know to ask.
    fn list_sockets(&self, new: &PrivateCopy) -> io::Result<()> {
        let (copies, mut list) = (self.data.copies(), Writer::new((0, 0)));
        let copies = copies.iter().map(|copy| &**copy).chain([new]);
        let sockets = copies.flat_map(|copy| copy.sockets.iter().map(|path| (copy.number, path)));
        for (number, path) in BTreeSet::from_iter(sockets) {
            list.socket(number.get(), path.as_os_str().as_bytes());
        }
        files::replace(&self.paths.state.join(SOCKETS_FILE), &list.finish(), 0o600)
    }

    /// Stops a copy's keeper and server, and deletes its directory. Until that is done the copy
    /// stays on record, so its worktree is refused and does not reach the original.
    pub(super) fn discard(&self, copy: &PrivateCopy) -> io::Result<()> {
        let name = copy.name();
        if self.data.unrecorded.lock().extract_if(.., |it| it.name() == name).count() > 0 {
            return Ok(());
        }
        // This proves that berth made the directory.
        let (home, copy) = Home::open(&self.paths, &name)?;
        home.mark_discarded()?;
        // A knock wakes the thread that watches the door.
        let _ = home.door_address().and_then(|address| UnixStream::connect(&address.path));
        let watcher = self.data.watchers.lock().remove(&name);
        watcher.into_iter().for_each(|watcher| drop(watcher.join()));
        door::await_keepers_end(&home);
        Server::new(home.clone()).stop();

        let scrap = home.directory().with_file_name(format!("{SCRAP}{}", uuid::Uuid::new_v4()));
        fs::rename(home.directory(), &scrap)?;
        let _ = fs::remove_file(door::link(&home, copy.port));
        self.data.copies.lock().remove(&name);
        self.router.wake();
        fs::remove_dir_all(scrap)
    }
}

/// Makes a copy's directory, which never exists without its record.
fn create(home: &Home, copy: &PrivateCopy) -> io::Result<()> {
    let directory = home.directory();
    let parent = directory.parent().unwrap_or(&directory);
    DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
    let draft = tempfile::Builder::new().prefix(SCRAP).tempdir_in(parent)?;
    files::replace(&draft.path().join(RECORD), &serde_json::to_vec_pretty(copy)?, 0o600)?;
    fs::rename(draft.path(), &directory)?;
    files::sync_directory(parent)
}
