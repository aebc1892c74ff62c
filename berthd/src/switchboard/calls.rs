//! One connection, from its arrival until it is put through or reset.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_proto::Port;
use nix::unistd::geteuid;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::protocol::Report;
use super::shares::{Room, Share};
use super::{Exchange, http, relay};
use crate::domain::isolation::callers::{Client, Place};
use crate::domain::isolation::connections::{Headers, Reason, address_to_dial};
use crate::domain::isolation::plan::{Checkout, Plan};
use crate::domain::registry::CheckoutId;
use crate::observe::Host;
use crate::observe::platform::{Platform, Socket};

/// How long a port's listeners are believed.
const BELIEVED_FOR: Duration = Duration::from_millis(100);

/// A connection whose caller is known.
pub struct Call {
    pub exchange: Rc<Exchange>,
    pub client: Client,
    pub number: Port,
    /// The address that the caller dialled.
    pub dialled: SocketAddr,
}

pub fn answer(
    exchange: Rc<Exchange>,
    number: Port,
    socket: TcpStream,
    from: SocketAddr,
    room: Room,
) {
    let Ok(dialled) = socket.local_addr() else { return };
    let plans = exchange.plan.subscribe();
    let identified = exchange.reception.identify(from, dialled, exchange.plan());
    tokio::task::spawn_local(async move {
        let client = match identified.await {
            Ok(Some(client)) => client,
            Ok(None) => stranger(&exchange, &socket, from, dialled).await,
            Err(_) => Client::Program(Place::Unknown),
        };
        drop(room);
        let call = Call { exchange, client, number, dialled };
        if matches!(call.client, Client::Browser(_)) && http::is_spoken_on(&socket).await {
            http::serve(call, socket, plans).await;
        } else if call.pass_bytes(&socket, plans).await.is_none() {
            relay::reset(&socket);
        }
    });
}

/// Who a connection is from when this machine shows no socket for its other end.
async fn stranger(
    exchange: &Exchange,
    socket: &TcpStream,
    from: SocketAddr,
    to: SocketAddr,
) -> Client {
    let ip = from.ip().to_canonical();
    if ip.is_loopback() || ip == to.ip().to_canonical() {
        // macOS may hide other users' sockets. A caller of this user's own would have been found,
        // unless it has closed its end.
        let has_closed = async {
            let ready = socket.ready(Interest::READABLE | Interest::WRITABLE).await;
            ready.map_or(true, |ready| ready.is_read_closed())
        };
        let is_hidden =
            cfg!(target_os = "macos") && exchange.servers.host.hides_sockets() && !has_closed.await;
        return if is_hidden { Client::Foreign } else { Client::Program(Place::Unknown) };
    }
    // A container may have started, or taken another's address, since the plan was made.
    let is_known = |plan: &Plan| plan.checkouts.iter().any(|it| it.containers.contains(&ip));
    match !exchange.plan().has_engine || exchange.refresh().await || is_known(&exchange.plan()) {
        true => Client::Remote(ip),
        false => Client::Program(Place::Unknown),
    }
}

impl Call {
    /// The plan to route by. A project's first server may be up before the focus is on record.
    pub async fn plan(&self) -> Arc<Plan> {
        let plan = self.exchange.plan();
        if plan.focus(self.number).is_none()
            && plan.route(&self.client, self.number, Headers::default()).is_none()
        {
            self.exchange.refresh().await;
        }
        self.exchange.plan()
    }

    /// Connects to the checkout's server. The share must be kept while the connection is open.
    pub async fn dial(&self, checkout: &Checkout) -> Option<(TcpStream, Share)> {
        let port = *checkout.moves.get(&self.number)?;
        let servers = &self.exchange.servers;
        let mut sockets = servers.on(port);
        if !sockets.iter().all(|it| self.exchange.plan().sockets.contains(&it.id)) {
            // Only the daemon can tell whether a new listener is the checkout's own.
            self.exchange.refresh().await;
            let plan = self.exchange.plan();
            plan.checkout(&checkout.id)?.moves.get(&self.number).filter(|now| **now == port)?;
            sockets = servers.on(port);
        }
        let bound = Vec::from_iter(sockets.iter().map(|socket| socket.address));
        let address = address_to_dial(&bound, self.dialled)?;
        let crowded =
            |open| self.exchange.tell(Report::Crowded { checkout: checkout.shown.clone(), open });
        let share = self.exchange.shares.take(&checkout.id).map_err(crowded).ok()?;
        let turn = share.0.acquire().await.ok()?;
        let server = TcpStream::connect(address).await.ok()?;
        drop(turn);
        Some((server, share))
    }

    /// Gives nothing if the connection must be reset.
    async fn pass_bytes(
        &self,
        socket: &TcpStream,
        mut plans: watch::Receiver<Arc<Plan>>,
    ) -> Option<()> {
        let plan = self.plan().await;
        let route = plan.route(&self.client, self.number, Headers::default())?;
        let (server, _share) = self.dial(route.checkout).await?;
        let follows = (route.reason == Reason::Focus).then(|| route.checkout.id.clone());
        drop(plan);
        let is_clean = tokio::select! {
            biased;
            () = self.focus_leaves(&mut plans, || follows.clone()) => false,
            passed = relay::both_ways(socket, &server) => passed.is_ok(),
        };
        if !is_clean {
            relay::reset(&server);
        }
        is_clean.then_some(())
    }

    /// Returns once the focus has left the checkout that this connection `follows`, if it follows
    /// one. Browsers keep their connections open, so those must end for a page to change.
    pub async fn focus_leaves(
        &self,
        plans: &mut watch::Receiver<Arc<Plan>>,
        follows: impl Fn() -> Option<CheckoutId>,
    ) {
        let has_left =
            |plan: &Arc<Plan>| follows().is_some_and(|id| plan.focus(self.number) != Some(&id));
        // The sender lives as long as the exchange does.
        let _ = plans.wait_for(has_left).await;
    }
}

/// Where servers listen now. The kernel is asked, because the plan may be older than a server.
pub struct Servers {
    host: Arc<Host>,
    known: RefCell<HashMap<Port, (Instant, Vec<Socket>)>>,
}

impl Servers {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, known: RefCell::default() }
    }

    /// There are none if another user has a listener on the port. Root's may be a container's
    /// forwarder, and the plan leaves out the ports where it is not.
    pub fn on(&self, port: Port) -> Vec<Socket> {
        let mut known = self.known.borrow_mut();
        known.retain(|_, (since, sockets)| since.elapsed() < BELIEVED_FOR && !sockets.is_empty());
        let look = || {
            let sockets = self.host.sockets(port.into()).unwrap_or_default();
            let is_own = sockets
                .iter()
                .filter_map(|it| it.uid)
                .all(|uid| uid == 0 || uid == geteuid().as_raw());
            (Instant::now(), if is_own { sockets } else { Vec::new() })
        };
        known.entry(port).or_insert_with(look).1.clone()
    }
}
