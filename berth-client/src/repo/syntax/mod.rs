//! The languages that configs are written in. Nothing here knows what a port is.

pub mod dotenv;
pub mod javascript;
pub mod json;
pub mod properties;
pub mod toml;
mod tree;
pub mod variables;
pub mod yaml;

use std::path::Path;

use berth_disk::files::read_limited;

pub use self::tree::{Merge, Node, Value};

/// The limit on nesting. No real config is this deep, and recursion this deep is safe.
const NESTING: usize = 64;

/// Why a file cannot be read.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub line: Option<usize>,
    pub message: String,
}

impl Fault {
    pub fn at(line: usize, message: impl ToString) -> Self {
        Self { line: Some(line), message: message.to_string() }
    }

    /// A parser's complaint about `text`. It also names a no-break space, which nobody can see.
    fn of_syntax(text: &str, line: usize, message: &str) -> Self {
        let mut near = (1..).zip(text.lines()).skip(line.saturating_sub(2)).take(2);
        match near.find(|(_, text)| text.contains('\u{a0}')) {
            Some((odd, _)) => {
                Self::at(line, format!("{message} (line {odd} has a no-break space)"))
            }
            None => Self::at(line, message),
        }
    }

    fn too_deep(line: usize) -> Self {
        Self::at(line, format!("it is nested more than {NESTING} levels deep"))
    }
}

/// A file's text, without a byte-order mark and with `\n` for each line ending.
pub fn read_text(path: &Path) -> Result<String, Fault> {
    let bytes =
        read_limited(path).map_err(|cause| Fault { line: None, message: cause.to_string() })?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Each line with its number, joined to the next wherever it ends in a backslash.
pub fn continued_lines(text: &str, first: usize) -> Vec<(usize, String)> {
    let mut joined: Vec<(usize, String)> = Vec::new();
    for (number, line) in (first..).zip(text.lines()) {
        match joined.last_mut() {
            Some((_, open)) if open.ends_with('\\') => {
                open.pop();
                *open += line;
            }
            _ => joined.push((number, line.into())),
        }
    }
    joined
}

/// Turns byte offsets into line numbers.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|newline| *newline < offset) + 1
    }
}
