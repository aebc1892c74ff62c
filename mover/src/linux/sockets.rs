//! Moving one socket, and showing the number that was asked for.

use super::process::Process;
use super::routing::route;
use super::sys::{self, EINPROGRESS, EINTR, Fd};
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

/// The upper half of the mark, which says which of the socket's two ends `call` has moved.
fn mark_of(call: Call) -> u32 {
    if call == Call::Bind { 0x7be6_0000 } else { 0x7be7_0000 }
}

/// A copy of a `sockaddr_in` or a `sockaddr_in6`, which both start with the family and the port.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub struct Address {
    pub bytes: [u8; 28],
    pub length: u32,
}

impl Address {
    /// Gives nothing for any other kind of address, or for one that the kernel would refuse.
    ///
    /// # Safety
    ///
    /// `start` must be null, or point to `length` bytes.
    pub unsafe fn read(start: *const u8, length: u32) -> Option<Self> {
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

    pub fn port(&self) -> u16 {
        u16::from_be_bytes([self.bytes[2], self.bytes[3]])
    }

    pub fn with_port(mut self, port: u16) -> Self {
        [self.bytes[2], self.bytes[3]] = port.to_be_bytes();
        self
    }

    /// Whether a call with this address could be one that berth moves.
    pub fn may_move(&self, call: Call) -> bool {
        self.port() != 0 && (call == Call::Bind || self.is_local())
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

pub fn is_tcp(socket: Fd) -> bool {
    socket.option(SO_PROTOCOL).is_ok_and(|protocol| TCP.contains(&protocol))
}

/// Makes the call that `process` asked for. `real` makes it with the address to use.
///
/// It is never inlined, so that a call which berth leaves alone needs next to no stack.
#[inline(never)]
pub fn moved(
    process: &impl Process,
    call: Call,
    socket: Fd,
    asked: &Address,
    real: impl Fn(&Address) -> sys::Result<()>,
) -> sys::Result<()> {
    let number = asked.port();
    route(process, call, number, socket, |port| {
        let result = real(&asked.with_port(port));
        if port != number && matches!(result, Ok(()) | Err(EINPROGRESS | EINTR)) {
            // A socket that cannot be marked still works, and only shows its real port.
            let _ = socket.set_option(MARK, mark_of(call) | u32::from(number));
        }
        result
    })
}

/// The number that was asked for, if `call` has moved the end of the socket that is at `address`.
pub fn asked_number(call: Call, socket: Fd, address: &Address) -> Option<u16> {
    let mark = (call == Call::Bind || address.is_local()).then(|| socket.option::<u32>(MARK))?;
    mark.ok().filter(|mark| mark & 0xffff_0000 == mark_of(call)).map(|mark| mark as u16)
}
