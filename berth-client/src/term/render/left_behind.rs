//! Servers and workers that have outlived their agent or their checkout, as text.

use berth_disk::paths::Paths;
use berth_proto::records::{Advisory, CommandRecord, PortRecord};
use berth_proto::text::{count, list, size};

use super::commands;
use super::parts::{advice, cost, owner};
use super::style::{BOLD, DIM, WARN, paint};
use super::table::{Table, cell, plain};

/// Lists each command once, with all of its ports, and then says what to do.
pub fn section(records: &[&PortRecord], workers: &[&CommandRecord], paths: &Paths) -> String {
    let mut servers: Vec<Vec<&PortRecord>> = Vec::new();
    for record in records {
        match servers
            .iter_mut()
            .find(|ports| ports.iter().any(|it| identity(it) == identity(record)))
        {
            Some(ports) => ports.push(record),
            None => servers.push(vec![record]),
        }
    }
    let servers: Vec<_> = servers.iter().filter_map(|it| Some((*it.first()?, it))).collect();
    if servers.is_empty() && workers.is_empty() {
        return String::new();
    }
    let details =
        servers.iter().map(|(it, _)| &it.command).chain(workers.iter().map(|it| &it.command));
    let bytes = details.flatten().map(|it| it.memory_bytes).reduce(u64::saturating_add);
    let heading = heading(servers.len(), workers.len(), bytes);
    let mut table = Table::indented(2);
    table.text(format!("\n{}", paint(WARN, heading)));
    for (record, ports) in &servers {
        let live = record.live.as_ref();
        let place = live.and_then(|it| it.cwd.as_ref()).map(|it| paths.abbreviate(it));
        table.row([
            cell(BOLD, list(ports.iter().map(|it| it.port))),
            plain(live.map(|it| it.process()).unwrap_or_default()),
            plain(cost(record.started, record.command.as_ref())),
            plain(owner(record)),
            cell(DIM, place.unwrap_or_default()).name(),
        ]);
    }
    for worker in workers {
        table.row([cell(DIM, "no port")].into_iter().chain(commands::row(worker, paths)));
    }
    let mut text = table.render();
    // One line covers the advice that is the same for all of them.
    let is_routine =
        |command: &str| ["berth free ", "berth tidy "].iter().any(|it| command.starts_with(it));
    let (mut shown, mut has_routine) = (Vec::new(), !workers.is_empty());
    for (record, advisory) in servers.iter().filter_map(|(it, _)| Some((it, it.advisory.as_ref()?)))
    {
        if advisory.command.as_deref().is_some_and(is_routine) {
            has_routine = true;
        } else if !shown.contains(&advisory) {
            text += &advice(&format!("{}: ", record.port), advisory);
            shown.push(advisory);
        }
    }
    if has_routine {
        let all = Advisory {
            text: "A human can stop them, watchers and workers included:".into(),
            command: Some("berth free --left-behind".into()),
        };
        text += &advice("", &all);
    }
    text
}

fn heading(servers: usize, workers: usize, bytes: Option<u64>) -> String {
    let (with, without) = (count(servers, "server"), count(workers, "command"));
    let what = match (servers, workers) {
        (_, 0) => with,
        (0, _) => format!("{without} with no port"),
        _ => format!("{with} and {without} with no port"),
    };
    let verb = if servers + workers == 1 { "was" } else { "were" };
    let total = bytes.map(|it| format!(", using {}", size(it))).unwrap_or_default();
    format!("{what} {verb} left behind{total}:")
}

/// What two records of one command, or of one container, have in common.
fn identity(record: &PortRecord) -> (Option<u32>, Option<&str>) {
    let root = record.command.as_ref().and_then(|command| command.pids.first().copied());
    let live = record.live.as_ref();
    (root.or(live.and_then(|it| it.pid)), live.and_then(|it| it.container.as_deref()))
}
