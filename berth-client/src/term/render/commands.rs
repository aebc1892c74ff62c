//! The commands of `berth run` that have no port, as text. The others are shown by their ports.

use berth_disk::paths::Paths;
use berth_proto::records::CommandRecord;

use super::parts::{brief_owner, cost};
use super::style::{BOLD, DIM, GOOD, paint};
use super::table::{Cell, Table, cell, plain};

/// Returns `npm run worker (pid 41)`.
pub fn title(record: &CommandRecord) -> String {
    let pid = record.pid.map(|pid| format!(" (pid {pid})"));
    format!("{}{}", record.name, pid.unwrap_or_default())
}

pub fn running(records: &[&CommandRecord], paths: &Paths) -> String {
    let mut table = Table::indented(2);
    if !records.is_empty() {
        table.text(format!("\n{}", paint(BOLD, "Running with no port")));
    }
    records.iter().for_each(|record| table.row(row(record, paths)));
    table.render()
}

pub fn row(record: &CommandRecord, paths: &Paths) -> [Cell; 5] {
    let stop = record.command.as_ref().filter(|_| record.mine).map(|it| it.kill());
    let place = record.cwd.as_ref().map(|it| paths.abbreviate(it));
    [
        plain(title(record)),
        plain(cost(Some(record.started), record.command.as_ref())),
        plain(brief_owner(&record.owner.tool, record.owner.session_id.as_deref())),
        cell(DIM, place.unwrap_or_default()).name(),
        cell(GOOD, stop.map(|it| format!("yours: `{it}`")).unwrap_or_default()),
    ]
}
