//! A connection at the door.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use berth_mover::table::{PASS_BYTES, STANDS_FOR_TCP, STANDS_FOR_UNIX};
use berth_proto::Port;
use nix::unistd::geteuid;
use sha2::{Digest, Sha256};
use socket2::Socket;

use crate::observe::Host;
use crate::observe::copies::Home;
use crate::observe::platform::{Platform, SocketId};

/// How long another account's client may take to show the pass.
const PASS_TIME: Duration = Duration::from_secs(20);

/// A client that is a process of this user's, or was one until it gave up root.
pub struct Client {
    pub socket: Socket,
    pub way: Way,
    holder: Holder,
}

/// How a client came. The original is dialled in the same way, because its rules for logging in
/// depend on that.
#[derive(Clone, Copy)]
pub enum Way {
    Unix,
    Tcp(IpAddr),
}

/// What leads to the client's process.
enum Holder {
    Process(Option<u32>),
    Socket(SocketId),
}

impl Client {
    /// Fails for anybody else, and for a client that cannot be told.
    pub fn of_this_user(host: &Host, home: &Home, socket: Socket) -> io::Result<Self> {
        let ends = socket.peer_addr()?.as_socket().zip(socket.local_addr()?.as_socket());
        let (uid, mut way, holder) = match ends {
            Some((from, to)) => {
                socket.set_tcp_nodelay(true)?;
                let theirs = host.connected_socket(from, to).ok_or(io::ErrorKind::NotConnected)?;
                // A system that gives no owner shows only this user's sockets.
                let uid = theirs.uid.unwrap_or(geteuid().as_raw());
                (uid, Way::Tcp(to.ip()), Holder::Socket(theirs.id))
            }
            None => {
                let peer = host.credentials(socket.as_fd())?;
                (peer.uid, Way::Unix, Holder::Process(peer.pid))
            }
        };
        // On macOS it inherits this from the door.
        socket.set_nonblocking(false)?;
        if uid != geteuid().as_raw() && read_pass(home, &socket)? == STANDS_FOR_UNIX {
            way = Way::Unix;
        }
        Ok(Self { socket, way, holder })
    }

    /// It may take a search of every process.
    pub fn pid(&self, host: &Host) -> Option<u32> {
        match self.holder {
            Holder::Process(pid) => pid,
            Holder::Socket(id) => {
                let holds = |pid: &u32| host.descriptors(*pid).iter().any(|it| it.socket == id);
                host.pids().into_iter().find(holds)
            }
        }
    }

    /// Passes bytes both ways until both ends are done.
    pub fn relay(&self, server: impl Into<Socket>) -> io::Result<()> {
        self.relay_after(server, |_, _| Ok(()))
    }

    /// Like [`Client::relay`]. `opening` passes on the first things that the client says.
    pub fn relay_after(
        &self,
        server: impl Into<Socket>,
        opening: impl FnOnce(&Socket, &Socket) -> io::Result<()> + Send,
    ) -> io::Result<()> {
        let (client, server) = (&self.socket, &server.into());
        client.set_read_timeout(None)?;
        server.set_read_timeout(None)?;
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                let _ = opening(client, server).and_then(|()| pump(client, server, |_| {}));
                let _ = server.shutdown(Shutdown::Write);
            })?;
            let result = pump(server, client, |_| {});
            // A database that has closed its end reads no more either.
            let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
            result
        })
    }
}

/// Fails unless the client begins with the pass, which only root can have read. Returns the byte
/// before it, which says how the client meant to come.
fn read_pass(home: &Home, mut socket: &Socket) -> io::Result<u8> {
    let (pass, mut way, mut shown) = (std::fs::read(home.pass())?, [0], [0; PASS_BYTES]);
    socket.set_read_timeout(Some(PASS_TIME))?;
    socket.read_exact(&mut way)?;
    if [STANDS_FOR_TCP, STANDS_FOR_UNIX].contains(&way[0]) {
        socket.read_exact(&mut shown)?;
    }
    // Comparing digests takes the same time however much of a guess is right.
    let is_right = Sha256::digest(shown) == Sha256::digest(pass);
    is_right.then_some(way[0]).ok_or(io::ErrorKind::PermissionDenied.into())
}

/// Passes bytes one way, and shows each piece to `look` first.
pub fn pump(mut from: &Socket, mut to: &Socket, mut look: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => {
                look(&buffer[..length]);
                to.write_all(&buffer[..length])?;
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
}

impl Way {
    /// Connects to a server of this machine. Also gives the host by which libpq would reach it.
    pub fn dial(self, number: Port, sockets: &[PathBuf]) -> io::Result<(Socket, PathBuf)> {
        let by_socket = || {
            sockets.iter().find_map(|path| {
                Some((UnixStream::connect(path).ok()?.into(), path.parent()?.to_owned()))
            })
        };
        let by_address = |ip: IpAddr| {
            let stream = TcpStream::connect((ip, number.get())).ok()?;
            stream.set_nodelay(true).ok()?;
            Some((stream.into(), ip.to_string().into()))
        };
        let localhost = || by_address(Ipv4Addr::LOCALHOST.into());
        let connection = match self {
            Self::Unix => by_socket().or_else(localhost),
            Self::Tcp(ip) => by_address(ip).or_else(localhost).or_else(by_socket),
        };
        connection.ok_or_else(|| io::Error::other(format!("nothing answers on {number}")))
    }
}
