//! Port records as text: one in detail, a grouped list, and the summary of a report.

use berth_disk::paths::Paths;
use berth_proto::Port;
use berth_proto::records::{Kind, PortRecord, Report, State, Worktree};
use berth_proto::text::{count, list, shorten, size};

use super::parts::{advice, age, cost, owner};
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
        (Some(Kind::Dynamic | Kind::Declared), _) => None,
        (_, Some(slot)) => Some(slot_name(Some(slot))),
        _ => None,
    };
    let role = record.role.as_ref().map(ToString::to_string);
    [group, slot, role].into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub fn slot_name(slot: Option<u8>) -> String {
    match slot {
        Some(0) => "main".into(),
        Some(slot) => format!("worktree {slot}"),
        None => "worktree".into(),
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
        cell(style::GOOD, if record.mine { "yours" } else { "" }),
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
        let (pids, cost) = (list(&command.pids), cost(full.started, Some(command)));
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
                        plain(paths.abbreviate(root)).name(),
                        cell(DIM, branch.map(|it| format!("[{it}]")).unwrap_or_default()).name(),
                    ]);
                    heading.render().trim().into()
                }
                None if record.kind == Some(Kind::Declared) || record.worktree.is_none() => {
                    "hardcoded ports".into()
                }
                None => "ports of no checkout".into(),
            };
            (paint(BOLD, project), Some(subgroup))
        }
        (None, None) => (paint(BOLD, "other ports"), None),
    }
}

fn row(record: &PortRecord, paths: &Paths) -> Vec<Cell> {
    if record.switchboard {
        let style = if record.attention { style::WARN } else { PLAIN };
        return vec![cell(BOLD, record.port), cell(style, destination(record, paths))];
    }
    let live = record.live.as_ref();
    let away = live.and_then(|live| live.cwd.as_ref()).filter(|_| {
        record.checkout.is_none() || live.is_some_and(|live| live.checkout != record.checkout)
    });
    let note = record.lease.as_ref().and_then(|lease| lease.note.as_ref());
    vec![
        cell(BOLD, record.port),
        plain(record.moved_from.map(|number| format!("for {number}")).unwrap_or_default()),
        plain(record.role.as_ref().map(|role| role.as_str()).unwrap_or_default()),
        plain(list(record.holders().map(|holder| holder.process()))),
        cell(DIM, record.started.map(age).unwrap_or_default()),
        match record.mine && !record.left_behind {
            true => cell(style::GOOD, "yours"),
            false => plain(owner(record)),
        },
        condition(record),
        cell(DIM, away.map(|cwd| paths.abbreviate(cwd)).unwrap_or_default()).name(),
        cell(DIM, note.map(|note| shorten(note.as_str(), 80)).unwrap_or_default()),
    ]
}

/// Where a browser ends up on a number that the switchboard holds.
fn destination(record: &PortRecord, paths: &Paths) -> String {
    match (record.routes.iter().find(|route| route.focus), record.routes.len()) {
        (Some(route), _) => {
            format!("browsers reach {} in {}", route.port, paths.abbreviate(&route.checkout))
        }
        (None, 0) => "no checkout serves it".into(),
        (None, serving) => {
            format!(
                "browsers reach nothing: served in {}, none in focus",
                count(serving, "checkout")
            )
        }
    }
}

/// A port's state for a list, which is blank when all is well.
fn condition(record: &PortRecord) -> Cell {
    let is_usual = matches!(record.state, State::Ok | State::Unmanaged);
    if record.left_behind {
        let state = (!is_usual).then(|| record.state.to_string());
        let memory = record.command.as_ref().map(|it| size(it.memory_bytes));
        return cell(
            style::WARN,
            list(state.into_iter().chain(["left behind".into()]).chain(memory)),
        );
    }
    if record.state == State::Ok { plain("") } else { state(record) }
}

fn state(record: &PortRecord) -> Cell {
    let flagged = record.attention && record.state == State::Unmanaged;
    cell(if flagged { style::WARN } else { style::of_state(record.state) }, record.state)
}

/// One line that sums the machine up, and then what needs attention.
pub fn report(report: &Report, paths: &Paths) -> String {
    let (flagged, calm): (Vec<_>, Vec<_>) = report.ports.iter().partition(|port| port.attention);
    // A command with a port is shown by that port, unless berth cannot tell whose the port is.
    let is_flagged = |port: &Port| flagged.iter().any(|it| it.port == *port && it.left_behind);
    let left_workers = Vec::from_iter(
        report.commands.iter().filter(|it| it.left_behind && !it.ports.iter().any(is_flagged)),
    );
    let agents = match report.summary.live_sessions {
        0 => String::new(),
        number => format!(" and {}", count(number, "running agent")),
    };
    let verdict = match flagged.len() {
        0 if !left_workers.is_empty() => "No port needs attention.".into(),
        0 => paint(style::GOOD, "Nothing needs attention."),
        1 => paint(style::WARN, "1 port needs attention."),
        number => paint(style::WARN, format!("{number} ports need attention.")),
    };
    let mut text = format!("Checked {}{agents}. {verdict}\n", count(report.summary.ports, "port"));
    let (left, rest): (Vec<_>, Vec<_>) =
        flagged.into_iter().partition(|it| it.left_behind && it.others.is_empty());
    text.extend(rest.into_iter().map(|record| format!("\n{}", detail(record))));
    text += &left_behind::section(&left, &left_workers, paths);
    let workers = report.commands.iter().filter(|it| !it.left_behind && it.ports.is_empty());
    text += &commands::running(&Vec::from_iter(workers), paths);
    // A first run has none of berth's own ports to check, so it shows what berth can see.
    if !calm.is_empty() && report.ports.iter().all(|it| it.kind.is_none() && !it.switchboard) {
        let mut table = Table::indented(2);
        table.text(format!("\n{}", paint(BOLD, "Listening on this machine")));
        calm.into_iter().for_each(|record| table.row(row(record, paths)));
        text += &table.render();
    }
    text
}
