//! Keeping a server on its worktree's databases after it has given up root.
//!
//! It can then read neither the table nor ask the daemon, and a copy's door takes it for a stranger.
//! So just before, while it is still root, it notes where the doors are and reads their pass. Its
//! forks inherit both, and no other process of its new account has them.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64};

use super::finish;
use super::originals::{Original, SETEUID, SETRESUID, SETREUID, SETUID};
use crate::linux::process::{Own, in_state};
use crate::linux::routing::route;
use crate::linux::searching::{digest, for_each_line};
use crate::linux::sockets::{Address, is_tcp};
use crate::linux::sys::{self, EACCES, EINPROGRESS, EINTR, ENOSYS, Errno, Fd, Number, POLLOUT};
use crate::linux::telling::tell;
use crate::linux::whereabouts;
use crate::table::{self, CLOSED, Call, PASS_BYTES, STANDS_FOR_TCP, STANDS_FOR_UNIX, split};

/// Each has a door's port in its low bits, under the digest of an original's port or socket path.
static DOORS: [AtomicU64; 32] = [const { AtomicU64::new(0) }; 32];
static PASS: [AtomicU8; PASS_BYTES] = [const { AtomicU8::new(0) }; PASS_BYTES];

fn key(original: &[u8]) -> u64 {
    digest([original]) << 16
}

#[inline(never)]
fn note_doors() {
    let mut places = DOORS.iter();
    for_each_line(in_state(table::FILE).path(), |line| {
        let (kind, rest) = split(line, b' ');
        let (digits, path) = split(rest, b' ');
        let Some(number) = table::number(digits).map(|it| it as u16) else { return };
        let (call, key) = match kind {
            b"copies" => (Call::Connect, key(&number.to_be_bytes())),
            b"socket" => (Call::ConnectSocket, key(path)),
            _ => return,
        };
        // Every worktree has such lines, so each number comes several times.
        let noted = DOORS.len() - places.len();
        let is_noted = DOORS.iter().take(noted).any(|it| it.load(Relaxed) >> 16 == key >> 16);
        if !is_noted && let Some(door) = door_of(call, number) {
            places.next().inspect(|place| place.store(key | u64::from(door), Relaxed));
        }
    });
    places.for_each(|place| place.store(0, Relaxed));
    let mut pass = [0; PASS_BYTES];
    sys::read_start(in_state(table::PASS_FILE).path(), &mut pass);
    PASS.iter().zip(pass).for_each(|(place, byte)| place.store(byte, Relaxed));
}

/// Gives nothing if this process is to reach the original.
fn door_of(call: Call, number: u16) -> Option<u16> {
    let found = whereabouts::find(&Own, call, number, None);
    found.filter(|it| it.is_copy || call == Call::ConnectSocket)?;
    let (door, no_socket) = (Cell::new(CLOSED), Fd(usize::MAX));
    let _ = route(&Own, call, number, no_socket, |port| {
        door.set(port);
        Ok(())
    });
    Some(door.get()).filter(|door| *door != number)
}

/// Connects `socket` to the copy that stands in for the address, if this process has given up root.
/// `real` makes the call with the address to use.
pub fn to_copy(
    socket: Fd,
    asked: &[u8],
    real: impl Fn(&[u8]) -> sys::Result<()>,
) -> Option<sys::Result<()>> {
    (DOORS[0].load(Relaxed) != 0).then(|| through_door(socket, asked, real))?
}

#[inline(never)]
fn through_door(
    socket: Fd,
    asked: &[u8],
    real: impl Fn(&[u8]) -> sys::Result<()>,
) -> Option<sys::Result<()>> {
    const ECONNREFUSED: Errno = Errno(111);
    // SAFETY: it is a whole slice.
    let address = unsafe { Address::read(asked.as_ptr(), asked.len() as u32) };
    let address = address.filter(|it| it.may_move(Call::Connect) && is_tcp(socket));
    let key = match address {
        Some(address) => key(&address.port().to_be_bytes()),
        None => key(split(asked.strip_prefix(&1_u16.to_ne_bytes())?, 0).0),
    };
    let door = DOORS.iter().map(|it| it.load(Relaxed)).find(|it| it >> 16 == key >> 16)? as u16;
    // It may have taken root back.
    if sys::open(in_state(table::FILE).path(), sys::O_RDONLY).err() != Some(EACCES) {
        return None;
    }
    let result = match address.map(|it| it.with_port(door)) {
        Some(it) => enter(socket, STANDS_FOR_TCP, real(it.bytes.get(..it.length as usize)?)),
        None => replace_with_tcp(socket, door),
    };
    if result == Err(ECONNREFUSED) {
        tell(&Own, b"this worktree's database does not answer, and a process that gave up root cannot start it; run `berth daemon start`");
    }
    Some(result)
}

/// Shows the pass on a connection that has been `begun`.
fn enter(socket: Fd, way: u8, begun: sys::Result<()>) -> sys::Result<()> {
    if !matches!(begun, Ok(()) | Err(EINPROGRESS | EINTR)) {
        return begun;
    }
    while socket.poll(POLLOUT, 30_000) == Err(EINTR) {}
    let mut said = [way; 1 + PASS_BYTES];
    said.iter_mut().skip(1).zip(&PASS).for_each(|(place, byte)| *place = byte.load(Relaxed));
    socket.send(&said).and(begun)
}

/// The door's Unix socket is in the state directory too, so a TCP socket takes this one's place.
fn replace_with_tcp(socket: Fd, door: u16) -> sys::Result<()> {
    const SOCKET: Number = Number(41, 198);
    const FCNTL: Number = Number(72, 25);
    const DUP3: Number = Number(292, 24);
    const AF_INET: u16 = 2;
    const SOCK_STREAM: usize = 1;
    const O_CLOEXEC: usize = 0o2_000_000;
    const TCP_NODELAY: (usize, usize) = (6, 1);
    let [get_own_flags, get_flags, set_flags] = [1, 3, 4];
    let address = [AF_INET, door.to_be(), 0x7f00_u16.to_be(), 1_u16.to_be(), 0, 0, 0, 0];
    // SAFETY: the only pointer is that to the address, which goes with its length.
    unsafe {
        let tcp = sys::call(SOCKET, [AF_INET.into(), SOCK_STREAM | O_CLOEXEC]).map(sys::owned)?;
        let arguments = [tcp.0.0, sys::address_of(&address), size_of_val(&address)];
        enter(tcp.0, STANDS_FOR_UNIX, sys::unfiltered(sys::CONNECT, arguments))?;
        tcp.0.set_option(TCP_NODELAY, 1)?;
        sys::call(FCNTL, [tcp.0.0, set_flags, sys::call(FCNTL, [socket.0, get_flags])?])?;
        let closes = sys::call(FCNTL, [socket.0, get_own_flags])? != 0;
        sys::call(DUP3, [tcp.0.0, socket.0, if closes { O_CLOEXEC } else { 0 }]).map(drop)
    }
}

/// Calls libc's function, of type `F`, which makes `account` the effective one.
unsafe fn becoming<F>(account: u32, original: &Original, call: impl FnOnce(F) -> c_int) -> c_int {
    const GETEUID: Number = Number(107, 175);
    const UNCHANGED: u32 = u32::MAX;
    // SAFETY: the call takes no argument, and the caller vouches for the function's type.
    unsafe {
        if ![0, UNCHANGED].contains(&account) && sys::call(GETEUID, []) == Ok(0) {
            note_doors();
        }
        original.function().map_or_else(|| finish(Err(ENOSYS)), call)
    }
}

// SAFETY: each function from here on has the arguments of libc's, and passes them on as such.

#[unsafe(no_mangle)]
extern "C" fn setuid(all: u32) -> c_int {
    unsafe { becoming(all, &SETUID, |it: extern "C" fn(u32) -> c_int| it(all)) }
}

#[unsafe(no_mangle)]
extern "C" fn seteuid(effective: u32) -> c_int {
    unsafe { becoming(effective, &SETEUID, |it: extern "C" fn(u32) -> c_int| it(effective)) }
}

#[unsafe(no_mangle)]
extern "C" fn setreuid(real: u32, effective: u32) -> c_int {
    let call = |it: extern "C" fn(u32, u32) -> c_int| it(real, effective);
    unsafe { becoming(effective, &SETREUID, call) }
}

#[unsafe(no_mangle)]
extern "C" fn setresuid(real: u32, effective: u32, saved: u32) -> c_int {
    let call = |it: extern "C" fn(u32, u32, u32) -> c_int| it(real, effective, saved);
    unsafe { becoming(effective, &SETRESUID, call) }
}
