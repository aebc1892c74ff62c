//! Passing bytes between two sockets.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;

use nix::sys::socket::{Shutdown, shutdown};
use tokio::net::TcpStream;

const BUFFER_BYTES: usize = 128 << 10;

thread_local! {
    /// All connections read into one buffer, so that an idle one holds no memory.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES]);
}

/// Passes bytes until both sides have closed, or either fails.
pub async fn both_ways(a: &TcpStream, b: &TcpStream) -> io::Result<()> {
    // Each end has already chosen how to batch its writes.
    a.set_nodelay(true)?;
    b.set_nodelay(true)?;
    tokio::try_join!(one_way(a, b), one_way(b, a)).map(drop)
}

/// Makes the socket's close a reset, so that its peer cannot take it for a complete answer.
pub fn reset(socket: &TcpStream) {
    // It fails only for a socket that has been reset already.
    let _ = socket.set_zero_linger();
}

async fn one_way(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    loop {
        from.readable().await?;
        let unsent = match BUFFER.with_borrow_mut(|buffer| pass(from, to, buffer)) {
            Ok(Some(unsent)) => unsent,
            Ok(None) => break,
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => continue,
            Err(cause) => return Err(cause),
        };
        let mut unsent = unsent.as_slice();
        while !unsent.is_empty() {
            to.writable().await?;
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
fn pass(from: &TcpStream, to: &TcpStream, buffer: &mut [u8]) -> io::Result<Option<Vec<u8>>> {
    match from.try_read(buffer)? {
        0 => Ok(None),
        read => Ok(Some(buffer[send(to, &buffer[..read])?..read].to_vec())),
    }
}

fn send(to: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    match to.try_write(bytes) {
        Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(0),
        sent => sent,
    }
}
