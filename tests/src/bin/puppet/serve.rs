//! A server, in the shapes that real ones take.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, sockopt,
};
use nix::unistd::ForkResult;
use serde_json::Value;

/// A server that its test failed to end does not stay for ever.
const LIFETIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Options {
    /// The port [default: $PORT]
    port: Option<u16>,
    #[arg(long, default_value = "127.0.0.1")]
    address: Vec<IpAddr>,
    /// Fork this many workers, which inherit the socket or, with --reuse-port, bind their own
    #[arg(long, default_value_t = 0)]
    workers: u32,
    /// A second port
    #[arg(long)]
    also: Option<u16>,
    /// Start as if from a shell with berth's hook, so that the port is moved
    #[arg(long)]
    moved: bool,
    /// Answer `GET /404` with that status, and any other request with silence
    #[arg(long)]
    http: bool,
    #[arg(long)]
    reuse_port: bool,
    #[arg(long)]
    ignore_sigterm: bool,
}

pub fn serve(options: &Options) -> io::Result<()> {
    let port = options.port.or_else(|| std::env::var("PORT").ok()?.parse().ok());
    let port = port.ok_or_else(|| io::Error::other("no port"))?;
    let port = if options.moved { moved(port)? } else { port };
    if options.ignore_sigterm {
        SigSet::from(Signal::SIGTERM).thread_block()?;
    }
    let bind = || -> io::Result<Vec<TcpListener>> {
        options
            .address
            .iter()
            .map(|ip| listen(SocketAddr::new(*ip, port), options.reuse_port))
            .collect()
    };
    let mut listeners = bind()?;
    let second = options.also.map(|port| TcpListener::bind(("127.0.0.1", port)));
    listeners.extend(second.transpose()?);
    let mut is_worker = false;
    for _ in 0..options.workers {
        let own = if options.reuse_port { Some(bind()?) } else { None };
        if fork()?.is_child() {
            (is_worker, listeners) = (true, own.unwrap_or(listeners));
            break;
        }
    }
    if !is_worker {
        println!("listening on {port}");
    }
    let is_http = options.http;
    for listener in listeners {
        std::thread::spawn(move || {
            let mut connections = Vec::new();
            for mut connection in listener.incoming().flatten() {
                let _ = match is_http {
                    true => answer_with_status(&connection),
                    false => writeln!(connection, "{}", std::process::id()),
                };
                connections.push(connection);
            }
        });
    }
    std::thread::sleep(LIFETIME);
    Ok(())
}

fn answer_with_status(mut connection: &TcpStream) -> io::Result<()> {
    let request = BufReader::new(connection).lines().next().transpose()?.unwrap_or_default();
    let status: u16 = request.get(5..8).unwrap_or_default().parse().map_err(io::Error::other)?;
    let headers = "Location: /500\r\nContent-Length: 0\r\nConnection: close";
    write!(connection, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n")
}

/// Starts again under the library. No mover reaches this program on macOS, so there it looks up
/// the port to bind.
fn moved(port: u16) -> io::Result<u16> {
    let berth = |line: &str| -> io::Result<Value> {
        Ok(serde_json::from_slice(&Command::new("berth").args(line.split(' ')).output()?.stdout)?)
    };
    let changes = berth("env --changes")?;
    if !cfg!(target_os = "linux") {
        let record = berth(&format!("who {port} --json"))?;
        return Ok(record["movedTo"].as_u64().map_or(port, |it| it as u16));
    }
    let mut words = std::env::args_os().filter(|word| word != "--moved");
    let mut again = Command::new(words.next().unwrap_or_default());
    let variables = changes.as_object().into_iter().flatten();
    again.envs(variables.filter_map(|(name, value)| Some((name, value.as_str()?))));
    Err(again.args(words).exec())
}

#[allow(unsafe_code, reason = "no crate offers a fork without an exec as a safe function")]
fn fork() -> nix::Result<ForkResult> {
    // SAFETY: the process has no other thread yet.
    unsafe { nix::unistd::fork() }
}

fn listen(address: SocketAddr, reuse_port: bool) -> io::Result<TcpListener> {
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let listener = socket::socket(family, SockType::Stream, SockFlag::empty(), None)?;
    socket::setsockopt(&listener, sockopt::ReuseAddr, &true)?;
    socket::setsockopt(&listener, sockopt::ReusePort, &reuse_port)?;
    socket::bind(listener.as_raw_fd(), &SockaddrStorage::from(address))?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    Ok(listener.into())
}
