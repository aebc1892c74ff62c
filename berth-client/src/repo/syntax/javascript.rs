//! JavaScript and TypeScript as nested tokens: enough to read a config without running it.

use super::{Fault, Lines, NESTING};

#[derive(Debug, PartialEq)]
pub struct Token<'a> {
    pub kind: Kind<'a>,
    pub line: usize,
}

#[derive(Debug, PartialEq)]
pub enum Kind<'a> {
    /// A name, keyword or number.
    Word(&'a str),
    /// A string or template as written, without its quotes.
    Text(&'a str),
    /// An operator or separator.
    Sign(&'a str),
    Regex,
    /// What lies inside `(`, `[` or `{`.
    Group(char, Vec<Token<'a>>),
}

/// Longest first.
const SIGNS: [&str; 12] =
    ["===", "!==", "...", "=>", "==", "!=", "<=", ">=", "&&", "||", "??", "?."];

pub fn parse(text: &str) -> Result<Vec<Token<'_>>, Fault> {
    let mut lexer = Lexer { rest: text, length: text.len(), lines: Lines::of(text) };
    if text.starts_with("#!") {
        lexer.take_while(|c| c != '\n');
    }
    lexer.tokens(None, 0)
}

struct Lexer<'a> {
    rest: &'a str,
    length: usize,
    lines: Lines,
}

impl<'a> Lexer<'a> {
    fn line(&self) -> usize {
        self.lines.at(self.length - self.rest.len())
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()))
    }

    fn next_char(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.take(c.len_utf8());
        Some(c)
    }

    /// The tokens up to and over the bracket that closes `open`, or to the end of the file.
    fn tokens(&mut self, open: Option<char>, depth: usize) -> Result<Vec<Token<'a>>, Fault> {
        let opened = self.line();
        if depth > NESTING {
            return Err(Fault::too_deep(opened));
        }
        let mut tokens: Vec<Token<'a>> = Vec::new();
        loop {
            self.skip_blanks()?;
            let line = self.line();
            let kind = match (open, self.rest.chars().next()) {
                (None, None) => return Ok(tokens),
                (Some(open), None) => {
                    return Err(Fault::at(opened, format!("this `{open}` is never closed")));
                }
                (Some('('), Some(')')) | (Some('['), Some(']')) | (Some('{'), Some('}')) => {
                    self.take(1);
                    return Ok(tokens);
                }
                (_, Some(c @ (')' | ']' | '}'))) => {
                    return Err(Fault::at(line, format!("this `{c}` closes nothing")));
                }
                (_, Some(c)) => self.token(c, tokens.last(), depth)?,
            };
            tokens.push(Token { kind, line });
        }
    }

    fn token(
        &mut self,
        first: char,
        previous: Option<&Token<'a>>,
        depth: usize,
    ) -> Result<Kind<'a>, Fault> {
        let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        Ok(match first {
            '(' | '[' | '{' => {
                self.take(1);
                Kind::Group(first, self.tokens(Some(first), depth + 1)?)
            }
            '"' | '\'' | '`' => Kind::Text(self.string(first, depth)?),
            '/' if expects_value(previous) => {
                self.regex()?;
                Kind::Regex
            }
            c if in_word(c) => Kind::Word(self.take_while(in_word)),
            c => {
                let long = SIGNS.iter().find(|sign| self.rest.starts_with(**sign));
                Kind::Sign(self.take(long.map_or(c.len_utf8(), |sign| sign.len())))
            }
        })
    }

    fn skip_blanks(&mut self) -> Result<(), Fault> {
        loop {
            self.take_while(char::is_whitespace);
            if self.rest.starts_with("//") {
                self.take_while(|c| c != '\n');
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                let open = || Fault::at(self.line(), "this comment is never closed");
                self.rest = comment.split_once("*/").ok_or_else(open)?.1;
            } else {
                return Ok(());
            }
        }
    }

    fn string(&mut self, quote: char, depth: usize) -> Result<&'a str, Fault> {
        let line = self.line();
        self.take(1);
        let start = self.rest;
        loop {
            match self.next_char() {
                Some('\\') => drop(self.next_char()),
                Some('$') if quote == '`' && self.rest.starts_with('{') => {
                    self.take(1);
                    self.tokens(Some('{'), depth + 1)?;
                }
                Some(c) if c == quote => return Ok(&start[..start.len() - self.rest.len() - 1]),
                Some(c) if c != '\n' || quote == '`' => {}
                _ => return Err(Fault::at(line, "this string is never closed")),
            }
        }
    }

    fn regex(&mut self) -> Result<(), Fault> {
        let line = self.line();
        self.take(1);
        let mut in_class = false;
        loop {
            match self.next_char() {
                Some('\\') => drop(self.next_char()),
                Some(bracket @ ('[' | ']')) => in_class = bracket == '[',
                Some('/') if !in_class => return Ok(()),
                Some('\n') | None => {
                    return Err(Fault::at(line, "this regular expression is never closed"));
                }
                Some(_) => {}
            }
        }
    }
}

/// Whether a `/` after `previous` opens a regular expression instead of dividing.
fn expects_value(previous: Option<&Token<'_>>) -> bool {
    match previous.map(|token| &token.kind) {
        None | Some(Kind::Sign(_) | Kind::Group('{', _)) => true,
        Some(Kind::Word(word)) => ["return", "case", "typeof", "in", "of", "else"].contains(word),
        Some(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn brackets_in_strings_comments_and_patterns_are_not_brackets() {
        let text = "a = /[/{]\\//; /* ( */ `${`}`}` // [\n'\\'{' / 2";
        let kinds: Vec<_> = parse(text).unwrap().into_iter().map(|token| token.kind).collect();
        use Kind::*;
        let (template, string) = (Text("${`}`}"), Text("\\'{"));
        assert_eq!(
            kinds,
            [Word("a"), Sign("="), Regex, Sign(";"), template, string, Sign("/"), Word("2")]
        );
    }

    #[test]
    fn faults_name_the_line_that_opened_them() {
        assert_eq!(parse("a\nb({\n})\n{\n").unwrap_err().line, Some(4));
        assert_eq!(parse(&"`${".repeat(10_000)).unwrap_err(), Fault::too_deep(1));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_quoted_string_is_one_token(text in ".*") {
            let quoted = serde_json::to_string(&text).unwrap();
            let expected = Token { kind: Kind::Text(&quoted[1..quoted.len() - 1]), line: 1 };
            prop_assert_eq!(parse(&quoted).unwrap(), [expected]);
        }

        #[test]
        fn junk_is_read_or_refused_at_one_of_its_lines(text in "[a/*'`$\\\\(){}\\[\\]é→=? \n]*") {
            let line = parse(&text).err().and_then(|fault| fault.line).unwrap_or(1);
            prop_assert!(line <= text.split('\n').count());
        }
    }
}
