//! What the library knows of the process that it runs in, and of its own installation.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::sys::{self, O_RDONLY};
use super::text::Text;
use crate::table::{number, split};
use crate::{MOVERS_MARK, PATH_ROOM, RUN, STATE_MARK};

unsafe extern "C" {
    /// glibc and musl both have it.
    static environ: *const *const c_char;
}

/// The installer finds each of these by its mark, and writes a path over it.
static STATE: [u8; PATH_ROOM] = room(STATE_MARK);
static MOVERS: [u8; PATH_ROOM] = room(MOVERS_MARK);

const fn room(mark: &str) -> [u8; PATH_ROOM] {
    let mut room = [0; PATH_ROOM];
    room.split_at_mut(mark.len()).0.copy_from_slice(mark.as_bytes());
    room
}

pub type InstalledPath = Text<{ PATH_ROOM + 32 }>;

pub fn in_state(name: &str) -> InstalledPath {
    join(&STATE, name)
}

pub fn beside_library(name: &str) -> InstalledPath {
    join(&MOVERS, name)
}

fn join(room: &[u8; PATH_ROOM], name: &str) -> InstalledPath {
    // SAFETY: it is a reference. A plain read would let the compiler use the mark instead.
    let directory = unsafe { core::ptr::read_volatile(room) };
    Text::of(&[split(&directory, 0).0, b"/", name.as_bytes()])
}

pub fn environment() -> *const *const c_char {
    // SAFETY: libc sets it before any program runs.
    unsafe { environ }
}

pub fn variable(name: &str) -> Option<&'static [u8]> {
    let list = Some(environment()).filter(|list| !list.is_null())?;
    // SAFETY: it is a list of C strings that ends with a null, and this reads it as `getenv` does.
    let entries = (0..).map(|index| unsafe { *list.add(index) }).take_while(|it| !it.is_null());
    let mut entries = entries.map(|entry| unsafe { CStr::from_ptr(entry) }.to_bytes());
    entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

/// The kernel's name for the process, as it was at the first call. Zeros fill the rest.
pub fn name() -> [u8; 16] {
    static KNOWN: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];
    if KNOWN[0].load(Acquire) == 0 {
        let mut name = [0; 16];
        let _ = sys::open(c"/proc/self/comm", O_RDONLY).and_then(|file| file.0.read(&mut name));
        let name = u128::from_le_bytes(name.map(|byte| if byte == b'\n' { 0 } else { byte }));
        KNOWN[1].store((name >> 64) as u64, Release);
        KNOWN[0].store(name as u64, Release);
    }
    let [low, high] = KNOWN.each_ref().map(|half| u128::from(half.load(Acquire)));
    (high << 64 | low).to_le_bytes()
}

/// The `berth run` that this process is under.
pub struct Run {
    pub id: u64,
    pub pid: usize,
    /// The device and the inode of its stderr.
    pub stderr: (u64, u64),
}

pub fn run() -> Option<Run> {
    let mut numbers = variable(RUN)?.split(|byte| *byte == b':').map(number);
    let mut next = || numbers.next().flatten();
    Some(Run { id: next()?, pid: next()? as usize, stderr: (next()?, next()?) })
}
