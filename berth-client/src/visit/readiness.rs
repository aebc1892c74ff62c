//! Whether a server that holds its port is ready for requests.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use berth_proto::records::{ContainerDetail, PortRecord, Protocol};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// A container's forwarder accepts every connection, and closes it if nothing listens inside. One
/// that stays open for this long has reached a server.
const STAYS_OPEN: Duration = Duration::from_millis(300);

/// Says why the server on this port is not ready, or None if it is. With `path`, it must answer a
/// GET of that with a status below 500, within `patience`.
pub async fn obstacle(port: &PortRecord, path: Option<&str>, patience: Duration) -> Option<String> {
    if let Some(trouble) = port.container.as_ref().and_then(ContainerDetail::trouble) {
        return Some(trouble);
    }
    let is_udp = port.protocol == Some(Protocol::Udp);
    match (path, &port.container) {
        (Some(_), _) if is_udp => Some(format!("{} is bound only for UDP", port.port)),
        (Some(path), _) => refusal_of_get(address(port), path, patience).await,
        (None, Some(ContainerDetail { name, .. })) if !is_udp => (!accepts(address(port)).await)
            .then(|| format!("container {name} runs, but nothing in it accepts on {}", port.port)),
        (None, _) => None,
    }
}

/// Where the server can be reached from this machine.
fn address(port: &PortRecord) -> SocketAddr {
    let bound = port.live.iter().flat_map(|it| &it.addresses).find_map(|it| it.parse().ok());
    let ip = match bound.as_ref().map(SocketAddr::ip) {
        Some(ip) if !ip.is_unspecified() => ip,
        Some(IpAddr::V6(_)) => Ipv6Addr::LOCALHOST.into(),
        _ => Ipv4Addr::LOCALHOST.into(),
    };
    SocketAddr::new(ip, port.port.get())
}

async fn accepts(address: SocketAddr) -> bool {
    let Ok(Ok(mut stream)) = timeout(STAYS_OPEN, TcpStream::connect(address)).await else {
        return false;
    };
    // Some servers speak first, and the others wait for their client.
    timeout(STAYS_OPEN, stream.read_u8()).await.map_or(true, |first_byte| first_byte.is_ok())
}

async fn refusal_of_get(address: SocketAddr, path: &str, patience: Duration) -> Option<String> {
    // Servers that check the Host header know themselves as localhost.
    let url = format!("http://localhost:{}/{}", address.port(), path.trim_start_matches('/'));
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let client = client.resolve("localhost", address).timeout(patience).build();
    match async { client?.get(&url).send().await }.await {
        Ok(response) if response.status().as_u16() < 500 => None,
        Ok(response) => Some(format!("{url} answers {}", response.status())),
        Err(_) => Some(format!("{url} gives no HTTP answer")),
    }
}
