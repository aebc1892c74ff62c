//! The switchboard's listening sockets.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use berth_proto::Port;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_local};

use super::{Exchange, arrival};
use crate::domain::isolation::plan::{self, Line};

/// The kernel lowers this to its own limit. A burst waits there for its turn.
const BACKLOG: i32 = 65535;
/// Running out of descriptors passes, and must not spin meanwhile.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub struct Lines {
    exchange: Rc<Exchange>,
    open: HashMap<(Port, IpAddr), Acceptor>,
}

/// A task that accepts on one socket.
struct Acceptor {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Lines {
    pub fn new(exchange: Rc<Exchange>) -> Self {
        Self { exchange, open: HashMap::new() }
    }

    /// Listens for exactly these lines, and returns the numbers that cannot be bound with why.
    pub async fn hold(&mut self, lines: &plan::Lines) -> Vec<(Port, String)> {
        let held: BTreeSet<Port> = self.open.keys().map(|(number, _)| *number).collect();
        for number in held.into_iter().filter(|number| !lines.contains_key(number)) {
            self.close(number, &[]).await;
        }
        let mut refusals = Vec::new();
        for (number, line) in lines {
            // Something else may have the number on another address, and leave loopback free.
            if self.listen(*number, &addresses(line)).await.is_err()
                && let Err(cause) = self.listen(*number, &LOOPBACK).await
            {
                self.close(*number, &[]).await;
                refusals.push((*number, cause.to_string()));
            }
        }
        refusals
    }

    async fn close(&mut self, number: Port, kept: &[IpAddr]) {
        let unwanted = self.open.extract_if(|(own, ip), _| *own == number && !kept.contains(ip));
        for (_, Acceptor { stop, task }) in Vec::from_iter(unwanted) {
            drop(stop);
            // Whoever asked for the number may bind it as soon as the daemon has its answer.
            let _ = task.await;
        }
    }

    async fn listen(&mut self, number: Port, ips: &[IpAddr]) -> io::Result<()> {
        self.close(number, ips).await;
        for ip in ips {
            if self.open.contains_key(&(number, *ip)) {
                continue;
            }
            let listener = match listen(SocketAddr::new(*ip, number.get())) {
                // Any other failure means that this machine has no IPv6.
                Err(cause) if ip.is_ipv6() && cause.kind() != ErrorKind::AddrInUse => continue,
                listener => listener?,
            };
            let (stop, stopped) = oneshot::channel();
            let task = spawn_local(accept(listener, number, self.exchange.clone(), stopped));
            self.open.insert((number, *ip), Acceptor { stop, task });
        }
        Ok(())
    }
}

/// Loopback and the servers' own addresses, less those that a wildcard among them covers.
fn addresses(line: &Line) -> Vec<IpAddr> {
    let is_covered = |ip: &IpAddr| {
        let covers = |other: &IpAddr| other.is_unspecified() && other.is_ipv4() == ip.is_ipv4();
        !ip.is_unspecified() && line.exposed.iter().any(covers)
    };
    LOOPBACK.iter().chain(&line.exposed).copied().filter(|ip| !is_covered(ip)).collect()
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

async fn accept(
    listener: TcpListener,
    number: Port,
    exchange: Rc<Exchange>,
    mut stopped: oneshot::Receiver<()>,
) {
    loop {
        let next = async { (exchange.shares.wait_for_room().await, listener.accept().await) };
        tokio::select! {
            // Connections that are already waiting are taken before the socket closes.
            biased;
            (room, accepted) = next => match accepted {
                Ok((client, from)) => arrival::answer(exchange.clone(), number, client, from, room),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
            _ = &mut stopped => return,
        }
    }
}
