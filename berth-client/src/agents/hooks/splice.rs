//! Adding to and removing from JSON text, leaving every other byte as it is.
//!
//! Removing what was added gives back the original text, however it was laid out.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ast, parse_to_ast};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

/// One segment of a path into JSON, which leads from a container to one of its members.
#[derive(Clone, Copy)]
pub enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

/// Where an object or array is in the text.
struct Container {
    /// The bytes between the container's brackets.
    inside: Range<usize>,
    members: Vec<(Option<String>, Range<usize>)>,
}

/// `text` with `value` as the last member of the container at `path`. An object needs a `key`.
pub fn append(text: &str, path: &[Segment], key: Option<&str>, value: &Value) -> Option<String> {
    let Container { inside, members } = locate(text, path)?;
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let unit = text.lines().map(indentation).find(|it| !it.is_empty()).unwrap_or("  ");
    let outer = indentation(text[..inside.start].rsplit('\n').next()?);
    let mut rendered = Vec::new();
    let formatter = PrettyFormatter::with_indent(unit.as_bytes());
    value.serialize(&mut Serializer::with_formatter(&mut rendered, formatter)).ok()?;
    let label = key.map(|key| format!("{}: ", Value::from(key))).unwrap_or_default();
    let member = format!("\n{label}{}", String::from_utf8(rendered).ok()?)
        .replace('\n', &format!("{newline}{outer}{unit}"));
    Some(match members.last() {
        Some((_, last)) => replace(text, last.end..last.end, &format!(",{member}")),
        None if comments(text).iter().any(|it| inside.contains(&it.start)) => {
            replace(text, inside.start..inside.start, &member)
        }
        None => replace(text, inside, &format!("{member}{newline}{outer}")),
    })
}

/// `text` without the member at `path`. The comments around that member stay.
pub fn remove(text: &str, path: &[Segment]) -> Option<String> {
    let (last, parent) = path.split_last()?;
    let Container { inside, members } = locate(text, parent)?;
    let index = match *last {
        Segment::Index(index) => index,
        Segment::Key(key) => members.iter().rposition(|(name, _)| name.as_deref() == Some(key))?,
    };
    let span = |index: usize| members.get(index).map(|(_, span)| span);
    let cut = match (index.checked_sub(1).and_then(span), span(index)?, span(index + 1)) {
        (Some(before), member, _) => before.end..member.end,
        (None, member, Some(after)) => member.start..after.start,
        (None, _, None) => inside,
    };
    let member = span(index)?;
    let is_beside = |it: &Range<usize>| cut.contains(&it.start) && !member.contains(&it.start);
    if !comments(text).iter().any(is_beside) {
        return Some(replace(text, cut, ""));
    }
    let commas = tokens(text, |token| *token == Token::Comma);
    let start = text[..member.start].trim_end().len();
    // The line break after a comment is what ends it.
    let is_after_comment = comments(text).iter().any(|it| it.start < start && start <= it.end);
    let member = if is_after_comment { member.clone() } else { start..member.end };
    let mut cuts = Vec::from_iter(commas.into_iter().find(is_beside).into_iter().chain([member]));
    cuts.sort_by_key(|cut| cut.start);
    Some(cuts.into_iter().rev().fold(text.into(), |text, cut| replace(&text, cut, "")))
}

/// Where the comments are.
pub fn comments(text: &str) -> Vec<Range<usize>> {
    tokens(text, |token| matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)))
}

fn tokens(text: &str, is_wanted: fn(&Token) -> bool) -> Vec<Range<usize>> {
    let (mut scanner, mut found) = (Scanner::new(text, &Default::default()), Vec::new());
    while let Ok(Some(token)) = scanner.scan() {
        found.extend(is_wanted(&token).then(|| scanner.token_start()..scanner.token_end()));
    }
    found
}

fn locate(text: &str, path: &[Segment]) -> Option<Container> {
    let root = parse_to_ast(text, &Default::default(), &Default::default()).ok()?.value?;
    let node = path.iter().try_fold(&root, |node, segment| match *segment {
        Segment::Index(index) => node.as_array()?.elements.get(index),
        // Of two equal keys, the last one counts.
        Segment::Key(key) => {
            Some(&node.as_object()?.properties.iter().rfind(|it| it.name.as_str() == key)?.value)
        }
    })?;
    let members = match node {
        ast::Value::Array(array) => {
            array.elements.iter().map(|it| (None, it.start()..it.end())).collect()
        }
        ast::Value::Object(object) => {
            let properties = object.properties.iter();
            properties.map(|it| (Some(it.name.as_str().into()), it.start()..it.end())).collect()
        }
        _ => return None,
    };
    Some(Container { inside: node.start() + 1..node.end() - 1, members })
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn replace(text: &str, span: Range<usize>, with: &str) -> String {
    [&text[..span.start], with, &text[span.end..]].concat()
}
