//! Sending a connection to a database's Unix socket to the worktree's copy.

use super::process::{Process, in_state};
use super::routing::route;
use super::searching::for_each_line;
use super::sys::{self, Fd};
use super::text::Text;
use crate::table::{self, Call, DOOR_SUFFIX, DOORS, split};

const AF_UNIX: [u8; 2] = 1_u16.to_ne_bytes();
/// The room for a path in a `sockaddr_un`.
const PATH_BYTES: usize = 108;
const O_PATH: usize = 0o10_000_000;

/// The number of the machine's database whose Unix socket has this address.
pub fn number_at(address: &[u8]) -> Option<u16> {
    let path = split(address.strip_prefix(&AF_UNIX)?, 0).0;
    path.starts_with(b"/").then(|| listed_number(path))?
}

/// It is never inlined, so that a call which berth leaves alone needs next to no stack.
#[inline(never)]
fn listed_number(path: &[u8]) -> Option<u16> {
    let mut found = None;
    let mut read = |name| {
        let each = |line: &[u8]| found = found.or(table::socket_number(line, path));
        for_each_line(in_state(name).path(), each)
    };
    read(table::FILE).or_else(|| read(table::SOCKETS_FILE));
    found
}

/// Connects `socket` to the checkout's copy of the database with this number. `real` makes the call
/// with the address to use. It gives nothing if the address stays as it is.
#[inline(never)]
pub fn to_copy(
    process: &impl Process,
    number: u16,
    socket: Fd,
    real: impl Fn(&[u8]) -> sys::Result<()>,
) -> Option<sys::Result<()>> {
    let stays = core::cell::Cell::new(false);
    let result = route(process, Call::ConnectSocket, number, socket, |port| {
        stays.set(port == number);
        // No door has port 0, so a refusal fails as a missing socket does.
        if stays.get() { Ok(()) } else { dial_door(port, &real) }
    });
    (!stays.get()).then_some(result)
}

fn dial_door(port: u16, real: impl Fn(&[u8]) -> sys::Result<()>) -> sys::Result<()> {
    let mut path = in_state(DOORS);
    path.push(b"/");
    path.push_number(port.into());
    path.push(DOOR_SUFFIX.as_bytes());
    let mut address = Text::<{ PATH_BYTES + 8 }>::of(&[&AF_UNIX]);
    if path.bytes().len() < PATH_BYTES {
        address.push(path.bytes());
        return real(address.bytes());
    }
    let file = sys::open(path.path(), O_PATH)?;
    address.push(b"/proc/thread-self/fd/");
    address.push_number(file.0.0 as u64);
    real(address.bytes())
}
