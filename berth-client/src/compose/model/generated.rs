//! How to know what berth has put in a checkout. It is no part of the repository,
//! so berth leaves it out when it reads one.

use std::path::Path;

use berth_disk::files::read_limited;

use super::{FILE, PROJECT_NAME};
use crate::repo::walk::name_of;

/// Compose loads one override by itself, and this name is its last choice. So a file of the user's
/// own always wins, even one that is added later.
pub const FOUND_OVERRIDE: &str = "docker-compose.override.yaml";
/// The override's name where `.env` lists it, after the user's own files.
pub const LISTED_OVERRIDE: &str = ".berth-override.yaml";
/// The first line of an override, and the line before each of berth's in `.env`.
pub const MARK: &str = "# Written by `berth compose --write`, for this checkout alone.";

pub fn is_override(file: &Path) -> bool {
    [FOUND_OVERRIDE, LISTED_OVERRIDE].contains(&&*name_of(file))
        && read_limited(file).is_ok_and(|text| text.starts_with(MARK.as_bytes()))
}

/// The text of a `.env` file without berth's lines.
pub fn without_lines(text: &str) -> String {
    let mut follows_mark = false;
    let is_users = |line: &&str| {
        let sets = |name| line.strip_prefix(name).is_some_and(|rest| rest.starts_with('='));
        let is_berths = follows_mark && (sets(FILE) || sets(PROJECT_NAME));
        follows_mark = line.trim_end() == MARK;
        !is_berths && !follows_mark
    };
    text.split_inclusive('\n').filter(is_users).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_marked_line_is_berths() {
        let text = format!("{FILE}=a\r\n{MARK}\r\n{FILE}=b\r\n{PROJECT_NAME}=c\n{MARK}\nD=1");
        assert_eq!(without_lines(&text), format!("{FILE}=a\r\n{PROJECT_NAME}=c\nD=1"));
    }
}
