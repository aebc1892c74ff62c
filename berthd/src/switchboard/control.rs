//! Obeying the daemon, and starting it again when it dies.

use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use berth_disk::paths::Paths;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::Exchange;
use super::lines::Lines;
use super::protocol::{self, Order, Report};

/// How long the numbers are kept once no daemon is to come, in case one comes all the same.
const KEPT_WITHOUT_DAEMON: Duration = Duration::from_secs(30);
/// How often a number that could not be bound is tried again, and a missing daemon looked for.
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The daemon died.
    Death,
    /// The daemon was asked to stop.
    Farewell,
    /// Nothing is held and nothing is open.
    Idle,
}

pub async fn serve(exchange: Rc<Exchange>, control: UnixListener, paths: &Paths) {
    let mut lines = Lines::new(exchange.clone());
    let mut ending = Ending::Farewell;
    while ending != Ending::Idle {
        ending = tokio::select! {
            biased;
            Ok((daemon, _)) = control.accept() => obey(&exchange, daemon, &mut lines).await,
            () = outlive_daemon(&exchange, ending, paths, &mut lines) => Ending::Idle,
        };
    }
}

async fn obey(exchange: &Exchange, daemon: UnixStream, lines: &mut Lines) -> Ending {
    let (orders, mut to_daemon) = daemon.into_split();
    let (sender, mut reports) = mpsc::unbounded_channel();
    let writer = tokio::task::spawn_local(async move {
        while let Some(report) = reports.recv().await
            && to_daemon.write_all(&protocol::line(&report)).await.is_ok()
        {}
    });
    exchange.daemon.replace(Some(sender));
    if exchange.doubted.get() > *exchange.settled.borrow() {
        exchange.tell(Report::Doubt(exchange.doubted.get()));
    }
    let mut orders = BufReader::new(orders).lines();
    let (mut followed, mut refusals, mut ending) = (None, Vec::new(), Ending::Death);
    loop {
        let is_unwanted = followed.is_some() && exchange.plan().lines.is_empty();
        let order = tokio::select! {
            biased;
            line = orders.next_line() => match line {
                Ok(Some(line)) => serde_json::from_str(&line).ok(),
                _ => break,
            },
            () = sleep(RETRY), if !refusals.is_empty() => None,
            // The pause lets the daemon hear that the numbers were let go.
            () = async { sleep(RETRY).await; exchange.plan.closed().await }, if is_unwanted => {
                ending = Ending::Idle;
                break;
            }
        };
        match order {
            Some(Order::Follow { serial, plan }) => {
                exchange.plan.send_replace(plan);
                followed = Some(serial);
            }
            Some(Order::Fresh(doubt)) => {
                exchange.settled.send_modify(|settled| *settled = doubt.max(*settled));
                continue;
            }
            Some(Order::Farewell) => ending = Ending::Farewell,
            None => {}
        }
        refusals = lines.hold(&exchange.plan().lines).await;
        let following = |serial| Report::Following { serial, refusals: refusals.clone() };
        followed.into_iter().for_each(|serial| exchange.tell(following(serial)));
    }
    exchange.daemon.take();
    writer.abort();
    ending
}

/// Returns once no daemon is to come, and the last connection has closed.
async fn outlive_daemon(exchange: &Exchange, ending: Ending, paths: &Paths, lines: &mut Lines) {
    let socket = paths.state.join(protocol::socket_name());
    let (mut since, mut pause) = (Instant::now(), RETRY);
    let mut next_start = since;
    while since.elapsed() < KEPT_WITHOUT_DAEMON {
        sleep(RETRY).await;
        // No daemon can find this process once its socket is removed.
        if !socket.exists() {
            break;
        }
        let is_needed = ending == Ending::Death && !exchange.plan().lines.is_empty();
        if is_needed && paths.link("berth").exists() {
            since = Instant::now();
            if since >= next_start {
                start_daemon(paths);
                pause = KEPT_WITHOUT_DAEMON.min(pause * 2);
                next_start = since + pause;
            }
        }
    }
    lines.hold(&Default::default()).await;
    exchange.plan.closed().await;
}

/// The client knows whether a service manager must do it, and lets only one daemon start.
fn start_daemon(paths: &Paths) {
    let mut berth = Command::new(paths.link("berth"));
    berth
        .args(["daemon", "start"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // A failure leads to another try.
    let _ = std::thread::Builder::new().spawn(move || berth.status());
}
