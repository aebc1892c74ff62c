//! What a mover knows of the process whose call it moves, and of its own installation.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::sys;
use super::text::{Text, after};
use super::words::Words;
use crate::table::{number, split};
use crate::{CHOICE, MOVERS_MARK, PATH_ROOM, RUN, STATE_MARK};

unsafe extern "C" {
    /// glibc and musl both have it, and the filter has its own.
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

pub fn environment() -> Words {
    // SAFETY: it is set before any program runs, to a list such as `exec` takes.
    unsafe { Words::new(environ) }
}

/// The process whose call is being moved.
pub trait Process {
    fn variable(&self, name: &str) -> Option<&[u8]>;

    /// The kernel's name for it. Zeros fill the rest.
    fn name(&self) -> [u8; 16];

    /// Its pid, or 0 for the process that this code runs in.
    fn pid(&self) -> usize;

    fn in_proc(&self, name: &str) -> Text<48> {
        let mut path = Text::of(&[b"/proc/"]);
        match self.pid() {
            0 => path.push(b"thread-self"),
            pid => path.push_number(pid as u64),
        }
        path.push(b"/");
        path.push(name.as_bytes());
        path
    }

    fn is_off(&self) -> bool {
        self.variable(CHOICE) == Some(b"off")
    }

    fn run(&self) -> Option<Run> {
        let mut numbers = self.variable(RUN)?.split(|byte| *byte == b':').map(number);
        let mut next = || numbers.next().flatten();
        Some(Run { id: next()?, pid: next()? as usize, stderr: (next()?, next()?) })
    }

    /// The number after `label` in the kernel's summary of it.
    fn status(&self, label: &[u8]) -> Option<u64> {
        let mut buffer = [0; 256];
        after(sys::read_start(self.in_proc("status").path(), &mut buffer), label).and_then(number)
    }
}

/// The `berth run` that a process is under.
pub struct Run {
    pub id: u64,
    pub pid: usize,
    /// The device and the inode of its stderr.
    pub stderr: (u64, u64),
}

pub fn read_name(file: &CStr) -> [u8; 16] {
    let mut name = [0; 16];
    sys::read_start(file, &mut name);
    name.map(|byte| if byte == b'\n' { 0 } else { byte })
}

/// The value in an entry of an environment, if it is that of `name`.
pub fn value_of<'a>(name: &str, entry: &'a [u8]) -> Option<&'a [u8]> {
    entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// The process that this code runs in.
pub struct Own;

impl Process for Own {
    fn variable(&self, name: &str) -> Option<&[u8]> {
        environment().find_map(|entry| value_of(name, entry.to_bytes()))
    }

    /// It stays as it was at the first call.
    fn name(&self) -> [u8; 16] {
        static KNOWN: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];
        if KNOWN[0].load(Acquire) == 0 {
            let name = u128::from_le_bytes(read_name(c"/proc/self/comm"));
            KNOWN[1].store((name >> 64) as u64, Release);
            KNOWN[0].store(name as u64, Release);
        }
        let [low, high] = KNOWN.each_ref().map(|half| u128::from(half.load(Acquire)));
        (high << 64 | low).to_le_bytes()
    }

    fn pid(&self) -> usize {
        0
    }
}
