//! Ranges of ports, each used by one test at a time, even across test processes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, SockaddrStorage, bind, setsockopt, socket, sockopt,
};

/// Blocks 0 to 2, all below the ephemeral ranges of Linux and macOS.
pub const SIZE: u16 = 3000;
const BASES: [u16; 7] = [29000, 26000, 23000, 20000, 17000, 14000, 11000];

pub struct Range {
    pub base: u16,
    /// The kernel lets go of this however the test ends. It is connected to itself, because berth
    /// takes a connected socket for a client's, and still calls its port free.
    _lock: UdpSocket,
}

impl Range {
    /// Waits for a range that no other test has and nothing on this machine listens in.
    pub fn take() -> Self {
        let take = |base| {
            let lock = UdpSocket::bind(("127.0.0.1", base)).ok()?;
            lock.connect(("127.0.0.1", base)).ok()?;
            (base..base + SIZE).all(is_free).then_some(Self { base, _lock: lock })
        };
        // One waiter at a time, or a thread that has just given up a range would always win it.
        static QUEUE: Mutex<()> = Mutex::new(());
        let _turn = QUEUE.lock();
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
    let try_bind = |family, ip: IpAddr| -> nix::Result<()> {
        let probe = socket(family, SockType::Stream, SockFlag::empty(), None)?;
        fcntl(&probe, F_SETFD(FdFlag::FD_CLOEXEC))?;
        setsockopt(&probe, sockopt::ReuseAddr, &true)?;
        bind(probe.as_raw_fd(), &SockaddrStorage::from(SocketAddr::new(ip, port)))
    };
    try_bind(AddressFamily::Inet, Ipv4Addr::LOCALHOST.into()).is_ok()
        // It fails in other ways on a machine without IPv6.
        && try_bind(AddressFamily::Inet6, Ipv6Addr::LOCALHOST.into()) != Err(Errno::EADDRINUSE)
}
