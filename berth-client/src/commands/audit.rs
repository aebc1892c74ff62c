use berth_disk::paths::Paths;
use berth_proto::audit::{AuditEntry, Decision};
use berth_proto::ops::Audit;
use berth_proto::text::shorten;

use super::OneRequest;
use crate::term::render::local_time;
use crate::term::render::style::{BAD, DIM, GOOD};
use crate::term::render::table::{Table, cell, plain};

/// Show each attempt at a human-only command, refused or allowed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth audit")]
pub struct Args {}

impl OneRequest for Args {
    type Request = Audit;

    fn request(&self) -> Audit {
        Audit {}
    }

    fn render(&self, entries: &Vec<AuditEntry>, _: &Paths) -> String {
        if entries.is_empty() {
            return "No human-only command has been tried.\n".into();
        }
        let mut table = Table::with_header(&["TIME", "DECISION", "COMMAND", "REASON"]);
        for entry in entries {
            let program = entry.argv.first().and_then(|path| path.rsplit('/').next());
            let words = program.into_iter().chain(entry.argv.iter().skip(1).map(String::as_str));
            table.row([
                cell(DIM, local_time(entry.time)),
                match entry.decision {
                    Decision::Allowed => cell(GOOD, "allowed"),
                    Decision::Refused => cell(BAD, "refused"),
                },
                plain(shorten(&words.collect::<Vec<_>>().join(" "), 200)),
                plain(&entry.reason),
            ]);
        }
        table.render()
    }
}
