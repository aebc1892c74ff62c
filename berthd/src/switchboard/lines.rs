//! The switchboard's listening sockets.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{JoinSet, spawn_local};

use super::Exchange;
use super::protocol::Numbers;

const BACKLOG: u32 = 1024;
/// Running out of descriptors passes, and must not spin meanwhile.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Lines {
    exchange: Rc<Exchange>,
    /// The tasks that accept on each number.
    open: HashMap<u16, JoinSet<()>>,
    calls: Rc<Cell<u64>>,
}

impl Lines {
    pub fn new(exchange: Rc<Exchange>) -> Self {
        Self { exchange, open: HashMap::new(), calls: Rc::default() }
    }

    /// Listens on exactly these numbers, and returns those that cannot be bound with the reason.
    pub async fn hold(&mut self, mut numbers: Numbers) -> Vec<(u16, String)> {
        let unwanted: Vec<_> =
            self.open.extract_if(|number, _| !numbers.contains_key(number)).collect();
        for (_, mut tasks) in unwanted {
            // Whoever asked for the number may bind it as soon as the daemon has its answer.
            tasks.shutdown().await;
        }
        let mut refusals = Vec::new();
        numbers.retain(|number, _| {
            let opened = self.open(*number);
            opened.map_err(|cause| refusals.push((*number, cause.to_string()))).is_ok()
        });
        self.exchange.numbers.send_replace(numbers);
        refusals
    }

    fn open(&mut self, number: u16) -> io::Result<()> {
        if self.open.contains_key(&number) {
            return Ok(());
        }
        let ipv4 = listen((Ipv4Addr::LOCALHOST, number).into())?;
        let ipv6 = match listen((Ipv6Addr::LOCALHOST, number).into()) {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse => return Err(cause),
            // Any other failure means that this machine has no IPv6.
            other => other.ok(),
        };
        let tasks = self.open.entry(number).or_default();
        for listener in [ipv4].into_iter().chain(ipv6) {
            tasks.spawn_local(accept(listener, number, self.exchange.clone(), self.calls.clone()));
        }
        Ok(())
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn accept(listener: TcpListener, number: u16, exchange: Rc<Exchange>, calls: Rc<Cell<u64>>) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => {
                let call = calls.replace(calls.get() + 1);
                spawn_local(exchange.clone().put_through(call, number, client));
            }
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}
