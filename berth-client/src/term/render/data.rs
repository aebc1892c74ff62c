//! Worktrees' private database servers.

use berth_disk::paths::Paths;
use berth_proto::ops::DataCopy;
use berth_proto::text::{list, printable, size};

use super::style::{DIM, GOOD, WARN};
use super::table::{Table, cell, optional, plain};

pub fn table(copies: &[DataCopy], paths: &Paths) -> String {
    if copies.is_empty() {
        return "No worktree has a copy. One gets it when it first connects to the machine's \
                Postgres or Redis.\n"
            .into();
    }
    let mut table =
        Table::with_header(&["WORKTREE", "SERVER", "PORT", "STATE", "SIZE", "COPIED", "DATABASES"]);
    for copy in copies {
        table.row(vec![
            plain(paths.abbreviate(&copy.checkout)).name(),
            plain(copy.engine),
            plain(copy.port),
            match (copy.removed, copy.running) {
                (true, _) => cell(WARN, "removed"),
                (false, true) => cell(GOOD, "running"),
                (false, false) => cell(DIM, "stopped"),
            },
            plain(size(copy.bytes)),
            plain(copy.copied.to_zoned(jiff::tz::TimeZone::system()).date()),
            optional(Some(list(&copy.databases)).filter(|it| !it.is_empty())),
        ]);
    }
    table.render()
}

/// `the private Postgres of ~/code/shop-b (82 MB)`.
pub fn title(copy: &DataCopy, paths: &Paths) -> String {
    let checkout = paths.abbreviate(&copy.checkout);
    format!("the private {} of {} ({})", copy.engine, printable(&checkout), size(copy.bytes))
}
