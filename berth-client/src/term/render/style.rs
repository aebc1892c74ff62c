//! berth's colours.

use anstyle::{AnsiColor, Style};
use berth_proto::records::State;
use berth_proto::text::printable;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const COMMAND: Style = AnsiColor::Cyan.on_default();

/// `text` in a style. Any escape codes in `text` are spelled out, so it is safe to print.
pub fn paint(style: Style, text: impl ToString) -> String {
    format!("{style}{}{style:#}", printable(&text.to_string()))
}

pub fn of_state(state: State) -> Style {
    match state {
        State::Conflict | State::Orphan | State::Squatter => BAD,
        State::Overstay | State::Drift => WARN,
        State::Ok | State::Free => GOOD,
        State::Stale | State::Idle => DIM,
        State::Unmanaged => AnsiColor::Blue.on_default(),
    }
}
