//! The ports in a program's source, as far as patterns show them.

use std::path::Path;

use berth_programs::Runtime;

use super::addresses::{self, LONGEST_LINE};
use crate::pattern::regex;
use crate::repo::findings::{Findings, Literal, Notes, may_name_local_port, number};
use crate::repo::walk::{is_aside, is_example, is_under, name_of};
use crate::scan::code::{Code, Value, last_number};

/// A smaller number in a call that listens is the length of a queue.
const LOWEST_PORT: u16 = 80;

/// A source file that is worth reading.
pub struct SourceFile<'a> {
    file: &'a Path,
    /// It is none for a page or a browser test, which only connects.
    runtime: Option<Runtime>,
}

impl<'a> SourceFile<'a> {
    /// Returns none for an example, a generated file, and any test that drives no browser.
    pub fn at(file: &'a Path, root: &Path) -> Option<Self> {
        let runtime = match file.extension()?.to_str()? {
            "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" | "jsx" | "tsx" => Some(Runtime::Node),
            "py" => Some(Runtime::Python),
            "rb" => Some(Runtime::Ruby),
            "go" => Some(Runtime::Native),
            "vue" | "svelte" | "astro" | "html" | "dart" => None,
            _ => return None,
        };
        let name = name_of(file);
        if is_example(file, root) || name.contains(".min.") || name.ends_with(".d.ts") {
            return None;
        }
        if name == "conftest.py" || is_under(file, root, &["e2e", "cypress", "playwright"]) {
            return Some(Self { file, runtime: None });
        }
        let is_test = name.starts_with("test_")
            || [".test.", ".spec.", "-spec.", "_test.", "_spec.", ".stories."]
                .iter()
                .any(|it| name.contains(it))
            || is_aside(file, root)
            || is_under(file, root, &["spec", "__mocks__", "mocks"]);
        (!is_test).then_some(Self { file, runtime })
    }

    pub fn read(&self, findings: &mut Findings) {
        let Some(code) = Code::read(self.file) else { return };
        let mut notes = Notes { file: self.file, findings };
        if may_name_local_port(&code.text) {
            // Looking for addresses finds no fault in any text.
            let _ = addresses::read(&code.text, &mut notes);
        }
        let Some(mut runtime) = self.runtime else { return };
        if code.text.contains("Bun.serve") {
            runtime = Runtime::Bun;
        } else if code.text.contains("Deno.serve") {
            runtime = Runtime::Deno;
        }
        notes.reads_variables_in(&code.text);
        // The patterns are slow, and most files have none of the words that they need.
        let hints: &[&str] = match runtime {
            Runtime::Python => &["port=", "port =", "erver(", "bind(("],
            Runtime::Ruby => &[":port", "Port", "Server.new"],
            Runtime::Native => &["Listen"],
            Runtime::Node | Runtime::Bun | Runtime::Deno => &[".listen(", "serve("],
        };
        if hints.iter().any(|hint| code.text.contains(hint)) {
            note_calls(&code, runtime, &mut notes);
        }
        if runtime == Runtime::Native || code.text.contains("PORT") {
            note_lines(&code, runtime, &mut notes);
        }
    }
}

fn note_calls(code: &Code, runtime: Runtime, notes: &mut Notes<'_>) {
    for Value { number, variable, place } in code.listening_ports() {
        if let Some(port) = number.filter(|port| port.get() >= LOWEST_PORT) {
            notes.findings.literals.push(Literal { port, place, runtime, variable });
        }
    }
}

/// Notes each read of `PORT`, which may be far from the call that listens, and Go's `":8080"`.
fn note_lines(code: &Code, runtime: Runtime, notes: &mut Notes<'_>) {
    let read = regex!(
        r#"(?:\benv\.PORT\b|(?:\benv|environ|ENV)\[['"]PORT['"]\]|\b(?:get|[gG]etenv|fetch)\(\s*['"]PORT['"])(.*)"#
    );
    let lines: Vec<&str> = code.text.lines().collect();
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| line.len() < LONGEST_LINE) {
        let place = || notes.place(index + 1);
        if runtime == Runtime::Native && line.contains("\":") {
            let port = regex!(r#"":(\d+)""#).captures(line).and_then(|it| number(&it[1]));
            let port = port.filter(|_| !regex!(r"Dial|strings\.|\+\s*\x22:").is_match(line));
            let literal =
                port.map(|port| Literal { port, place: place(), runtime, variable: None });
            notes.findings.literals.extend(literal);
            continue;
        }
        let Some(parts) = line.contains("PORT").then(|| read.captures(line)).flatten() else {
            continue;
        };
        let rest = parts[1].split(" //").next().unwrap_or_default();
        // A formatter may have moved the default to the next line.
        let next = lines.get(index + 1).copied().unwrap_or_default().trim_start();
        let goes_on = regex!(r"(\|\||\?\?|,)\s*$").is_match(rest)
            && next.starts_with(|c: char| c.is_ascii_digit())
            || regex!(r"^(\|\||\?\?|\? )").is_match(next);
        let rest = if goes_on { format!("{rest} {next}") } else { rest.into() };
        let default = regex!(
            r#"^(?:[\s)!]|as \w+|, *10\)|\.to_i|\.presence)*(?:\|\||\?\?|or\b|\{|\?[^:]*:)\s*([^,;]*)|^,\s*(?:default\s*=\s*)?(['"]?\d{2}[^,;)]*)"#
        );
        let fallback =
            default.captures(&rest).and_then(|it| it.get(1).or(it.get(2))).map(|it| it.as_str());
        match fallback.map(last_number) {
            Some(Some(port)) => {
                let literal =
                    Literal { port, place: place(), runtime, variable: Some("PORT".into()) };
                notes.findings.literals.push(literal);
            }
            // `parseInt(process.env.PORT, 10)` has a second argument, and no default.
            Some(None) if fallback != Some("10") => {}
            // Go gives its default in an `if` of its own, and an assignment reads nothing.
            _ if regex!(r"^\s*=[^=]").is_match(&rest) || line.contains("if ") => {}
            _ if next.starts_with("if ") && runtime == Runtime::Native => {}
            _ => {
                let place = place();
                notes.findings.port_reads.push(place);
            }
        }
    }
}
