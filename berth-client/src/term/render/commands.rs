//! The commands of `berth run` that have no port, as text. The others are shown by their ports.

use berth_disk::paths::Paths;
use berth_proto::records::CommandRecord;
use berth_proto::text::{count, list};

use super::parts::{age, memory};
use super::style::{BOLD, COMMAND, DIM, GOOD, WARN, paint};
use super::table::{Table, cell, plain};

/// Returns `up 3h, 180 MB`, or as much of that as is known.
pub fn cost(record: &CommandRecord) -> String {
    let size = record.command.as_ref().map(|it| memory(it.memory_bytes));
    list([format!("up {}", age(record.started))].into_iter().chain(size))
}

/// Returns `npm run worker (pid 41)`.
pub fn title(record: &CommandRecord) -> String {
    let pid = record.pid.map(|pid| format!(" (pid {pid})"));
    format!("{}{}", record.name, pid.unwrap_or_default())
}

pub fn left_behind(records: &[&CommandRecord], paths: &Paths) -> String {
    if records.is_empty() {
        return String::new();
    }
    let verb = if records.len() == 1 { "was" } else { "were" };
    let heading = format!("{} with no port {verb} left behind:", count(records.len(), "command"));
    format!(
        "{}  {}\n    {}\n",
        table(paint(WARN, heading), records, paths),
        paint(BOLD, "→ A human can stop what was left behind:"),
        paint(COMMAND, "berth free --left-behind")
    )
}

pub fn running(records: &[&CommandRecord], paths: &Paths) -> String {
    match records {
        [] => String::new(),
        _ => table(paint(BOLD, "Running with no port"), records, paths),
    }
}

fn table(heading: String, records: &[&CommandRecord], paths: &Paths) -> String {
    let mut table = Table::indented(2);
    table.text(format!("\n{heading}"));
    for record in records {
        let stop = record.command.as_ref().filter(|_| record.mine).map(|it| it.kill());
        let place = record.cwd.as_ref().map(|it| paths.abbreviate(it));
        table.row([
            plain(title(record)).elastic(),
            plain(cost(record)),
            plain(&record.owner).elastic(),
            cell(DIM, place.unwrap_or_default()).elastic(),
            cell(GOOD, stop.map(|it| format!("yours: {it}")).unwrap_or_default()),
        ]);
    }
    table.render()
}
