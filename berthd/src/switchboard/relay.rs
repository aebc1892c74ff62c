//! Passing bytes between two sockets.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::pin::pin;

use nix::sys::socket::{Shutdown, shutdown};
use tokio::net::TcpStream;

const BUFFER_BYTES: usize = 128 << 10;

thread_local! {
    /// All connections read into one buffer, so that an idle one holds no memory.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES]);
}

enum Failure {
    Reading(io::Error),
    Writing(io::Error),
}

impl Failure {
    fn into_cause(self) -> io::Error {
        let (Self::Reading(cause) | Self::Writing(cause)) = self;
        cause
    }
}

/// Passes bytes until both sides have closed, or either fails.
pub async fn both_ways(a: &TcpStream, b: &TcpStream) -> io::Result<()> {
    // Each end has already chosen how to batch its writes.
    a.set_nodelay(true)?;
    b.set_nodelay(true)?;
    let (mut there, mut back) = (pin!(one_way(a, b)), pin!(one_way(b, a)));
    let (first, other) = tokio::select! {
        ended = &mut there => (ended, back),
        ended = &mut back => (ended, there),
    };
    match first {
        Ok(()) => other.await.map_err(Failure::into_cause),
        // A server may answer before it has read the whole request, as with a 413, and then close.
        // Its answer is passed on before the reset is.
        Err(Failure::Writing(cause)) => other.await.map_err(Failure::into_cause).and(Err(cause)),
        Err(Failure::Reading(cause)) => Err(cause),
    }
}

/// Makes the socket's close a reset, so that its peer cannot take it for a complete answer.
pub fn reset(socket: &TcpStream) {
    // It fails only for a socket that has been reset already.
    let _ = socket.set_zero_linger();
}

async fn one_way(from: &TcpStream, to: &TcpStream) -> Result<(), Failure> {
    loop {
        from.readable().await.map_err(Failure::Reading)?;
        let unsent = match BUFFER.with_borrow_mut(|buffer| pass(from, to, buffer)) {
            Ok(Some(unsent)) => unsent,
            Ok(None) => break,
            Err(Failure::Reading(cause)) if cause.kind() == ErrorKind::WouldBlock => continue,
            Err(cause) => return Err(cause),
        };
        let mut unsent = unsent.as_slice();
        while !unsent.is_empty() {
            to.writable().await.map_err(Failure::Writing)?;
            unsent = &unsent[send(to, unsent)?..];
        }
        // A download that is always ready would otherwise starve the other connections.
        tokio::task::coop::consume_budget().await;
    }
    // A half-close is passed on. If the other side has gone, its own direction reports that.
    let _ = shutdown(to.as_raw_fd(), Shutdown::Write);
    Ok(())
}

/// Reads once and sends what fits. Returns what did not fit, or none at the end of the stream.
fn pass(from: &TcpStream, to: &TcpStream, buffer: &mut [u8]) -> Result<Option<Vec<u8>>, Failure> {
    match from.try_read(buffer).map_err(Failure::Reading)? {
        0 => Ok(None),
        read => Ok(Some(buffer[send(to, &buffer[..read])?..read].to_vec())),
    }
}

fn send(to: &TcpStream, bytes: &[u8]) -> Result<usize, Failure> {
    match to.try_write(bytes) {
        Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(0),
        sent => sent.map_err(Failure::Writing),
    }
}
