//! Putting the movers into the variables that load them, and taking them out again.
//!
//! People keep settings of their own in these variables, and may change them at any time. So
//! berth never saves and restores a value: it adds and removes only its own entry.

use berth_mover::files::{LIBRARY, NODE, PYTHON_DIRECTORY, RUBY};
use berth_proto::text::shell_word;
use regex_lite::Regex;

use super::files::{Installed, MARK};
use crate::mover::Mover;
use crate::pattern::regex;

/// A variable, with its new value or none to remove it.
pub type Change = (&'static str, Option<String>);

struct Variable {
    name: &'static str,
    mover: Mover,
    /// There is none if the variable holds only one entry. The user's own then stays.
    separator: Option<char>,
    /// Matches an entry of berth's, for any home and state directory, with the separator after it.
    ours: fn() -> &'static Regex,
    entry: fn(&str) -> String,
}

const TABLE: [Variable; 5] = [
    Variable {
        name: "LD_PRELOAD",
        mover: Mover::Library,
        separator: Some(':'),
        ours: || regex!(r"[^: ]*/berth-preload/libberth\.so([: ]+|$)"),
        entry: |directory| format!("{directory}/{LIBRARY}"),
    },
    Variable {
        name: "NODE_OPTIONS",
        mover: Mover::Preloads,
        separator: Some(' '),
        // Next.js writes the variable anew for its children, with `=` and its own quotes.
        ours: || {
            regex!(
                r#"--require[ =]("([^"\\]|\\.)*/berth-preload/berth\.cjs"|\S*/berth-preload/berth\.cjs)( +|$)"#
            )
        },
        entry: |directory| format!("--require {directory}/{NODE}"),
    },
    Variable {
        name: "PYTHONPATH",
        mover: Mover::Preloads,
        separator: Some(':'),
        ours: || regex!(r"[^:]*/berth-preload/python(:|$)"),
        entry: |directory| format!("{directory}/{PYTHON_DIRECTORY}"),
    },
    Variable {
        name: "RUBYOPT",
        mover: Mover::Preloads,
        separator: Some(' '),
        ours: || regex!(r"-r\S*/berth-preload/berth\.rb( +|$)"),
        entry: |directory| format!("-r{directory}/{RUBY}"),
    },
    // Bun ignores NODE_OPTIONS, and with BUN_OPTIONS `bunx` starts itself without end.
    Variable {
        name: "BUN_INSPECT_PRELOAD",
        mover: Mover::Preloads,
        separator: None,
        ours: || regex!(r".*/berth-preload/berth\.cjs$"),
        entry: |directory| format!("{directory}/{NODE}"),
    },
];

impl Variable {
    fn entry_for(&self, installed: &Installed) -> Option<String> {
        (installed.mover == self.mover).then(|| (self.entry)(&installed.directory))
    }

    /// Puts berth's entry beside the user's. A preload comes first: Python loads only the first
    /// `sitecustomize` that it finds, and berth's goes on to load the next. The library comes last,
    /// because it passes no call on to a later one.
    fn ordered<'a>(&self, ours: &'a str, theirs: &'a str) -> [&'a str; 2] {
        if self.mover == Mover::Library { [theirs, ours] } else { [ours, theirs] }
    }

    /// The value with berth's entry, or without it.
    fn wanted(&self, current: Option<&str>, installed: Option<&Installed>) -> Option<String> {
        let theirs = match current {
            Some(value) if value.contains(MARK) => {
                let rest = (self.ours)().replace_all(value, "");
                // An empty entry in PYTHONPATH would stand for the current directory.
                let dangling = self.separator.filter(|it| !value.ends_with(*it));
                let rest = dangling.and_then(|it| rest.strip_suffix(it)).unwrap_or(&rest);
                Some(rest.to_owned()).filter(|rest| !rest.is_empty())
            }
            other => other.map(Into::into),
        };
        let Some(entry) = installed.and_then(|it| self.entry_for(it)) else { return theirs };
        Some(match (theirs.filter(|theirs| !theirs.is_empty()), self.separator) {
            (Some(theirs), Some(it)) => self.ordered(&entry, &theirs).join(&it.to_string()),
            (Some(theirs), None) => theirs,
            (None, _) => entry,
        })
    }
}

/// What must change in an environment so that it loads exactly the movers that are `installed`.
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

/// The variables of this process that load a mover.
pub fn loaded() -> Vec<&'static str> {
    let is_loaded = |name: &&str| std::env::var(name).is_ok_and(|value| value.contains(MARK));
    TABLE.iter().map(|variable| variable.name).filter(is_loaded).collect()
}

/// Shell code that adds the movers to whatever the variables hold when it runs. It may run any
/// number of times.
pub fn script(installed: &Installed) -> String {
    let line = |variable @ Variable { name, separator, .. }: &Variable| {
        let entry = shell_word(&variable.entry_for(installed)?).into_owned();
        let Some(separator) = separator else {
            return Some(format!("[ -n \"${{{name}-}}\" ] || export {name}={entry}\n"));
        };
        let theirs = variable.ordered(&separator.to_string(), &format!("${name}")).concat();
        let value = variable.ordered(&entry, &format!("\"${{{name}:+{theirs}}}\"")).concat();
        Some(format!("case \"${{{name}-}}\" in *{entry}*) ;; *) export {name}={value} ;; esac\n"))
    };
    TABLE.iter().filter_map(line).chain([PLUGIN.into()]).collect()
}

/// Shell code that makes the shell itself use the library that `LD_PRELOAD` names.
pub const PLUGIN: &str = include_str!("plugin.sh");

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn installed(mover: Mover, home: &str) -> Installed {
        Installed { mover, directory: format!("{home}/{MARK}") }
    }

    #[test]
    fn berths_entry_goes_beside_the_persons_and_replaces_that_of_another_home() {
        let values = |mover| {
            let old = |name: &str| {
                let variable = TABLE.iter().find(|it| it.name == name)?;
                variable.wanted(Some("mine"), Some(&installed(mover, "/old")))
            };
            let changed = changes(Some(&installed(mover, "/new")), old);
            Vec::from_iter(changed.into_iter().filter_map(|it| it.1))
        };
        let preloads = [
            "--require /new/berth-preload/berth.cjs mine",
            "/new/berth-preload/python:mine",
            "-r/new/berth-preload/berth.rb mine",
        ];
        assert_eq!(values(Mover::Preloads), preloads);
        assert_eq!(values(Mover::Library), ["mine:/new/berth-preload/libberth.so"]);
    }

    #[test]
    fn what_a_person_put_around_berths_entry_stays() {
        let path = TABLE[2].wanted(Some("src:/h/berth-preload/python"), None);
        assert_eq!(path.as_deref(), Some("src"));
        let options = r#"--inspect --require "/a b/berth-preload/berth.cjs" -r "./my file.js""#;
        assert_eq!(
            TABLE[1].wanted(Some(options), None).as_deref(),
            Some(r#"--inspect -r "./my file.js""#)
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn leaving_gives_back_the_persons_own_value(
            own in prop::option::of("[a-z\"=-][a-z :\"=-]{0,12}"),
            home in "/[a-z]{0,6}",
        ) {
            for variable in &TABLE {
                let installed = installed(variable.mover, &home);
                let inside = variable.wanted(own.as_deref(), Some(&installed));
                prop_assert_eq!(&variable.wanted(inside.as_deref(), Some(&installed)), &inside);
                prop_assert_eq!(&variable.wanted(inside.as_deref(), None), &own);
            }
        }
    }
}
