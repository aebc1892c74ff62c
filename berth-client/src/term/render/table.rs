//! Aligned columns.

use std::borrow::Cow;

use anstyle::Style;
use berth_proto::text::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::style::{self, paint};

const GAP: usize = 2;
/// A table is made to fit this many columns, as far as its elastic cells allow.
pub const WIDTH: usize = 100;
/// No elastic cell is made narrower than this.
const NARROWEST: usize = 12;

pub struct Cell {
    style: Style,
    text: String,
    is_elastic: bool,
}

impl Cell {
    /// Lets the table leave out the middle of this cell, to fit [`WIDTH`].
    #[must_use]
    pub fn elastic(self) -> Self {
        Self { is_elastic: true, ..self }
    }
}

/// Leaves out the middle of a text that is too wide. Long branches and paths often differ only at
/// their end.
pub fn squeeze(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let fitting = |characters: &mut dyn Iterator<Item = char>, room: usize| -> Vec<char> {
        let mut used = 0;
        let fits = |it: &char| {
            used += it.width().unwrap_or_default();
            used <= room
        };
        characters.take_while(fits).collect()
    };
    let room = width.saturating_sub(1);
    let (start, end) =
        (fitting(&mut text.chars(), room / 3), fitting(&mut text.chars().rev(), room - room / 3));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

/// A cell in a style. Any escape codes in `text` are spelled out, so it is safe to print.
pub fn cell(style: Style, text: impl ToString) -> Cell {
    Cell { style, text: printable(&text.to_string()).into_owned(), is_elastic: false }
}

pub fn plain(text: impl ToString) -> Cell {
    cell(style::PLAIN, text)
}

/// A cell that shows a dash for an unknown value.
pub fn optional(value: Option<impl ToString>) -> Cell {
    value.map_or_else(|| cell(style::DIM, "-"), plain)
}

enum Line {
    Row(Vec<Cell>),
    /// Styled text between rows, which takes no part in their alignment.
    Text(String),
}

#[derive(Default)]
pub struct Table {
    indent: usize,
    lines: Vec<Line>,
}

impl Table {
    pub fn indented(indent: usize) -> Self {
        Self { indent, lines: Vec::new() }
    }

    pub fn with_header(titles: &[&str]) -> Self {
        let mut table = Self::default();
        table.row(titles.iter().map(|title| cell(style::DIM, title)));
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.lines.push(Line::Row(cells.into_iter().collect()));
    }

    pub fn text(&mut self, styled: String) {
        self.lines.push(Line::Text(styled));
    }

    pub fn render(&self) -> String {
        let widths = self.widths();
        let mut out = String::new();
        for line in &self.lines {
            match line {
                Line::Text(text) => out += text,
                Line::Row(cells) => {
                    let mut padding = self.indent;
                    for (cell, width) in cells.iter().zip(&widths).filter(|(_, width)| **width > 0)
                    {
                        let text = squeeze(&cell.text, *width);
                        if !text.is_empty() {
                            out += &" ".repeat(std::mem::take(&mut padding));
                            out += &paint(cell.style, &text);
                        }
                        padding += width.saturating_sub(text.width()) + GAP;
                    }
                }
            }
            out.push('\n');
        }
        out
    }

    /// Takes one column at a time from the widest of the columns that can spare it.
    fn widths(&self) -> Vec<usize> {
        let (mut widths, mut least) = (Vec::new(), Vec::new());
        for line in &self.lines {
            let Line::Row(cells) = line else { continue };
            widths.resize(widths.len().max(cells.len()), 0);
            least.resize(widths.len(), 0);
            for ((width, least), cell) in widths.iter_mut().zip(&mut least).zip(cells) {
                let own = cell.text.width();
                *width = own.max(*width);
                *least = (*least).max(if cell.is_elastic { own.min(NARROWEST) } else { own });
            }
        }
        let used =
            widths.iter().filter(|width| **width > 0).map(|width| width + GAP).sum::<usize>();
        for _ in WIDTH + GAP..self.indent + used {
            let spare = widths.iter_mut().zip(&least).filter(|(width, least)| **width > **least);
            let Some((widest, _)) = spare.max_by_key(|(width, _)| **width) else { break };
            *widest -= 1;
        }
        widths
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_display_width_and_empty_ones_vanish() {
        let mut table = Table::indented(1);
        table.row([plain("港"), plain(""), plain("a"), plain("")]);
        table.text("heading".into());
        table.row([plain("x\n"), plain(""), plain("b"), plain("c")]);
        assert_eq!(table.render(), " 港   a\nheading\n x\\n  b  c\n");
    }

    #[test]
    fn only_elastic_cells_give_way_and_they_keep_both_ends() {
        let (fixed, long) = ("f".repeat(70), format!("start{}end", "港".repeat(40)));
        let mut table = Table::indented(2);
        table.row([plain(&fixed), plain(long).elastic()]);
        let line = table.render();
        assert!((WIDTH - 2..=WIDTH).contains(&line.trim_end().width()), "{line}");
        assert!(line.starts_with(&format!("  {fixed}  start")) && line.ends_with("end\n"));
    }
}
