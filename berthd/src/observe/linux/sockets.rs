//! Sockets, from netlink `sock_diag` or, on kernels without it, `/proc/net`.

use std::io;
use std::net::SocketAddr;

use berth_proto::records::Protocol;
use netlink_packet_core::{
    Emitable, NLM_F_DUMP, NLM_F_REQUEST, NetlinkBuffer, NetlinkMessage, NetlinkPayload, Parseable,
};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{
    AF_INET, AF_INET6, IPPROTO_TCP, IPPROTO_UDP, SOCK_DIAG_BY_FAMILY,
};
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponseHeader, SocketId, StateFlags,
};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use procfs::net::{TcpNetEntry, TcpState, UdpNetEntry, UdpState};

use crate::domain::policy::range::Range;
use crate::observe::platform::Socket;

/// The most that the kernel sends in one datagram.
const DATAGRAM_BYTES: usize = 32 << 10;

pub fn from_sock_diag(ports: Range) -> io::Result<Vec<Socket>> {
    dump(IPPROTO_TCP, StateFlags::LISTEN, ports)
}

/// The kernel calls a UDP socket closed while it is bound and not connected.
pub fn udp_from_sock_diag(ports: Range) -> io::Result<Vec<Socket>> {
    dump(IPPROTO_UDP, StateFlags::CLOSE, ports)
}

fn dump(protocol: u8, states: StateFlags, ports: Range) -> io::Result<Vec<Socket>> {
    let netlink = netlink_sys::Socket::new(NETLINK_SOCK_DIAG)?;
    let mut buffer = Vec::with_capacity(DATAGRAM_BYTES);
    let mut sockets = Vec::new();
    for (family, socket_id) in [(AF_INET, SocketId::new_v4()), (AF_INET6, SocketId::new_v6())] {
        let flags = NLM_F_REQUEST | NLM_F_DUMP;
        netlink.send(
            &message(family, protocol, socket_id, states.clone(), flags, &filter(ports)),
            0,
        )?;
        loop {
            buffer.clear();
            netlink.recv(&mut buffer, 0)?;
            if read_datagram(&buffer, &mut sockets)? == Dump::Complete {
                break;
            }
        }
    }
    Ok(sockets.into_iter().map(|(socket, _)| socket).collect())
}

/// Looks up one connection by its two ends, which costs far less than a dump.
pub fn connected_from_sock_diag(from: SocketAddr, to: SocketAddr) -> io::Result<Option<Socket>> {
    const ANY_COOKIE: [u8; 8] = [0xff; 8];
    let socket_id = SocketId {
        source_address: from.ip(),
        source_port: from.port(),
        destination_address: to.ip(),
        destination_port: to.port(),
        interface_id: 0,
        cookie: ANY_COOKIE,
    };
    let family = if from.is_ipv4() { AF_INET } else { AF_INET6 };
    let netlink = netlink_sys::Socket::new(NETLINK_SOCK_DIAG)?;
    netlink
        .send(&message(family, IPPROTO_TCP, socket_id, StateFlags::all(), NLM_F_REQUEST, &[]), 0)?;
    let (mut buffer, mut sockets) = (Vec::with_capacity(1 << 10), Vec::new());
    netlink.recv(&mut buffer, 0)?;
    read_datagram(&buffer, &mut sockets)?;
    // Failing a connection, the kernel answers with whatever listens on the same port.
    Ok(sockets.pop().filter(|(_, peer_port)| *peer_port == to.port()).map(|(socket, _)| socket))
}

fn message(
    family: u8,
    protocol: u8,
    socket_id: SocketId,
    states: StateFlags,
    flags: u16,
    attribute: &[u8],
) -> Vec<u8> {
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family,
        protocol,
        extensions: ExtensionFlags::empty(),
        states,
        socket_id,
    }));
    message.header.flags = flags;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    // The crate knows no attribute of a request, so the header is written again to include it.
    bytes.extend(attribute);
    message.header.length = bytes.len() as u32;
    message.header.emit(&mut bytes);
    bytes
}

/// The attribute with which the kernel leaves out other ports: describing a socket is the slow
/// part.
fn filter(ports: Range) -> Vec<u8> {
    const INET_DIAG_REQ_BYTECODE: u16 = 1;
    const INET_DIAG_BC_S_GE: u8 = 2;
    const INET_DIAG_BC_S_LE: u8 = 3;
    // A test is its code, how far to jump if it holds and if not, and its port. A jump to the end
    // accepts the socket, and one past the end rejects it.
    let test = |code, left: u16, port: u16| {
        [[code, 8], (left + 4).to_ne_bytes(), [0, 0], port.to_ne_bytes()]
    };
    let tests = [test(INET_DIAG_BC_S_GE, 16, ports.first), test(INET_DIAG_BC_S_LE, 8, ports.last)];
    let header = [20, INET_DIAG_REQ_BYTECODE].map(u16::to_ne_bytes);
    [header.as_flattened(), tests.as_flattened().as_flattened()].concat()
}

#[derive(PartialEq)]
enum Dump {
    Complete,
    Continues,
}

/// Adds each socket with its peer's port.
fn read_datagram(mut bytes: &[u8], sockets: &mut Vec<(Socket, u16)>) -> io::Result<Dump> {
    while !bytes.is_empty() {
        let message = NetlinkBuffer::new_checked(bytes).map_err(io::Error::other)?;
        if message.message_type() == SOCK_DIAG_BY_FAMILY {
            // Reading the attributes after the header would take longer than the kernel's dump.
            let header = InetResponseHeader::parse(message.payload()).map_err(io::Error::other)?;
            let id = &header.socket_id;
            let address = SocketAddr::new(id.source_address, id.source_port);
            let socket =
                Socket { id: header.inode.into(), address, uid: Some(header.uid), pid: None };
            sockets.push((socket, id.destination_port));
        } else {
            let other = NetlinkMessage::<SockDiagMessage>::deserialize(bytes);
            match other.map_err(io::Error::other)?.payload {
                NetlinkPayload::Done(done) if done.code < 0 => {
                    return Err(io::Error::from_raw_os_error(-done.code));
                }
                NetlinkPayload::Done(_) => return Ok(Dump::Complete),
                NetlinkPayload::Error(error) => return Err(error.to_io()),
                _ => {}
            }
        }
        let length = (message.length() as usize).next_multiple_of(4);
        bytes = bytes.get(length..).unwrap_or_default();
    }
    Ok(Dump::Continues)
}

pub fn from_proc_net(ports: Range) -> io::Result<Vec<Socket>> {
    let mut sockets = in_proc_net(|entry| entry.state == TcpState::Listen)?;
    sockets.retain(|socket| socket.is_in(ports));
    Ok(sockets)
}

pub fn udp_from_proc_net(ports: Range) -> io::Result<Vec<Socket>> {
    let mut entries = procfs::net::udp().map_err(io::Error::other)?;
    entries.extend(procfs::net::udp6().unwrap_or_default());
    Ok(unconnected(entries).filter(|socket| socket.is_in(ports)).collect())
}

fn unconnected(entries: impl IntoIterator<Item = UdpNetEntry>) -> impl Iterator<Item = Socket> {
    let open = entries.into_iter().filter(|it| it.state == UdpState::Close);
    open.map(|it| Socket { id: it.inode, address: it.local_address, uid: Some(it.uid), pid: None })
}

fn tcp_socket(entry: TcpNetEntry) -> Socket {
    Socket { id: entry.inode, address: entry.local_address, uid: Some(entry.uid), pid: None }
}

/// The listeners, or the unconnected UDP sockets, in the network namespace of a process.
pub fn seen_by(pid: u32, protocol: Protocol) -> io::Result<Vec<Socket>> {
    let read = |process: procfs::process::Process| {
        Ok(if protocol == Protocol::Udp {
            let entries = process.udp()?.into_iter().chain(process.udp6().unwrap_or_default());
            unconnected(entries).collect()
        } else {
            let entries = process.tcp()?.into_iter().chain(process.tcp6().unwrap_or_default());
            entries.filter(|it| it.state == TcpState::Listen).map(tcp_socket).collect()
        })
    };
    procfs::process::Process::new(pid.cast_signed()).and_then(read).map_err(io::Error::other)
}

pub fn connected_from_proc_net(from: SocketAddr, to: SocketAddr) -> io::Result<Option<Socket>> {
    // A socket of IPv6 may be connected to an address of IPv4.
    let is = |a: SocketAddr, b: SocketAddr| (a.ip().to_canonical(), a.port()) == (b.ip(), b.port());
    Ok(in_proc_net(|it| is(it.local_address, from) && is(it.remote_address, to))?.pop())
}

fn in_proc_net(wanted: impl Fn(&TcpNetEntry) -> bool) -> io::Result<Vec<Socket>> {
    let mut entries = procfs::net::tcp().map_err(io::Error::other)?;
    // There is no such file when IPv6 is switched off.
    entries.extend(procfs::net::tcp6().unwrap_or_default());
    Ok(entries.into_iter().filter(wanted).map(tcp_socket).collect())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::observe::Host;
    use crate::observe::platform::Platform;

    #[test]
    fn the_fallback_sees_the_listener_and_not_its_client() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let client = TcpStream::connect(address).unwrap();
        let only = |port| Range::new(port, port);

        let fallback = from_proc_net(only(address.port())).unwrap();
        assert_eq!(fallback.iter().map(|socket| socket.address).collect::<Vec<_>>(), [address]);
        assert_eq!(Host::default().sockets(only(address.port())).unwrap(), fallback);
        assert_eq!(from_proc_net(only(client.local_addr().unwrap().port())).unwrap(), []);
    }

    #[test]
    fn a_udp_socket_is_seen_until_it_is_connected() {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let only = Range::new(address.port(), address.port());
        let fallback = udp_from_proc_net(only).unwrap();
        assert!(fallback.iter().any(|socket| socket.address == address));
        assert_eq!(Host::default().udp_sockets(only).unwrap(), fallback);

        socket.connect(address).unwrap();
        for sockets in [udp_from_proc_net(only), Host::default().udp_sockets(only)] {
            assert!(sockets.unwrap().iter().all(|socket| socket.address != address));
        }
    }

    #[test]
    fn a_range_includes_both_of_its_ends_and_nothing_beyond() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let sees = |first, last| {
            let sockets = Host::default().sockets(Range::new(first, last)).unwrap();
            sockets.iter().any(|socket| socket.address.port() == port)
        };
        assert!(sees(1, port) && sees(port, u16::MAX));
        assert!(!sees(1, port - 1) && !sees(port.saturating_add(1), u16::MAX));
    }
}
