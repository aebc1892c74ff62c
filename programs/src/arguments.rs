//! Telling a command's options from its operands.

/// A list of words, written with spaces between them to keep the table's rows short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Names(pub &'static str);

impl Names {
    pub const NONE: Self = Self("");

    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split_ascii_whitespace()
    }

    pub fn contains(self, word: &str) -> bool {
        self.iter().any(|name| name == word)
    }

    pub fn first(self) -> Option<&'static str> {
        self.iter().next()
    }
}

/// An option and its value, which is empty for a switch.
pub type Setting<'a> = (&'a str, &'a str);

/// Returns the options that `words` start with, and the words that follow them.
///
/// An option for which `is_valued` holds takes the next word, unless it has an `=`. A `--` ends
/// the options and stays in the rest.
pub fn leading_options<W: AsRef<str>>(
    mut words: &[W],
    is_valued: impl Fn(&str) -> bool,
) -> (Vec<Setting<'_>>, &[W]) {
    let mut options = Vec::new();
    while let Some((first, rest)) = words.split_first()
        && first.as_ref().starts_with('-')
        && !is_separator(first)
    {
        let first = first.as_ref();
        let (option, rest) = match (first.split_once('='), rest) {
            (Some(option), _) => (option, rest),
            (None, [value, rest @ ..]) if is_valued(first) => ((first, value.as_ref()), rest),
            (None, _) => ((first, ""), rest),
        };
        options.push(option);
        words = rest;
    }
    (options, words)
}

/// Returns the options and the operands before any `--`, in whatever order they come. Each
/// operand is given as its index in `words`.
pub fn partition<W: AsRef<str>>(
    words: &[W],
    is_valued: impl Fn(&str) -> bool,
) -> (Vec<Setting<'_>>, Vec<usize>) {
    let (mut options, mut operands, mut next) = (Vec::new(), Vec::new(), 0);
    loop {
        let (more, rest) = leading_options(&words[next..], &is_valued);
        options.extend(more);
        if rest.first().is_none_or(is_separator) {
            return (options, operands);
        }
        next = words.len() - rest.len() + 1;
        operands.push(next - 1);
    }
}

/// Returns the values of the options that `names` lists.
pub fn values<'a>(options: &[Setting<'a>], names: Names) -> Vec<&'a str> {
    options.iter().filter(|(name, _)| names.contains(name)).map(|(_, value)| *value).collect()
}

/// Whether any of the options that `names` lists is there.
pub fn has(options: &[Setting<'_>], names: Names) -> bool {
    options.iter().any(|(name, _)| names.contains(name))
}

pub fn is_separator(word: &impl AsRef<str>) -> bool {
    word.as_ref() == "--"
}

/// Returns what follows the first `--`, if there is one.
pub fn after_separator<W: AsRef<str>>(words: &[W]) -> Option<&[W]> {
    words.iter().position(is_separator).map(|index| &words[index + 1..])
}

/// Returns `words` without a `--` at their start.
pub fn skip_separator<W: AsRef<str>>(words: &[W]) -> &[W] {
    match words {
        [first, rest @ ..] if is_separator(first) => rest,
        _ => words,
    }
}
