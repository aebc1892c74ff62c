//! Cutting a shell script into commands, and a command into words.

use crate::pattern::regex;

/// One command of a script, with no operator in it.
#[derive(Debug, PartialEq)]
pub struct SimpleCommand<'a> {
    pub text: &'a str,
    /// How many lines of the script come before it.
    pub lines_before: usize,
    /// Nothing follows it, so words that are added to the script become its arguments.
    pub is_open: bool,
}

impl SimpleCommand<'_> {
    /// Returns its words, without any redirection. An unclosed quote leaves none.
    pub fn words(&self) -> Vec<String> {
        // A command's output counts as one word, whose value is not known.
        let text = regex!(r"\$\([^()]*\)").replace_all(self.text, "$$(…)");
        let mut split = shlex::split(&text).unwrap_or_default().into_iter();
        let mut words = Vec::new();
        while let Some(text) = split.next() {
            match regex!(r"^[\d&]?(?:>>?|<)(\S*)$").captures(&text) {
                Some(redirection) if redirection[1].is_empty() => drop(split.next()),
                Some(_) => {}
                None => words.push(text),
            }
        }
        words
    }
}

/// Cuts a script at each unquoted `;`, `&`, `|`, parenthesis and line end, and drops its comments.
pub fn commands(script: &str) -> Vec<SimpleCommand<'_>> {
    let bytes = script.as_bytes();
    let (mut commands, mut start, mut index, mut lines) = (Vec::new(), 0, 0, 0);
    let mut quote = None;
    while index <= bytes.len() {
        let before = index.checked_sub(1).filter(|it| *it >= start).map(|it| bytes[it]);
        let after = bytes.get(index + 1).copied();
        // The width of the operator or comment that ends a command here, if one does.
        let width = match (bytes.get(index), quote) {
            (None, _) => Some(1),
            (Some(b'\\'), None | Some(b'"')) => {
                index += usize::from(after.is_some());
                None
            }
            (Some(&c @ (b'"' | b'\'' | b'`')), None) => quote.replace(c).and(None),
            (Some(&c), Some(open)) if c == open => quote.take().and(None),
            (_, Some(_)) => None,
            (Some(b'('), _) if before == Some(b'$') => quote.replace(b')').and(None),
            // The `&` of a redirection ends no command.
            (Some(b'&'), _) if before == Some(b'>') || after == Some(b'>') => None,
            (Some(&c @ (b'&' | b'|')), _) if after == Some(c) => Some(2),
            (Some(b';' | b'&' | b'|' | b'(' | b')' | b'\n'), _) => Some(1),
            (Some(b'#'), _) if before.is_none_or(|it| it.is_ascii_whitespace()) => {
                Some(script[index..].find('\n').unwrap_or(script.len() - index) + 1)
            }
            _ => None,
        };
        let Some(width) = width else {
            index += 1;
            continue;
        };
        let text = &script[start..index];
        if !text.trim().is_empty() {
            let is_open = index == bytes.len();
            commands.push(SimpleCommand { text, lines_before: lines, is_open });
        }
        index += width;
        lines += bytes[start..index.min(bytes.len())].iter().filter(|it| **it == b'\n').count();
        start = index;
    }
    commands
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_command_knows_its_line_and_what_follows_it() {
        let found = commands("# it's\na \\\n b $(x; y) 2>&1 & c && d # e\nf > log");
        let facts = found.iter().map(|it| {
            let words = it.words().into_iter();
            (words.collect::<String>(), it.lines_before, it.is_open)
        });
        let expected = [
            ("ab$(…)".to_owned(), 1, false),
            ("c".into(), 2, false),
            ("d".into(), 2, false),
            ("f".into(), 3, true),
        ];
        assert_eq!(facts.collect::<Vec<_>>(), expected);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_unquoted_operators_cut_a_script(word in "[a;&|()#`'\"\\\\ \né]*") {
            commands(&word);
            let quoted = shlex::try_quote(&word).unwrap();
            let script = format!("a {quoted};b");
            let texts: Vec<_> = commands(&script).iter().map(|it| it.text).collect();
            prop_assert_eq!(texts, [&format!("a {quoted}"), "b"]);
        }
    }
}
