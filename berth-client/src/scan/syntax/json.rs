//! JSON, with comments and trailing commas.

use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ast, parse_to_ast};

use super::{Fault, Lines, NESTING, Node, Value, regex};

pub fn parse(text: &str) -> Result<Node, Fault> {
    // The parser refuses the surrogate pairs that spell an emoji. No port depends on one.
    let text = &*regex!(r"\\u[dD][89a-fA-F][[:xdigit:]]{2}").replace_all(text, r"\uFFFD");
    let lines = Lines::of(text);
    check_nesting(text, &lines)?;
    let parsed = parse_to_ast(text, &Default::default(), &Default::default())
        .map_err(|error| Fault::at(lines.at(error.range().start), error.kind()))?;
    Ok(parsed.value.map_or_else(|| Node::new(1, Value::Null), |value| node(value, &lines)))
}

/// The parser recurses without a limit of its own.
fn check_nesting(text: &str, lines: &Lines) -> Result<(), Fault> {
    let mut scanner = Scanner::new(text);
    let mut depth = 0usize;
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::OpenBrace | Token::OpenBracket => depth += 1,
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > NESTING {
            return Err(Fault::too_deep(lines.at(scanner.token_start())));
        }
    }
    Ok(())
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
        assert_eq!(parse("{\n\"a\": }").unwrap_err().line, Some(2));
    }

    #[test]
    fn an_escaped_emoji_is_no_fault() {
        assert_eq!(parse(r#"{"a": "\ud83d\ude80", "b": 1}"#).unwrap().text_at("b"), Some("1"));
    }

    #[test]
    fn endless_nesting_is_refused() {
        assert_eq!(parse(&"[".repeat(100_000)).unwrap_err(), Fault::too_deep(1));
    }
}
