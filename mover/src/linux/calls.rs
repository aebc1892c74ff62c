//! The four functions that the library puts in place of libc's.
//!
//! berth's entry comes last in `LD_PRELOAD`, so the user's own libraries wrap these as they would
//! wrap libc's.

use core::arch::global_asm;
use core::ffi::c_int;

use super::routing::route;
use super::sys::{self, BIND, CONNECT, EINPROGRESS, EINTR, Errno, Fd, GETPEERNAME, GETSOCKNAME};
use crate::table::Call;

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const SO_PROTOCOL: (usize, usize) = (1, 38);
/// TCP itself, and multipath TCP.
const TCP: [u32; 2] = [6, 262];

/// A moved socket keeps the number that was asked for in this option, TCP_NOTSENT_LOWAT. So the
/// number follows the socket through `accept`, `fork` and `exec`. The option limits unsent bytes,
/// and a mark puts that limit near two gigabytes, where it has no effect.
const MARK: (usize, usize) = (6, 25);
const OWN_END: u32 = 0x7be6_0000;
const PEERS_END: u32 = 0x7be7_0000;

type Connect = unsafe extern "C" fn(c_int, *const u8, u32) -> c_int;

unsafe extern "C" {
    /// glibc and musl both have it.
    safe fn __errno_location() -> *mut c_int;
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

/// A copy of a `sockaddr_in` or a `sockaddr_in6`, which both start with the family and the port.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Address {
    bytes: [u8; 28],
    length: u32,
}

impl Address {
    /// Gives nothing for any other kind of address, or for one that the kernel would refuse.
    ///
    /// # Safety
    ///
    /// `start` must be null, or point to `length` bytes.
    unsafe fn read(start: *const u8, length: u32) -> Option<Self> {
        if start.is_null() || !(16..=128).contains(&length) {
            return None;
        }
        let mut address = Self { bytes: [0; 28], length: length.min(28) };
        // SAFETY: this reads no more than `length` bytes.
        unsafe { start.copy_to(address.bytes.as_mut_ptr(), address.length as usize) };
        matches!((address.family(), length), (AF_INET, _) | (AF_INET6, 24..)).then_some(address)
    }

    fn family(&self) -> u16 {
        u16::from_ne_bytes([self.bytes[0], self.bytes[1]])
    }

    fn port(&self) -> u16 {
        u16::from_be_bytes([self.bytes[2], self.bytes[3]])
    }

    fn with_port(mut self, port: u16) -> Self {
        [self.bytes[2], self.bytes[3]] = port.to_be_bytes();
        self
    }

    /// Dialling the unspecified address reaches this machine too.
    fn is_local(&self) -> bool {
        let is_local_v4 = |ip: &[u8]| matches!(ip, [127, ..] | [0, 0, 0, 0]);
        match (self.family(), &self.bytes[8..24]) {
            (AF_INET, _) => is_local_v4(&self.bytes[4..8]),
            (_, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, ip @ ..]) => is_local_v4(ip),
            (_, ip) => matches!(ip, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 | 1]),
        }
    }
}

fn is_tcp(socket: Fd) -> bool {
    socket.option(SO_PROTOCOL).is_ok_and(|protocol| TCP.contains(&protocol))
}

/// Returns as libc's functions do. `errno` changes only on failure.
fn finish(result: sys::Result<()>) -> c_int {
    let Err(Errno(code)) = result else { return 0 };
    // SAFETY: libc gives each thread this place for its life.
    unsafe { *__errno_location() = code };
    -1
}

/// # Safety
///
/// `address` must be what the program passed to `call`, or point to `length` bytes.
unsafe fn real(call: Call, fd: c_int, address: *const u8, length: u32) -> sys::Result<()> {
    let arguments = [fd as usize, address.expose_provenance(), length as usize];
    // SAFETY: the caller vouches for the address.
    unsafe {
        match (call, LIBC_CONNECT) {
            (Call::Connect, Some(connect)) if connect(fd, address, length) == 0 => Ok(()),
            (Call::Connect, Some(_)) => Err(Errno(*__errno_location())),
            (Call::Connect, None) => sys::call(CONNECT, arguments).map(drop),
            (Call::Bind, _) => sys::call(BIND, arguments).map(drop),
        }
    }
}

/// # Safety
///
/// The arguments must be as libc's function wants them.
unsafe fn moving(call: Call, fd: c_int, start: *const u8, length: u32) -> c_int {
    let socket = Fd(fd as usize);
    let may_move = |it: &Address| it.port() != 0 && (call == Call::Bind || it.is_local());
    // SAFETY: the caller vouches for the address.
    let address = unsafe { Address::read(start, length) }.filter(may_move);
    let Some(address) = address.filter(|_| is_tcp(socket)) else {
        return finish(unsafe { real(call, fd, start, length) });
    };
    finish(moved(call, fd, &address))
}

/// It is never inlined, so that a call which berth leaves alone needs next to no stack.
#[inline(never)]
fn moved(call: Call, fd: c_int, asked: &Address) -> sys::Result<()> {
    let (socket, number) = (Fd(fd as usize), asked.port());
    route(call, number, socket, |port| {
        let address = asked.with_port(port);
        // SAFETY: the address is this function's own copy.
        let result = unsafe { real(call, fd, address.bytes.as_ptr(), address.length) };
        if port != number && matches!(result, Ok(()) | Err(EINPROGRESS | EINTR)) {
            let end = if call == Call::Bind { OWN_END } else { PEERS_END };
            // A socket that cannot be marked still works, and only shows its real port.
            let _ = socket.set_option(MARK, end | u32::from(number));
        }
        result
    })
}

/// Asks the kernel for the address of one `end`, and shows the number that was asked for.
///
/// # Safety
///
/// The arguments must be as libc's function wants them.
unsafe fn naming(end: u32, fd: c_int, start: *mut u8, length: *mut u32) -> c_int {
    let call = if end == OWN_END { GETSOCKNAME } else { GETPEERNAME };
    // SAFETY: once the call has succeeded, the kernel has written up to `room` bytes at `start`.
    unsafe {
        let room = length.as_ref().copied().unwrap_or(0);
        let arguments = [fd as usize, start.expose_provenance(), length.expose_provenance()];
        let result = sys::call(call, arguments).map(drop);
        if result.is_ok()
            && let Some(address) = Address::read(start, room.min(*length))
            && (end == OWN_END || address.is_local())
            && let Ok(mark) = Fd(fd as usize).option::<u32>(MARK)
            && mark & 0xffff_0000 == end
        {
            start.add(2).cast::<[u8; 2]>().write((mark as u16).to_be_bytes());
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
    unsafe { naming(OWN_END, fd, address, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getpeername(fd: c_int, address: *mut u8, length: *mut u32) -> c_int {
    unsafe { naming(PEERS_END, fd, address, length) }
}
