//! Aligned columns that fit a terminal. What does not fit goes on the next line.

use anstyle::Style;
use berth_proto::text::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::style::{self, paint};

const WIDTH: usize = 100;
const GAP: usize = 2;
/// A wider cell pushes only its own row aside, and does not widen its column.
const WIDEST_ALIGNED: usize = 36;
/// A sentence that has less room than this in its column starts on the next line instead.
const NARROWEST_WRAPPED: usize = 40;
/// How much further than its row a continued line is indented.
const CONTINUATION: usize = 4;

pub struct Cell {
    style: Style,
    text: String,
    is_name: bool,
}

/// A cell in a style. Any escape codes in `text` are spelled out, so it is safe to print.
///
/// It may be wrapped between words, but never inside a word or between backticks.
pub fn cell(style: Style, text: impl ToString) -> Cell {
    Cell { style, text: printable(&text.to_string()).into_owned(), is_name: false }
}

pub fn plain(text: impl ToString) -> Cell {
    cell(style::PLAIN, text)
}

/// A cell that shows a dash for an unknown value.
pub fn optional(value: Option<impl ToString>) -> Cell {
    value.map_or_else(|| cell(style::DIM, "-"), plain)
}

impl Cell {
    /// Marks a path or a branch. It stays on one line, and loses its middle only if it is too long
    /// for a line of its own.
    #[must_use]
    pub fn name(self) -> Self {
        Self { is_name: true, ..self }
    }

    fn lines(&self, room: usize) -> Vec<String> {
        if self.is_name { vec![squeezed(&self.text, room)] } else { wrapped(&self.text, room) }
    }
}

/// Keeps more of the end than of the start, because that is where paths and branches differ.
fn squeezed(text: &str, room: usize) -> String {
    let mut characters = Vec::from_iter(text.chars());
    let (cut, mut width) = ((room / 6).min(characters.len()), text.width());
    if width > room {
        let excess = characters[cut..].iter().take_while(|it| {
            let is_excess = width >= room;
            width = width.saturating_sub(it.width().unwrap_or_default());
            is_excess
        });
        characters.splice(cut..cut + excess.count(), ['…']);
    }
    characters.into_iter().collect()
}

fn wrapped(text: &str, room: usize) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|it| {
        is_quoted ^= it == '`';
        it == ' ' && !is_quoted
    });
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.width() + word.width() < room => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines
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
        let lines = self.lines.iter().map(|line| match line {
            Line::Text(text) => format!("{text}\n"),
            Line::Row(cells) => self.laid_out(cells, &widths) + "\n",
        });
        lines.collect()
    }

    /// The room that each column takes, with its gap. A row's last cell may reach across columns.
    fn widths(&self) -> Vec<usize> {
        let mut widths = Vec::new();
        for line in &self.lines {
            let Line::Row(cells) = line else { continue };
            widths.resize(widths.len().max(cells.len()), 0);
            let last = cells.iter().rposition(|it| !it.text.is_empty()).unwrap_or_default();
            for (width, cell) in widths.iter_mut().zip(&cells[..last]) {
                if let own @ 1..=WIDEST_ALIGNED = cell.text.width() {
                    *width = (own + GAP).max(*width);
                }
            }
        }
        widths
    }

    fn laid_out(&self, cells: &[Cell], widths: &[usize]) -> String {
        let (mut out, mut used, mut column) = (String::new(), 0, self.indent);
        for (cell, width) in cells.iter().zip(widths) {
            let mut start = if used == 0 { column } else { column.max(used + GAP) };
            column += width;
            if cell.text.is_empty() {
                continue;
            }
            let wraps_in_place = !cell.is_name
                && start + NARROWEST_WRAPPED <= WIDTH
                && cell.lines(WIDTH - start).iter().all(|line| start + line.width() <= WIDTH);
            let margin = self.indent + CONTINUATION;
            if start > margin && start + cell.text.width() > WIDTH && !wraps_in_place {
                out += if used > 0 { "\n" } else { "" };
                // The rest of the row follows this cell, since its columns are on the line above.
                (start, used, column) = (margin, 0, 0);
            }
            for (index, line) in cell.lines(WIDTH.saturating_sub(start)).iter().enumerate() {
                let lead =
                    if index == 0 { " ".repeat(start - used) } else { format!("\n{:start$}", "") };
                out += &(lead + &paint(cell.style, line));
                used = start + line.width();
            }
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(cells: impl IntoIterator<Item = Cell>) -> String {
        let mut table = Table::default();
        table.row(cells);
        table.render()
    }

    #[test]
    fn columns_align_by_display_width_and_empty_ones_vanish() {
        let mut table = Table::indented(1);
        table.row([plain("港"), plain(""), plain("a"), plain("")]);
        table.text("heading".into());
        table.row([plain("x\n"), plain(""), plain("b"), plain("c")]);
        assert_eq!(table.render(), " 港   a\nheading\n x\\n  b  c\n");
    }

    #[test]
    fn a_cell_that_does_not_fit_goes_on_the_next_line_whole() {
        let (first, path) = ("f".repeat(40), "~/my code/".repeat(7) + "x");
        let shown = row([plain(&first), plain(&path).name(), plain("end")]);
        assert_eq!(shown, format!("{first}\n    {path}  end\n"));
    }

    #[test]
    fn a_sentence_wraps_in_its_column_but_a_command_or_url_is_never_broken() {
        let (words, url) = ("word ".repeat(17), format!("http://{}", "a".repeat(100)));
        let shown = row([plain("fix"), plain(format!("{words}`berth run -- a b`"))]);
        assert_eq!(shown, format!("fix  {}\n     `berth run -- a b`\n", words.trim()));
        assert_eq!(row([plain(&url)]), url + "\n");
    }

    #[test]
    fn a_name_too_long_for_a_line_keeps_both_ends() {
        let shown = row([plain(format!("start{}end", "港".repeat(60))).name()]);
        assert!((WIDTH - 1..=WIDTH).contains(&shown.trim_end().width()), "{shown}");
        assert!(shown.starts_with("start") && shown.contains('…') && shown.ends_with("end\n"));
    }
}
