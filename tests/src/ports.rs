//! Ranges of ports, each used by one test at a time, even across test processes.

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, SockaddrIn, bind, setsockopt, socket, sockopt,
};

/// Blocks 0 to 2, all below the ephemeral ranges of Linux and macOS.
pub const SIZE: u16 = 3000;
const BASES: [u16; 7] = [29000, 26000, 23000, 20000, 17000, 14000, 11000];

pub struct Range {
    pub base: u16,
    /// berth does not see UDP, and the kernel lets go of this however the test ends.
    _lock: UdpSocket,
}

impl Range {
    /// Waits for a range that no other test has and nothing on this machine listens in.
    pub fn take() -> Self {
        let take = |base| {
            let lock = UdpSocket::bind(("127.0.0.1", base)).ok()?;
            (base..base + SIZE).all(is_free).then_some(Self { base, _lock: lock })
        };
        for _ in 0..3000 {
            if let Some(range) = BASES.into_iter().find_map(take) {
                return range;
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        panic!("something listens in each range of {SIZE} ports from {BASES:?}");
    }
}

/// Binds without listening, so that no other test's daemon sees it.
fn is_free(port: u16) -> bool {
    let probe = socket(AddressFamily::Inet, SockType::Stream, SockFlag::empty(), None).unwrap();
    nix::fcntl::fcntl(&probe, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC)).unwrap();
    setsockopt(&probe, sockopt::ReuseAddr, &true).unwrap();
    bind(probe.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, port)).is_ok()
}
