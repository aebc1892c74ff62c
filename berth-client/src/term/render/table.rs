//! Aligned columns.

use anstyle::Style;
use berth_proto::text::printable;
use unicode_width::UnicodeWidthStr;

use super::style::{self, paint};

const GAP: usize = 2;

pub struct Cell {
    style: Style,
    text: String,
}

/// A cell in a style. Any escape codes in `text` are spelled out, so it is safe to print.
pub fn cell(style: Style, text: impl ToString) -> Cell {
    Cell { style, text: printable(&text.to_string()).into_owned() }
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
                        if !cell.text.is_empty() {
                            out += &" ".repeat(std::mem::take(&mut padding));
                            out += &paint(cell.style, &cell.text);
                        }
                        padding += width - cell.text.width() + GAP;
                    }
                }
            }
            out.push('\n');
        }
        out
    }

    fn widths(&self) -> Vec<usize> {
        let mut widths = Vec::new();
        for line in &self.lines {
            let Line::Row(cells) = line else { continue };
            widths.resize(widths.len().max(cells.len()), 0);
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.text.width().max(*width);
            }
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
}
