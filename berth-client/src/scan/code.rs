//! The port in a server's own source, as far as a few patterns show it.
//!
//! Only a plain number or a plain variable counts. Anything else gives no answer, since a wrong
//! one would be worse.

use std::path::{Path, PathBuf};

use berth_programs::port_in;
use berth_proto::Port;
use regex_lite::Regex;

use crate::pattern::regex;
use crate::repo::findings::SourceLine;
use crate::repo::syntax::read_text;

/// A longer file is a bundle, whose first `listen` may be any library's.
const LONGEST: usize = 100_000;

/// A source file or a config, without the lines that are comments.
pub struct Code {
    pub file: PathBuf,
    pub text: String,
}

/// A port as it is written somewhere: a number, a variable, or a variable with a fallback.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// What it comes to without berth.
    pub number: Option<Port>,
    /// The variable that overrides the number.
    pub variable: Option<String>,
    pub place: SourceLine,
}

impl Code {
    pub fn read(file: &Path) -> Option<Self> {
        let text = file.is_file().then(|| read_text(file).ok())?.filter(|it| it.len() < LONGEST)?;
        let is_comment = |line: &str| {
            ["//", "#", "/*", "* "].iter().any(|mark| line.trim_start().starts_with(mark))
        };
        let lines: Vec<_> = text.lines().map(|it| if is_comment(it) { "" } else { it }).collect();
        Some(Self { file: file.into(), text: lines.join("\n") })
    }

    pub fn place(&self, offset: usize) -> SourceLine {
        SourceLine { file: self.file.clone(), line: self.text[..offset].matches('\n').count() + 1 }
    }

    /// Returns the port of each call that listens, where it can be told.
    pub fn listening_ports(&self) -> Vec<Value> {
        let call = self.file.extension().and_then(|it| listening_call(it.to_str()?));
        let calls = call.into_iter().flat_map(|call| call.find_iter(&self.text));
        calls.filter_map(|call| self.value_at(call.end())).collect()
    }

    /// Returns the value of the expression that starts at `offset`, following one name.
    pub fn value_at(&self, offset: usize) -> Option<Value> {
        let expression = expression(&self.text[offset..]);
        // `{ port }` is short for `{ port: port }`, and Go writes `":" + port`.
        let name = if expression.is_empty() { "port" } else { expression };
        let name = regex!(r#"^(?:":"\s*\+\s*|(?:Number|int)\()?([A-Za-z_]\w*)\)?$"#).captures(name);
        let parts = match name {
            Some(name) => self.assignments(&name[1]),
            None => vec![(offset, expression)],
        };
        let whole = parts.iter().map(|(_, text)| *text).collect::<Vec<_>>().join(" ");
        let variable = variable_in(&whole);
        let number = match variable {
            // A command line's option may come before the variable.
            Some(_) if regex!(r"(?i)\barg[sv]\b").is_match(&whole) => return None,
            Some(_) => last_number(&whole),
            None => Some(Port::new(port_in(whole.trim_matches(['"', '\'']))?)?),
        };
        Some(Value {
            number,
            variable: variable.map(Into::into),
            place: self.place(parts.first()?.0),
        })
    }

    /// Returns each expression that is assigned to `name`, with its offset.
    fn assignments(&self, name: &str) -> Vec<(usize, &str)> {
        let assignment = regex!(r"(?m)(?:^|[\s;{])(\w+)(?:\s*:\s*\w+)?\s*:?=[ \t]*([^=])");
        let found = assignment.captures_iter(&self.text).filter(|it| &it[1] == name);
        let starts = found.filter_map(|it| it.get(2)).map(|value| value.start());
        let parts = starts.map(|start| (start, expression(&self.text[start..])));
        // Python's `run(host, port=port)` assigns nothing.
        parts.filter(|(_, text)| *text != name).collect()
    }
}

/// Returns the pattern that ends where the port starts, in a call that listens.
fn listening_call(extension: &str) -> Option<&'static Regex> {
    Some(match extension {
        "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" | "jsx" | "tsx" => {
            regex!(r"(?:\.listen|\bserve)\(\s*\{[^{}]*?\bport\b\s*:?\s*|\.listen\(\s*")
        }
        "py" => regex!(
            r"\b(?:run|run_app|serve)\([^()]*?\bport\s*=\s*|(?:Server\(|\.bind\(|make_server)\([^,()]*,\s*"
        ),
        "rb" => {
            regex!(r"\bset :port,\s*|\bPort(?::|\s*=>)\s*|TCPServer\.new\((?:['\x22][^,]*,\s*)?")
        }
        "go" => regex!(r#"\bListenAndServe\(|\bListen\("tcp",\s*"#),
        _ => return None,
    })
}

/// Returns the text up to the first separator or closing bracket that is not inside a bracket.
fn expression(text: &str) -> &str {
    let mut depth = 0;
    let end = text.find(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth < 0 || depth == 0 && ",;\n#".contains(c)
    });
    text[..end.unwrap_or(text.len())].split(" //").next().unwrap_or_default().trim()
}

fn variable_read() -> &'static Regex {
    regex!(
        r#"(?:\benv\.|\$\{?|(?:\benv|environ|ENV)\[['"]|\b(?:get|[gG]etenv|fetch)\(\s*['"])((?:[A-Z\d_]+_)?PORT)\b"#
    )
}

/// Returns the first port variable that an expression reads, in any of the languages.
pub fn variable_in(expression: &str) -> Option<&str> {
    Some(variable_read().captures(expression)?.get(1)?.as_str())
}

/// Returns the last number that may be a port. A radix or a part of an address is too small.
pub fn last_number(expression: &str) -> Option<Port> {
    let numbers = regex!(r"\b\d+(\.\d+)*\b").find_iter(expression);
    numbers.filter_map(|it| Port::new(it.as_str().parse().ok().filter(|it| *it >= 80)?)).last()
}
