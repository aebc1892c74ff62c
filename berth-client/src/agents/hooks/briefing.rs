//! What a model is told about its checkout.

use berth_proto::ops::{CheckoutData, Exported, Routing};
use berth_proto::records::{CheckoutPorts, CommandRecord, Holder, PortRecord, State};
use berth_proto::text::{excerpt, list, printable, shorten};

use crate::term::render::commands;
use crate::term::render::parts::cost;
use crate::term::render::ports::slot_name;
use crate::worktree::Prepared;

/// With the JSON around it, a briefing stays under 1,000 characters.
const CHARS: usize = 880;
const ROLES_CHARS: usize = 200;
const LINE_CHARS: usize = 200;
/// The room that is kept for a last line, which counts the ports that were left out.
const TAIL_CHARS: usize = 30;

pub const UNREGISTERED: &str = "berth: start servers here with `berth run --detach -- COMMAND`, and \
    tests with `berth run -- COMMAND`. They get this checkout's own localhost, so use the \
    repository's port numbers as they are. `berth logs` has a server's output.";

/// What there is to say about a checkout, beside its ports.
pub struct News {
    pub data: CheckoutData,
    pub held: Vec<PortRecord>,
    pub commands: Vec<CommandRecord>,
    pub prepared: Prepared,
}

/// Whether berth can put the checkout's variables and movers into the agent's shell.
#[derive(Clone, Copy)]
pub enum Shell {
    Prepared,
    Bare,
}

/// The briefing at the start of a session. It lists the checkout's ports and then what holds them,
/// with the ports in trouble first, for as long as there is room.
pub fn session(
    exported: &Exported,
    checkout: &CheckoutPorts,
    shell: Shell,
    routing: Option<&Routing>,
    News { data, mut held, commands, prepared }: News,
) -> String {
    let roles = checkout.ports.iter().map(|it| format!("{} {}", it.role, it.port));
    let tests = match shell {
        Shell::Prepared => "",
        Shell::Bare => {
            " Your shell lacks these, so always start tests with `berth run -- COMMAND`."
        }
    };
    let mut text = format!(
        "berth: this checkout ({}) has its own ports: {}.\n\
         Start servers with `berth run --detach -- COMMAND`{}. `berth logs` has their \
         output.{tests} Never kill a process to get a port: `berth who PORT` says whose it is.",
        name(checkout),
        fitting(roles),
        routing.map_or(", which sets $PORT".into(), isolation),
    );
    if !exported.registered {
        text += " `berth project add` makes these ports permanent.";
    }
    if !data.own.is_empty() {
        let engines = Vec::from_iter(data.own.iter().map(|it| it.engine.to_string())).join(" and ");
        text += &format!("\nThis worktree has its own {engines}, at the usual address.");
    }
    for line in data.shared.iter().take(3) {
        text += &format!("\nCareful: it {}", shorten(&printable(line), LINE_CHARS));
    }
    held.sort_by_key(|it| (it.state != State::Conflict, !it.attention, it.live.is_none(), it.port));
    let workers = commands.iter().filter(|it| it.pid.is_some() && it.ports.is_empty());
    let lines = prepared.lines().chain(held.iter().map(status)).chain(workers.map(worker));
    let lines = Vec::from_iter(lines);
    for (shown, line) in lines.iter().enumerate() {
        let line = format!("\n{}", shorten(&printable(line), LINE_CHARS));
        if text.chars().count() + line.chars().count() + TAIL_CHARS > CHARS {
            return format!("{text}\n{} more: `berth ls`", lines.len() - shown);
        }
        text += &line;
    }
    text
}

/// The briefing for a repository without ports, when the daemon has a warning that may say why.
pub fn trouble(warning: &str) -> String {
    format!(
        "berth: this repository has no ports just now; if it is new, `berth project add` gives it \
         some. Warning: {}",
        shorten(&printable(warning), CHARS / 2)
    )
}

/// The briefing for a subagent, or for an agent that has gone to another checkout.
pub fn moved(checkout: &CheckoutPorts) -> String {
    let web = checkout.port("web").map(|port| format!(", web {port}")).unwrap_or_default();
    format!(
        "berth: each checkout has its own ports (here: {}{web}), and a number from earlier may be \
         another checkout's. Start servers with `berth run --detach -- COMMAND`, and tests with \
         `berth run -- COMMAND`. `berth logs` has a server's output.",
        name(checkout)
    )
}

/// Describes a holder, as in `node (pid 41) of claude-code session 7`.
pub fn holder(holder: &Holder) -> String {
    let process = excerpt(&holder.process());
    match holder.owner() {
        Some(owner) if holder.adopted => format!("{process}, adopted by {}", printable(&owner)),
        Some(owner) => format!("{process} of {}", printable(&owner)),
        None => process,
    }
}

/// Completes the sentence about starting servers.
fn isolation(routing: &Routing) -> String {
    let moves =
        routing.numbers.iter().filter_map(|it| Some(format!("{}→{}", it.number, it.moved_to?)));
    let moves = match fitting(moves) {
        moves if moves.is_empty() => moves,
        moves => format!(" ({moves})"),
    };
    format!(
        ", and use the repository's own port numbers: berth moves each server to this checkout's \
         port{moves}, and from here localhost on the old number reaches it"
    )
}

fn name(checkout: &CheckoutPorts) -> String {
    format!("{}, {}", checkout.project, slot_name(checkout.slot))
}

fn fitting(roles: impl Iterator<Item = String>) -> String {
    let all = list(roles);
    match all.get(..ROLES_CHARS).and_then(|start| start.rsplit_once(", ")) {
        Some((whole_roles, _)) => format!("{whole_roles} and more in `berth env`"),
        None => all,
    }
}

fn worker(record: &CommandRecord) -> String {
    let whose = match (&record.command, record.mine, record.left_behind) {
        (Some(command), true, _) => format!("yours, `{}` stops it", command.kill()),
        (_, true, _) => "yours".into(),
        (_, _, true) => format!(
            "left behind ({}), not yours",
            cost(Some(record.started), record.command.as_ref())
        ),
        _ => "not yours".into(),
    };
    format!("no port, {whose}: {} of {}", commands::title(record), record.owner)
}

fn status(record: &PortRecord) -> String {
    let role = record.role.as_ref().map(|role| format!(" {role}")).unwrap_or_default();
    let adoption = record
        .advisory
        .as_ref()
        .and_then(|it| it.command.as_ref())
        .filter(|it| it.starts_with("berth adopt"));
    let spent = cost(record.started, record.command.as_ref());
    let whose = match (record.mine, record.left_behind, adoption) {
        (true, ..) => "yours".into(),
        (_, true, Some(command)) => {
            format!("left behind ({spent}), `{command}` makes it yours")
        }
        (_, true, None) => format!("left behind ({spent}), not yours"),
        (_, false, _) if record.live.as_ref().is_some_and(|it| it.tool.is_none()) => {
            "owner unknown".into()
        }
        (_, false, _) => "not yours".to_owned(),
    };
    let running = record.live.as_ref().map(|_| list(record.holders().map(holder)));
    let lease = record.lease.as_ref().filter(|_| running.is_none() || record.attention);
    let lease = lease.map(|lease| format!("claimed by {}", printable(&lease.owner.to_string())));
    let facts: Vec<_> = running.into_iter().chain(lease).collect();
    format!("{}{role}: {}, {whose}: {}", record.port, record.state, facts.join("; "))
}
