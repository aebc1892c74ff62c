//! Trying a port, on a system that hides some of its sockets.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use berth_proto::Port;
use socket2::{Domain, Socket, Type};

/// macOS lets a socket on one address share its port with one on all, so each is tried.
const ADDRESSES: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V4(Ipv4Addr::UNSPECIFIED),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::UNSPECIFIED),
];

/// An address on which a server could not have this port. Nothing listens meanwhile, so no
/// connection is accepted and no firewall asks.
pub fn taken_address(port: Port) -> Option<SocketAddr> {
    let bind = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // A port whose last connections are still closing is free.
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())
    };
    let is_taken = |address: &SocketAddr| {
        bind(*address).is_err_and(|it| it.kind() == std::io::ErrorKind::AddrInUse)
    };
    ADDRESSES.into_iter().map(|ip| SocketAddr::new(ip, port.get())).find(is_taken)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_listener_on_any_usual_address_is_found_by_binding() {
        // A machine may have no IPv6.
        for listener in ADDRESSES.into_iter().filter_map(|ip| TcpListener::bind((ip, 0)).ok()) {
            let port = Port::new(listener.local_addr().unwrap().port()).unwrap();
            assert!(taken_address(port).is_some(), "{listener:?}");
        }
        let mut low_ports = (10_000..10_100).filter_map(Port::new);
        assert!(low_ports.any(|port| taken_address(port).is_none()));
    }
}
