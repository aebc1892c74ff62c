//! `$NAME` and `${NAME:-default}`, as Compose, dotenv readers and shells share them.

use berth_proto::records::Variables;

use super::NESTING;

/// Values that double each other stop growing here.
const LONGEST: usize = 1 << 14;

#[derive(Debug, Default, PartialEq)]
pub struct Expanded {
    pub text: String,
    /// The first variable that had neither a value nor a default.
    pub unset: Option<String>,
}

pub fn expand(template: &str, variables: &Variables) -> Expanded {
    let mut expanded = Expanded::default();
    expanded.push(template, variables, 0);
    expanded
}

impl Expanded {
    fn push(&mut self, template: &str, variables: &Variables, depth: usize) {
        let mut rest = template;
        while let Some((literal, after)) = rest.split_once('$') {
            self.text += literal;
            if self.text.len() > LONGEST || depth > NESTING {
                return;
            }
            let (reference, tail) = match after.strip_prefix('{') {
                Some(inside) => match split_at_closing_brace(inside) {
                    Some(parts) => parts,
                    None => return self.text.extend(["$", after]),
                },
                None => split_name(after),
            };
            rest = tail;
            if reference.is_empty() {
                self.text.push('$');
                rest = tail.strip_prefix('$').unwrap_or(tail);
            } else {
                self.substitute(reference, variables, depth);
            }
        }
        self.text += rest;
    }

    fn substitute(&mut self, reference: &str, variables: &Variables, depth: usize) {
        let (name, operation) = split_name(reference);
        let (operation, value) = match operation.strip_prefix(':') {
            Some(operation) => (operation, variables.get(name).filter(|value| !value.is_empty())),
            None => (operation, variables.get(name)),
        };
        match (operation.split_at_checked(1), value) {
            (Some(("-" | "=", other)), None) | (Some(("+", other)), Some(_)) => {
                self.push(other, variables, depth + 1);
            }
            (Some(("+", _)), None) => {}
            (_, Some(value)) => self.text += value,
            (_, None) => drop(self.unset.get_or_insert_with(|| name.into())),
        }
    }
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}

/// What lies before and after the `}` that closes a `{` just before `text`.
pub fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    let end = text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn every_operator_follows_the_shell() {
        let variables = Variables::from([("SET".into(), "1".into()), ("EMPTY".into(), "".into())]);
        for (template, text, unset) in [
            ("$SET:${SET}$$SET $", "1:1$SET $", None),
            ("${EMPTY:-2}|${EMPTY-2}|${NO-2}", "2||2", None),
            ("${NO:-${ALSO_NO:-127.0.0.1:13306}}:3306", "127.0.0.1:13306:3306", None),
            ("${SET:+a}${EMPTY:+b}${EMPTY+c}${NO+d}", "ac", None),
            ("${NO:?say it}:80", ":80", Some("NO")),
            ("${SET:-$NO}${OPEN", "1${OPEN", None),
        ] {
            let expected = Expanded { text: text.into(), unset: unset.map(Into::into) };
            assert_eq!(expand(template, &variables), expected, "{template}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn doubled_dollars_are_literal_and_junk_never_grows(text in "[$A{}:+?é-]*") {
            let none = Variables::new();
            prop_assert_eq!(&expand(&text.replace('$', "$$"), &none).text, &text);
            prop_assert!(expand(&text, &none).text.len() <= text.len());
        }
    }
}
