//! TOML.

use std::ops::Range;

use toml_edit::{Document, Item, TableLike};

use super::{Fault, Lines, Node, Value};

pub fn parse(text: &str) -> Result<Node, Fault> {
    let source = Source { text, lines: Lines::of(text) };
    let document = Document::parse(text)
        .map_err(|error| Fault::of_syntax(text, source.line(error.span()), error.message()))?;
    Ok(source.item(document.as_item()))
}

struct Source<'a> {
    text: &'a str,
    lines: Lines,
}

impl Source<'_> {
    fn line(&self, span: Option<Range<usize>>) -> usize {
        span.map_or(1, |span| self.lines.at(span.start))
    }

    fn item(&self, item: &Item) -> Node {
        let line = self.line(item.span());
        match item {
            Item::None => Node::new(line, Value::Null),
            Item::Value(value) => self.value(value),
            Item::Table(table) => Node::new(line, self.table(table)),
            Item::ArrayOfTables(tables) => {
                let tables = tables.iter().map(|table| Node::new(line, self.table(table)));
                Node::new(line, Value::List(tables.collect()))
            }
        }
    }

    fn table(&self, table: &dyn TableLike) -> Value {
        Value::Map(table.iter().map(|(key, item)| (key.to_owned(), self.item(item))).collect())
    }

    fn value(&self, value: &toml_edit::Value) -> Node {
        let written = value.span().and_then(|span| self.text.get(span)).unwrap_or_default();
        let starts_below = written.starts_with("\"\"\"\n") || written.starts_with("'''\n");
        let line = self.line(value.span()) + usize::from(starts_below);
        let value = match value {
            toml_edit::Value::String(it) => Value::Text(it.value().clone()),
            toml_edit::Value::Integer(it) => Value::Text(it.value().to_string()),
            toml_edit::Value::Array(it) => {
                Value::List(it.iter().map(|it| self.value(it)).collect())
            }
            toml_edit::Value::InlineTable(it) => self.table(it),
            _ => Value::Text(written.into()),
        };
        Node::new(line, value)
    }
}
