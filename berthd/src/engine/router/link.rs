//! The daemon's connection to the switchboard, which it starts when there is none.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use berth_proto::paths::Paths;

use crate::locks::lock;
use crate::switchboard::protocol::{self, Holding, Numbers, Order, Report, SOCKET};

/// A switchboard that takes longer than this to read or to answer is taken to be suspended.
const PATIENCE: Duration = Duration::from_secs(2);

/// A connection that waits at the switchboard.
#[derive(Clone, Copy)]
pub struct Incoming {
    pub call: u64,
    pub from: SocketAddr,
    pub to: SocketAddr,
}

/// The sending half of a link.
#[derive(Clone)]
pub struct Sender(Arc<Mutex<UnixStream>>);

impl Sender {
    pub fn send(&self, order: &Order) -> io::Result<()> {
        let mut stream = lock(&self.0);
        stream.write_all(&protocol::line(order)).inspect_err(|_| {
            // Half a line may have been written, so the link cannot be used again.
            let _ = stream.shutdown(Shutdown::Both);
        })
    }
}

pub struct Link {
    sender: Sender,
    holdings: Receiver<Holding>,
    /// What the switchboard last said that it holds.
    pub holding: Holding,
}

impl Link {
    /// Connects to the switchboard that is running. `answer` is called for each connection that
    /// comes in, and `lost` once the link has ended, both on the link's own thread.
    pub fn connect(
        paths: &Paths,
        mut answer: impl FnMut(Incoming, &Sender) + Send + 'static,
        lost: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let stream = UnixStream::connect(&paths.address_of(SOCKET)?.path)?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let reports = BufReader::new(stream.try_clone()?).lines().map_while(Result::ok);
        let sender = Sender(Arc::new(Mutex::new(stream)));
        let (held, holdings) = mpsc::channel();
        let replies = sender.clone();
        std::thread::Builder::new().name("switchboard".into()).spawn(move || {
            for report in reports.filter_map(|line| serde_json::from_str(&line).ok()) {
                match report {
                    Report::Holding(holding) => drop(held.send(holding)),
                    Report::Call { call, from, to } => {
                        answer(Incoming { call, from, to }, &replies)
                    }
                }
            }
            drop(held);
            lost();
        })?;
        match next(&holdings) {
            Ok(holding) => Ok(Self { sender, holdings, holding }),
            Err(cause) => lock(&sender.0).shutdown(Shutdown::Both).and(Err(cause)),
        }
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.holdings.try_recv(), Err(mpsc::TryRecvError::Disconnected))
    }

    /// Returns once the switchboard listens on those of the numbers that it can bind.
    pub fn hold(&mut self, numbers: Numbers) -> io::Result<()> {
        self.sender.send(&Order::Hold(numbers))?;
        self.holding = next(&self.holdings)?;
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // This ends the link's thread, and frees the switchboard for the next link.
        let _ = lock(&self.sender.0).shutdown(Shutdown::Both);
    }
}

fn next(holdings: &Receiver<Holding>) -> io::Result<Holding> {
    holdings.recv_timeout(PATIENCE).map_err(|cause| match cause {
        mpsc::RecvTimeoutError::Timeout => {
            io::Error::new(ErrorKind::TimedOut, "it does not answer")
        }
        mpsc::RecvTimeoutError::Disconnected => io::Error::other("it has exited"),
    })
}

/// Starts a switchboard. Its socket is bound here, so it can be connected to at once.
pub fn start(program: &Path, paths: &Paths) -> io::Result<()> {
    match std::fs::remove_file(paths.state.join(SOCKET)) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
        _ => {}
    }
    let control = UnixListener::bind(&paths.address_of(SOCKET)?.path)?;
    let mut child = Command::new(program)
        .arg("--switchboard")
        .env_clear()
        .env("BERTH_STATE_DIR", &paths.state)
        .env("BERTH_POLICY", &paths.policy)
        .current_dir("/")
        .stdin(OwnedFd::from(control))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    std::thread::Builder::new().name("reaper".into()).spawn(move || child.wait()).map(drop)
}
