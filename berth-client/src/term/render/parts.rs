//! The small pieces that several kinds of text about ports share.

use std::borrow::Cow;

use berth_proto::records::{Advisory, PortRecord};
use berth_proto::text::shorten;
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
    let (tool, session) = match (server, &record.lease) {
        (Some(live), _) => (live.tool.as_ref(), &live.session_id),
        (None, Some(lease)) => (Some(&lease.owner.tool), &lease.owner.session_id),
        (None, None) => return String::new(),
    };
    match (tool, session) {
        (Some(tool), Some(id)) => format!("{tool} {}", brief_id(id)),
        (Some(tool), None) => tool.clone(),
        (None, _) => String::new(),
    }
}

/// Shortens a long session id. The start of a UUID is enough to tell sessions apart in a column.
fn brief_id(id: &str) -> Cow<'_, str> {
    shorten(id, if id.len() < 32 { 32 } else { 14 })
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

pub use berth_proto::text::size as memory;
