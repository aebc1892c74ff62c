//! Servers that have outlived their agent or their checkout, as text.

use berth_disk::paths::Paths;
use berth_proto::records::PortRecord;
use berth_proto::text::{count, list};

use super::parts::{advice, age, memory, owner};
use super::style::{BOLD, COMMAND, DIM, WARN, paint};
use super::table::{Table, cell, plain};

/// Returns `up 3h, 180 MB`, or as much of that as is known.
pub fn cost(record: &PortRecord) -> String {
    let age = record.started.map(|started| format!("up {}", age(started)));
    list(age.into_iter().chain(record.command.as_ref().map(|it| memory(it.memory_bytes))))
}

/// Lists each command once, with all of its ports, and then says what to do.
pub fn section(records: &[&PortRecord], paths: &Paths) -> String {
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
    if servers.is_empty() {
        return String::new();
    }
    let bytes = servers.iter().filter_map(|(it, _)| it.command.as_ref()).map(|it| it.memory_bytes);
    let total = bytes.reduce(u64::saturating_add).map(|it| format!(", using {}", memory(it)));
    let verb = if servers.len() == 1 { "was" } else { "were" };
    let heading = format!(
        "{} {verb} left behind{}:",
        count(servers.len(), "server"),
        total.unwrap_or_default()
    );
    let mut table = Table::indented(2);
    table.text(format!("\n{}", paint(WARN, heading)));
    for (record, ports) in &servers {
        let live = record.live.as_ref();
        table.row([
            cell(BOLD, list(ports.iter().map(|it| it.port))).elastic(),
            plain(live.map(|it| it.process()).unwrap_or_default()).elastic(),
            plain(cost(record)),
            plain(owner(record)).elastic(),
            cell(
                DIM,
                live.and_then(|it| it.cwd.as_ref())
                    .map(|it| paths.abbreviate(it))
                    .unwrap_or_default(),
            )
            .elastic(),
        ]);
    }
    let mut text = table.render();
    // One line covers the advice that is the same for all of them.
    let is_routine =
        |command: &str| ["berth free ", "berth tidy "].iter().any(|it| command.starts_with(it));
    let (mut shown, mut has_routine) = (Vec::new(), false);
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
        let command = paint(COMMAND, "berth free --left-behind");
        text += &format!(
            "  {}\n    {command}\n",
            paint(BOLD, "→ A human can stop them, watchers and workers included:")
        );
    }
    text
}

/// What two records of one command, or of one container, have in common.
fn identity(record: &PortRecord) -> (Option<u32>, Option<&str>) {
    let root = record.command.as_ref().and_then(|command| command.pids.first().copied());
    let live = record.live.as_ref();
    (root.or(live.and_then(|it| it.pid)), live.and_then(|it| it.container.as_deref()))
}
