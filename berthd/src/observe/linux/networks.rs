//! Whether a caller is in the daemon's network namespace.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

use nix::libc;

use crate::observe::platform::Network;

/// The daemon's own namespace, by each of the two names that the kernel has for it.
pub struct Own {
    cookie: Option<u64>,
    link: Option<PathBuf>,
}

impl Default for Own {
    fn default() -> Self {
        let cookie = UnixDatagram::unbound().ok().and_then(|socket| cookie(socket.as_fd()));
        Self { cookie, link: fs::read_link("/proc/self/ns/net").ok() }
    }
}

impl Own {
    pub fn names(&self) -> (u64, u64) {
        let inode = || self.link.as_ref()?.to_str()?.split(['[', ']']).nth(1)?.parse().ok();
        (self.cookie.unwrap_or(0), inode().unwrap_or(0))
    }

    /// An accepted Unix socket belongs to the namespace of whoever connected, so this works for a
    /// peer whose process cannot be seen. Before Linux 5.14 only the process tells.
    pub fn of_peer(&self, connection: BorrowedFd, peer: Option<u32>) -> Network {
        let by_cookie = || Some(cookie(connection)? == self.cookie?);
        let by_link =
            || Some(fs::read_link(format!("/proc/{}/ns/net", peer?)).ok()? == *self.link.as_ref()?);
        match by_cookie().or_else(by_link) {
            Some(false) => peer.map_or(Network::Hidden, Network::Of),
            _ => Network::Shared,
        }
    }
}

#[expect(unsafe_code, reason = "no kept crate wraps SO_NETNS_COOKIE")]
fn cookie(socket: BorrowedFd) -> Option<u64> {
    let (mut cookie, mut length) = (0_u64, size_of::<u64>() as libc::socklen_t);
    let (fd, value) = (socket.as_raw_fd(), (&raw mut cookie).cast());
    // SAFETY: the kernel writes at most `length` bytes to `cookie`.
    let status = unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_NETNS_COOKIE, value, &raw mut length)
    };
    (status == 0).then_some(cookie)
}
