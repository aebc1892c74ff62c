//! What a model is told after a bind failure: who holds the port, and which to use instead.

use std::path::Path;

use berth_proto::ops::{Exported, Exports, Locate, Who};
use berth_proto::records::{Advisory, Kind, PortRecord, RolePort, State};
use berth_proto::text::{count, list, printable, shorten};
use berth_proto::{Code, Name, Port, Result, roles};

use super::bind_failure::BindFailure;
use super::briefing;
use crate::daemon::Daemon;
use crate::env::movers;

const PATH_CHARS: usize = 200;
const UNKNOWN_PORT: &str = "berth: a port was in use, and the output does not say which. \
    `berth who PORT` says who holds it. Do not kill a process that is not yours: \
    `berth run -- COMMAND` starts a server on this checkout's own port.";
const SPARE_PORT: &str = "`berth run --dynamic -- COMMAND` sets $PORT to a free port.";
const MOVABLE: &str = "Start it with `berth run -- COMMAND`, which moves it to a port of this \
    checkout's. Leave its number as it is.";
const COMPOSE: &str = "`berth run -- docker compose …` gives Compose this checkout's own ports \
    and project name.";

/// The command that met the failure.
pub struct ShellCommand<'a> {
    pub command: &'a str,
    pub directory: Option<&'a Path>,
    pub session: Option<&'a str>,
    /// Whether the command failed. One that succeeded may only have shown an old log, or some
    /// source code.
    pub failed: bool,
}

pub async fn after(
    failure: BindFailure,
    attempt: &ShellCommand<'_>,
    daemon: &Daemon,
) -> Result<Option<String>> {
    let exported = match daemon.call(&Exports {}).await {
        Err(error) if error.code == Code::BadPolicy => None,
        exported => Some(exported?),
    };
    let usual = exported.as_ref().and_then(|it| usual_role(it, attempt.directory));
    let (ports, named) = match failure {
        BindFailure::Named(ports) => (ports, true),
        BindFailure::Unnamed(ports) if ports.is_empty() => {
            (usual.map(|it| it.port).into_iter().collect(), false)
        }
        BindFailure::Unnamed(ports) => (ports, false),
    };
    let mut held = Vec::new();
    for &port in &ports {
        // A server that was moved reports the number that it asked for.
        let own = daemon.call(&Locate { port: Some(port), role: None }).await?.server;
        let is_answer = own.live.is_some() || own.port == port;
        let asked = if is_answer { own } else { daemon.call(&Who { port }).await? };
        if asked.switchboard {
            return Ok(Some(switchboard(&asked)));
        }
        held.extend(Some(asked).filter(|it| it.live.is_some()));
    }
    let Some(first) = held.first() else {
        return Ok(attempt
            .failed
            .then(|| if named { vacant(&ports) } else { UNKNOWN_PORT.into() }));
    };

    let own = exported.as_ref().and_then(|it| counterpart(first, it)).or(usual);
    let own_record = match own {
        Some(own) if own.port != first.port => Some(daemon.call(&Who { port: own.port }).await?),
        _ => None,
    };
    let mut lines: Vec<_> = held.iter().map(|record| holding(record, attempt.session)).collect();
    if !named {
        lines.insert(0, format!("The output names no port; it may be {}.", first.port));
    }
    let own = own.zip(own_record.as_ref());
    lines.push(instead(first, own, exported.as_ref(), attempt.command));
    Ok(Some(format!("berth: {}", lines.join("\n"))))
}

fn switchboard(record: &PortRecord) -> String {
    let way_forward = match record.moved_to {
        Some(own) => format!(
            "This server was not moved: start it with `berth run -- COMMAND`. If you did, make it \
             listen on this checkout's port, {own}."
        ),
        None => "Start this server with `berth run -- COMMAND`, which gives it a port of its own."
            .into(),
    };
    format!(
        "berth: port {} is held by berth itself, which passes its connections on to {}. \
         Do not kill it: berth starts it again. {way_forward}",
        record.port,
        count(record.routes.len(), "checkout"),
    )
}

fn vacant(ports: &[Port]) -> String {
    format!(
        "berth: nothing listens on {} now, so there is nothing to kill. Try again.",
        list(ports)
    )
}

fn holding(record: &PortRecord, session: Option<&str>) -> String {
    let holders = record.holders().take(3).map(|holder| {
        let place = holder.cwd.as_deref().map(printable);
        let place = place.map(|cwd| format!(" in {}", shorten(&cwd, PATH_CHARS)));
        briefing::holder(holder) + &place.unwrap_or_default()
    });
    let is_sessions =
        session.is_some() && record.holders().all(|it| it.session_id.as_deref() == session);
    let advisory = record.advisory.as_ref().filter(|_| record.left_behind && record.ours);
    let verdict = match (record.mine, record.others.is_empty(), advisory) {
        (true, true, _) => {
            let how = record.command.as_ref().map(|it| format!(" with `{}`", it.kill()));
            let how = how.unwrap_or_default();
            format!("It is this session's own server: use it, or stop that one{how} to restart it.")
        }
        (true, false, _) => {
            "Only one of them is this session's own: leave the others running.".into()
        }
        (false, _, Some(Advisory { text, command })) => {
            let command = command.as_ref().map(|it| format!(" `{it}`")).unwrap_or_default();
            printable(&format!("{text}{command}")).into()
        }
        (false, ..) if is_sessions => {
            "This session or a subagent has it for another checkout: leave it running.".into()
        }
        (false, ..) => "It is not yours: leave it running, and do not kill it.".into(),
    };
    format!("Port {} is held by {}. {verdict}", record.port, list(holders))
}

fn role_port<'a>(exported: &'a Exported, role: &str) -> Option<&'a RolePort> {
    exported.checkout.as_ref()?.ports.iter().find(|it| it.role.as_str() == role)
}

/// This checkout's port for the role that the project's `apps` gives `directory`, or else for
/// `web`.
fn usual_role<'a>(exported: &'a Exported, directory: Option<&Path>) -> Option<&'a RolePort> {
    let root = &exported.checkout.as_ref()?.worktree;
    let inside = directory.and_then(|directory| directory.strip_prefix(root).ok());
    let app = inside.and_then(|inside| roles::by_directory(&exported.apps, inside));
    role_port(exported, app.map_or("web", |role| role.as_str()))
}

/// This checkout's port for the same role as `wanted`. If berth's numbering gives `wanted` no role,
/// its customary one is used, such as `db` for 5432.
fn counterpart<'a>(wanted: &PortRecord, exported: &'a Exported) -> Option<&'a RolePort> {
    let role = wanted.role.as_ref().map(Name::as_str);
    role_port(exported, role.or_else(|| roles::by_customary_port(wanted.port.get()))?)
}

/// Whether a mover would have given the server another port. It leaves alone a real port, and a
/// number that is not a usual one while a program outside every checkout holds it.
fn is_movable(held: &PortRecord, exported: &Exported) -> bool {
    let is_in_checkout = held.holders().all(|it| it.checkout.is_some());
    movers::are_wanted(&exported.variables)
        && matches!(held.kind, None | Some(Kind::Declared))
        && (held.moved_to.is_some() || is_in_checkout)
}

fn instead(
    held: &PortRecord,
    own: Option<(&RolePort, &PortRecord)>,
    exported: Option<&Exported>,
    command: &str,
) -> String {
    let is_taken = |record: &PortRecord| {
        let leased = record.lease.is_some() && record.state != State::Stale;
        !record.mine && (record.live.is_some() || leased)
    };
    let has_ports = exported.is_some_and(|it| it.checkout.is_some());
    match own {
        _ if has_ports
            && (command.contains("docker compose") || command.contains("docker-compose")) =>
        {
            COMPOSE.into()
        }
        _ if exported.is_some_and(|it| is_movable(held, it)) => MOVABLE.into(),
        Some((_, record)) if is_taken(record) => SPARE_PORT.into(),
        Some((RolePort { role, port, .. }, record)) if record.live.is_some() => format!(
            "Your {role} server is already on this checkout's port, {port}. For another, {SPARE_PORT}"
        ),
        Some((RolePort { role, port, .. }, _)) => format!(
            "Use this checkout's {role} port, {port}, instead: `berth run --role {role} -- COMMAND` \
             sets $PORT to it."
        ),
        None => SPARE_PORT.into(),
    }
}
