use std::process::ExitCode;
use std::time::{Duration, Instant};

use berth_proto::git::GitCheckout;
use berth_proto::ops::{Env, Who};
use berth_proto::rail::Tier;
use berth_proto::records::{Holder, PortRecord, Protocol};
use berth_proto::text::list;
use berth_proto::{Code, Error, Name, Port, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::launch::{address, readiness};
use crate::term::render::style::{GOOD, PLAIN, paint};

const POLL: Duration = Duration::from_millis(100);
/// How long a listener with no known checkout is given to be identified. `ssh` may forward for a
/// container, a moment before the engine says so.
const ENGINE_LAG: Duration = Duration::from_millis(700);
/// An engine's own forwarder listens for the whole of a container's start, before the engine lists
/// the container.
const CONTAINER_START: Duration = Duration::from_secs(8);
/// The time that an HTTP request gets even when --timeout is over.
const LEAST_FOR_ANSWER: Duration = Duration::from_secs(1);
/// How long to wait for a checkout to get its ports. An unregistered repository has none until a
/// `berth run` that was started beside this command has asked for them.
const RUN_LAG: Duration = Duration::from_secs(2);

/// Wait until this checkout's server is ready
///
/// A server is ready once it listens. A container is ready once it passes its health check, if it
/// has one, and something inside it accepts connections.
///
/// Exits 1 at once if someone else's server is on the port, so that nobody tests it by mistake.
/// In an isolated project, a usual port stands for this checkout's own.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("target").required(true),
    after_help = "Example:\n  berth wait --role web && npm run e2e\n  berth wait 11001 --http /health --timeout 5"
)]
pub struct Args {
    /// A number, HOST:PORT or a URL
    #[arg(group = "target")]
    port: Option<Port>,

    /// Wait for this role's port
    #[arg(long, group = "target")]
    role: Option<Name>,

    /// Also wait until a GET of this path is answered with a status below 500
    #[arg(long, value_name = "PATH", value_parser = path)]
    http: Option<String>,

    /// Give up after this many seconds
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    timeout: Duration,
}

fn path(text: &str) -> Result<String> {
    match text.split('/').next().is_some_and(|first| first.contains(':')) {
        true => Err(Error::invalid("type only the path, such as /health")),
        false => Ok(text.trim().into()),
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let number = text.trim().trim_end_matches('s').parse().ok();
    number
        .and_then(|number| Duration::try_from_secs_f64(number).ok())
        .ok_or_else(|| Error::invalid("type a number of seconds, such as 30 or 0.5"))
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let started = Instant::now();
        let port = match self.port {
            Some(port) => port,
            None => self.role_port(cx, started).await?,
        };
        let (mut first_heard, mut was_ready) = (None, false);
        loop {
            let record = own_side_of(port, cx).await?;
            let time_left = self.timeout.saturating_sub(started.elapsed());
            let stranger = record.live.as_ref().filter(|_| !record.ours);
            // The switchboard's number is open for other checkouts, and this one may join them.
            // Someone else's UDP socket does not keep a server from listening either.
            let is_vacant = record.live.is_none()
                || record.switchboard
                || (stranger.is_some() && record.protocol == Some(Protocol::Udp));
            let obstacle = match stranger {
                _ if is_vacant => Some(format!("nothing listens on {}", record.port)),
                Some(stranger) => {
                    let heard: &Instant = first_heard.get_or_insert_with(Instant::now);
                    if time_left.is_zero() || heard.elapsed() >= grace(stranger, &record) {
                        return Err(taken(&record, cx));
                    }
                    was_ready = false;
                    tokio::time::sleep(POLL).await;
                    continue;
                }
                None => {
                    let patience = time_left.max(LEAST_FOR_ANSWER);
                    readiness::obstacle(&record, self.http.as_deref(), patience).await
                }
            };
            match &obstacle {
                // Vite and others listen for an instant first, to see whether the port is free.
                None if was_ready => return cx.out.result(&record, ready),
                Some(why) if started.elapsed() >= self.timeout => {
                    return Err(timed_out(why, &record, is_vacant, self.timeout));
                }
                _ => (first_heard, was_ready) = (None, obstacle.is_none()),
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

/// How long a listener that does not seem to be this checkout's is given to turn out to be.
fn grace(stranger: &Holder, record: &PortRecord) -> Duration {
    match (&stranger.checkout, &stranger.container) {
        (None, None) if record.may_be_container => CONTAINER_START,
        (None, None) => ENGINE_LAG,
        _ => Duration::ZERO,
    }
}

impl Args {
    async fn role_port(&self, cx: &Context, started: Instant) -> Result<Port> {
        let in_checkout = GitCheckout::around(cx.directory()?).is_some();
        let patience = if in_checkout { RUN_LAG.min(self.timeout) } else { Duration::ZERO };
        let checkout = loop {
            match cx.daemon.call(&Env {}).await {
                Err(error) if error.code == Code::NoPorts && started.elapsed() < patience => {
                    tokio::time::sleep(POLL).await;
                }
                answer => break answer?.checkout,
            }
        };
        address::role_port(&checkout, &self.role.clone().unwrap_or_else(Name::web))
    }
}

/// The port that stands for `port` in this checkout. A server of its own that was not moved is
/// on the number itself.
async fn own_side_of(port: Port, cx: &Context) -> Result<PortRecord> {
    let asked = cx.daemon.call(&Who { port }).await?;
    match asked.moved_to.filter(|_| !asked.ours) {
        Some(port) => cx.daemon.call(&Who { port }).await,
        None => Ok(asked),
    }
}

fn ready(record: &PortRecord) -> String {
    let address = record.address();
    let holder = record.live.as_ref().map(Holder::process).unwrap_or_default();
    format!("{} is up: {}\n", paint(GOOD, address), paint(PLAIN, holder))
}

fn taken(record: &PortRecord, cx: &Context) -> Error {
    let holders = record.holders().map(|holder| {
        let place = holder.checkout.as_ref().or(holder.cwd.as_ref());
        let place = place.map(|it| format!(" in {}", cx.paths.abbreviate(it)));
        holder.process() + &place.unwrap_or_default()
    });
    let verdict = match (record.may_be_container, record.others.is_empty()) {
        (true, _) => "and no container engine says for whom",
        (false, true) => "not by this checkout's server",
        (false, false) => "not by this checkout's server alone",
    };
    let port = record.port;
    Error::conflict(format!("{port} is held by {}, {verdict}", list(holders)))
        .hint(format!("`berth who {port}` says more; `berth env` lists this checkout's ports."))
}

fn timed_out(why: &str, record: &PortRecord, is_vacant: bool, timeout: Duration) -> Error {
    let role = record.role.as_ref().filter(|role| **role != Name::web());
    let role = role.map(|role| format!(" --role {role}")).unwrap_or_default();
    let hint = match &record.advisory {
        _ if !is_vacant => "See the server's log, or allow a longer --timeout.".into(),
        Some(advisory) => advisory.text.clone(),
        None => format!(
            "Start the server with `berth run{role} -- COMMAND`, or allow a longer --timeout."
        ),
    };
    Error::new(Code::Timeout, format!("timed out: {why} after {timeout:?}")).hint(hint)
}
