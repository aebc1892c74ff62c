//! Putting a connection through to its checkout's server.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use berth_proto::Port;
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::protocol::Report;
use super::shares::Share;
use super::{Exchange, relay};
use crate::domain::isolation::callers::Client;
use crate::domain::isolation::connections::{Headers, Reason, address_to_dial};
use crate::domain::isolation::plan::{Destination, Plan};
use crate::domain::registry::CheckoutId;

/// A connection whose caller is known.
pub struct Call {
    pub exchange: Rc<Exchange>,
    pub client: Client,
    pub number: Port,
    /// The address that the caller dialled.
    pub dialled: SocketAddr,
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
    pub async fn dial(&self, checkout: &Destination) -> Option<(TcpStream, Share)> {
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
    pub async fn pass_bytes(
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
