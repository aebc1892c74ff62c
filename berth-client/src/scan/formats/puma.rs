//! Puma's config. It is Ruby, so only its few directives and plain variables are read.

use std::collections::HashMap;

use berth_proto::Port;

use crate::pattern::regex;
use crate::repo::findings::{Notes, number};
use crate::repo::syntax::Fault;

pub fn read(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    let directive = regex!(r"(?:^|\bthen |; )(port|bind|ssl_bind|activate_control_app)[ (](.*)");
    let mut variables = HashMap::new();
    for (line, statement) in statements(text) {
        if let Some(parts) = regex!(r"^(\w+)\s*(?:\|\|)?=([^=~].*)").captures(&statement) {
            variables.insert(parts[1].to_owned(), port_in(&parts[2], &variables));
        } else if let Some(parts) = directive.captures(&statement)
            && !parts[2].contains("unix:")
            && let Some(port) = port_in(&parts[2], &variables)
        {
            notes.listens(port, line, "puma");
        }
    }
    Ok(())
}

/// Lines without their comments, joined to the next where they plainly go on.
fn statements(text: &str) -> Vec<(usize, String)> {
    let code = regex!(r#"^(?:"(?:#\{[^}]*\}|[^"])*"|'[^']*'|[^#])*"#);
    let mut statements: Vec<(usize, String)> = Vec::new();
    let mut in_block_comment = false;
    for (number, line) in (1..).zip(text.lines()) {
        in_block_comment =
            line.starts_with("=begin") || in_block_comment && !line.starts_with("=end");
        let Some(code) = code.find(line).filter(|_| !in_block_comment) else { continue };
        match statements.last_mut() {
            Some((_, open)) if open.ends_with([',', '(', '{', '\\']) || open.ends_with("||") => {
                *open += code.as_str().trim_end();
            }
            _ => statements.push((number, code.as_str().trim().into())),
        }
    }
    statements
}

/// The first number or known variable in an expression, addresses and options aside.
fn port_in(expression: &str, variables: &HashMap<String, Option<Port>>) -> Option<Port> {
    let expression = regex!(r" (if|unless) |\?\w+=|, *\{| [-+*] ").split(expression).next()?;
    let terms = regex!(r"\[[\da-f:]*:[\da-f:]*\]|\d+(\.\d+){3}|\w+").find_iter(expression);
    terms.map(|term| term.as_str()).find_map(|term| {
        number(&term.replace('_', "")).or_else(|| variables.get(term).copied().flatten())
    })
}
