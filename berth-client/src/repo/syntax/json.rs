//! JSON, with comments and trailing commas.

use jsonc_parser::common::Ranged;
use jsonc_parser::{ParseOptions, ast, parse_to_ast};

use super::{Fault, Lines, Node, Value};

pub fn parse(text: &str) -> Result<Node, Fault> {
    let lines = Lines::of(text);
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &Default::default(), &options)
        .map_err(|error| Fault::at(lines.at(error.range().start), error.kind()))?;
    Ok(parsed.value.map_or_else(|| Node::new(1, Value::Null), |value| node(value, &lines)))
}

fn node(value: ast::Value<'_>, lines: &Lines) -> Node {
    let line = lines.at(value.start());
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::StringLit(it) => Value::Text(it.value.into()),
        ast::Value::NumberLit(it) => Value::Text(it.value.into()),
        ast::Value::BooleanLit(it) => Value::Text(it.value.to_string()),
        ast::Value::Array(it) => {
            Value::List(it.elements.into_iter().map(|item| node(item, lines)).collect())
        }
        ast::Value::Object(it) => {
            let entries = it.properties.into_iter();
            Value::Map(entries.map(|it| (it.name.into_string(), node(it.value, lines))).collect())
        }
    };
    Node::new(line, value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_faults_know_their_lines() {
        let parsed = parse("// é\n{\"a\": [\n1,\n],}").unwrap();
        assert_eq!(parsed.items_at("a")[0].line, 3);
        assert_eq!(parse("{\n\"a\": 1 \"b\": 2}").unwrap_err().line, Some(2));
        assert_eq!(parse("{\n\"a\": }").unwrap_err().line, Some(2));
    }

    #[test]
    fn an_escaped_emoji_is_read() {
        assert_eq!(parse(r#"{"a": "\ud83d\ude80"}"#).unwrap().text_at("a"), Some("🚀"));
    }

    #[test]
    fn endless_nesting_is_refused() {
        assert_eq!(parse(&"[".repeat(100_000)).unwrap_err().line, Some(1));
    }
}
