//! The four functions for sockets that the library puts in place of libc's.

use core::arch::global_asm;
use core::ffi::c_int;

use super::{__errno_location, dropping, finish};
use crate::linux::databases;
use crate::linux::process::Own;
use crate::linux::sockets::{Address, asked_number, is_tcp, moved};
use crate::linux::sys::{self, BIND, CONNECT, Errno, Fd, GETPEERNAME, GETSOCKNAME};
use crate::table::Call;

type Connect = unsafe extern "C" fn(c_int, *const u8, u32) -> c_int;

unsafe extern "C" {
    /// glibc's own `connect`, in which `pthread_cancel` can end a thread. musl has no second name
    /// for it.
    safe static LIBC_CONNECT: Option<Connect>;
}

// Stable Rust has no other way to name a symbol that may be missing.
global_asm!(
    ".weak __connect",
    ".pushsection .data.rel.ro,\"aw\"",
    ".balign 8",
    ".globl LIBC_CONNECT",
    ".hidden LIBC_CONNECT",
    "LIBC_CONNECT: .quad __connect",
    ".popsection",
);

/// # Safety
///
/// `address` must be what the program passed to `call`, or point to `length` bytes.
unsafe fn real(call: Call, fd: c_int, address: *const u8, length: u32) -> sys::Result<()> {
    let arguments = [fd as usize, address.expose_provenance(), length as usize];
    // SAFETY: the caller vouches for the address.
    unsafe {
        match (call, LIBC_CONNECT) {
            (Call::Bind, _) => sys::unfiltered(BIND, arguments),
            (_, Some(connect)) if connect(fd, address, length) == 0 => Ok(()),
            (_, Some(_)) => Err(Errno(*__errno_location())),
            (_, None) => sys::unfiltered(CONNECT, arguments),
        }
    }
}

/// # Safety
///
/// The arguments must be as libc's function wants them.
unsafe fn moving(call: Call, fd: c_int, start: *const u8, length: u32) -> c_int {
    let socket = Fd(fd as usize);
    if call == Call::Connect && !start.is_null() && length <= 128 {
        // SAFETY: the caller vouches for the address, and each one that is dialled is a whole
        // slice.
        let asked = unsafe { core::slice::from_raw_parts(start, length as usize) };
        let dial = |it: &[u8]| unsafe { real(call, fd, it.as_ptr(), it.len() as u32) };
        let to_copy = |number| databases::to_copy(&Own, number, socket, dial);
        if let Some(result) = dropping::to_copy(socket, asked, dial)
            .or_else(|| databases::number_at(asked).and_then(to_copy))
        {
            return finish(result);
        }
    }
    // SAFETY: the caller vouches for the address.
    let address = unsafe { Address::read(start, length) }.filter(|it| it.may_move(call));
    let Some(address) = address.filter(|_| is_tcp(socket)) else {
        return finish(unsafe { real(call, fd, start, length) });
    };
    // SAFETY: the address is a copy, with its own length.
    let attempt = |it: &Address| unsafe { real(call, fd, it.bytes.as_ptr(), it.length) };
    finish(moved(&Own, call, socket, &address, attempt))
}

/// Asks the kernel for the address of the end that `call` sets, and shows the number that was
/// asked for.
///
/// # Safety
///
/// The arguments must be as libc's function wants them.
unsafe fn naming(call: Call, fd: c_int, start: *mut u8, length: *mut u32) -> c_int {
    let asking = if call == Call::Bind { GETSOCKNAME } else { GETPEERNAME };
    // SAFETY: once the call has succeeded, the kernel has written up to `room` bytes at `start`.
    unsafe {
        let room = length.as_ref().copied().unwrap_or(0);
        let arguments = [fd as usize, start.expose_provenance(), length.expose_provenance()];
        let result = sys::unfiltered(asking, arguments);
        if result.is_ok()
            && let Some(address) = Address::read(start, room.min(*length))
            && let Some(number) = asked_number(call, Fd(fd as usize), &address)
        {
            start.add(2).cast::<[u8; 2]>().write(number.to_be_bytes());
        }
        finish(result)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bind(fd: c_int, address: *const u8, length: u32) -> c_int {
    unsafe { moving(Call::Bind, fd, address, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn connect(fd: c_int, address: *const u8, length: u32) -> c_int {
    unsafe { moving(Call::Connect, fd, address, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getsockname(fd: c_int, address: *mut u8, length: *mut u32) -> c_int {
    unsafe { naming(Call::Bind, fd, address, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getpeername(fd: c_int, address: *mut u8, length: *mut u32) -> c_int {
    unsafe { naming(Call::Connect, fd, address, length) }
}
