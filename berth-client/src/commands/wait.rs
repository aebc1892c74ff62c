use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use berth_proto::details::PortDetail;
use berth_proto::git::GitCheckout;
use berth_proto::ops::{Env, Exports, Who};
use berth_proto::rail::Tier;
use berth_proto::records::{Holder, Kind, PortRecord, State};
use berth_proto::{Code, Error, Name, Port, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::launch::address;
use crate::term::render::style::{GOOD, PLAIN, paint};

const POLL: Duration = Duration::from_millis(100);
/// How long a listener with no known checkout is given to be identified. A container's forwarder
/// listens a moment before its engine says which container it is for.
const ENGINE_LAG: Duration = Duration::from_millis(700);
/// How long to wait for a checkout to get its ports. An unregistered repository has none until a
/// `berth run` that was started beside this command has asked for them.
const RUN_LAG: Duration = Duration::from_secs(2);

/// Wait until this checkout's server listens
///
/// Exits 1 at once if someone else's server is on the port, so that nobody tests it by mistake.
/// In an isolated project, a usual port stands for this checkout's own.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("target").required(true),
    after_help = "Example:\n  berth wait --role web && npm run e2e\n  berth wait 11001 --timeout 5"
)]
pub struct Args {
    /// A number, HOST:PORT or a URL
    #[arg(group = "target")]
    port: Option<Port>,

    /// Wait for this role's port
    #[arg(long, group = "target")]
    role: Option<Name>,

    /// Give up after this many seconds
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    timeout: Duration,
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
        let root = root(cx).await?;
        let (mut first_heard, mut was_up) = (None, false);
        loop {
            let record = own_side_of(port, &root, cx).await?;
            // The switchboard's number is open for other checkouts, and this one may join them.
            let is_up = record.live.is_some() && !record.switchboard;
            let is_late = started.elapsed() >= self.timeout;
            match record.holders().find(|holder| is_up && !is_ours(holder, &record, &root)) {
                // Vite and others listen for an instant first, to see whether the port is free.
                None if is_up && was_up => return cx.out.result(&record, |it| ready(it)),
                None if is_late && !is_up => return Err(timed_out(&record, self.timeout)),
                None => first_heard = None,
                Some(stranger) => {
                    let is_placed = stranger.checkout.is_some() || stranger.container.is_some();
                    let heard = first_heard.get_or_insert_with(Instant::now);
                    if is_placed || is_late || heard.elapsed() >= ENGINE_LAG {
                        return Err(taken(record.port, stranger, cx));
                    }
                }
            }
            was_up = is_up;
            tokio::time::sleep(POLL).await;
        }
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

/// The root of the caller's checkout or, outside any checkout, the caller's directory.
async fn root(cx: &Context) -> Result<PathBuf> {
    let here = cx.directory()?;
    if let Some(git) = GitCheckout::around(here) {
        return Ok(git.root);
    }
    let plain = cx.daemon.call(&Exports {}).await?.checkout;
    Ok(plain.map_or_else(|| here.into(), |checkout| checkout.worktree.into()))
}

/// The port that stands for `port` in this checkout. A server of its own that was not moved is
/// on the number itself.
async fn own_side_of(port: Port, root: &Path, cx: &Context) -> Result<PortDetail> {
    let asked = cx.daemon.call_in_full(&Who { port }).await?;
    let is_served_there = !asked.switchboard && asked.holders().any(|it| is_ours(it, &asked, root));
    match asked.moved_to.filter(|_| !is_served_there) {
        Some(port) => cx.daemon.call_in_full(&Who { port }).await,
        None => Ok(asked),
    }
}

fn is_ours(holder: &Holder, record: &PortRecord, root: &Path) -> bool {
    let root = root.to_string_lossy();
    let is_inside = |path: &String| Path::new(path).starts_with(&*root);
    match (&holder.checkout, record.kind, record.state) {
        // The holder's directory was deleted, so it is not this checkout even if the path is the
        // same.
        (.., State::Orphan) => false,
        // A shared stack serves every checkout.
        (_, Some(Kind::Shared), State::Ok) => true,
        // The owner of a dynamic port may bind it from any directory.
        (_, Some(Kind::Dynamic), State::Ok) if record.mine => true,
        (Some(checkout), ..) => *checkout == root,
        (None, ..) => holder.cwd.as_ref().is_some_and(is_inside),
    }
}

fn ready(record: &PortRecord) -> String {
    let address = record.address();
    let holder = record.live.as_ref().map(Holder::process).unwrap_or_default();
    format!("{} is up: {}\n", paint(GOOD, address), paint(PLAIN, holder))
}

fn taken(port: Port, stranger: &Holder, cx: &Context) -> Error {
    let place = stranger.checkout.as_ref().or(stranger.cwd.as_ref());
    let place = place.map(|it| format!(" in {}", cx.paths.abbreviate(it))).unwrap_or_default();
    let holder = stranger.process();
    Error::conflict(format!("{port} is held by {holder}{place}, not by this checkout's server"))
        .hint(format!("`berth who {port}` says more; `berth env` lists this checkout's ports."))
}

fn timed_out(record: &PortRecord, timeout: Duration) -> Error {
    let why = format!("timed out: nothing listens on {} after {timeout:?}", record.port);
    let role = record.role.as_ref().filter(|role| **role != Name::web());
    let role = role.map(|role| format!(" --role {role}")).unwrap_or_default();
    Error::new(Code::Timeout, why).hint(match &record.advisory {
        Some(advisory) => advisory.text.clone(),
        None => format!(
            "Start the server with `berth run{role} -- COMMAND`, or allow a longer --timeout."
        ),
    })
}
