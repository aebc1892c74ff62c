//! A new connection: who it is from, and whether it is served request by request or as bytes.

use std::net::{IpAddr, SocketAddr, UdpSocket};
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
const ENGINE_LAG: Duration = Duration::from_secs(10);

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
    let began = Instant::now();
    while exchange.plan().has_engine {
        let (is_fresh, plan) = (exchange.refresh().await, exchange.plan());
        if plan.knows_container(ip) || (is_fresh && !is_containers(&plan, ip)) {
            break;
        } else if !is_fresh || began.elapsed() > ENGINE_LAG {
            return Client::Program(Whereabouts::Unknown);
        }
        tokio::time::sleep(Duration::from_millis(100) + began.elapsed() / 4).await;
    }
    Client::Remote(ip)
}

/// Whether only a container can have this address. An engine in a virtual machine has its gateways
/// there, and its networks say nothing about this machine's callers.
fn is_containers(plan: &Plan, ip: IpAddr) -> bool {
    let is_here = |gateway: IpAddr| UdpSocket::bind((gateway, 0)).is_ok();
    plan.bridges.iter().any(|bridge| bridge.subnet.contains(&ip) && is_here(bridge.gateway))
}
