//! Adding and removing berth's hooks in Claude Code's settings file, which belongs to the user.

use std::path::{Path, PathBuf};

use berth_proto::error::Cannot;
use berth_proto::paths::Paths;
use berth_proto::text::split_mark;
use berth_proto::{Error, Result, files};
use serde_json::{Value, json};

use super::splice::{self, Segment};
use super::table::{HOOKS, Hook, entry_point, items};

const EVENTS: Segment = Segment::Key("hooks");

/// The user's own Claude Code settings.
pub fn default_path(paths: &Paths) -> Result<PathBuf> {
    let moved = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|it| !it.is_empty());
    let directory = moved.map(PathBuf::from).or_else(|| Some(paths.home.as_ref()?.join(".claude")));
    directory.map(|directory| directory.join("settings.json")).ok_or_else(|| {
        Error::failed("there is no home directory").hint("Name the file with --settings PATH.")
    })
}

/// The settings in the file at `path`. A missing or empty file gives an empty object.
pub fn value(path: &Path) -> Result<Value> {
    Ok(read(path)?.1.value)
}

/// Adds berth's hooks to the file, and returns whether the file changed.
pub fn install(path: &Path) -> Result<bool> {
    edit(path, |it| if it.is_complete() { Ok(it) } else { it.with_hooks() })
}

/// Removes berth's hooks from the file, and returns whether the file changed.
pub fn uninstall(path: &Path) -> Result<bool> {
    edit(path, Settings::without_hooks)
}

fn edit(path: &Path, change: fn(Settings) -> Result<Settings>) -> Result<bool> {
    let (mark, before) = read(path)?;
    let after = change(before.clone()).map_err(|cause| unusable(path, &cause))?;
    if after.text == before.text {
        return Ok(false);
    }
    let contents = format!("{mark}{}", after.text);
    files::replace(path, contents.as_bytes(), 0o600)
        .cannot(format_args!("write {}", path.display()))
        .map_err(|error| error.hint("`berth hooks print` shows the hooks, to edit by hand."))?;
    Ok(true)
}

/// Returns the file's byte-order mark, which may be empty, and the settings that follow it.
fn read(path: &Path) -> Result<(String, Settings)> {
    let bytes = files::read_if_present(path).cannot(format_args!("read {}", path.display()))?;
    let text = String::from_utf8(bytes.unwrap_or_default())
        .map_err(|_| unusable(path, &Error::invalid("it is not UTF-8 text")))?;
    let (mark, text) = split_mark(&text);
    Ok((mark.into(), Settings::parse(text).map_err(|cause| unusable(path, &cause))?))
}

fn unusable(path: &Path, cause: &Error) -> Error {
    Error::invalid(format!("cannot use {}: {cause}", path.display()))
        .hint("The file is unchanged. Mend it, and try again.")
}

/// A settings file's text, and the JSON value that it parses to.
#[derive(Clone)]
struct Settings {
    text: String,
    value: Value,
}

impl Settings {
    fn parse(text: &str) -> Result<Self> {
        let text = if text.trim().is_empty() { "{}\n" } else { text };
        match serde_json::from_str(text) {
            Ok(value @ Value::Object(_)) => Ok(Self { text: text.into(), value }),
            Ok(_) => Err(Error::invalid("it is not a JSON object")),
            Err(cause) => Err(Error::invalid(format!("it is not valid JSON: {cause}"))),
        }
    }

    fn spliced(text: Option<String>) -> Result<Self> {
        Self::parse(&text.ok_or_else(|| Error::invalid("its layout cannot be edited safely"))?)
    }

    fn is_complete(&self) -> bool {
        HOOKS.iter().all(|hook| hook.is_in(&self.value))
    }

    /// Adds this release's hooks, after removing any that another release installed.
    fn with_hooks(self) -> Result<Self> {
        HOOKS.iter().try_fold(self.without_hooks()?, Self::with)
    }

    fn with(self, hook: &Hook) -> Result<Self> {
        let (event, group) = (hook.event, hook.group());
        let (path, key, value) = match self.value.get("hooks") {
            None => (vec![], Some("hooks"), json!({ event: [group] })),
            Some(Value::Object(events)) => match events.get(event) {
                None => (vec![EVENTS], Some(event), json!([group])),
                Some(Value::Array(_)) => (vec![EVENTS, Segment::Key(event)], None, group),
                Some(_) => return Err(Error::invalid(format!("`hooks.{event}` is not a list"))),
            },
            Some(_) => return Err(Error::invalid("`hooks` is not an object")),
        };
        Self::spliced(splice::append(&self.text, &path, key, &value))
    }

    fn without_hooks(mut self) -> Result<Self> {
        while let Some(path) = self.next_removal() {
            self = Self::spliced(splice::remove(&self.text, &path))?;
        }
        Ok(self)
    }

    /// The path of the next thing to remove. That is one of berth's handlers or, if the handler is
    /// alone in its group, the outermost list or object that would be left empty.
    fn next_removal(&self) -> Option<Vec<Segment<'_>>> {
        let events = self.value["hooks"].as_object()?;
        events.iter().find_map(|(event, groups)| {
            items(groups).iter().enumerate().find_map(|(index, group)| {
                let handlers = items(&group["hooks"]);
                let handler = handlers.iter().position(|it| entry_point(it).is_some())?;
                let depth = match (events.len(), items(groups).len(), handlers.len()) {
                    (1, 1, 1) => 1,
                    (_, 1, 1) => 2,
                    (_, _, 1) => 3,
                    _ => 5,
                };
                let group = [EVENTS, Segment::Key(event), Segment::Index(index)];
                let path =
                    group.into_iter().chain([Segment::Key("hooks"), Segment::Index(handler)]);
                Some(path.take(depth).collect())
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::agents::hooks::table::document;
    use crate::testing::seeded;

    #[test]
    fn a_new_file_is_laid_out_as_usual() {
        let installed = Settings::parse("").unwrap().with_hooks().unwrap();
        assert_eq!(installed.text, format!("{:#}\n", document()));
    }

    #[test]
    fn only_handlers_that_are_wholly_berths_are_removed() {
        let settings = |handlers| json!({ "hooks": { "Stop": [{ "hooks": handlers }] } });
        let others =
            [json!({"command": "berth context | tee x"}), json!({"command": "xberth context"})];
        let mixed = settings(json!([
            {"command": "'/opt/my tools/berth' context"},
            others[0],
            {"command": "berth", "args": ["tool-hook"]},
            others[1],
        ]));
        let left = Settings::parse(&mixed.to_string()).unwrap().without_hooks().unwrap();
        assert_eq!(left.value, settings(json!(others)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

        #[test]
        fn uninstalling_gives_back_every_byte(
            gaps in prop::collection::vec("( |\t|\n|\r\n){0,2}", 12),
            note in any::<String>(),
            event in "SessionStart|PreToolUse|Stop",
        ) {
            let layout = r#"~{~"a"~:~[1.50,"\ud83d\ude80"],"hooks":~{~"EVENT":[~{"hooks":[]}~]~}~,"z":NOTE~}~"#;
            let text: String = layout.split('~').zip(&gaps).flat_map(|(a, b)| [a, b]).collect();
            let text = text.replace("EVENT", &event).replace("NOTE", &json!(note).to_string());
            let installed = Settings::parse(&text).unwrap().with_hooks().unwrap();
            prop_assert!(installed.is_complete());
            prop_assert_eq!(installed.without_hooks().unwrap().text, text);
        }
    }
}
