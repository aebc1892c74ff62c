//! Adding and removing berth's hooks in an agent's settings file, which belongs to the user.

use std::path::{Path, PathBuf};

use berth_disk::files;
use berth_disk::paths::Paths;
use berth_programs::agents::profile::{Hook, Layout};
use berth_proto::error::Cannot;
use berth_proto::text::split_mark;
use berth_proto::{Error, Result};
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::layout::{self, is_berths, items};
use super::splice::{self, Segment};

const EVENTS: Segment = Segment::Key("hooks");

/// How many of berth's hooks a file has.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    None,
    /// It has only some, or those of another release.
    Partial,
    Complete,
}

/// The user's own settings for an agent.
pub fn default_path(adapter: Adapter, paths: &Paths) -> Result<PathBuf> {
    adapter.directory(paths).map(|it| it.join(adapter.hooks_file)).ok_or_else(|| {
        Error::failed("there is no home directory").hint("Name the file with --settings PATH.")
    })
}

pub fn coverage(adapter: Adapter, path: &Path) -> Result<Coverage> {
    let (_, text) = read(path)?;
    let (is_complete, has_any) = match adapter.layout {
        Layout::Script(source) => (text.lines().eq(source.lines()), is_copy(&text, source)),
        _ => {
            let settings = Settings::parse(adapter, &text).map_err(|it| unusable(path, &it))?;
            (settings.is_complete(), !settings.next_removal().is_empty())
        }
    };
    Ok(match (is_complete, has_any) {
        (true, _) => Coverage::Complete,
        (false, true) => Coverage::Partial,
        (false, false) => Coverage::None,
    })
}

/// Adds berth's hooks to the file, and returns whether the file changed.
pub fn install(adapter: Adapter, path: &Path) -> Result<bool> {
    let coverage = coverage(adapter, path)?;
    if coverage == Coverage::Complete {
        return Ok(false);
    }
    edit(adapter, path, |text| match adapter.layout {
        Layout::Script(source) if coverage == Coverage::Partial || text.trim().is_empty() => {
            Ok(Some(source.into()))
        }
        Layout::Script(_) => Err(Error::invalid("it is not the file that berth writes")),
        _ => Ok(Some(Settings::parse(adapter, text)?.with_hooks()?.text)),
    })
}

/// Removes berth's hooks from the file, and returns whether the file changed.
pub fn uninstall(adapter: Adapter, path: &Path) -> Result<bool> {
    if coverage(adapter, path)? == Coverage::None {
        return Ok(false);
    }
    edit(adapter, path, |text| {
        if matches!(adapter.layout, Layout::Script(_)) {
            return Ok(None);
        }
        let left = Settings::parse(adapter, text)?.without_hooks()?;
        let is_named_for_berth = path.file_stem().is_some_and(|it| it == "berth");
        let is_empty = left.value == json!({ "version": 1, "hooks": {} });
        Ok(Some(left.text).filter(|_| !(is_named_for_berth && is_empty)))
    })
}

/// `change` gives the file's new text, or none if the file should go.
fn edit(
    adapter: Adapter,
    path: &Path,
    change: impl FnOnce(&str) -> Result<Option<String>>,
) -> Result<bool> {
    let (mark, before) = read(path)?;
    let done = match change(&before).map_err(|cause| unusable(path, &cause))? {
        Some(after) => files::replace(path, format!("{mark}{after}").as_bytes(), 0o600),
        None => std::fs::remove_file(path),
    };
    let by_hand = format!(
        "`berth hooks print --agent {}` shows the hooks, to edit by hand.",
        adapter.agent.tool
    );
    done.cannot(format_args!("write {}", path.display())).map_err(|error| error.hint(by_hand))?;
    Ok(true)
}

/// Returns the file's byte-order mark, which may be empty, and the text that follows it.
fn read(path: &Path) -> Result<(String, String)> {
    let bytes = files::read_if_present(path).cannot(format_args!("read {}", path.display()))?;
    let text = String::from_utf8(bytes.unwrap_or_default())
        .map_err(|_| unusable(path, &Error::invalid("it is not UTF-8 text")))?;
    let (mark, text) = split_mark(&text);
    Ok((mark.into(), text.into()))
}

/// Every release's script starts with the same line, which says that berth replaces the file.
fn is_copy(text: &str, script: &str) -> bool {
    text.lines().next() == script.lines().next()
}

fn unusable(path: &Path, cause: &Error) -> Error {
    Error::invalid(format!("cannot use {}: {cause}", path.display()))
        .hint("The file is unchanged. Fix it, and try again.")
}

/// A settings file's text, and the JSON value that it parses to.
#[derive(Clone)]
struct Settings {
    adapter: Adapter,
    text: String,
    value: Value,
}

impl Settings {
    fn parse(adapter: Adapter, text: &str) -> Result<Self> {
        let text = if text.trim().is_empty() { "{}\n" } else { text };
        let mut json = text.as_bytes().to_vec();
        if matches!(adapter.layout, Layout::Groups { allows_comments: true, .. }) {
            // Line breaks stay, so that an error names the right line.
            for at in splice::comments(text).into_iter().flatten() {
                json[at] = if json[at] == b'\n' { b'\n' } else { b' ' };
            }
        }
        match serde_json::from_slice(&json) {
            Ok(value @ Value::Object(_)) => Ok(Self { adapter, text: text.into(), value }),
            Ok(_) => Err(Error::invalid("it is not a JSON object")),
            Err(cause) => Err(Error::invalid(format!("it is not valid JSON: {cause}"))),
        }
    }

    fn spliced(&self, text: Option<String>) -> Result<Self> {
        let text = text.ok_or_else(|| Error::invalid("its layout cannot be edited safely"))?;
        Self::parse(self.adapter, &text)
    }

    fn has_groups(&self) -> bool {
        matches!(self.adapter.layout, Layout::Groups { .. })
    }

    fn is_complete(&self) -> bool {
        self.adapter.hooks.iter().all(|hook| layout::has(&self.value, self.adapter, hook))
    }

    /// Adds this release's hooks, after removing any that another release installed.
    fn with_hooks(mut self) -> Result<Self> {
        if !self.has_groups() && self.value.get("version").is_none() {
            self = self.spliced(splice::append(&self.text, &[], Some("version"), &json!(1)))?;
        }
        self.adapter.hooks.iter().try_fold(self.without_hooks()?, Self::with)
    }

    fn with(self, hook: &Hook) -> Result<Self> {
        let (event, entry) = (hook.event, layout::entry(self.adapter, hook));
        let (path, key, value) = match self.value.get("hooks") {
            None => (vec![], Some("hooks"), json!({ event: [entry] })),
            Some(Value::Object(events)) => match events.get(event) {
                None => (vec![EVENTS], Some(event), json!([entry])),
                Some(Value::Array(_)) => (vec![EVENTS, Segment::Key(event)], None, entry),
                Some(_) => return Err(Error::invalid(format!("`hooks.{event}` is not a list"))),
            },
            Some(_) => return Err(Error::invalid("`hooks` is not an object")),
        };
        self.spliced(splice::append(&self.text, &path, key, &value))
    }

    fn without_hooks(self) -> Result<Self> {
        let choices = self.next_removal();
        let Some(handler) = choices.last() else { return Ok(self) };
        let comments = |text: &str| splice::comments(text).len();
        let mut texts = choices.iter().filter_map(|path| splice::remove(&self.text, path));
        let harmless = texts.find(|text| comments(text) == comments(&self.text));
        self.spliced(harmless.or_else(|| splice::remove(&self.text, handler)))?.without_hooks()
    }

    /// The paths by which one of berth's handlers can be removed: first the lists and objects that
    /// would be left empty, from the outermost, and then the handler itself.
    fn next_removal(&self) -> Vec<Vec<Segment<'_>>> {
        let events = self.value["hooks"].as_object();
        let found = events.into_iter().flatten().find_map(|(event, entries)| {
            items(entries).iter().enumerate().find_map(|(index, entry)| {
                let mut path = vec![EVENTS, Segment::Key(event), Segment::Index(index)];
                let handlers = items(&entry["hooks"]);
                if !is_berths(entry) {
                    let handler = handlers.iter().position(is_berths)?;
                    path.extend([Segment::Key("hooks"), Segment::Index(handler)]);
                }
                // A file of handlers must keep its `hooks`, even an empty one.
                let is_last_event = self.has_groups() && events.is_some_and(|it| it.len() == 1);
                let outermost = match (is_last_event, items(entries).len(), handlers.len()) {
                    (true, 1, 0 | 1) => 1,
                    (_, 1, 0 | 1) => 2,
                    (_, _, 0 | 1) => 3,
                    _ => 5,
                };
                let depths = [1, 2, 3, 5].into_iter().filter(|depth| *depth >= outermost);
                Some(depths.filter_map(|depth| path.get(..depth).map(Vec::from)).collect())
            })
        });
        found.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn parse(agent: &str, text: &str) -> Settings {
        Settings::parse(Adapter::all().find(|it| it.agent.tool == agent).unwrap(), text).unwrap()
    }

    #[test]
    fn a_new_file_is_laid_out_as_usual() {
        for adapter in Adapter::all().filter(|it| !matches!(it.layout, Layout::Script(_))) {
            let installed = Settings::parse(adapter, "").unwrap().with_hooks().unwrap();
            assert_eq!(installed.text, layout::document(adapter));
        }
    }

    #[test]
    fn a_comment_beside_a_hook_outlasts_it() {
        let hook = r#"{"hooks": [{"command": "berth context"}]}"#;
        let lists = [
            (format!("[// a\n{hook}]"), json!([])),
            (format!("[{hook} /* a */, // b, c\n1]"), json!([1])),
            (format!("[1, // a\n{hook} // b\n]"), json!([1])),
        ];
        for (list, left) in lists {
            let text = format!(r#"{{"hooks": {{"AfterTool": {list}}}}}"#);
            let after = parse("gemini", &text).without_hooks().unwrap();
            assert_eq!(after.value, json!({ "hooks": { "AfterTool": left } }));
            assert_eq!(splice::comments(&after.text).len(), splice::comments(&text).len());
        }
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
        let left = parse("claude-code", &mixed.to_string()).without_hooks().unwrap();
        assert_eq!(left.value, settings(json!(others)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

        #[test]
        fn uninstalling_gives_back_every_byte(
            (agent, gaps) in prop_oneof![
                (prop::sample::select(vec!["claude-code", "codex", "cursor", "copilot"]),
                    prop::collection::vec("( |\t|\n|\r\n){0,2}", 12)),
                (Just("gemini"), prop::collection::vec(r"( |\r\n|// a, b\n|/\* é \*/){0,2}", 12)),
            ],
            note in any::<String>(),
            event in "SessionStart|sessionStart|PreToolUse|Stop",
        ) {
            let layout = r#"~{~"version":1,"a"~:~[1.50,"\ud83d\ude80"],"hooks":~{~"EVENT":[~{"hooks":[]}~]~}~,"z":NOTE~}~"#;
            let text: String = layout.split('~').zip(&gaps).flat_map(|(a, b)| [a, b]).collect();
            let text = text.replace("EVENT", &event).replace("NOTE", &json!(note).to_string());
            let installed = parse(agent, &text).with_hooks().unwrap();
            prop_assert!(installed.is_complete());
            prop_assert_eq!(installed.without_hooks().unwrap().text, text);
        }
    }
}
