//! `.env` files.

use berth_proto::records::Variables;

use super::variables::expand;
use super::{Fault, Lines};
use crate::pattern::regex;

#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub name: String,
    /// Without its quotes.
    pub written: String,
    /// Variables in it are not expanded.
    pub literal: bool,
    pub line: usize,
}

impl Assignment {
    pub fn value(&self, variables: &Variables) -> String {
        if self.literal { self.written.clone() } else { expand(&self.written, variables).text }
    }
}

/// Lines that assign nothing are passed over, since an `.envrc` is a whole script.
pub fn parse(text: &str) -> Result<Vec<Assignment>, Fault> {
    let start = regex!(r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*(?:=|:[ \t])");
    let lines = Lines::of(text);
    let mut assignments = Vec::new();
    let mut offset = 0;
    while let Some(head) = start.captures_at(text, offset) {
        offset = head.get(0).map_or(text.len(), |whole| whole.end());
        let (name, line) = (head[1].to_owned(), lines.at(offset));
        let rest = text[offset..].trim_start_matches([' ', '\t']);
        let (written, after) = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => quoted(&rest[1..], quote).ok_or_else(|| {
                Fault::at(line, format!("the quote that opens {name}'s value is never closed"))
            })?,
            _ => bare(&text[offset..]),
        };
        offset = text.len() - after.len();
        assignments.push(Assignment { name, written, literal: rest.starts_with('\''), line });
    }
    Ok(assignments)
}

/// Adds to `variables` what they lack: as for Compose, the environment wins over the file.
pub fn apply(assignments: &[Assignment], variables: &mut Variables) {
    let given = variables.clone();
    for assignment in assignments.iter().filter(|it| !given.contains_key(&it.name)) {
        variables.insert(assignment.name.clone(), assignment.value(variables));
    }
}

fn bare(text: &str) -> (String, &str) {
    let (line, after) = text.split_at(text.find('\n').unwrap_or(text.len()));
    let comment = regex!(r"\s#").find(line).map_or(line.len(), |comment| comment.start());
    (line[..comment].trim().into(), after)
}

fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '\\' => match (chars.next()?, quote) {
                ('n', '"') => value.push('\n'),
                ('$', '"') => value += "$$",
                ('\\', '"') => value.push('\\'),
                (c, _) if c == quote => value.push(c),
                (c, _) => value.extend(['\\', c]),
            },
            c if c == quote => return Some((value, chars.as_str())),
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn read(text: &str, given: &[(&str, &str)]) -> Vec<String> {
        let mut variables = given.iter().map(|(a, b)| (a.to_string(), b.to_string())).collect();
        apply(&parse(text).unwrap(), &mut variables);
        variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    #[test]
    fn files_are_read_as_people_write_them() {
        let text =
            "# A=0\n export A = 1 # one\nB='$A'\nC=\"$A\nD=2\" # two\nuse nix\nE: a#b\nF= # no\n";
        assert_eq!(read(text, &[]), ["A=1", "B=$A", "C=1\nD=2", "E=a#b", "F="]);
    }

    #[test]
    fn the_environment_wins_and_then_the_last_line() {
        assert_eq!(read("A=1\nB=2\nB=$A", &[("A", "9")]), ["A=9", "B=9"]);
    }

    #[test]
    fn an_open_quote_is_named_with_its_line() {
        assert_eq!(parse("A=1\nB=\"x\nC=2").unwrap_err().line, Some(2));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_berth_writes_is_read_back(value in "[a-z'\"$#= \né]*") {
            let written = crate::term::shell::dotenv(&[("A".into(), value.clone())].into());
            prop_assert_eq!(read(&(written + "B=1"), &[]), [format!("A={value}"), "B=1".into()]);
        }
    }
}
