//! A command's words, each of which remembers where it was written.

use std::ffi::OsString;

use crate::pattern::regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// This argument of the command that berth was given.
    Argument(usize),
    /// Inside such an argument, as in `sh -c '…'`.
    Quoted,
    /// A package's script.
    Script,
}

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub origin: Origin,
}

impl Word {
    pub fn arguments(command: &[OsString]) -> Vec<Self> {
        let words = command.iter().map(|word| word.to_string_lossy().into()).enumerate();
        words.map(|(index, text)| Self { text, origin: Origin::Argument(index) }).collect()
    }

    pub fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }

    pub fn is_separator(&self) -> bool {
        self.text == "--"
    }

    pub fn is_assignment(&self) -> bool {
        regex!(r"^[A-Za-z_]\w*=").is_match(&self.text)
    }

    /// `vite` for `./node_modules/vite/bin/vite.js` and for `vite@8`.
    pub fn program(&self) -> &str {
        let file = self.text.rsplit('/').next().unwrap_or_default();
        let name = file.split('@').next().unwrap_or_default();
        [".js", ".mjs", ".cjs"].iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name)
    }
}

/// Whether `name` is in a list that spaces separate, as the tables write theirs.
pub fn is_among(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|entry| entry == name)
}

/// An option and its value, which is empty for a switch.
pub type Setting<'a> = (&'a str, &'a str);

/// The options that `words` start with, and what follows them. Those in `valued` take the next
/// word unless they have an `=`. A `--` ends the options and stays in the rest.
pub fn leading_options<'a>(mut words: &'a [Word], valued: &str) -> (Vec<Setting<'a>>, &'a [Word]) {
    let mut options = Vec::new();
    while let Some((first, rest)) = words.split_first()
        && first.is_option()
        && !first.is_separator()
    {
        let (option, rest) = match (first.text.split_once('='), rest) {
            (Some(option), _) => (option, rest),
            (None, [value, rest @ ..]) if is_among(&first.text, valued) => {
                ((&*first.text, &*value.text), rest)
            }
            (None, _) => ((&*first.text, ""), rest),
        };
        options.push(option);
        words = rest;
    }
    (options, words)
}

/// The options and the other words before any `--`, in whatever order they come.
pub fn partition<'a>(mut words: &'a [Word], valued: &str) -> (Vec<Setting<'a>>, Vec<&'a Word>) {
    let (mut options, mut operands) = (Vec::new(), Vec::new());
    loop {
        let (more, rest) = leading_options(words, valued);
        options.extend(more);
        match rest.split_first() {
            Some((operand, rest)) if !operand.is_separator() => {
                operands.push(operand);
                words = rest;
            }
            _ => return (options, operands),
        }
    }
}

/// The values of the options that `names` lists.
pub fn values<'a>(options: &[Setting<'a>], names: &str) -> Vec<&'a str> {
    options.iter().filter(|(name, _)| is_among(name, names)).map(|(_, value)| *value).collect()
}

/// What follows the first `--`, if there is one.
pub fn after_separator(words: &[Word]) -> Option<&[Word]> {
    words.iter().position(Word::is_separator).map(|index| &words[index + 1..])
}

/// `words` without a `--` at their start.
pub fn skip_separator(words: &[Word]) -> &[Word] {
    match words {
        [first, rest @ ..] if first.is_separator() => rest,
        _ => words,
    }
}
