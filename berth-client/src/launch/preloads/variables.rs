//! Putting the preloads into NODE_OPTIONS, PYTHONPATH and RUBYOPT, and taking them out again.
//!
//! People keep settings of their own in these variables, and may change them at any time. So
//! berth never saves and restores a value: it adds and removes only its own entry.

use berth_proto::text::shell_word;
use regex_lite::Regex;

use super::files::{Installed, MARK, NODE, PYTHON_DIRECTORY, RUBY};
use crate::pattern::regex;

pub const VARIABLES: [&str; 3] = ["NODE_OPTIONS", "PYTHONPATH", "RUBYOPT"];

/// A variable, with its new value or none to remove it.
pub type Change = (&'static str, Option<String>);

struct Variable {
    name: &'static str,
    separator: char,
    /// Matches an entry of berth's, for any home and state directory, with the separator after it.
    ours: fn() -> &'static Regex,
    entry: fn(&Installed) -> String,
}

const TABLE: [Variable; 3] = [
    Variable {
        name: VARIABLES[0],
        separator: ' ',
        // Next.js writes the variable anew for its children, with `=` and its own quotes.
        ours: || {
            regex!(
                r#"--require[ =]("([^"\\]|\\.)*/berth-preload/berth\.cjs"|\S*/berth-preload/berth\.cjs)( +|$)"#
            )
        },
        entry: |it| format!("--require {}", node_word(&format!("{}/{NODE}", it.directory))),
    },
    Variable {
        name: VARIABLES[1],
        separator: ':',
        ours: || regex!(r"[^:]*/berth-preload/python(:|$)"),
        entry: |it| format!("{}/{PYTHON_DIRECTORY}", it.plain_directory),
    },
    Variable {
        name: VARIABLES[2],
        separator: ' ',
        ours: || regex!(r"-r\S*/berth-preload/berth\.rb( +|$)"),
        entry: |it| format!("-r{}/{RUBY}", it.plain_directory),
    },
];

fn node_word(path: &str) -> String {
    if !path.contains(|c: char| c.is_whitespace() || c == '"' || c == '\\') {
        return path.into();
    }
    format!("\"{}\"", path.replace('\\', r"\\").replace('"', "\\\""))
}

impl Variable {
    /// The value with berth's entry first, or without it. Python loads only the first
    /// `sitecustomize` that it finds, and berth's goes on to load the next.
    fn wanted(&self, current: Option<&str>, installed: Option<&Installed>) -> Option<String> {
        let theirs = match current {
            Some(value) if value.contains(MARK) => {
                let rest = (self.ours)().replace_all(value, "");
                // An empty entry in PYTHONPATH would stand for the current directory.
                let was_last = !value.ends_with(self.separator);
                let rest = rest.strip_suffix(self.separator).filter(|_| was_last).unwrap_or(&rest);
                Some(rest.to_owned()).filter(|rest| !rest.is_empty())
            }
            other => other.map(Into::into),
        };
        let Some(entry) = installed.map(self.entry) else { return theirs };
        Some(match theirs.filter(|theirs| !theirs.is_empty()) {
            Some(theirs) => format!("{entry}{}{theirs}", self.separator),
            None => entry,
        })
    }
}

/// What must change in an environment so that it loads exactly the preloads that are `installed`.
/// `current` gives a variable's value.
pub fn changes(
    installed: Option<&Installed>,
    current: impl Fn(&str) -> Option<String>,
) -> Vec<Change> {
    let change = |variable: &Variable| {
        let current = current(variable.name);
        let wanted = variable.wanted(current.as_deref(), installed);
        (wanted != current).then_some((variable.name, wanted))
    };
    TABLE.iter().filter_map(change).collect()
}

/// Whether a value of one of [`VARIABLES`] has an entry of berth's.
pub fn is_loaded(value: &str) -> bool {
    value.contains(MARK)
}

/// Shell code that adds the preloads to whatever the variables hold when it runs. It may run
/// any number of times.
pub fn script(installed: &Installed) -> String {
    let line = |Variable { name, separator, entry, .. }: &Variable| {
        let entry = entry(installed);
        let entry = shell_word(&entry);
        format!(
            "case \"${{{name}-}}\" in *{entry}*) ;; \
             *) export {name}={entry}\"${{{name}:+{separator}${name}}}\" ;; esac\n"
        )
    };
    TABLE.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn installed(home: &str) -> Installed {
        Installed { directory: format!("{home}/{MARK}"), plain_directory: format!("/link/{MARK}") }
    }

    #[test]
    fn berths_entry_goes_first_and_replaces_that_of_another_home() {
        let old = |name: &str| {
            let variable = TABLE.iter().find(|it| it.name == name)?;
            variable.wanted(Some("mine"), Some(&installed("/old home")))
        };
        let new = Installed { plain_directory: format!("/new/{MARK}"), ..installed("/new") };
        let values: Vec<_> = changes(Some(&new), old).into_iter().filter_map(|it| it.1).collect();
        let expected = [
            "--require /new/berth-preload/berth.cjs mine",
            "/new/berth-preload/python:mine",
            "-r/new/berth-preload/berth.rb mine",
        ];
        assert_eq!(values, expected);
    }

    #[test]
    fn what_a_person_put_around_berths_entry_stays() {
        let path = TABLE[1].wanted(Some("src:/h/berth-preload/python"), None);
        assert_eq!(path.as_deref(), Some("src"));
        let options = r#"--inspect --require "/a b/berth-preload/berth.cjs" -r "./my file.js""#;
        assert_eq!(
            TABLE[0].wanted(Some(options), None).as_deref(),
            Some(r#"--inspect -r "./my file.js""#)
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn leaving_gives_back_the_persons_own_value(
            own in prop::option::of("[a-z\"=-][a-z :\"=-]{0,12}"),
            home in "/[a-z \"\\\\]{0,6}",
        ) {
            for variable in &TABLE {
                let inside = variable.wanted(own.as_deref(), Some(&installed(&home)));
                prop_assert_eq!(&variable.wanted(inside.as_deref(), Some(&installed(&home))), &inside);
                prop_assert_eq!(&variable.wanted(inside.as_deref(), None), &own);
            }
        }
    }
}
