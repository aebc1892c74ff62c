//! Listening sockets, from netlink `sock_diag` or, on kernels without it, `/proc/net`.

use std::io;
use std::net::SocketAddr;

use berth_proto::Port;
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use procfs::net::TcpState;

use crate::observe::platform::Socket;

/// The most that the kernel sends in one datagram.
const DATAGRAM_BYTES: usize = 32 << 10;

pub fn from_sock_diag(port: Option<Port>) -> io::Result<Vec<Socket>> {
    let netlink = netlink_sys::Socket::new(NETLINK_SOCK_DIAG)?;
    let mut buffer = Vec::with_capacity(DATAGRAM_BYTES);
    let mut sockets = Vec::new();
    for (family, mut socket_id) in [(AF_INET, SocketId::new_v4()), (AF_INET6, SocketId::new_v6())] {
        // The kernel skips listeners on other ports when this is not zero.
        socket_id.source_port = port.map_or(0, Port::get);
        let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
            family,
            protocol: IPPROTO_TCP,
            extensions: ExtensionFlags::empty(),
            states: StateFlags::LISTEN,
            socket_id,
        }));
        request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
        request.finalize();
        let mut bytes = vec![0; request.buffer_len()];
        request.serialize(&mut bytes);
        netlink.send(&bytes, 0)?;
        loop {
            buffer.clear();
            netlink.recv(&mut buffer, 0)?;
            if read_datagram(&buffer, &mut sockets)? == Dump::Complete {
                break;
            }
        }
    }
    Ok(on_port(sockets, port))
}

#[derive(PartialEq)]
enum Dump {
    Complete,
    Continues,
}

fn read_datagram(mut bytes: &[u8], sockets: &mut Vec<Socket>) -> io::Result<Dump> {
    while !bytes.is_empty() {
        let message =
            NetlinkMessage::<SockDiagMessage>::deserialize(bytes).map_err(io::Error::other)?;
        match message.payload {
            NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
                let (header, id) = (&response.header, &response.header.socket_id);
                sockets.push(Socket {
                    id: header.inode.into(),
                    address: SocketAddr::new(id.source_address, id.source_port),
                    uid: Some(header.uid),
                    pid: None,
                });
            }
            NetlinkPayload::Done(done) if done.code < 0 => {
                return Err(io::Error::from_raw_os_error(-done.code));
            }
            NetlinkPayload::Done(_) => return Ok(Dump::Complete),
            NetlinkPayload::Error(error) => return Err(error.to_io()),
            _ => {}
        }
        let length = (message.header.length as usize).next_multiple_of(4);
        bytes = bytes.get(length..).unwrap_or_default();
    }
    Ok(Dump::Continues)
}

pub fn from_proc_net(port: Option<Port>) -> io::Result<Vec<Socket>> {
    let mut entries = procfs::net::tcp().map_err(io::Error::other)?;
    // There is no such file when IPv6 is switched off.
    entries.extend(procfs::net::tcp6().unwrap_or_default());
    let listening = entries.into_iter().filter(|entry| entry.state == TcpState::Listen);
    let sockets = listening.map(|entry| Socket {
        id: entry.inode,
        address: entry.local_address,
        uid: Some(entry.uid),
        pid: None,
    });
    Ok(on_port(sockets.collect(), port))
}

fn on_port(mut sockets: Vec<Socket>, port: Option<Port>) -> Vec<Socket> {
    sockets.retain(|socket| port.is_none_or(|port| socket.address.port() == port.get()));
    sockets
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
        let port = Port::new(address.port());

        let fallback = from_proc_net(port).unwrap();
        assert_eq!(fallback.iter().map(|socket| socket.address).collect::<Vec<_>>(), [address]);
        assert_eq!(Host::default().sockets(port).unwrap(), fallback);
        assert_eq!(from_proc_net(Port::new(client.local_addr().unwrap().port())).unwrap(), []);
    }
}
