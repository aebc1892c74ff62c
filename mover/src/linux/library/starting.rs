//! The functions that start programs. One that the library cannot reach goes through the filter's
//! program, which then becomes it.
//!
//! `system` and `popen` need nothing here, because the shell that they start has the library.

use core::ffi::{CStr, c_char, c_int, c_void};

use super::finish;
use super::originals::{EXECVPE, Original, POSIX_SPAWN, POSIX_SPAWNP};
use crate::linux::process::{beside_library, environment};
use crate::linux::programs::{on_path, treatment};
use crate::linux::sys::{self, ENOSYS, List};
use crate::linux::words::{Words, with_list};
use crate::treatment::Treatment;
use crate::{FILTER, FILTER_FOR};

pub type Path = *const c_char;
type Options = *const c_void;
pub type Execvpe = unsafe extern "C" fn(Path, List, List) -> c_int;
type Spawn = unsafe extern "C" fn(*mut c_int, Path, Options, Options, List, List) -> c_int;

#[derive(PartialEq)]
pub enum Search {
    No,
    OnPath,
}

/// Gives `start` the path and the arguments of the filter's program, if `program` needs that.
///
/// # Safety
///
/// `program` and `words` must be as `execve` wants them.
pub unsafe fn through_filter<T>(
    program: Path,
    search: Search,
    words: List,
    start: impl FnOnce(Path, List) -> T,
) -> Option<T> {
    // SAFETY: the caller vouches for both.
    let (program, words) =
        unsafe { ((!program.is_null()).then(|| CStr::from_ptr(program))?, Words::new(words)) };
    let found = if search == Search::OnPath { Some(on_path(program.to_bytes())?) } else { None };
    let path = found.as_ref().map_or(program, |it| it.path());
    if treatment(path) == Treatment::Spare {
        return None;
    }
    let filter = beside_library(FILTER);
    let words = [filter.path(), FILTER_FOR, path].into_iter().chain(words.map(|it| it as &CStr));
    sys::is_executable(filter.path())
        .then(|| with_list(words, |words| start(filter.path().as_ptr(), words)))?
}

// SAFETY: each function from here on has the arguments of libc's, and passes them on as such.

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(program: Path, words: List, variables: List) -> c_int {
    unsafe { executing(program, words, variables) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(program: Path, words: List) -> c_int {
    unsafe { executing(program, words, environment().start()) }
}

unsafe fn executing(program: Path, words: List, variables: List) -> c_int {
    let start = |program, words| unsafe { sys::execute(program, words, variables) };
    unsafe { through_filter(program, Search::No, words, start) };
    finish(Err(start(program, words)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(program: Path, words: List, variables: List) -> c_int {
    unsafe { searching(program, words, variables) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(program: Path, words: List) -> c_int {
    unsafe { searching(program, words, environment().start()) }
}

unsafe fn searching(program: Path, words: List, variables: List) -> c_int {
    unsafe {
        through_filter(program, Search::OnPath, words, |it, words| {
            sys::execute(it, words, variables)
        });
        match EXECVPE.function::<Execvpe>() {
            Some(original) => original(program, words, variables),
            None => finish(Err(ENOSYS)),
        }
    }
}

unsafe fn spawning(
    (original, search): (&Original, Search),
    pid: *mut c_int,
    program: Path,
    [actions, attributes]: [Options; 2],
    [words, variables]: [List; 2],
) -> c_int {
    let Some(spawn) = (unsafe { original.function::<Spawn>() }) else { return ENOSYS.0 };
    let start = |it, words| unsafe { spawn(pid, it, actions, attributes, words, variables) };
    unsafe { through_filter(program, search, words, start) }
        .unwrap_or_else(|| start(program, words))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_spawn(
    pid: *mut c_int,
    program: Path,
    actions: Options,
    attributes: Options,
    words: List,
    variables: List,
) -> c_int {
    let how = (&POSIX_SPAWN, Search::No);
    unsafe { spawning(how, pid, program, [actions, attributes], [words, variables]) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_spawnp(
    pid: *mut c_int,
    program: Path,
    actions: Options,
    attributes: Options,
    words: List,
    variables: List,
) -> c_int {
    let how = (&POSIX_SPAWNP, Search::OnPath);
    unsafe { spawning(how, pid, program, [actions, attributes], [words, variables]) }
}
