//! The sockets that one request sees: the daemon's own network's, and those of its caller's.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use berth_proto::records::Protocol;
use berth_proto::{Code, Error, Port, Result};

use super::binding;
use super::platform::{Network, Platform, Socket, SocketId};
use super::scanner::{Held, Scanner};
use crate::domain::policy::range::Range;

/// The port and the id of each listening socket.
#[derive(Clone, Default, PartialEq)]
pub struct Roll(BTreeSet<(Port, SocketId)>);

impl Roll {
    pub fn of(sockets: &[Socket]) -> Self {
        Self(sockets.iter().filter_map(|it| Some((it.port()?, it.id))).collect())
    }

    pub fn has(&self, port: Port) -> bool {
        self.0.range((port, 0)..=(port, SocketId::MAX)).next().is_some()
    }

    pub fn ports(&self) -> impl Iterator<Item = Port> {
        self.0.iter().map(|(port, _)| *port)
    }

    /// The ports on which a socket has come or gone.
    pub fn changes_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = Port> {
        self.0.symmetric_difference(&before.0).map(|(port, _)| *port)
    }
}

pub struct Sockets<'a> {
    scanner: &'a Scanner,
    pub network: Network,
    /// The sockets of the caller's network, if that is another, for TCP and for UDP.
    callers: [OnceCell<Vec<Socket>>; 2],
    failure: OnceCell<Error>,
}

impl<'a> Sockets<'a> {
    pub fn new(scanner: &'a Scanner) -> Self {
        Self {
            scanner,
            network: Network::Shared,
            callers: Default::default(),
            failure: OnceCell::new(),
        }
    }

    pub fn verify(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// A caller in another network gets both: an agent's sandbox still asks about the servers
    /// outside it. Where both have a port, it is the caller's own that is in its way.
    pub fn dump(&self, protocol: Protocol, ports: Range) -> Vec<Socket> {
        let mut sockets = self.scanner.host.sockets_for(protocol, ports).unwrap_or_else(|cause| {
            self.fail(Error::failed(format!("cannot list this machine's sockets: {cause}")))
        });
        let callers = self.callers(protocol);
        sockets.retain(|own| callers.iter().all(|it| it.port() != own.port()));
        sockets.extend(callers.iter().filter(|it| it.is_in(ports)).cloned());
        sockets
    }

    /// The holder of each socket. The scanner takes one that is not in the daemon's network, and
    /// whose holder it cannot find, to have closed.
    pub fn resolve(&self, sockets: &[Socket]) -> Vec<Held> {
        let mut held = self.scanner.resolve(sockets);
        for socket in self.callers.iter().filter_map(OnceCell::get).flatten() {
            if sockets.contains(socket) && held.iter().all(|it| it.socket.id != socket.id) {
                held.push(Held { socket: socket.clone(), by: None });
            }
        }
        held
    }

    /// A socket that has this port although the system does not list it.
    pub fn hidden_on(&self, port: Port) -> Option<Held> {
        let address = self.scanner.host.hides_sockets().then(|| binding::taken_address(port))??;
        Some(Held { socket: Socket { id: 0, address, uid: None, pid: None }, by: None })
    }

    fn callers(&self, protocol: Protocol) -> &[Socket] {
        let unseen = || {
            let why = "berthd runs in another network namespace than this command, and cannot see which of its ports are in use";
            self.fail(Error::new(Code::Sandboxed, why).hint(Network::ADVICE))
        };
        self.callers[usize::from(protocol == Protocol::Udp)].get_or_init(|| match self.network {
            Network::Shared => Vec::new(),
            Network::Of(pid) => {
                self.scanner.host.sockets_seen_by(pid, protocol).unwrap_or_else(|_| unseen())
            }
            Network::Hidden => unseen(),
        })
    }

    fn fail(&self, error: Error) -> Vec<Socket> {
        self.failure.get_or_init(|| error);
        Vec::new()
    }
}
