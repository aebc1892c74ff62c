use std::process::ExitCode;
use std::time::{Duration, Instant};

use berth_disk::git::GitCheckout;
use berth_proto::ops::{Locate, Located};
use berth_proto::rail::Tier;
use berth_proto::records::{Holder, PortRecord, Protocol};
use berth_proto::text::list;
use berth_proto::{Code, Error, Name, Port, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::run::detach;
use crate::term::output;
use crate::term::render::style::{GOOD, PLAIN, paint};
use crate::visit::{address, readiness};

const POLL: Duration = Duration::from_millis(100);
/// How long a listener with no known checkout is given to be identified. `ssh` may forward for a
/// container, a moment before the engine says so.
const ENGINE_LAG: Duration = Duration::from_millis(700);
/// An engine's own forwarder listens for the whole of a container's start, before the engine lists
/// the container.
const CONTAINER_START: Duration = Duration::from_secs(8);
/// The time that an HTTP request gets even when --timeout is over.
const LEAST_FOR_ANSWER: Duration = Duration::from_secs(1);
/// How long a `berth run` that was started beside this command may take to be known. Until then an
/// unregistered repository has no ports, and the last command to have ended is an earlier one.
const RUN_LAG: Duration = Duration::from_secs(2);

/// Wait until this checkout's server is ready
///
/// A server is ready once it listens. A container is ready once it passes its health check, if it
/// has one, and something inside it accepts connections.
///
/// Exits 1 at once if someone else's server is on the port, so that nobody tests it by mistake.
/// It also exits 1 if the command that was to serve the port has ended.
/// A number that the repository uses stands for this checkout's own port.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  berth wait --role web && npm run e2e\n  berth wait 11001 --http /health --timeout 5"
)]
pub struct Args {
    /// A number, HOST:PORT or a URL
    #[arg(group = "target")]
    port: Option<Port>,

    /// Wait for this role's server [default: the directory's role in `apps`, else web]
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
        let (mut first_heard, mut first_ended, mut was_ready) = (None, None, false);
        loop {
            let Located { server: record, unmoved, served, ended, .. } =
                self.locate(cx, started).await?;
            // Such a server answers on its number, but never on the role's port.
            if let Some(unmoved) = unmoved.as_ref().filter(|_| !record.ours) {
                return Err(not_moved(unmoved));
            }
            match ended {
                None => first_ended = None,
                Some(command) => {
                    let seen: &Instant = first_ended.get_or_insert_with(Instant::now);
                    if seen.elapsed() >= RUN_LAG || started.elapsed() >= self.timeout {
                        let (name, port) = (command.name, record.port);
                        let what = format!("nothing listens on {port}, and {name} has ended");
                        return Err(detach::ended(
                            cx,
                            &what,
                            command.log.as_ref().map(AsRef::as_ref),
                        ));
                    }
                }
            }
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
                None if was_ready => {
                    if let Some(Error { message, hint, .. }) = unmoved.as_ref().map(not_moved) {
                        output::warn(&format!("{message}. {}", hint.unwrap_or_default()));
                    }
                    return cx.out.result(&record, ready);
                }
                Some(why) if started.elapsed() >= self.timeout => {
                    return Err(timed_out(
                        why,
                        &record,
                        is_vacant.then_some(&served),
                        self.timeout,
                    ));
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
    async fn locate(&self, cx: &Context, started: Instant) -> Result<Located> {
        let request = Locate { port: self.port, role: self.role.clone() };
        let may_get_ports = || {
            started.elapsed() < RUN_LAG.min(self.timeout)
                && cx.directory().ok().and_then(GitCheckout::around).is_some()
        };
        loop {
            match cx.daemon.call(&request).await {
                Err(error) if error.code == Code::NoPorts && may_get_ports() => {
                    tokio::time::sleep(POLL).await;
                }
                answer => return answer,
            }
        }
    }
}

fn not_moved(record: &PortRecord) -> Error {
    let holder = record.live.as_ref().map(Holder::process).unwrap_or_default();
    let error =
        Error::conflict(format!("{holder} was not moved, and is on {} itself", record.port));
    let advice = record.advisory.as_ref().map(|it| it.text.clone());
    Error { hint: advice, ..error }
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

/// `served` is there if nothing listens on the port, and has the numbers that the checkout serves.
fn timed_out(why: &str, record: &PortRecord, served: Option<&[Port]>, timeout: Duration) -> Error {
    let role = record.role.as_ref().filter(|role| **role != Name::web());
    let role = role.map(|role| format!(" --role {role}")).unwrap_or_default();
    let hint = match (served.map(address::other_servers), &record.advisory) {
        (None, _) => "See the server's log, or allow a longer --timeout.".into(),
        (_, Some(advisory)) => advisory.text.clone(),
        (Some(Some(others)), None) => others,
        (Some(None), None) => format!(
            "Start the server with `berth run{role} --detach -- COMMAND`, or allow a longer --timeout."
        ),
    };
    Error::new(Code::Timeout, format!("timed out: {why} after {timeout:?}")).hint(hint)
}
