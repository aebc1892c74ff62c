//! What a Compose command line says.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use berth_programs::arguments::{Names, leading_options, values};

use crate::compose::model::discovery::Named;

/// The options before the verb that take a value, in Docker's Compose and in podman-compose.
const VALUED: Names = Names(
    "-f --file -p --project-name --project-directory --env-file --profile --ansi --parallel \
     --progress --in-pod --pod-args --podman-path --podman-args --podman-pull-args \
     --podman-push-args --podman-build-args --podman-inspect-args --podman-run-args \
     --podman-start-args --podman-stop-args --podman-rm-args --podman-volume-args \
     --context -c --host -H --log-level",
);
const WITHOUT_PROJECT: Names = Names("version ls help");
const STARTING: Names = Names("up create run watch scale");

pub struct Call {
    pub named: Named,
    /// The name given with `-p`.
    pub project_name: Option<String>,
    verb: String,
    /// The verb's index among Compose's arguments. Options for the project go before it.
    pub verb_index: usize,
}

impl Call {
    /// Reads Compose's own `arguments`. None if they concern no project.
    pub fn parse(arguments: &[OsString]) -> Option<Self> {
        let words: Vec<String> = arguments.iter().map(spaced).collect();
        let (options, rest) = leading_options(&words, |it| VALUED.contains(it));
        let verb = rest.first().filter(|verb| !WITHOUT_PROJECT.contains(verb))?;
        let paths = |names| -> Vec<PathBuf> {
            values(&options, Names(names)).into_iter().map(Into::into).collect()
        };
        Some(Self {
            named: Named {
                files: paths("-f --file"),
                env_files: paths("--env-file"),
                project_directory: paths("--project-directory").pop(),
            },
            project_name: values(&options, Names("-p --project-name")).pop().map(Into::into),
            verb: verb.clone(),
            verb_index: words.len() - rest.len(),
        })
    }

    /// Whether it may create containers.
    pub fn starts(&self) -> bool {
        STARTING.contains(&self.verb)
    }

    /// Puts `name` in the place of the one given with `-p`, among Compose's own `arguments`.
    pub fn rename(&self, arguments: &mut [OsString], name: &str) {
        let Some(given) = &self.project_name else { return };
        let mut follows_flag = false;
        for word in arguments.iter_mut().take(self.verb_index) {
            let text = word.to_string_lossy().into_owned();
            match text.strip_suffix(given.as_str()) {
                Some(flag @ ("-p" | "-p=" | "--project-name=")) => {
                    *word = format!("{flag}{name}").into()
                }
                Some("") if follows_flag => *word = name.into(),
                _ => {}
            }
            follows_flag = Names("-p --project-name").contains(&text);
        }
    }

    pub fn reads_stdin(&self) -> bool {
        self.named.files.iter().any(|file| file == Path::new("-"))
    }
}

/// Writes `-fc.yaml` as `-f=c.yaml`.
fn spaced(word: &OsString) -> String {
    let word = word.to_string_lossy();
    match word.split_at_checked(2) {
        Some((flag @ ("-f" | "-p"), value)) if !value.is_empty() && !value.starts_with('=') => {
            format!("{flag}={value}")
        }
        _ => word.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Call> {
        Call::parse(&line.split(' ').map(Into::into).collect::<Vec<_>>())
    }

    #[test]
    fn a_flag_is_read_in_each_of_its_spellings_and_only_before_the_verb() {
        let call = parse("-fa -f=b -f c --file=d --profile up -pshop logs -f db").unwrap();
        assert_eq!(call.named.files, ["a", "b", "c", "d"].map(PathBuf::from));
        assert_eq!((call.project_name.as_deref(), call.verb_index), (Some("shop"), 8));
        assert!(!call.starts());
        assert!(parse("--ansi never ls").is_none() && parse("--help").is_none());
    }
}
