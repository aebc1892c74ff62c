//! Port records as text: one in detail, a grouped list, and the summary of a report.

use berth_disk::paths::Paths;
use berth_proto::Port;
use berth_proto::records::{Kind, PortRecord, Report, State, Worktree};
use berth_proto::text::{count, list, shorten};

use super::parts::{advice, age, memory, owner};
use super::style::{self, BOLD, COMMAND, DIM, PLAIN, paint};
use super::table::{Cell, Table, cell, plain};
use super::{commands, left_behind};

/// Where a port belongs, such as `shop · worktree 2 · web`.
pub fn place(record: &PortRecord) -> String {
    let group = match (record.kind, &record.stack) {
        (_, Some(stack)) => Some(format!("shared {stack}")),
        _ => record.project.as_ref().map(ToString::to_string),
    };
    let slot = match (record.kind, record.worktree) {
        (Some(Kind::Dynamic), _) => Some("dynamic".into()),
        (Some(Kind::Declared), _) => Some("declared".into()),
        (_, Some(slot)) => Some(slot_name(Some(slot))),
        (Some(Kind::Overflow), None) => Some(slot_name(None)),
        _ => None,
    };
    let role = record.role.as_ref().map(ToString::to_string);
    [group, slot, role].into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub fn slot_name(slot: Option<u8>) -> String {
    match slot {
        Some(0) => "main".into(),
        Some(slot) => format!("worktree {slot}"),
        None => "overflow".into(),
    }
}

/// One port with its evidence and advice.
pub fn detail(record: &PortRecord) -> String {
    let mut heading = Table::default();
    heading.row([
        cell(BOLD, record.port),
        state(record),
        plain(place(record)),
        cell(COMMAND, record.url.as_deref().unwrap_or_default()),
        mine(record),
    ]);
    let mut text = heading.render();
    for line in &record.evidence {
        text += &format!("  {}\n", paint(PLAIN, line));
    }
    text + &record.advisory.as_ref().map(|it| advice("", it)).unwrap_or_default()
}

/// Like [`detail`], with the whole command of a server that is the caller's or was left behind.
pub fn full_detail(full: &PortRecord) -> String {
    let mut record = full.clone();
    if let Some(command) = &full.command {
        let (pids, cost) = (list(&command.pids), left_behind::cost(full));
        let stop = if full.mine {
            format!("stops with `{}`", command.kill())
        } else {
            format!("has the pids {pids}")
        };
        record.evidence.push(format!("its whole command ({cost}) {stop}"));
    }
    detail(&record)
}

/// Lists records under their project and checkout. They must come in the daemon's order.
pub fn grouped(records: &[PortRecord], worktrees: &[Worktree], paths: &Paths) -> String {
    let mut table = Table::indented(4);
    let mut current = None;
    for record in records {
        let headings = headings(record, worktrees, paths);
        let (group, subgroup) = &headings;
        if current.as_ref().is_none_or(|(before, _)| before != group) {
            let gap = if current.is_some() { "\n" } else { "" };
            table.text(format!("{gap}{group}"));
        }
        if let Some(subgroup) = subgroup.as_ref().filter(|_| current.as_ref() != Some(&headings)) {
            table.text(format!("  {subgroup}"));
        }
        table.row(row(record, paths));
        current = Some(headings);
    }
    table.render()
}

fn headings(
    record: &PortRecord,
    worktrees: &[Worktree],
    paths: &Paths,
) -> (String, Option<String>) {
    match (&record.stack, &record.project) {
        (Some(stack), _) => (paint(BOLD, "shared"), Some(paint(PLAIN, stack))),
        (None, Some(project)) => {
            let subgroup = match &record.checkout {
                Some(root) => {
                    let worktree = worktrees.iter().find(|it| it.checkout.worktree == *root);
                    let branch = worktree.and_then(|it| it.branch.as_ref());
                    let mut heading = Table::indented(2);
                    heading.row([
                        plain(slot_name(record.worktree)),
                        plain(branch.map(|it| format!("[{it}]")).unwrap_or_default()).elastic(),
                        cell(DIM, paths.abbreviate(root)).elastic(),
                    ]);
                    heading.render().trim().into()
                }
                None if record.kind == Some(Kind::Declared) => "declared".into(),
                None if record.worktree.is_none() => "usual".into(),
                None => "unassigned".into(),
            };
            (paint(BOLD, project), Some(subgroup))
        }
        (None, None) => (paint(BOLD, "other ports"), None),
    }
}

fn row(record: &PortRecord, paths: &Paths) -> [Cell; 8] {
    let role = match (&record.role, record.kind) {
        (Some(role), _) => role.as_str(),
        (None, Some(Kind::Dynamic)) => "dynamic",
        (None, _) => "",
    };
    let live = record.live.as_ref();
    let away = live.and_then(|live| live.cwd.as_ref()).filter(|_| {
        record.checkout.is_none() || live.is_some_and(|live| live.checkout != record.checkout)
    });
    let note = record.lease.as_ref().and_then(|lease| lease.note.as_ref());
    let size =
        record.command.as_ref().filter(|_| record.left_behind).map(|it| memory(it.memory_bytes));
    let remark = away.map(|cwd| paths.abbreviate(cwd)).or_else(|| routing(record));
    let remark = remark.or_else(|| Some(shorten(note?.as_str(), 50).into_owned()));
    [
        cell(BOLD, record.port),
        plain(role),
        state(record),
        plain(match record.switchboard {
            true => "switchboard".into(),
            false => list(record.holders().map(|holder| holder.process())),
        })
        .elastic(),
        cell(DIM, record.started.filter(|_| !record.switchboard).map(age).unwrap_or_default()),
        plain(owner(record)).elastic(),
        if record.left_behind { cell(style::WARN, "left behind") } else { mine(record) },
        cell(DIM, list(size.into_iter().chain(remark))).elastic(),
    ]
}

/// What a port has to do with isolation, in a few words.
fn routing(record: &PortRecord) -> Option<String> {
    if !record.switchboard {
        return record.moved_from.map(|number| format!("moved from {number}"));
    }
    let focus = record.routes.iter().find(|route| route.focus);
    let none = if record.routes.is_empty() { "" } else { ", none in focus" };
    let focus = focus.map_or(none.into(), |route| format!(", {} in focus", route.port));
    Some(format!("{}{focus}", count(record.routes.len(), "checkout")))
}

fn state(record: &PortRecord) -> Cell {
    let flagged = record.attention && record.state == State::Unmanaged;
    cell(if flagged { style::WARN } else { style::of_state(record.state) }, record.state)
}

fn mine(record: &PortRecord) -> Cell {
    cell(style::GOOD, if record.mine { "yours" } else { "" })
}

/// Each port in detail, except that servers which were left behind share one list.
fn needing_attention(records: Vec<&PortRecord>, paths: &Paths) -> String {
    let (left, rest): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|it| it.left_behind && it.others.is_empty());
    let details = rest.into_iter().map(|record| format!("\n{}", detail(record)));
    details.chain([left_behind::section(&left, paths)]).collect()
}

/// The summary, what needs attention, and listeners that berth knows nothing about.
pub fn report(report: &Report, paths: &Paths) -> String {
    let summary = &report.summary;
    let states = summary.by_state.iter().filter(|(_, number)| **number > 0);
    let states =
        list(states.map(|(state, n)| paint(style::of_state(*state), format!("{n} {state}"))));
    let mut text = format!(
        "{}{} · {}\n",
        paint(BOLD, count(summary.ports, "port")),
        if states.is_empty() { states } else { format!(": {states}") },
        count(summary.live_sessions, "live agent session"),
    );
    let (flagged, calm): (Vec<_>, Vec<_>) = report.ports.iter().partition(|port| port.attention);
    // A command with a port is shown by that port, unless berth cannot tell whose the port is.
    let is_flagged = |port: &Port| flagged.iter().any(|it| it.port == *port && it.left_behind);
    let left =
        report.commands.iter().filter(|it| it.left_behind && !it.ports.iter().any(is_flagged));
    let left = Vec::from_iter(left);
    let workers = report.commands.iter().filter(|it| !it.left_behind && it.ports.is_empty());
    text += &match flagged.len() {
        0 if !left.is_empty() => "No port needs attention.".into(),
        0 => paint(style::GOOD, "Nothing needs attention."),
        1 => paint(style::WARN, "1 port needs attention:"),
        number => paint(style::WARN, format!("{number} ports need attention:")),
    };
    text.push('\n');
    text += &needing_attention(flagged, paths);
    text += &commands::left_behind(&left, paths);
    text += &commands::running(&Vec::from_iter(workers), paths);
    let mut unmanaged = Table::indented(2);
    let strangers: Vec<_> =
        calm.into_iter().filter(|port| port.kind.is_none() && !port.switchboard).collect();
    if !strangers.is_empty() {
        unmanaged.text(format!("\n{}", paint(BOLD, "Listening outside berth's ports")));
    }
    strangers.into_iter().for_each(|record| unmanaged.row(row(record, paths)));
    text + &unmanaged.render()
}
