//! Replies as text for people. Nothing here prints, or asks the daemon.

pub mod commands;
pub mod data;
pub mod left_behind;
pub mod parts;
pub mod ports;
pub mod projects;
pub mod routes;
pub mod style;
pub mod table;
pub mod worktrees;

use berth_proto::events::{Event, EventKind};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::style::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint};

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// An event as one line. The columns have fixed widths, so that a stream of events aligns.
pub fn event(event: &Event) -> String {
    let style = match event.kind {
        EventKind::Listening => GOOD,
        EventKind::Closed => WARN,
        EventKind::Freed => BAD,
        _ => PLAIN,
    };
    let port = event.port.map(|port| port.to_string()).unwrap_or_default();
    format!(
        "{}  {}  {}  {}\n",
        paint(DIM, local_time(event.time)),
        paint(BOLD, format!("{port:>5}")),
        paint(style, format!("{:9}", event.kind.as_str())),
        paint(PLAIN, &event.text),
    )
}
