//! The port that a tool's config names, under the keys that its row lists.

use std::fs;
use std::path::{Path, PathBuf};

use berth_programs::{Config, port_in};
use berth_proto::Port;

use super::code::{Code, Value, last_number, variable_in};
use crate::pattern::regex;
use crate::repo::findings::SourceLine;
use crate::repo::syntax::javascript::{self, Kind, Token};
use crate::repo::syntax::{Node, json, read_text, toml, yaml};

/// Returns those of a config's files that are in `directory`.
pub fn files(config: &Config, directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in config.files.iter().map(|pattern| directory.join(pattern)) {
        let entries = path.parent().and_then(|it| fs::read_dir(it).ok()).into_iter().flatten();
        let mut found: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        found.retain(|file| config.is_for(&file.to_string_lossy()) && !files.contains(file));
        found.sort();
        files.extend(found);
    }
    files
}

/// Returns what `file` says under each of the config's keys. A file that does not parse says
/// nothing, because its tool will explain why.
pub fn configured(file: &Path, config: &Config) -> Vec<Value> {
    let text = || file.is_file().then(|| read_text(file).ok()).flatten();
    let in_tree = |root: Option<Node>| {
        let found = root.iter().flat_map(|root| config.keys.iter().map(move |key| (root, key)));
        found.flat_map(|(root, key)| under_key(root, key, file)).collect()
    };
    let in_code = |read: fn(&Code, &'static str) -> Option<Value>| {
        let code = Code::read(file);
        config.keys.iter().filter_map(|key| read(code.as_ref()?, key)).collect()
    };
    match file.extension().and_then(|it| it.to_str()).unwrap_or_default() {
        "json" | "jsonc" => in_tree(text().and_then(|it| json::parse(&it).ok())),
        "toml" => in_tree(text().and_then(|it| toml::parse(&it).ok())),
        "yml" | "yaml" => in_tree(text().and_then(|it| yaml::parse(&it).ok()?.into_iter().next())),
        "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" => in_code(in_javascript),
        _ => in_code(on_line),
    }
}

fn under_key(root: &Node, key: &'static str, file: &Path) -> Vec<Value> {
    let nodes = key.split('.').fold(vec![root], |nodes, wanted| {
        let entries = nodes.into_iter().flat_map(Node::entries);
        entries.filter(|(name, _)| wanted == "*" || *name == wanted).map(|it| it.1).collect()
    });
    let read = |node: &Node| {
        let (text, place) = (node.text()?, SourceLine { file: file.into(), line: node.line });
        let number = port_in(text).and_then(Port::new).or_else(|| last_number(text));
        Some(Value { number, variable: variable_in(text).map(Into::into), place })
    };
    nodes.into_iter().filter_map(read).collect()
}

/// Reads a line such as `bind = "…"` or `port 6379`.
fn on_line(code: &Code, key: &'static str) -> Option<Value> {
    let mut settings = regex!(r"(?m)^[ \t]*([\w.]+)[ \t=(]+([^\n]*)").captures_iter(&code.text);
    let setting = settings.find(|it| &it[1] == key)?.get(2)?;
    let text = setting.as_str().split(" #").next().unwrap_or_default();
    let (variable, place) = (variable_in(text).map(Into::into), code.place(setting.start()));
    (!text.contains("unix:")).then(|| Value { number: last_number(text), variable, place })
}

fn in_javascript(code: &Code, key: &'static str) -> Option<Value> {
    // Blanking the comment lines may have left half of a block comment, so the file is read anew.
    let whole = read_text(&code.file).ok()?;
    let (object, property) = key.split_once('.')?;
    let line = property_line(&javascript::parse(&whole).ok()?, object, property)?;
    let start: usize = code.text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let mut names = regex!(r#"\b(\w+)['"]?\s*:?\s*"#).captures_iter(&code.text[start..]);
    let offset = start + names.find(|it| &it[1] == property)?.get(0)?.end();
    // The config may compute the port, which then has neither a number nor a variable.
    code.value_at(offset).or(Some(Value {
        number: None,
        variable: None,
        place: code.place(offset),
    }))
}

/// Returns the line of `property` in the first `object: { … }`.
fn property_line(tokens: &[Token<'_>], object: &str, property: &str) -> Option<usize> {
    let is_named = |token: &Token<'_>, wanted: &str| matches!(token.kind, Kind::Word(name) | Kind::Text(name) if name == wanted);
    tokens.iter().enumerate().find_map(|(index, token)| {
        let Kind::Group(_, inner) = &token.kind else { return None };
        if index < 2 || !is_named(&tokens[index - 2], object) {
            return property_line(inner, object, property);
        }
        let entries = inner.split(|token| token.kind == Kind::Sign(","));
        entries.filter_map(<[_]>::first).find(|it| is_named(it, property)).map(|it| it.line)
    })
}
