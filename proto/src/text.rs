//! Keeping other people's text as text.

use std::borrow::Cow;

/// Whether a terminal would act on `c` instead of showing it.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with control and direction characters spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// At most `chars` characters of `text`, ending in `…` if it was cut.
pub fn shorten(text: &str, chars: usize) -> Cow<'_, str> {
    if text.chars().nth(chars).is_none() {
        return text.into();
    }
    text.chars().take(chars.saturating_sub(1)).chain(['…']).collect()
}

/// Enough of a bad value to recognise it in a message.
pub fn excerpt(text: &str) -> String {
    printable(&shorten(text, 70)).into_owned()
}

/// A text's byte-order mark, which is empty if it has none, and the rest.
pub fn split_mark(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches('\u{feff}').len())
}

/// Whether a shell takes `name` for a variable's, and for nothing else.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `word` as one POSIX shell word.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@%+,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// `1 port`, `2 ports`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The items, separated by commas.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The host that is a checkout's alone. Servers such as Django's refuse one with `_` in it.
pub fn named_host(project: &str, checkout: &str) -> String {
    let [checkout, project] = [checkout, project].map(|name| {
        let label = name.to_ascii_lowercase().replace(['_', '.'], "-");
        label.chars().take(63).collect::<String>().trim_matches('-').to_owned()
    });
    format!("{checkout}.{project}.localhost")
}

/// `82 MB`, or `1.2 GB`.
pub fn size(bytes: u64) -> String {
    match bytes.div_ceil(1 << 20) {
        megabytes @ ..1000 => format!("{megabytes} MB"),
        megabytes => format!("{}.{} GB", megabytes / 1024, megabytes % 1024 * 10 / 1024),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_are_spelled_out() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }

    #[test]
    fn a_shell_reads_a_word_back_unchanged() {
        for word in ["", "a b", "it's", "$(id)", "`id`", "a\nb", "~", "\\", "a=b"] {
            let script = format!("printf %s {}", shell_word(word));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, word.as_bytes());
        }
    }
}
