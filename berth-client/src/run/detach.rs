//! `berth run --detach`: start a command in the background, and wait until it serves.
//!
//! The client starts a keeper for the log, and a second `berth run` that becomes the command. So
//! the command has the caller's sandbox and owner, and nothing of berth's stands above it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use berth_disk::paths::private_file;
use berth_mover::RUN;
use berth_proto::error::{Cannot, ErrorBody};
use berth_proto::ops::{Activity, Commands, RunPort, WhichCommands};
use berth_proto::records::CommandRecord;
use berth_proto::{Error, Port, Result};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, pipe, setsid};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::time::MissedTickBehavior;

use super::{Plan, log};
use crate::context::Context;
use crate::term::output;

const POLL: Duration = Duration::from_millis(50);
/// Vite and others listen for an instant first, to see whether a port is free. And a server that
/// was just told to stop takes a moment to go.
const SETTLED: Duration = Duration::from_millis(400);
/// Processes with no port that have rested for this long have finished starting.
const REST: Duration = Duration::from_secs(3);
/// The same for a command that is known to be a server, and has no port at all.
const SERVERS_REST: Duration = Duration::from_secs(30);
/// What one look at a busy command takes off its rest. A worker that wakes to poll still comes to
/// rest, and a command that works for a quarter of the time does not.
const SETBACK: Duration = POLL.saturating_mul(3);
/// After this long, the caller is told what the wait is for.
const LONG_WAIT: Duration = Duration::from_secs(15);
/// It is less than the two minutes that agents allow a shell command.
const LONGEST_WAIT: Duration = Duration::from_secs(100);
const LAST_OUTPUT: Duration = Duration::from_secs(1);
const ERROR_LINES: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detached {
    pub pid: u32,
    pub urls: Vec<String>,
    pub ports: Vec<Port>,
    /// Null for a command that was already up in the foreground.
    pub log: Option<String>,
    pub already_up: bool,
    /// It has already ended, without an error.
    pub ended: bool,
    /// The shell command that stops all of it, and nothing else.
    pub stop: Option<String>,
}

impl Detached {
    fn of(record: CommandRecord, pid: u32, already_up: bool) -> Self {
        let CommandRecord { urls, ports, log, .. } = record;
        let stop = record.command.filter(|_| record.mine).map(|it| it.kill());
        let (pid, ended) = (record.pid.unwrap_or(pid), record.pid.is_none());
        Self { pid, urls, ports, log, already_up, ended, stop }
    }
}

/// Starts the plan's command unless it is up already.
pub async fn start(cx: &Context, plan: &Plan) -> Result<Detached> {
    let log = log_of(cx, plan)?;
    // Of several starts at once, the first starts the command and the others then find it.
    let turn = private_file().write(true).truncate(true).open(log.with_extension("lock"));
    let turn = turn.and_then(|file| file.lock().map(|()| file));
    let turn = turn.cannot(format_args!("write to {}", cx.paths.abbreviate(&log)))?;
    let (command, port) = (plan.request.command.clone(), plan.request.port.clone());
    let same = Commands { which: WhichCommands::Same { command, port } };
    let same = cx.daemon.clone().about(&plan.home).call(&same).await?;
    if let Some(earlier) = same.iter().rfind(|it| is_up(it)) {
        let record = watch(cx, plan, earlier.id, None).await?;
        if let Some(record) = record.filter(is_up) {
            return Ok(Detached::of(record, 0, true));
        }
    }

    let (mut keeper, mut child) = spawn(cx, plan, &log).cannot("start the command")?;
    // Its stdout closes when it becomes the command, and has an error if it could not.
    let said = child.stdout.take().map(io::read_to_string).transpose().cannot("read from berth")?;
    if let Ok(ErrorBody { error }) = serde_json::from_str(&said.unwrap_or_default()) {
        return Err(error);
    }
    drop(turn);
    let record = watch(cx, plan, plan.request.id, Some(&mut child)).await?;
    match (child.try_wait().cannot("wait for the command")?, record) {
        (Some(status), _) if !status.success() => Err(failure(cx, plan, status, &mut keeper, &log)),
        (_, Some(record)) => Ok(Detached::of(record, child.id(), false)),
        (_, None) => Err(Error::failed("the daemon has no record of the command")),
    }
}

/// A helper that a command left running, such as a build daemon, is not that command.
fn is_up(record: &CommandRecord) -> bool {
    record.pid.is_some() && (!record.is_forked || !record.ports.is_empty())
}

/// Each command has one log in each directory, which its next start replaces.
fn log_of(cx: &Context, plan: &Plan) -> Result<PathBuf> {
    let role =
        port_flags(&plan.request.port).filter(|_| !matches!(plan.request.port, RunPort::NoClaim));
    let identity = format!("{:?} {} {role:?}", plan.home, plan.request.command);
    let directory = log::directory(&cx.paths).cannot("make a directory for the log")?;
    Ok(directory.join(format!("{:.16x}.log", Sha256::digest(identity))))
}

fn port_flags(port: &RunPort) -> Option<String> {
    match port {
        RunPort::Default => None,
        RunPort::Role(role) => Some(format!("--role={role}")),
        RunPort::Dynamic => Some("--dynamic".into()),
        RunPort::NoClaim => Some("--no-claim".into()),
    }
}

/// Starts the keeper, and the `berth run` that will become the command. That one holds the log's
/// pipe as its stdin, so that its stdout and stderr still reach the caller until then.
fn spawn(cx: &Context, plan: &Plan, log: &Path) -> io::Result<(Child, Child)> {
    let (berth, (reader, writer)) = (std::env::current_exe()?, io::pipe()?);
    let mut keeper = Command::new(&berth);
    keeper.args(["logs", "--keep"]).arg(log).current_dir("/").env_remove(RUN);
    let keeper = keeper.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut run = Command::new(berth);
    run.args(["run", "--json", "--detached-as", &plan.request.id.to_string(), "--cwd"]);
    run.arg(cx.directory().map_err(io::Error::other)?).args(port_flags(&plan.request.port));
    run.arg("--").args(&plan.command).stdin(writer).stdout(Stdio::piped());
    Ok((keeper, run.spawn()?))
}

/// Waits until a command has ended, or each part of it serves or has come to rest. A process that
/// waits for a processor is not at rest, so a loaded machine does not make a server look idle.
async fn watch(
    cx: &Context,
    plan: &Plan,
    id: u64,
    mut child: Option<&mut Child>,
) -> Result<Option<CommandRecord>> {
    let is_server = plan.flag.is_some()
        || plan.request.needs_port
        || matches!(plan.request.port, RunPort::Role(_) | RunPort::Dynamic);
    let (started, mut looks) = (Instant::now(), tokio::time::interval(POLL));
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut ports, mut changed, mut rest) = (Vec::new(), started, Duration::ZERO);
    let mut note = Some("it is still starting; it goes on if you stop waiting");
    loop {
        let status = child.as_mut().map(|it| it.try_wait()).transpose().cannot("wait")?;
        let commands = cx.daemon.call(&Commands { which: WhichCommands::Id(id) }).await?;
        let Some(record) = commands.into_iter().next() else { return Ok(None) };
        let is_over = match status {
            Some(None) => false,
            Some(Some(status)) => !status.success() || record.pid.is_none(),
            None => !is_up(&record),
        };
        if record.ports != ports {
            (ports, changed, rest) = (record.ports.clone(), Instant::now(), Duration::ZERO);
        }
        let portless = cx.daemon.call(&Activity { id, ports: ports.clone() }).await?;
        rest = after_look(rest, portless.is_busy);
        let is_settled = match ports.is_empty() {
            true => rest >= if is_server { SERVERS_REST } else { REST },
            false => changed.elapsed() >= SETTLED && (portless.count == 0 || rest >= REST),
        };
        if is_over || is_settled || started.elapsed() >= LONGEST_WAIT {
            return Ok(Some(record));
        }
        if let Some(note) = note.take_if(|_| started.elapsed() >= LONG_WAIT) {
            output::note(note);
        }
        looks.tick().await;
    }
}

/// How long a command counts as having rested, after one more look at it.
fn after_look(rest: Duration, is_busy: bool) -> Duration {
    if is_busy { rest.saturating_sub(SETBACK) } else { rest + POLL }
}

fn failure(cx: &Context, plan: &Plan, status: ExitStatus, keeper: &mut Child, log: &Path) -> Error {
    // The keeper ends with the last of the output, unless something of the command runs on.
    let started = Instant::now();
    while matches!(keeper.try_wait(), Ok(None)) && started.elapsed() < LAST_OUTPUT {
        std::thread::sleep(POLL / 10);
    }
    let how = status.code().map_or(format!("by {status}"), |code| format!("with exit code {code}"));
    ended(cx, &format!("{} ended {how}", plan.request.name), Some(log))
}

/// The error for a command that has ended, with the end of its log if it has one.
pub fn ended(cx: &Context, what: &str, log: Option<&Path>) -> Error {
    let Some(log) = log else { return Error::failed(what).hint("Its own output says why.") };
    let lines = File::open(log).and_then(|mut it| log::last_lines(&mut it, log, ERROR_LINES));
    let lines = lines.unwrap_or_default().join("\n").replace('\t', "    ");
    Error::failed(format!("{what}; `berth logs` prints {}, which ends:", cx.paths.abbreviate(log)))
        .hint(lines)
}

impl Plan {
    /// Makes this the plan of the `berth run` that [`start`] has started.
    pub fn detach_as(&mut self, cx: &Context, id: u64) -> Result<()> {
        let log = log_of(cx, self)?.to_string_lossy().into_owned();
        (self.request.id, self.request.log) = (id, Some(log));
        Ok(())
    }

    /// Leaves the caller's session and terminal, if this is a detached command's plan.
    pub fn leave_caller(&self) -> io::Result<()> {
        let Some(log) = &self.request.log else { return Ok(()) };
        log::begin(log.as_ref())?;
        setsid()?;
        let mut output = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let now = jiff::Zoned::now().strftime("%F %T");
        writeln!(output, "berth: started {} at {now}", self.request.name)?;
        // esbuild, Tailwind and other watchers exit at the end of their input, so it never ends.
        let (input, never_closed) = pipe()?;
        std::mem::forget(never_closed);
        dup2_stdin(input)?;
        dup2_stderr(&output)?;
        Ok(dup2_stdout(&output)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_polls_comes_to_rest_and_a_server_that_works_in_fits_does_not() {
        let rest_after_ten_seconds = |busy_one_in: u32| {
            (1..=200).fold(Duration::ZERO, |rest, look| after_look(rest, look % busy_one_in == 0))
        };
        assert!(rest_after_ten_seconds(10) >= REST);
        assert!(rest_after_ten_seconds(4) < REST);
    }
}
