//! Variables as text that shells and dotenv readers take literally.

use berth_proto::records::Variables;
use berth_proto::text::{is_variable_name, shell_word};

/// The variable that lists what berth exported, so that another checkout's variables can be told
/// from the user's.
pub const EXPORTS: &str = "BERTH_EXPORTS";

/// Adds [`EXPORTS`] to `variables`, with their names as its value.
pub fn with_manifest(mut variables: Variables) -> Variables {
    if !variables.is_empty() {
        let names = variables.keys().map(String::as_str).collect::<Vec<_>>().join(" ");
        variables.insert(EXPORTS.into(), names);
    }
    variables
}

/// The variables in this process's environment that berth exported earlier, perhaps for
/// another checkout.
pub fn inherited_exports() -> Vec<String> {
    listed_names(&std::env::var(EXPORTS).unwrap_or_default()).map(Into::into).collect()
}

/// The names in a list such as [`EXPORTS`], without any word that a shell could take for code.
pub fn listed_names(list: &str) -> impl Iterator<Item = &str> {
    list.split_whitespace().filter(|name| is_variable_name(name))
}

/// `export NAME=value` lines, which bash, zsh and fish all read.
pub fn exports(variables: &Variables) -> String {
    variables.iter().map(|(name, value)| format!("export {name}={}\n", shell_word(value))).collect()
}

pub fn unsets<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("unset {name}\n")).collect()
}

pub fn dotenv(variables: &Variables) -> String {
    variables.iter().map(|(name, value)| format!("{name}={}\n", dotenv_value(value))).collect()
}

/// Quotes a value for a `.env` file. Dotenv readers agree that single quotes are literal, but have
/// no way to put one inside them, so a value with a single quote or a line break gets double
/// quotes.
fn dotenv_value(value: &str) -> String {
    if !value.contains(['\'', '\n', '\r']) {
        return shell_word(value).into();
    }
    let escaped = value.chars().map(|c| match c {
        '\n' => r"\n".into(),
        '\r' => r"\r".into(),
        '"' | '\\' | '$' | '`' => format!("\\{c}"),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dotenv_values_stay_on_one_line_and_expand_nothing() {
        assert_eq!(dotenv_value("http://localhost:1/a"), "http://localhost:1/a");
        assert_eq!(dotenv_value("$(id) #x"), "'$(id) #x'");
        assert_eq!(dotenv_value("it's\n$HOME"), r#""it's\n\$HOME""#);
    }
}
