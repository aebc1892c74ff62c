//! HTTP on the socket: `request → gate → engine → reply`.

mod body;
mod events;
mod gate;
mod reply;
mod routes;
mod tags;

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use interprocess::os::unix::uds_local_socket::tokio::Stream;
use tokio::sync::Semaphore;
use tower::Layer;

use crate::engine::Engine;
use crate::observe::platform::{Network, Platform};

const MOST_CONNECTIONS: u32 = 4096;
/// A connection that sends no request for this long is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const HEADER_BYTES: usize = 16 << 10;
/// How long a stopping daemon waits for answers to be written.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Where a connection comes from.
#[derive(Clone, Copy)]
struct Origin {
    /// The process at the other end, if the kernel names it.
    pid: Option<u32>,
    network: Network,
}

pub struct Server {
    engine: Arc<Engine>,
    router: Router,
    connections: Arc<Semaphore>,
}

impl Server {
    pub fn new(engine: Arc<Engine>) -> Self {
        let connections = Arc::new(Semaphore::new(MOST_CONNECTIONS as usize));
        Self { router: routes::router(engine.clone()), engine, connections }
    }

    /// Serves one connection in the background. Another user's gets no answer at all.
    pub fn serve(&self, connection: Stream) {
        let peer = self.engine.scanner.host.credentials(connection.as_fd());
        let Some(peer) = peer.ok().filter(|peer| peer.uid == nix::unistd::geteuid().as_raw())
        else {
            return tracing::debug!("closed a connection from another user");
        };
        let Ok(permit) = self.connections.clone().try_acquire_owned() else {
            return tracing::debug!("closed a connection: {MOST_CONNECTIONS} are open");
        };
        let network = self.engine.scanner.host.network_of(connection.as_fd(), peer.pid);
        let origin = Origin { pid: peer.pid, network };
        let service = TowerToHyperService::new(Extension(origin).layer(self.router.clone()));
        let stopping = self.engine.stopping();
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
            // A client such as `nc` shuts its sending side and then waits for the answer.
            http.half_close(true).max_buf_size(HEADER_BYTES);
            let mut connection =
                std::pin::pin!(http.serve_connection(TokioIo::new(connection), service));
            let served = tokio::select! {
                served = connection.as_mut() => served,
                () = stopping => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            };
            served.unwrap_or_else(|cause| tracing::debug!("a connection ended: {cause}"));
            drop(permit);
        });
    }

    pub async fn drain(&self) {
        let _ =
            tokio::time::timeout(DRAIN_TIMEOUT, self.connections.acquire_many(MOST_CONNECTIONS))
                .await;
    }
}
