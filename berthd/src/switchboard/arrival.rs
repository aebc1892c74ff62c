//! A new connection: who it is from, and whether it is served request by request or as bytes.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use berth_proto::Port;
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::calls::Call;
use super::shares::Room;
use super::{Exchange, http, relay};
use crate::domain::isolation::callers::{Client, Whereabouts};
use crate::domain::isolation::plan::Plan;
use crate::observe::platform::Platform;

/// A container may connect this long before its engine lists its address.
const ENGINE_LAG: Duration = Duration::from_secs(3);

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
            Err(_) => Client::Program(Whereabouts::Unknown),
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
        return if is_hidden { Client::Foreign } else { Client::Program(Whereabouts::Unknown) };
    }
    // A container may have started, or taken another's address, since the plan was made.
    let is_known = |plan: &Plan| plan.checkouts.iter().any(|it| it.containers.contains(&ip));
    let began = Instant::now();
    while exchange.plan().has_engine {
        let (is_fresh, plan) = (exchange.refresh().await, exchange.plan());
        if is_known(&plan) {
            break;
        } else if !is_fresh {
            return Client::Program(Whereabouts::Unknown);
        } else if !plan.has_unaddressed || exchange.outsiders.borrow().contains(&ip) {
            break;
        } else if began.elapsed() > ENGINE_LAG {
            exchange.outsiders.borrow_mut().insert(ip);
            break;
        }
        tokio::time::sleep(ENGINE_LAG / 30).await;
    }
    Client::Remote(ip)
}
