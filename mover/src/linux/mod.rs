//! The library for Linux.

#![allow(unsafe_code, reason = "it stands in for libc's functions, and no crate can be linked")]

mod calls;
mod daemon;
mod process;
mod routing;
mod sys;
mod telling;
mod text;
mod whereabouts;

/// Nothing here indexes or unwraps, so this is only for the compiler.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::exit(134)
}

/// AddressSanitizer refuses to start unless it is the first library to load. It asks this
/// function for its defaults, and a program's own definition comes before this one.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
