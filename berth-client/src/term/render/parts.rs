//! The small pieces that several kinds of text about ports share.

use berth_proto::records::{Advisory, CommandDetail, PortRecord};
use berth_proto::text::{list, size};
use jiff::Timestamp;

use super::style::{BOLD, COMMAND, paint};

/// Advice under its arrow, with its command on a line of its own. `subject` goes before it.
pub fn advice(subject: &str, Advisory { text, command }: &Advisory) -> String {
    let command = command.as_ref().map(|it| format!("    {}\n", paint(COMMAND, it)));
    format!("  {}\n{}", paint(BOLD, format!("→ {subject}{text}")), command.unwrap_or_default())
}

/// Whose the server is or, where none runs, the lease. A lessee need not own what listens.
/// Of several servers it is the one that was left behind, since the row says so next.
pub fn owner(record: &PortRecord) -> String {
    let server = record.holders().find(|it| it.left_behind).or(record.live.as_ref());
    match (server, &record.lease) {
        (Some(live), _) => {
            brief_owner(live.tool.as_deref().unwrap_or_default(), live.session_id.as_deref())
        }
        (None, Some(lease)) => brief_owner(&lease.owner.tool, lease.owner.session_id.as_deref()),
        (None, None) => String::new(),
    }
}

/// An owner for a column. A long id is given by its start, as a commit's is: two groups of a UUID
/// tell sessions apart, even where it starts with the time.
pub fn brief_owner(tool: &str, session: Option<&str>) -> String {
    match session {
        Some(id) if id.len() < 32 => format!("{tool} {id}"),
        Some(id) => format!("{tool} {}", String::from_iter(id.chars().take(13))),
        None => tool.into(),
    }
}

/// Returns `up 3h, 180 MB`, or as much of that as is known.
pub fn cost(started: Option<Timestamp>, command: Option<&CommandDetail>) -> String {
    let age = started.map(|started| format!("up {}", age(started)));
    list(age.into_iter().chain(command.map(|it| size(it.memory_bytes))))
}

/// How long ago something started, in its largest unit: `40s`, `12m`, `3h` or `5d`.
pub fn age(started: Timestamp) -> String {
    match berth_proto::now().duration_since(started).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
