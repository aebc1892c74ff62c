//! `free`: the only code in berth that signals a process.

use std::time::{Duration, Instant};

use berth_proto::error::Cannot;
use berth_proto::events::{Event, EventKind};
use berth_proto::ops::{FreeCommands, Freed, FreedCommand, FreedCommands, Remaining, Signalled};
use berth_proto::records::{Advisory, Holder, Protocol};
use berth_proto::text::list;
use berth_proto::{Error, Port, Result};
use nix::sys::signal::Signal;

use super::Call;
use crate::domain::facts::{Ancestor, Listener};
use crate::domain::owners::freeing::{Plan, Selection, Target};
use crate::domain::world::World;
use crate::observe::lineage;
use crate::observe::platform::{Platform, Process};

/// Waited in full even if the port falls free sooner: a supervisor may bring its server back.
const GRACE: Duration = Duration::from_secs(3);
/// The further time for commands that have closed their ports, as turbo and webpack soon do.
const WINDING_DOWN: Duration = Duration::from_secs(12);
const AFTER_KILL: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);

/// Stops the processes that listen on a port.
pub(super) fn free(call: &Call, port: Port, force: bool) -> Result<Freed> {
    let (host, containers_unknown) = (&call.engine.scanner.host, look(call));
    let (listeners, commands) = call.read(|world| {
        world.permit_free(&call.caller, port, force, containers_unknown)?;
        let listeners = world.users_of(port).to_vec();
        let commands: Vec<_> =
            listeners.iter().filter_map(|it| world.command_of(&call.caller, it)).collect();
        Ok((listeners, commands))
    })?;
    let protocol = listeners.first().map_or(Protocol::Tcp, |it| it.protocol);
    let holders = || -> Result<Vec<Process>> {
        let all = call.engine.scanner.all_holders(port, protocol);
        Ok(all
            .cannot("list this machine's sockets")?
            .into_iter()
            .map(|it| titled(call, it))
            .collect())
    };
    let targets = holders()?;
    let mut signalled = Vec::new();
    if !targets.is_empty() {
        let event = call.read(|world| Ok(freed_event(world, call, port, &targets)))?;
        signal(call, Some(port), &targets, Signal::SIGTERM, &mut signalled)?;
        call.engine.feed.publish(vec![event]);
        watch(call, GRACE);
    }
    let mut survivors = holders()?;
    survivors.retain(|holder| {
        lineage::ancestry(host, holder.id.pid)
            .any(|it| targets.iter().any(|target| target.id == it.id))
    });
    if force && !survivors.is_empty() {
        signal(call, Some(port), &survivors, Signal::SIGKILL, &mut signalled)?;
        watch(call, AFTER_KILL);
        survivors.retain(|survivor| host.is_running(survivor.id));
    }
    if let Some(listener) = call.read(|world| Ok(occupant(world, port)))? {
        let holder = call.read(|world| Ok(world.describe(&listener)))?;
        return Err(match &survivors[..] {
            [] if listener.protocol != protocol => Error::conflict(format!(
                "the server on {port} was stopped, but the port is also in use by {holder}"
            )),
            [] => Error::conflict(respawned(&listener, &holder)).hint(
                "Stop what supervises it: `berth free PORT --tree` does, if that is a launcher or \
                 a watcher. berth does not chase a server that comes back.",
            ),
            _ if force => {
                Error::conflict(format!("{port} is still held after SIGKILL by {holder}"))
            }
            _ => Error::conflict(format!("{port} is still held 3 s after SIGTERM by {holder}"))
                .hint(format!("`berth free {port} --force` follows with SIGKILL.")),
        });
    }
    let rest = running(call, commands.iter().flat_map(|it| &it.processes));
    if !rest.is_empty() {
        call.warn(format!(
            "the rest of its command still runs, and may start it again: {}. `kill {}` stops \
             those. With --tree, `free` stops the whole command at once",
            names(&rest),
            pids(&rest)
        ));
    }
    Ok(Freed { port, signalled })
}

/// Stops whole commands.
pub(super) fn free_commands(call: &Call, request: &FreeCommands) -> Result<FreedCommands> {
    let (selection, containers_unknown) = (Selection::try_from(request)?, look(call));
    let mut reply = FreedCommands::default();
    let mut events = Vec::new();
    let Plan { targets, spared, stopped_stack } = call.read(|world| {
        let plan = world.plan_free(&call.caller, selection, request.force, containers_unknown)?;
        for Target { command, listeners, run } in &plan.targets {
            let processes = running(call, &command.processes);
            let mut freed = FreedCommand {
                ports: listeners.iter().map(|it| it.port).collect(),
                holder: listeners
                    .first()
                    .map(|it| world.holder(it))
                    .or(run.clone().map(Holder::from))
                    .unwrap_or_default(),
                memory_bytes: world.command_detail(command).memory_bytes,
                signalled: Vec::new(),
            };
            if request.dry_run {
                freed.signalled = processes.iter().map(|it| record(it, Signal::SIGTERM)).collect();
            }
            events.extend(freed.ports.iter().map(|it| freed_event(world, call, *it, &processes)));
            reply.commands.push(freed);
        }
        Ok(plan)
    })?;
    (reply.dry_run, reply.remaining, reply.stopped_stack) =
        (request.dry_run, spared, stopped_stack);
    if request.dry_run || targets.is_empty() {
        return Ok(reply);
    }
    let mut send = |sent: Signal| {
        let each = targets.iter().zip(&mut reply.commands).map(|(target, freed)| {
            let processes = running(call, &target.command.processes);
            let outcome =
                signal(call, freed.ports.first().copied(), &processes, sent, &mut freed.signalled);
            // One command that cannot be signalled does not keep the others running.
            outcome.unwrap_or_else(|error| call.warn(error.message));
            processes.len()
        });
        each.sum::<usize>()
    };
    send(Signal::SIGTERM);
    call.engine.feed.publish(events);
    watch(call, GRACE);
    let started = Instant::now();
    while !request.force && started.elapsed() < WINDING_DOWN && is_winding_down(call, &targets)? {
        watch(call, POLL);
    }
    if request.force && send(Signal::SIGKILL) > 0 {
        watch(call, AFTER_KILL);
    }
    call.read(|world| {
        let left = targets.iter().filter_map(|it| remains(world, call, it, request.force));
        reply.remaining.extend(left);
        Ok(reply)
    })
}

/// Whether a command that no longer listens still has processes.
fn is_winding_down(call: &Call, targets: &[Target]) -> Result<bool> {
    call.read(|world| {
        let mut alive =
            targets.iter().filter(|it| !running(call, &it.command.processes).is_empty());
        Ok(alive.any(|Target { command, listeners, .. }| {
            let mut now = listeners.iter().filter_map(|it| occupant(world, it.port));
            !now.any(|it| command.listens_as(&it))
        }))
    })
}

/// What is left of a command that was signalled, or has taken its place.
fn remains(world: &World, call: &Call, target: &Target, forced: bool) -> Option<Remaining> {
    let ports: Vec<Port> = target.listeners.iter().map(|it| it.port).collect();
    let survivors = running(call, &target.command.processes);
    let advisory = if survivors.is_empty() {
        let listener = ports.iter().find_map(|port| occupant(world, *port))?;
        let text = format!("{}.", respawned(&listener, &world.describe(&listener)));
        Advisory { text, command: None }
    } else if forced {
        Advisory { text: format!("{} did not end on SIGKILL.", names(&survivors)), command: None }
    } else {
        // Some of them may no longer listen, so `free` would not find them again.
        let kill = format!("kill -KILL {}", pids(&survivors));
        let text = format!("{} did not end on SIGTERM. This forces it:", names(&survivors));
        Advisory { text, command: Some(kill) }
    };
    Some(Remaining { ports, pids: survivors.iter().map(|it| it.id.pid).collect(), advisory })
}

/// Brings the daemon's view up to date, and says whether an engine has not answered.
fn look(call: &Call) -> bool {
    call.ask_engines();
    call.warn_of_missed_engines();
    call.engine.look();
    !call.engine.containers.facts().silent.is_empty()
}

/// What holds a port now. The switchboard takes a moved number as soon as it is free.
fn occupant(world: &World, port: Port) -> Option<Listener> {
    world.users_of(port).iter().find(|it| !it.is_switchboard()).cloned()
}

fn respawned(listener: &Listener, holder: &str) -> String {
    let parent = listener.lineage().and_then(|lineage| lineage.0.get(1));
    let by = parent.map(|it| format!(" by {} (pid {})", it.name, it.id.pid)).unwrap_or_default();
    format!("the server on {} was stopped, but respawned{by}: it is now {holder}", listener.port)
}

/// Those of the processes that still run. A later process with the same pid is not one of them.
fn running<'a>(call: &Call, processes: impl IntoIterator<Item = &'a Ancestor>) -> Vec<Process> {
    let host = &call.engine.scanner.host;
    let again = |known: &Ancestor| host.process(known.id.pid).filter(|now| now.id == known.id);
    processes.into_iter().filter_map(again).map(|it| titled(call, it)).collect()
}

/// The process under the name that people know it by.
fn titled(call: &Call, process: Process) -> Process {
    let arguments = call.engine.scanner.host.arguments(process.id.pid);
    Process { name: berth_programs::process_name(&process.name, &arguments), ..process }
}

fn names(processes: &[Process]) -> String {
    list(processes.iter().map(|it| format!("{} (pid {})", it.name, it.id.pid)))
}

fn pids(processes: &[Process]) -> String {
    processes.iter().map(|it| it.id.pid.to_string()).collect::<Vec<_>>().join(" ")
}

fn freed_event(world: &World, call: &Call, port: Port, targets: &[Process]) -> Event {
    let record = world.outline(&call.caller, port);
    let text = format!("a human ran `berth free` on {}", names(targets));
    Event {
        port: Some(port),
        project: record.project,
        worktree: record.worktree,
        role: record.role,
        checkout_id: record.live.as_ref().and_then(|live| live.checkout_id.clone()),
        holder: record.live,
        ..Event::new(world.probe.now(), EventKind::Freed, text)
    }
}

fn record(process: &Process, signal: Signal) -> Signalled {
    Signalled { pid: process.id.pid, name: process.name.clone(), signal: signal.as_str().into() }
}

/// Signals all of the targets or, if one of them is protected, none. Each is read again first, and
/// the platform signals no later process that has its pid.
fn signal(
    call: &Call,
    port: Option<Port>,
    targets: &[Process],
    signal: Signal,
    signalled: &mut Vec<Signalled>,
) -> Result<()> {
    let host = &call.engine.scanner.host;
    for now in targets.iter().filter_map(|it| host.process(it.id.pid).filter(|now| now.id == it.id))
    {
        let is_foreign =
            host.uid(now.id.pid).is_some_and(|uid| uid != nix::unistd::geteuid().as_raw());
        let described = lineage::describe(host, now);
        call.read(|world| world.permit_signal(port, &described, is_foreign, &call.lineage))?;
    }
    for target @ Process { id, name, .. } in targets {
        host.signal(*id, signal).cannot(format_args!("signal {name} (pid {})", id.pid))?;
        // A server that was suspended with Ctrl-Z acts on nothing until it is continued.
        let _ = host.signal(*id, Signal::SIGCONT);
        signalled.retain(|earlier| earlier.pid != id.pid);
        signalled.push(record(target, signal));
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
