//! The library that `LD_PRELOAD` names.
//!
//! berth's entry comes last in that variable, so the user's own libraries wrap these functions as
//! they would wrap libc's.

mod adopting;
mod calls;
mod dropping;
mod objects;
mod originals;
mod php;
mod starting;

use core::arch::global_asm;
use core::ffi::{c_char, c_int};

use super::sys::{self, Errno};

// Go builds programs that have a loader but no libc. One of those would not start if the library
// required a symbol, so each is optional. Only libc's callers reach the code that uses them.
global_asm!(
    ".weak __errno_location, environ, getauxval",
    ".weak bcmp, memcmp, memcpy, memmove, memset, strlen",
);

unsafe extern "C" {
    /// glibc and musl both have it.
    safe fn __errno_location() -> *mut c_int;
}

/// Returns as libc's functions do. `errno` changes only on failure.
fn finish(result: sys::Result<()>) -> c_int {
    let Err(Errno(code)) = result else { return 0 };
    // SAFETY: libc gives each thread this place for its life.
    unsafe { *__errno_location() = code };
    -1
}

/// AddressSanitizer refuses to start unless it is the first library to load. It asks this
/// function for its defaults, and a program's own definition comes before this one.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
