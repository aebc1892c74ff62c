//! A FUSE mount that can stop answering, as a network mount does when its server goes away.
//!
//! It mirrors a directory, read-only and with no caching. While it is stalled it goes on reading
//! each request and replies to none, so that not even SIGKILL ends a process that waits for it.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::libc::{EIO, ENOSYS};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};

// The numbers of the kernel's requests, from `linux/fuse.h`.
const LOOKUP: u32 = 1;
const GETATTR: u32 = 3;
const OPEN: u32 = 14;
const READ: u32 = 15;
const INIT: u32 = 26;
const OPENDIR: u32 = 27;
const READDIR: u32 = 28;
/// Closing a file or a directory, which needs only an empty reply.
const CLOSING: [u32; 3] = [18, 25, 29];
/// Forgetting nodes and interrupting a request, which get no reply.
const UNANSWERED: [u32; 3] = [2, 36, 42];
const HEADER_BYTES: usize = 40;

/// Moves this thread, and all that it starts from now on, to mounts of its own. It needs root.
pub fn private_mounts() {
    unshare(CloneFlags::CLONE_NEWNS).expect("this test needs root");
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
        .unwrap();
}

pub struct StallingMount {
    at: PathBuf,
    server: Arc<Mutex<Server>>,
}

struct Server {
    device: File,
    /// The path of each node, whose id is its index plus one.
    nodes: Vec<PathBuf>,
    is_stalled: bool,
    waiting: VecDeque<Vec<u8>>,
}

impl StallingMount {
    /// Shows the contents of `source` at `at`. Call [`private_mounts`] first.
    pub fn new(source: &Path, at: &Path) -> Self {
        let mut device =
            File::options().read(true).write(true).open("/dev/fuse").expect("this test needs FUSE");
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", device.as_raw_fd());
        mount(Some("stalling"), at, Some("fuse"), MsFlags::MS_RDONLY, Some(&*options))
            .expect("this test needs FUSE");
        let server = Arc::new(Mutex::new(Server {
            device: device.try_clone().unwrap(),
            nodes: vec![source.into()],
            is_stalled: false,
            waiting: VecDeque::new(),
        }));
        let shared = server.clone();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length) = device.read(&mut buffer) {
                let mut server = shared.lock().unwrap();
                server.waiting.push_back(buffer[..length].into());
                server.catch_up();
            }
        });
        Self { at: at.into(), server }
    }

    pub fn stall(&self) {
        self.server.lock().unwrap().is_stalled = true;
    }

    pub fn resume(&self) {
        let mut server = self.server.lock().unwrap();
        server.is_stalled = false;
        server.catch_up();
    }

    /// How many calls are stuck on it.
    pub fn waiting(&self) -> usize {
        let server = self.server.lock().unwrap();
        server.waiting.iter().filter(|it| !UNANSWERED.contains(&number(it, 4))).count()
    }

    /// Takes it away as `umount -l` does. Whatever waits for it goes on waiting.
    pub fn detach(&mut self) {
        umount2(&std::mem::take(&mut self.at), MntFlags::MNT_DETACH).unwrap();
    }
}

impl Drop for StallingMount {
    fn drop(&mut self) {
        self.resume();
        let _ = umount2(&self.at, MntFlags::MNT_FORCE | MntFlags::MNT_DETACH);
    }
}

fn number(bytes: &[u8], offset: usize) -> u32 {
    u32::from_ne_bytes(*bytes[offset..].first_chunk().unwrap())
}

fn long(bytes: &[u8], offset: usize) -> usize {
    u64::from_ne_bytes(*bytes[offset..].first_chunk().unwrap()) as usize
}

/// Each structure here is some 64-bit fields, then some 32-bit ones.
fn packed(longs: &[u64], numbers: &[u32]) -> Vec<u8> {
    let longs = longs.iter().flat_map(|it| it.to_ne_bytes());
    longs.chain(numbers.iter().flat_map(|it| it.to_ne_bytes())).collect()
}

/// `struct fuse_attr`.
fn attributes(file: &Metadata) -> Vec<u8> {
    packed(&[file.ino(), file.len(), 0, 0, 0, 0], &[0, 0, 0, file.mode(), 1, 0, 0, 0, 0, 0])
}

impl Server {
    fn catch_up(&mut self) {
        while !self.is_stalled
            && let Some(request) = self.waiting.pop_front()
        {
            if UNANSWERED.contains(&number(&request, 4)) {
                continue;
            }
            let (error, body) = match self.answer(&request) {
                Ok(body) => (0, body),
                Err(cause) => (-cause.raw_os_error().unwrap_or(EIO), Vec::new()),
            };
            let header = packed(&[], &[16 + body.len() as u32, error.cast_unsigned()]);
            // The process that asked may be gone.
            let _ = self.device.write(&[&header, &request[8..16], &body].concat());
        }
    }

    fn answer(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        let path = self.nodes[long(request, 16).saturating_sub(1)].clone();
        let body = &request[HEADER_BYTES..];
        match number(request, 4) {
            // Version 7.22 is the last whose reply is this short.
            INIT => Ok(packed(&[], &[7, 22, 0, 0, 0, 4096])),
            LOOKUP => {
                let child = path.join(OsStr::from_bytes(&body[..body.len() - 1]));
                let file = fs::symlink_metadata(&child)?;
                let index = self.nodes.iter().position(|it| *it == child).unwrap_or_else(|| {
                    self.nodes.push(child);
                    self.nodes.len() - 1
                });
                Ok([packed(&[index as u64 + 1, 0, 0, 0], &[0, 0]), attributes(&file)].concat())
            }
            GETATTR => {
                Ok([packed(&[0], &[0, 0]), attributes(&fs::symlink_metadata(path)?)].concat())
            }
            OPEN | OPENDIR => Ok(packed(&[0], &[0, 0])),
            READ => Ok(fs::read(path)?
                .into_iter()
                .skip(long(body, 8))
                .take(number(body, 16) as usize)
                .collect()),
            READDIR => {
                let Some(entry) = fs::read_dir(path)?.nth(long(body, 8)).transpose()? else {
                    return Ok(Vec::new());
                };
                let (name, next) = (entry.file_name(), long(body, 8) as u64 + 1);
                let mut record = packed(&[entry.ino(), next], &[name.len() as u32, 0]);
                record.extend(name.as_bytes());
                record.resize(record.len().next_multiple_of(8), 0);
                Ok(record)
            }
            other if CLOSING.contains(&other) => Ok(Vec::new()),
            _ => Err(io::Error::from_raw_os_error(ENOSYS)),
        }
    }
}
