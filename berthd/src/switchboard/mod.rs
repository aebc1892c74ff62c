//! `berthd --switchboard`: the process that listens on moved numbers and passes bytes through.
//!
//! It decides nothing. The daemon tells it which numbers to hold, and is asked about each
//! connection. It is a process of its own so that open connections outlive the daemon.

mod lines;
pub mod protocol;
mod relay;

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::paths::Paths;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use self::lines::Lines;
use self::protocol::{Holding, Numbers, Order, Report, Target};

/// How long the numbers are kept without a daemon. Meanwhile every new connection is reset, and
/// no server that failed open can take a number and answer for all checkouts.
const KEPT_WITHOUT_DAEMON: Duration = Duration::from_secs(30);
/// Long enough for the daemon to search every process of a busy machine for a caller.
const ANSWER_PATIENCE: Duration = Duration::from_secs(3);
const ORPHAN_POLL: Duration = Duration::from_millis(250);

/// What the switchboard's tasks share. They all run on one thread.
struct Exchange {
    /// The way to the daemon, while one is connected.
    daemon: RefCell<Option<mpsc::UnboundedSender<Report>>>,
    questions: RefCell<HashMap<u64, oneshot::Sender<Option<Target>>>>,
    /// The numbers that are held. Each connection has a receiver, which also counts them.
    numbers: watch::Sender<Numbers>,
}

/// Runs until it holds no number and no connection. Its stdin is the socket that daemons
/// connect to.
pub fn run(paths: &Paths) -> Result<()> {
    nix::unistd::setsid().cannot("leave the daemon's session")?;
    let control = std::io::stdin().as_fd().try_clone_to_owned().cannot("use the control socket")?;
    let control = std::os::unix::net::UnixListener::from(control);
    control.set_nonblocking(true).cannot("use the control socket")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.cannot("start the async runtime")?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let control = UnixListener::from_std(control).cannot("use the control socket")?;
        serve(control, paths.state.join(protocol::SOCKET)).await;
        Ok(())
    })
}

async fn serve(control: UnixListener, socket: PathBuf) {
    let exchange = Rc::new(Exchange {
        daemon: RefCell::default(),
        questions: RefCell::default(),
        numbers: watch::Sender::default(),
    });
    let mut lines = Lines::new(exchange.clone());
    loop {
        tokio::select! {
            biased;
            Ok((daemon, _)) = control.accept() => {
                if exchange.obey(daemon, &mut lines).await == Ending::Idle {
                    return;
                }
            }
            () = exchange.outlive_daemon(&socket, &mut lines) => return,
        }
    }
}

#[derive(PartialEq)]
enum Ending {
    DaemonLeft,
    /// Nothing is held and nothing is open.
    Idle,
}

impl Exchange {
    async fn obey(&self, daemon: UnixStream, lines: &mut Lines) -> Ending {
        let (orders, mut to_daemon) = daemon.into_split();
        let (sender, mut reports) = mpsc::unbounded_channel();
        let writer = tokio::task::spawn_local(async move {
            while let Some(report) = reports.recv().await
                && to_daemon.write_all(&protocol::line(&report)).await.is_ok()
            {}
        });
        self.daemon.replace(Some(sender));
        self.tell(Report::Holding(Holding::of(&self.numbers.borrow(), Vec::new())));
        let mut orders = BufReader::new(orders).lines();
        let mut is_told_to_hold_none = false;
        let ending = loop {
            let line = tokio::select! {
                biased;
                line = orders.next_line() => line,
                () = self.numbers.closed(), if is_told_to_hold_none => break Ending::Idle,
            };
            let Ok(Some(line)) = line else { break Ending::DaemonLeft };
            match serde_json::from_str(&line) {
                Ok(Order::Hold(numbers)) => {
                    is_told_to_hold_none = numbers.is_empty();
                    let refusals = lines.hold(numbers).await;
                    self.tell(Report::Holding(Holding::of(&self.numbers.borrow(), refusals)));
                    tokio::task::yield_now().await;
                }
                Ok(Order::Connect { call, target }) => {
                    if let Some(question) = self.questions.borrow_mut().remove(&call) {
                        // The caller may have stopped waiting.
                        let _ = question.send(target);
                    }
                }
                // A later daemon may send what this release does not know.
                Err(_) => {}
            }
        };
        self.daemon.take();
        self.questions.take();
        writer.abort();
        ending
    }

    /// Returns once no daemon has come for a while, and the last connection has closed.
    async fn outlive_daemon(&self, socket: &std::path::Path, lines: &mut Lines) {
        let since = Instant::now();
        // No daemon can find this process once its state directory is deleted.
        while since.elapsed() < KEPT_WITHOUT_DAEMON && socket.exists() {
            sleep(ORPHAN_POLL).await;
        }
        lines.hold(Numbers::new()).await;
        self.numbers.closed().await;
    }

    fn tell(&self, report: Report) -> bool {
        self.daemon.borrow().as_ref().is_some_and(|daemon| daemon.send(report).is_ok())
    }

    async fn ask(&self, call: u64, client: &TcpStream) -> Option<Target> {
        let (from, to) = (client.peer_addr().ok()?, client.local_addr().ok()?);
        let (question, answer) = oneshot::channel();
        self.tell(Report::Call { call, from, to }).then_some(())?;
        self.questions.borrow_mut().insert(call, question);
        let target = timeout(ANSWER_PATIENCE, answer).await;
        self.questions.borrow_mut().remove(&call);
        target.ok()?.ok()?
    }

    /// Passes one connection through, or resets it.
    async fn put_through(self: Rc<Self>, call: u64, number: u16, client: TcpStream) {
        let mut numbers = self.numbers.subscribe();
        let Some(Target { address, follows }) = self.ask(call, &client).await else {
            return relay::reset(&client);
        };
        let Ok(server) = TcpStream::connect(address).await else { return relay::reset(&client) };
        // Browsers keep their connections open, so one that followed the focus ends when it moves.
        let focus_has_moved = |it: &Numbers| follows.is_some() && it.get(&number) != Some(&follows);
        let is_clean = tokio::select! {
            biased;
            _ = numbers.wait_for(focus_has_moved) => false,
            passed = relay::both_ways(&client, &server) => passed.is_ok(),
        };
        if !is_clean {
            relay::reset(&client);
            relay::reset(&server);
        }
    }
}
