//! One HTTP exchange over the daemon's socket.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use berth_disk::paths::{Paths, SOCKET_ADDRESS_BYTES, SocketAddress};
use berth_proto::error::{Cannot, ErrorBody};
use berth_proto::wire::{self, header};
use berth_proto::{Code, Error, Result};
use percent_encoding::percent_decode;
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};

use super::{lifecycle, sandbox};

#[derive(Clone)]
pub struct Transport {
    paths: Paths,
    /// None if the socket's path is too long for an address. The shortcut to it then lasts for one
    /// request, since a command that execs or is killed could not remove it.
    http: Option<reqwest::Client>,
}

/// Whether a daemon that is older than this client should answer `outdated`, or serve the request
/// anyway.
#[derive(Clone, Copy, PartialEq)]
pub enum Skew {
    Report,
    Tolerate,
}

pub struct Answer {
    pub reply: Result<Vec<u8>>,
    pub version: String,
    pub policy: Option<PathBuf>,
    pub warnings: Vec<String>,
}

pub enum Failure {
    NotRunning,
    /// A sandbox or the socket's permissions forbid connecting to it.
    Denied(String),
    TimedOut(Duration),
    /// The request may or may not have arrived.
    Interrupted(String),
}

impl Transport {
    pub fn new(paths: &Paths) -> Result<Self> {
        let socket = paths.socket();
        let http = (socket.as_os_str().len() <= SOCKET_ADDRESS_BYTES).then(|| client(&socket));
        Ok(Self { paths: paths.clone(), http: http.transpose().cannot("set up HTTP")? })
    }

    fn route(&self) -> Result<(reqwest::Client, Option<SocketAddress>), Failure> {
        if let Some(http) = &self.http {
            return Ok((http.clone(), None));
        }
        let shorten = || {
            let address = self.paths.socket_address().cannot("shorten its path")?;
            Ok((client(&address.path).cannot("set up HTTP")?, Some(address)))
        };
        shorten().map_err(|error: Error| Failure::Interrupted(error.message))
    }

    /// macOS refuses a connection at once while the daemon's queue is full, where Linux makes it
    /// wait. So a refusal counts only if no daemon holds the lock.
    pub async fn post(
        &self,
        operation: &str,
        body: &[u8],
        skew: Skew,
        patience: Duration,
    ) -> Result<Answer, Failure> {
        const PAUSE: Duration = Duration::from_millis(5);
        let started = Instant::now();
        let is_busy =
            || self.paths.socket().exists() && lifecycle::living_daemon(&self.paths).is_some();
        loop {
            match self.post_once(operation, body, skew, patience).await {
                Err(Failure::NotRunning) if started.elapsed() < patience && is_busy() => {
                    tokio::time::sleep(PAUSE).await;
                }
                sent => return sent,
            }
        }
    }

    async fn post_once(
        &self,
        operation: &str,
        body: &[u8],
        skew: Skew,
        patience: Duration,
    ) -> Result<Answer, Failure> {
        let (http, _shortcut) = self.route()?;
        let mut request =
            http.post(url(operation)).header(CONTENT_TYPE, "application/json").timeout(patience);
        if skew == Skew::Report {
            request = request.header(header::CLIENT, wire::version());
        }
        let exchange = async { read(request.body(body.to_vec()).send().await?).await };
        exchange.await.map_err(|error| Failure::of(&error, patience))
    }

    /// Opens a route whose response goes on indefinitely, such as the event stream.
    pub async fn stream(
        &self,
        route: &str,
        patience: Duration,
    ) -> Result<Result<Response>, Failure> {
        let (http, _shortcut) = self.route()?;
        let exchange = async {
            let response = http.get(url(route)).send().await?;
            if response.status().is_success() {
                return Ok(Ok(response));
            }
            Ok(Err(error_in(&response.bytes().await?)))
        };
        match tokio::time::timeout(patience, exchange).await {
            Ok(opened) => opened.map_err(|error| Failure::of(&error, patience)),
            Err(_) => Err(Failure::TimedOut(patience)),
        }
    }
}

fn client(socket: &Path) -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().unix_socket(socket).build()
}

fn url(route: &str) -> String {
    format!("http://berthd/v1/{route}")
}

async fn read(response: Response) -> reqwest::Result<Answer> {
    let headers = response.headers();
    let text = |value: &HeaderValue| percent_decode(value.as_bytes()).decode_utf8_lossy().into();
    let path = |value: &HeaderValue| OsString::from_vec(percent_decode(value.as_bytes()).collect());
    let version = headers.get(header::VERSION).map(text).unwrap_or_default();
    let policy = headers.get(header::POLICY).map(|value| path(value).into());
    let warnings = headers.get_all(header::WARNING).iter().map(text).collect();
    let succeeded = response.status().is_success();
    let body = response.bytes().await?;
    let reply = if succeeded { Ok(body.into()) } else { Err(error_in(&body)) };
    Ok(Answer { reply, version, policy, warnings })
}

fn error_in(body: &[u8]) -> Error {
    serde_json::from_slice::<ErrorBody>(body).map_or_else(
        |_| Error::failed("something other than berthd answered on its socket"),
        |body| body.error,
    )
}

impl Failure {
    fn of(error: &reqwest::Error, patience: Duration) -> Self {
        let first: &dyn std::error::Error = error;
        let causes = std::iter::successors(Some(first), |cause| cause.source());
        let kind = causes.clone().find_map(|cause| cause.downcast_ref().map(io::Error::kind));
        let root = causes.last().unwrap_or(first).to_string();
        match kind.filter(|_| error.is_connect()) {
            _ if error.is_timeout() => Self::TimedOut(patience),
            Some(ErrorKind::NotFound | ErrorKind::ConnectionRefused) => Self::NotRunning,
            Some(ErrorKind::PermissionDenied) => Self::Denied(root),
            _ => Self::Interrupted(root),
        }
    }

    pub fn explain(self, paths: &Paths) -> Error {
        let socket = paths.abbreviate(paths.socket());
        match self {
            Self::NotRunning => Error::new(Code::Unavailable, "the daemon is not running")
                .hint(format!("Its log is {}.", paths.abbreviate(paths.daemon_log()))),
            Self::Denied(cause) => {
                let why = "A sandbox or the socket's permissions forbid it";
                Error::new(Code::Sandboxed, format!("cannot connect to {socket}: {cause}. {why}"))
                    .hint(sandbox::advice())
            }
            Self::TimedOut(patience) => {
                let error = lifecycle::unresponsive(paths, patience);
                Error { message: format!("{error}, and may yet act on the request"), ..error }
            }
            Self::Interrupted(cause) => Error::new(
                Code::Unavailable,
                format!("the daemon at {socket} did not answer: {cause}"),
            )
            .hint("Try again. If it persists, `berth doctor` looks for the cause."),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_refusal_is_waited_out_only_while_a_daemon_holds_the_lock() -> io::Result<()> {
        let state = tempfile::tempdir_in("/tmp")?;
        let paths = Paths { home: None, policy: PathBuf::new(), state: state.path().into() };
        drop(UnixListener::bind(paths.socket())?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let transport = Transport::new(&paths).map_err(|it| io::Error::other(it.message))?;
        let waited = |patience| {
            let started = Instant::now();
            let sent = runtime.block_on(transport.post("hello", b"{}", Skew::Tolerate, patience));
            assert!(sent.is_err());
            started.elapsed() >= patience
        };
        assert!(!waited(Duration::from_secs(60)));
        let lock = File::create(paths.daemon_lock())?;
        lock.lock()?;
        assert!(waited(Duration::from_millis(50)));
        Ok(())
    }
}
