//! Finding libc's own functions behind the library's.
//!
//! `dlsym` would do this, but before glibc 2.34 most programs do not have it.

use core::arch::global_asm;
use core::ffi::{CStr, c_int};
use core::ptr::with_exposed_provenance;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::adopting::{EXECVE, adopt};
use super::objects::Object;
use super::php;

pub static EXECVPE: Original = Original::new(c"execvpe");
pub static POSIX_SPAWN: Original = Original::new(c"posix_spawn");
pub static POSIX_SPAWNP: Original = Original::new(c"posix_spawnp");
pub static SETUID: Original = Original::new(c"setuid");
pub static SETEUID: Original = Original::new(c"seteuid");
pub static SETREUID: Original = Original::new(c"setreuid");
pub static SETRESUID: Original = Original::new(c"setresuid");

/// A function's name, and its address once that is known.
pub struct Original(&'static CStr, AtomicUsize);

impl Original {
    pub const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicUsize::new(0))
    }

    /// Takes the function from `object`, unless an earlier one had it. Says whether it is known.
    fn seek(&self, object: &Object) -> bool {
        if self.1.load(Relaxed) == 0 {
            // SAFETY: the loader has given this object.
            self.1.store(unsafe { object.look_up(self.0) }.unwrap_or(0), Relaxed);
        }
        self.1.load(Relaxed) != 0
    }

    /// # Safety
    ///
    /// `F` must be the type of a pointer to the function.
    pub unsafe fn function<F>(&self) -> Option<F> {
        if self.1.load(Relaxed) == 0 {
            find_all();
        }
        let address = with_exposed_provenance::<()>(self.1.load(Relaxed));
        (!address.is_null()).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}

/// The search takes the loader's lock, so it is made at the start and not after some `fork`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = start;

unsafe extern "C" {
    /// glibc and musl both have it. It stops when `each` gives anything but 0, and gives that.
    safe fn dl_iterate_phdr(
        each: extern "C" fn(&Object, usize, &mut bool) -> c_int,
        is_past: &mut bool,
    ) -> c_int;
    /// The linker gives this name to the library's own first byte.
    static __ehdr_start: u8;
    /// The address of `dl_iterate_phdr`, which is 0 in a program that has no libc.
    safe static LIBC_ITERATE: usize;
}

global_asm!(
    ".weak dl_iterate_phdr",
    ".pushsection .data.rel.ro,\"aw\"",
    ".balign 8",
    ".globl LIBC_ITERATE",
    ".hidden LIBC_ITERATE",
    "LIBC_ITERATE: .quad dl_iterate_phdr",
    ".popsection",
);

extern "C" fn start() {
    extern "C" fn seek(object: &Object, _: usize, _: &mut bool) -> c_int {
        (!is_own(object) && EXECVE.seek(object)).into()
    }
    // The program itself comes first.
    extern "C" fn adopt_first(object: &Object, _: usize, _: &mut bool) -> c_int {
        adopt(object);
        1
    }
    // If libc does not come after the library, the library was loaded as a plugin.
    if LIBC_ITERATE != 0 && !find_all() && dl_iterate_phdr(seek, &mut false) != 0 {
        dl_iterate_phdr(adopt_first, &mut false);
    }
    extern "C" fn enter_php(object: &Object, _: usize, _: &mut bool) -> c_int {
        extern "C" fn seek(object: &Object, _: usize, _: &mut bool) -> c_int {
            php::DLOPEN.seek(object).into()
        }
        if php::is_php(object) && dl_iterate_phdr(seek, &mut false) != 0 {
            php::enter(object);
        }
        1
    }
    if LIBC_ITERATE != 0 {
        dl_iterate_phdr(enter_php, &mut false);
    }
}

fn find_all() -> bool {
    extern "C" fn each(object: &Object, _: usize, is_past: &mut bool) -> c_int {
        let all = [&EXECVPE, &POSIX_SPAWN, &POSIX_SPAWNP, &SETUID, &SETEUID, &SETREUID, &SETRESUID];
        let is_done = *is_past && all.map(|it| it.seek(object)) == [true; 7];
        *is_past |= is_own(object);
        is_done.into()
    }
    dl_iterate_phdr(each, &mut false) != 0
}

fn is_own(object: &Object) -> bool {
    object.base == (&raw const __ehdr_start).addr()
}
