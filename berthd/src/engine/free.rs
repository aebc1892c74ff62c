//! `free`: the only code in berth that signals a process.

use std::time::{Duration, Instant};

use berth_proto::details::Protocol;
use berth_proto::error::Cannot;
use berth_proto::events::{Event, EventKind};
use berth_proto::ops::{Freed, Signalled};
use berth_proto::text::list;
use berth_proto::{Error, Port, Result};
use nix::sys::signal::Signal;

use super::Call;
use crate::domain::facts::Source;
use crate::observe::lineage;
use crate::observe::platform::{Platform, Process};

/// Waited in full even if the port falls free sooner: a supervisor may bring its server back.
const GRACE: Duration = Duration::from_secs(3);
const AFTER_KILL: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);

pub(super) fn free(call: &Call, port: Port, force: bool) -> Result<Freed> {
    let engine = call.engine;
    call.ask_engines();
    call.warn_of_missed_engines();
    engine.look();
    let containers_unknown = !engine.containers.facts().silent.is_empty();
    let (record, now, protocol) = call.read(|world| {
        world.permit_free(&call.caller, port, force, containers_unknown)?;
        let protocol = world.users_of(port).first().map_or(Protocol::Tcp, |it| it.protocol);
        Ok((world.record(&call.caller, port), world.probe.now(), protocol))
    })?;
    let targets = holders(call, port, protocol)?;
    let mut signalled = Vec::new();
    if !targets.is_empty() {
        signal(call, port, &targets, Signal::SIGTERM, &mut signalled)?;
        let pids =
            list(targets.iter().map(|target| format!("{} (pid {})", target.name, target.id.pid)));
        engine.feed.publish(vec![Event {
            port: Some(port),
            project: record.project,
            worktree: record.worktree,
            role: record.role,
            holder: record.live,
            ..Event::new(now, EventKind::Freed, format!("a human ran `berth free` on {pids}"))
        }]);
        watch(call, GRACE);
    }
    let is_survivor = |holder: &Process| {
        let mut ancestry = lineage::ancestry(&engine.scanner.host, holder.id.pid);
        ancestry.any(|it| targets.iter().any(|target| target.id == it.id))
    };
    let mut survivors = holders(call, port, protocol)?;
    survivors.retain(is_survivor);
    if force && !survivors.is_empty() {
        signal(call, port, &survivors, Signal::SIGKILL, &mut signalled)?;
        watch(call, AFTER_KILL);
        survivors.retain(|survivor| engine.scanner.host.is_running(survivor.id));
    }
    call.read(|world| {
        let listeners = world.users_of(port);
        let Some(listener) = listeners.first() else { return Ok(Freed { port, signalled }) };
        let holder = world.describe(listener);
        Err(match (&survivors[..], &listener.source) {
            ([_, ..], _) if force => {
                Error::conflict(format!("{port} is still held after SIGKILL by {holder}"))
            }
            ([_, ..], _) => {
                Error::conflict(format!("{port} is still held 3 s after SIGTERM by {holder}"))
                    .hint(format!("`berth free {port} --force` follows with SIGKILL."))
            }
            ([], _) if listener.protocol != protocol => Error::conflict(format!(
                "the server on {port} was stopped, but the port is also in use by {holder}"
            )),
            ([], source) => {
                let parent = match source {
                    Source::Process { lineage, .. } => lineage.0.get(1),
                    _ => None,
                };
                let by = parent
                    .map(|it| format!(" by {} (pid {})", it.name, it.id.pid))
                    .unwrap_or_default();
                Error::conflict(format!(
                    "the server on {port} was stopped, but respawned{by}: it is now {holder}"
                ))
                .hint("Stop what supervises it. berth does not chase a server that comes back.")
            }
        })
    })
}

fn holders(call: &Call, port: Port, protocol: Protocol) -> Result<Vec<Process>> {
    call.engine.scanner.all_holders(port, protocol).cannot("list this machine's sockets")
}

/// Signals all of the targets or, if one of them is protected, none.
fn signal(
    call: &Call,
    port: Port,
    targets: &[Process],
    signal: Signal,
    signalled: &mut Vec<Signalled>,
) -> Result<()> {
    let host = &call.engine.scanner.host;
    for target in targets {
        let is_foreign =
            host.uid(target.id.pid).is_some_and(|uid| uid != nix::unistd::geteuid().as_raw());
        let described = lineage::describe(host, target.clone());
        call.read(|world| world.permit_signal(port, &described, is_foreign, &call.lineage))?;
    }
    for Process { id, name, .. } in targets {
        host.signal(*id, signal).cannot(format_args!("signal {name} (pid {})", id.pid))?;
        // A server that was suspended with Ctrl-Z acts on nothing until it is continued.
        let _ = host.signal(*id, Signal::SIGCONT);
        signalled.retain(|earlier| earlier.pid != id.pid);
        signalled.push(Signalled {
            pid: id.pid,
            name: name.clone(),
            signal: signal.as_str().into(),
        });
    }
    Ok(())
}

/// Waits, while the history follows what happens.
fn watch(call: &Call, time: Duration) {
    let started = Instant::now();
    while started.elapsed() < time {
        std::thread::sleep(POLL);
        call.engine.look();
    }
}
