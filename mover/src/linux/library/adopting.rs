//! Joining a shell that was already running when its hook set `LD_PRELOAD`.
//!
//! Such a shell gives the library to what it starts, but has none itself, and so would start a Go
//! program with no filter. Its hook therefore loads the library as a plugin. Being too late to
//! stand in for `execve`, the library then puts its own into the shell's table of addresses.

use core::ffi::{CStr, c_int};
use core::ptr::with_exposed_provenance_mut;

use super::objects::{Object, PT_GNU_RELRO};
use super::originals::Original;
use super::starting::{Execvpe, Path, Search, through_filter};
use crate::linux::sys::{self, List, Number};

pub static EXECVE: Original = Original::new(c"execve");

unsafe extern "C" fn execve(program: Path, words: List, variables: List) -> c_int {
    // SAFETY: the arguments are those of libc's function, which has the type of `execvpe`.
    unsafe {
        let Some(original) = EXECVE.function::<Execvpe>() else { return -1 };
        let start = |program, words| original(program, words, variables);
        through_filter(program, Search::No, words, start);
        start(program, words)
    }
}

pub fn adopt(shell: &Object) {
    // SAFETY: the function has the type of libc's.
    unsafe { replace(shell, c"execve", execve as Execvpe) }
}

/// Makes a program that is starting call `function` in place of the one with this name.
///
/// # Safety
///
/// `F` must be the type of a pointer to that function.
pub unsafe fn replace<F>(program: &Object, name: &CStr, function: F) {
    const MPROTECT: Number = Number(10, 226);
    const READ: usize = 1;
    const READ_AND_WRITE: usize = 3;
    const AT_PAGESZ: usize = 6;
    unsafe extern "C" {
        /// glibc and musl both have it.
        safe fn getauxval(name: usize) -> usize;
    }
    let page = !getauxval(AT_PAGESZ).wrapping_sub(1);
    // The loader has made the whole pages of this segment read-only.
    let sealed = program.segment(PT_GNU_RELRO).map_or(0..0, |it| it.start & page..it.end & page);
    // SAFETY: the slot is where the loader keeps the function's address, in a process that has one
    // thread, and its page gets its rights back.
    unsafe {
        let Some(slot) = program.slot_of(name) else { return };
        let protect = |rights| {
            !sealed.contains(&slot) || sys::call(MPROTECT, [slot & page, 1, rights]).is_ok()
        };
        if protect(READ_AND_WRITE) {
            with_exposed_provenance_mut::<F>(slot).write(function);
            protect(READ);
        }
    }
}
