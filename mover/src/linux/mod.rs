//! The two movers for Linux, and all that they share.
//!
//! The library runs inside a program, in place of libc's functions. The filter is a program of its
//! own, which does the same from outside for programs that make their own system calls.

#![allow(unsafe_code, reason = "it stands in for libc's functions, and no crate can be linked")]

mod daemon;
mod databases;
#[cfg(as_filter)]
mod filter;
#[cfg(not(as_filter))]
mod library;
mod process;
mod programs;
mod routing;
mod searching;
mod sockets;
#[allow(dead_code, reason = "each mover needs only some of the calls")]
mod sys;
mod telling;
mod text;
mod whereabouts;
mod words;

/// Nothing here indexes or unwraps, so this is only for the compiler.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::exit(134)
}
