//! Reaching PHP's extensions, such as its Postgres drivers.
//!
//! PHP loads them with `RTLD_DEEPBIND`, which binds their calls straight to libc, past any
//! preloaded library. They work without that flag, which musl does not even have. Other programs
//! may depend on it, so only PHP's own `dlopen` is replaced.

use core::ffi::{c_int, c_void};

use super::adopting::replace;
use super::objects::Object;
use super::originals::Original;
use super::starting::Path;

type Dlopen = unsafe extern "C" fn(Path, c_int) -> *mut c_void;

pub static DLOPEN: Original = Original::new(c"dlopen");

pub fn is_php(program: &Object) -> bool {
    // SAFETY: the loader has given this object.
    unsafe { program.look_up(c"php_module_startup") }.is_some()
}

pub fn enter(php: &Object) {
    // SAFETY: the function has the type of libc's.
    unsafe { replace(php, c"dlopen", dlopen as Dlopen) }
}

unsafe extern "C" fn dlopen(path: Path, flags: c_int) -> *mut c_void {
    const RTLD_DEEPBIND: c_int = 8;
    // SAFETY: the arguments are those of libc's function.
    unsafe {
        let Some(original) = DLOPEN.function::<Dlopen>() else { return core::ptr::null_mut() };
        original(path, flags & !RTLD_DEEPBIND)
    }
}
