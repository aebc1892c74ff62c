//! Unix sockets, and the client ends of connections.

use std::path::PathBuf;

use berth_proto::Port;
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::unix::nlas::UnixDiagName;
use netlink_packet_sock_diag::unix::{ShowFlags, StateFlags, UnixRequest, UnixResponse};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use procfs::net::{TcpState, UnixState};

use crate::observe::platform::SocketId;

pub fn unix_listeners() -> Vec<(SocketId, PathBuf)> {
    let sockets = procfs::net::unix().unwrap_or_default().into_iter();
    let unconnected = sockets.filter(|it| it.state == UnixState::UNCONNECTED);
    let named = unconnected.filter_map(|it| Some((it.inode, it.path?)));
    named.filter(|(_, path)| path.is_absolute()).collect()
}

/// The sockets that are connected to this port of this machine, or to one of these paths.
pub fn connected_to(port: Port, paths: &[PathBuf]) -> Vec<SocketId> {
    let tcp = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    let by_port = tcp.filter(|it| {
        let (own, peer) = (it.local_address, it.remote_address);
        let is_here = peer.ip().to_canonical().is_loopback() || peer.ip() == own.ip();
        it.state == TcpState::Established && peer.port() == port.get() && is_here
    });
    // The server's end of a connection has the path, and names the client's end.
    let is_servers = |it: &UnixResponse| matches!(it.name(), Some(UnixDiagName::Pathname(name)) if paths.iter().any(|it| it == name));
    let connections = (!paths.is_empty()).then(unix_connections).flatten().unwrap_or_default();
    let by_path = connections.into_iter().filter(is_servers).filter_map(|it| it.peer());
    by_port.map(|it| it.inode).chain(by_path.map(SocketId::from)).collect()
}

fn unix_connections() -> Option<Vec<UnixResponse>> {
    let mut request = NetlinkMessage::from(SockDiagMessage::UnixRequest(UnixRequest {
        state_flags: StateFlags::ESTABLISHED,
        inode: 0,
        show_flags: ShowFlags::NAME | ShowFlags::PEER,
        cookie: [0xff; 8],
    }));
    request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    let netlink = netlink_sys::Socket::new(NETLINK_SOCK_DIAG).ok()?;
    netlink.send(&bytes, 0).ok()?;
    let mut connections = Vec::new();
    loop {
        let (datagram, _) = netlink.recv_from_full().ok()?;
        let mut rest = &datagram[..];
        while let Some(length) = rest.first_chunk().copied().map(u32::from_ne_bytes) {
            // One socket with a strange name must not hide the others.
            match NetlinkMessage::deserialize(rest).map(|message| message.payload) {
                Ok(NetlinkPayload::InnerMessage(SockDiagMessage::UnixResponse(socket))) => {
                    connections.push(*socket);
                }
                Ok(NetlinkPayload::Done(_) | NetlinkPayload::Error(_)) => return Some(connections),
                _ => {}
            }
            rest = rest.get((length as usize).max(4).next_multiple_of(4)..).unwrap_or_default();
        }
    }
}
