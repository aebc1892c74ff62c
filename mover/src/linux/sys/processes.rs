//! System calls that start and end processes.

use core::ffi::{CStr, c_char};
use core::ptr::null;

use super::*;

/// Arguments or variables as `execve` takes them: C strings, and then a null.
pub type List = *const *const c_char;

// SAFETY: every pointer here comes from a reference that outlives the call.

pub fn exit(code: usize) -> ! {
    loop {
        let _ = unsafe { call(EXIT_GROUP, [code]) };
    }
}

pub const SIGCHLD: usize = 17;

/// Blocks exactly these signals, and returns those that were blocked before.
pub fn set_mask(mask: u64) -> u64 {
    const SIG_SETMASK: usize = 2;
    let mut before = 0_u64;
    let to_before = address_of(&raw mut before);
    let _ = unsafe { call(SIGPROCMASK, [SIG_SETMASK, address_of(&mask), to_before, 8]) };
    before
}

pub fn close_range(first: usize, last: usize) {
    if unsafe { call(CLOSE_RANGE, [first, last]) }.is_err() {
        (first..=last.min(1024)).map(owned).for_each(drop);
    }
}

/// Returns only if it fails.
///
/// # Safety
///
/// The arguments must be as `execve` wants them.
pub unsafe fn execute(path: *const c_char, words: List, environment: List) -> Errno {
    let arguments = [address_of(path), address_of(words), address_of(environment)];
    unsafe { call(EXECVE, arguments) }.err().unwrap_or(EINVAL)
}

/// Lends `count` zeros that are not on the stack. Only the pages that are touched cost anything.
pub fn with_memory<T>(count: usize, using: impl FnOnce(&mut [usize]) -> T) -> Option<T> {
    const READ_AND_WRITE: usize = 3;
    const PRIVATE_AND_ANONYMOUS: usize = 0x22;
    let size = count.checked_mul(size_of::<usize>())?;
    let arguments = [0, size, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, usize::MAX];
    let start = unsafe { call(MMAP, arguments) }.ok()?;
    let memory = core::ptr::with_exposed_provenance_mut(start);
    let result = using(unsafe { core::slice::from_raw_parts_mut(memory, count) });
    let _ = unsafe { call(MUNMAP, [start, size]) };
    Some(result)
}

/// Runs a shell script with no descriptor of this process's, and returns its exit code.
///
/// The program must see no child that it did not start. A child that sends no signal is hidden
/// from its `wait`, but `exec` would undo that, so the hidden child starts the script in turn.
pub fn run_unseen(script: &CStr, environment: List) -> Option<u8> {
    // None of the program's handlers may run in a copy of it.
    let mask = set_mask(u64::MAX);
    let child = unsafe { call(CLONE, [0]) };
    if child == Ok(0) {
        let _ = unsafe { call(SIGACTION, [SIGCHLD, address_of(&[0_usize; 4]), 0, 8]) };
        close_range(0, u32::MAX as usize);
        let grandchild = unsafe { call(CLONE, [SIGCHLD]) };
        if grandchild == Ok(0) {
            let words = [c"/bin/sh".as_ptr(), script.as_ptr(), null()];
            set_mask(0);
            unsafe { execute(words[0], words.as_ptr(), environment) };
        }
        exit(grandchild.ok().filter(|pid| *pid != 0).and_then(wait).unwrap_or(1).into());
    }
    set_mask(mask);
    wait(child.ok()?)
}

/// Returns the exit code, or nothing if a signal has ended the child.
pub fn wait(child: usize) -> Option<u8> {
    const WALL: usize = 0x4000_0000;
    let mut status = 0_u32;
    loop {
        match unsafe { call(WAIT4, [child, address_of(&raw mut status), WALL]) } {
            Err(EINTR) => {}
            waited => {
                return waited.ok().filter(|_| status & 0x7f == 0).map(|_| (status >> 8) as u8);
            }
        }
    }
}
