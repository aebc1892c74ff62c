//! A filtered process, as its supervisor sees it.

use crate::linux::process::{Process, read_name, value_of};
use crate::linux::sys::{self, Fd, Owned};

#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pid: usize,
    /// The variables that it started with, each ended by a zero. Empty until they are read.
    environment: &'a [u8],
}

impl Remote<'_> {
    pub fn of(thread: usize) -> Option<Self> {
        let pid = Self { pid: thread, environment: &[] }.status(b"\nTgid:\t")?;
        Some(Self { pid: pid as usize, environment: &[] })
    }

    pub fn descriptor(&self, fd: usize) -> Option<Owned> {
        sys::descriptor_of(self.pid, Fd(fd)).ok()
    }

    pub fn with_environment<T>(self, using: impl FnOnce(&Remote) -> T) -> Option<T> {
        // The kernel starts a program with no more than six megabytes of arguments and variables.
        sys::with_memory(1 << 20, |memory| {
            // SAFETY: any word may be used as bytes.
            let (_, room, _) = unsafe { memory.align_to_mut() };
            let environment = sys::read_start(self.in_proc("environ").path(), room);
            using(&Remote { pid: self.pid, environment })
        })
    }
}

impl Process for Remote<'_> {
    fn variable(&self, name: &str) -> Option<&[u8]> {
        self.environment.split(|byte| *byte == 0).find_map(|entry| value_of(name, entry))
    }

    fn name(&self) -> [u8; 16] {
        read_name(self.in_proc("comm").path())
    }

    fn pid(&self) -> usize {
        self.pid
    }
}
