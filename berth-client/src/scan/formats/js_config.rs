//! The ports in a JavaScript or TypeScript config: its dev server's, and those that it dials.
//!
//! A config is a program, so this follows only what can be seen without running it: literals,
//! constants, fallbacks and both arms of a condition.

use std::collections::{BTreeSet, HashMap};

use berth_proto::Port;

use crate::pattern::regex;
use crate::repo::findings::{Notes, number};
use crate::repo::syntax::Fault;
use crate::repo::syntax::javascript::Kind::{Group, Sign, Text, Word};
use crate::repo::syntax::javascript::{self, Kind, Token};
use crate::repo::walk::name_of;

/// The objects and properties in which a bare number tells a client its server's port.
const CLIENT_PORTS: [(&str, &str); 4] =
    [("webServer", "port"), ("hmr", "clientPort"), ("webSocketURL", "port"), ("target", "port")];

/// Calls that leave a port's value as it is.
const CONVERSIONS: [&str; 4] = ["Number", "parseInt", "parseFloat", "String"];

/// A lookup follows this many names at most, so that it ends even if they form a circle.
const MOST_NAMES: usize = 32;

/// One setting is followed through this many variants at most.
const MOST_VALUES: usize = 16;

type Expression<'a> = &'a [Token<'a>];

pub fn read(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    let tokens = javascript::parse(text)?;
    let mut constants = Constants::default();
    constants.collect(&tokens);
    note_listeners(&tokens, &constants, notes);
    note_settings(&tokens, &constants, notes);
    notes.reads_variables_in(text);
    Ok(())
}

/// Notes the ports under the keys that the table of tools lists for such a file.
fn note_listeners<'a>(tokens: Expression<'a>, constants: &Constants<'a>, notes: &mut Notes<'_>) {
    let name = name_of(notes.file).into_owned();
    let tool = name.split('.').next().unwrap_or_default();
    // `vite.admin.config.ts` has the keys of `vite.config.ts`.
    let (usual_name, rows) = (format!("{tool}.config.js"), berth_programs::all());
    if !rows.flat_map(|row| row.configs()).any(|config| config.is_for(&usual_name)) {
        return;
    }
    // These tools wrap one another, so each config may hold the keys of any of them.
    let configs = berth_programs::all().flat_map(|row| row.configs());
    let keys = configs.filter(|it| it.files.0.contains(".config.")).flat_map(|it| it.keys.iter());
    let objects: BTreeSet<&str> = keys.filter_map(|key| key.strip_suffix(".port")).collect();

    let find = |within: &[_], key: &str| -> Vec<_> {
        let values = within.iter().flat_map(|it| constants.lookup().properties(&[*it], key));
        values.take(MOST_VALUES).collect()
    };
    let configs = [vec![tokens], find(&[tokens], "vite")].concat();
    let servers = objects.iter().flat_map(|key| find(&configs, key)).collect::<Vec<_>>();
    let servers = [find(&servers, "hmr"), servers].concat();
    let assigned = constants.assigned_ports.iter().copied().take(MOST_VALUES);
    for value in find(&servers, "port").into_iter().chain(assigned) {
        let ports = constants.lookup().ports(value);
        ports.into_iter().for_each(|(port, line)| notes.listens(port, line, tool));
    }
}

/// Any string may be a proxy's target. `env.NAME || "…"` also says what overrides it.
fn note_settings<'a>(tokens: Expression<'a>, constants: &Constants<'a>, notes: &mut Notes<'_>) {
    for (index, token) in tokens.iter().enumerate() {
        match (&token.kind, &kinds(&tokens[index.saturating_sub(4)..index])[..]) {
            (Text(text), [Word("env"), Sign("." | "?."), Word(name), Sign("||" | "??")]) => {
                notes.setting(Some(name), text, token.line);
            }
            (Text(text), _) if text.contains(':') => {
                notes.setting(None, text, token.line);
                let template = regex!(r"(?:localhost|127\.0\.0\.1):\$\{\s*([^{}]*)\}");
                let inner = text.contains("${").then(|| template.captures(text)).flatten();
                if let Some(inner) =
                    inner.and_then(|it| javascript::parse(it.get(1)?.as_str()).ok())
                {
                    note_dialled(&inner, token.line, constants, notes);
                }
            }
            (Group(_, inner), before) => {
                let object = match before {
                    [.., Word(name) | Text(name), Sign(":")] => name,
                    _ => "",
                };
                for (_, key) in CLIENT_PORTS.iter().filter(|(name, _)| *name == object) {
                    for value in constants.lookup().properties(&[&tokens[index..=index]], key) {
                        let line = value.first().map_or(token.line, |first| first.line);
                        note_dialled(value, line, constants, notes);
                    }
                }
                note_settings(inner, constants, notes);
            }
            _ => {}
        }
    }
}

/// Notes each port that `value` can come to as a setting for a client.
fn note_dialled<'a>(
    value: Expression<'a>,
    line: usize,
    constants: &Constants<'a>,
    notes: &mut Notes<'_>,
) {
    let definition = match kinds(value)[..] {
        [Word(name)] => constants.lookup().follow(name),
        _ => value,
    };
    for (port, _) in constants.lookup().ports(value) {
        notes.setting(variable_in(definition), &format!("localhost:{port}"), line);
    }
}

/// The first environment variable that `expression` reads.
fn variable_in<'a>(expression: Expression<'a>) -> Option<&'a str> {
    (0..expression.len()).find_map(|index| {
        match kinds(&expression[index..expression.len().min(index + 3)])[..] {
            [Word("env"), Sign("." | "?."), Word(name)] => Some(*name),
            [Group(_, inner), ..] => variable_in(inner),
            _ => None,
        }
    })
}

fn kinds<'a>(tokens: Expression<'a>) -> Vec<&'a Kind<'a>> {
    tokens.iter().map(|token| &token.kind).collect()
}

fn split<'a>(tokens: Expression<'a>, signs: &[&str]) -> Vec<Expression<'a>> {
    tokens.split(|token| matches!(token.kind, Sign(sign) if signs.contains(&sign))).collect()
}

/// What each name in the file is first given, whatever its scope.
#[derive(Default)]
struct Constants<'a> {
    values: HashMap<&'a str, Expression<'a>>,
    /// What `….server.port =` is given.
    assigned_ports: Vec<Expression<'a>>,
}

impl<'a> Constants<'a> {
    fn collect(&mut self, tokens: Expression<'a>) {
        let mut declared = None;
        for (index, token) in tokens.iter().enumerate() {
            let before = kinds(&tokens[index.saturating_sub(3)..index]);
            match (&before[..], &token.kind) {
                (_, Group(_, inner)) => self.collect(inner),
                ([.., Word("const" | "let" | "var"), Word(name)], Sign(":")) => {
                    declared = Some(name)
                }
                (_, Sign(";") | Word("const" | "let" | "var")) => declared = None,
                (_, Sign("=")) => {
                    let value = first_expression(&tokens[index + 1..]);
                    match (declared.take(), &before[..]) {
                        (_, [Word("server" | "devServer"), Sign("."), Word("port")]) => {
                            self.assigned_ports.push(value);
                        }
                        (_, [.., Sign("."), _]) => {}
                        (Some(name), _) | (None, [.., Word(name)]) => {
                            self.values.entry(name).or_insert(value);
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
    }

    fn lookup(&self) -> Lookup<'a, '_> {
        Lookup { values: &self.values, names_left: MOST_NAMES }
    }
}

/// The tokens up to a separator, or a new line that starts a new statement.
fn first_expression(tokens: Expression<'_>) -> Expression<'_> {
    let end = tokens.windows(2).position(|pair| match (&pair[0].kind, &pair[1].kind) {
        (_, Sign(";" | "," | "=")) => true,
        (Sign(_), _) | (_, Sign(_)) => false,
        _ => pair[1].line > pair[0].line && !matches!(pair[1].kind, Word("as" | "satisfies")),
    });
    end.map_or(tokens, |end| &tokens[..=end])
}

/// One search through the file's constants.
struct Lookup<'a, 'b> {
    values: &'b HashMap<&'a str, Expression<'a>>,
    names_left: usize,
}

impl<'a> Lookup<'a, '_> {
    fn follow(&mut self, name: &'a str) -> Expression<'a> {
        let Some(value) = self.values.get(name).filter(|_| self.names_left > 0) else { return &[] };
        self.names_left -= 1;
        value
    }

    /// The values of `key` in the outermost objects of `expressions`.
    fn properties(&mut self, expressions: &[Expression<'a>], key: &str) -> Vec<Expression<'a>> {
        let mut values = Vec::new();
        for token in expressions.iter().copied().flatten() {
            let within = match &token.kind {
                Word(name) => vec![self.follow(name)],
                Group('{', inner) => {
                    let entries = split(inner, &[","]).into_iter();
                    entries.filter(|entry| !take_property(entry, key, &mut values)).collect()
                }
                Group(_, inner) => vec![&inner[..]],
                _ => continue,
            };
            values.extend(self.properties(&within, key));
        }
        values
    }

    /// Each port that `expression` can come to, with its line.
    fn ports(&mut self, expression: Expression<'a>) -> Vec<(Port, usize)> {
        let body = split(expression, &["=>"]).pop().unwrap_or_default();
        let arms = split(body, &[":"]).into_iter().filter_map(|arm| split(arm, &["?"]).pop());
        let choices = arms.flat_map(|arm| split(arm, &["||", "??"]));
        let terms = choices.filter_map(|choice| split(choice, &["&&"]).pop());
        terms.flat_map(|term| self.term(term)).collect()
    }

    fn term(&mut self, term: Expression<'a>) -> Vec<(Port, usize)> {
        let term = term.split(|token| token.kind == Word("as")).next().unwrap_or(term);
        let mut kinds = kinds(term);
        kinds.retain(|kind| !matches!(kind, Sign("!") | Word("await")));
        let kinds = kinds.strip_prefix(&[&Sign("+")]).unwrap_or(&kinds);
        let values = match kinds {
            [Word(text) | Text(text)] if let Some(port) = number(&text.replace('_', "")) => {
                return term.last().map(|token| (port, token.line)).into_iter().collect();
            }
            [Group('(', inner)] => vec![&inner[..]],
            [.., Word(call), Group('(', arguments)] if CONVERSIONS.contains(call) => {
                vec![first_expression(arguments)]
            }
            [Word(name)] | [Word(name), Group('(', _)] => vec![self.follow(name)],
            [Word(object), Sign("." | "?."), Word(key)] => {
                let object = self.follow(object);
                self.properties(&[object], key)
            }
            _ => Vec::new(),
        };
        values.into_iter().flat_map(|value| self.ports(value)).collect()
    }
}

/// Whether `entry` is a property, whose value is then kept if its name is `key`.
fn take_property<'a>(entry: Expression<'a>, key: &str, values: &mut Vec<Expression<'a>>) -> bool {
    let (name, value) = match kinds(&entry[..entry.len().min(2)])[..] {
        [Word(name) | Text(name), Sign(":")] => (*name, &entry[2..]),
        [Group('[', _), Sign(":")] => return true,
        [Word(name)] => (*name, entry),
        _ => return false,
    };
    values.extend((name == key).then_some(value));
    true
}
