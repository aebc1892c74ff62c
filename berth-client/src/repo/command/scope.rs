//! What the commands around a command have set up for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use berth_proto::Port;
use berth_proto::records::Variables;
use berth_tools::{Given, Second, Tool, port_in};

use super::value::{Value, Written};
use crate::pattern::regex;
use crate::repo::findings::Place;
use crate::repo::syntax::variables::expand;
use crate::repo::words::{Origin, Word};

/// A command that starts one of a task runner's servers by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Alone {
    pub directory: PathBuf,
    pub command: String,
    /// What the runner calls it, if it has a name.
    pub label: Option<String>,
}

/// A program that passes on only some of the variables that it is given.
#[derive(Clone, Debug)]
pub struct Filter {
    pub by: &'static str,
    /// The names that it passes on. A name may end in `*`.
    pub passed: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Assigned {
    pub text: String,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct Scope {
    pub directory: PathBuf,
    /// The line that the command is written on, unless it was typed.
    pub place: Option<Place>,
    /// The command is in a package's script, all of which is on one line of its file.
    pub is_in_package: bool,
    /// The innermost task runner on the way here.
    pub runner: Option<&'static str>,
    pub alone: Option<Alone>,
    /// The way here leads through a task runner or a script file.
    pub is_indirect: bool,
    /// Something waits for the command to end, so an unknown program is taken for a preparation.
    pub is_awaited: bool,
    /// The interpreter that the command is given to, with its own options.
    pub interpreter: Option<(&'static Tool, Vec<String>)>,
    pub assigned: BTreeMap<String, Assigned>,
    /// The innermost program on the way here that drops variables.
    pub filter: Option<Filter>,
    /// The filter that the innermost shell was behind. A shell fills in `$PORT` before `sudo` runs.
    pub shell_filter: Option<Filter>,
}

impl Alone {
    /// Takes a port out of the command, where `berth run` would respect it as a typed one.
    pub(super) fn leave_out(&mut self, arguments: &[Word], given: Given<'_>) {
        let word = &arguments[given.index].text;
        let flag = given.index.checked_sub(1).map(|index| &arguments[index].text);
        let words = match flag.filter(|flag| flag.starts_with('-') && word == given.value) {
            Some(flag) => format!(" {flag} {word}"),
            None => format!(" {word}"),
        };
        self.command = self.command.replacen(&words, "", 1);
    }
}

impl Filter {
    fn drops(filter: Option<&Self>, name: &str) -> Option<&'static str> {
        let passes = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => pattern == name,
        };
        filter.filter(|it| !it.passed.iter().any(passes)).map(|it| it.by)
    }
}

impl Scope {
    pub fn new(directory: &Path) -> Self {
        Self {
            directory: directory.into(),
            place: None,
            is_in_package: false,
            runner: None,
            alone: None,
            is_indirect: false,
            is_awaited: false,
            interpreter: None,
            assigned: BTreeMap::new(),
            filter: None,
            shell_filter: None,
        }
    }

    pub fn under_runner(&self, runner: &'static str) -> Self {
        Self { runner: Some(runner), is_indirect: true, ..self.clone() }
    }

    pub fn enter_shell(&mut self) {
        self.shell_filter = self.filter.clone();
        self.interpreter = None;
    }

    pub fn filter(&mut self, filter: Filter) {
        self.assigned.retain(|name, _| Filter::drops(Some(&filter), name).is_none());
        self.filter = Some(filter);
    }

    /// Returns the program that keeps a variable of berth's from reaching a process here.
    pub fn drops(&self, name: &str) -> Option<&'static str> {
        match self.assigned.get(name) {
            Some(assigned) => assigned.value.dropped_by,
            None => Filter::drops(self.filter.as_ref(), name),
        }
    }

    /// Returns the assignment that replaces a variable without keeping its earlier value.
    pub fn overwrites(&self, name: &str) -> Option<&Value> {
        let value = &self.assigned.get(name)?.value;
        Some(value).filter(|it| it.variable.as_deref() != Some(name))
    }

    /// Takes note of a `NAME=value` word.
    pub fn assign(&mut self, word: &Word) {
        let Some((name, text)) = word.text.split_once('=') else { return };
        let value = self.evaluate(text, self.written(word.origin, Written::Assignment), name);
        self.assigned.insert(name.into(), Assigned { text: text.into(), value });
    }

    pub fn unset(&mut self, name: &str, by: &'static str) {
        let value =
            Value { dropped_by: Some(by), ..Value::new(None, Some(name), Written::Default) };
        self.assigned.insert(name.into(), Assigned { text: String::new(), value });
    }

    /// Returns the value of an argument that names a port.
    pub fn argument(&self, text: &str, origin: Origin) -> Value {
        match origin {
            // No shell reads berth's own arguments.
            Origin::Argument(_) => {
                Value::new(port_in(text).and_then(Port::new), None, Written::Typed)
            }
            _ => self.evaluate(text, self.written(origin, Written::Argument), "PORT"),
        }
    }

    /// Returns what becomes of a value when a process here reads its variable.
    pub fn read(&self, value: Value) -> Value {
        self.through(value, self.filter.as_ref())
    }

    /// Returns the second ports that the interpreter opens, each with the words that open it.
    pub fn interpreter_seconds(&self) -> Vec<(&'static Second, Vec<String>)> {
        let Some((tool, options)) = &self.interpreter else { return Vec::new() };
        tool.seconds.iter().map(|second| (second, options.clone())).collect()
    }

    fn written(&self, origin: Origin, in_file: fn(Place) -> Written) -> Written {
        self.place.clone().filter(|_| origin == Origin::File).map_or(Written::Typed, in_file)
    }

    /// Of several variables in `text`, the one whose name has `subject` in it decides.
    fn evaluate(&self, text: &str, written: Written, subject: &str) -> Value {
        let names = regex!(r"\$\{?(\w+)").captures_iter(text).filter_map(|it| it.get(1));
        let names: Vec<&str> = names.map(|name| name.as_str()).collect();
        let is_host = |name: &str| text.contains(&format!("{name}:")) && port_in(text).is_some();
        let variable = names.iter().find(|name| name.contains(subject));
        let variable = variable.or(names.last().filter(|name| !is_host(name))).copied();
        let number = port_in(&expand(text, &Variables::new()).text).and_then(Port::new);
        self.through(Value::new(number, variable, written), self.shell_filter.as_ref())
    }

    fn through(&self, value: Value, filter: Option<&Filter>) -> Value {
        let Some(name) = &value.variable else { return value };
        let Some(Assigned { value: earlier, .. }) = self.assigned.get(name) else {
            return Value { dropped_by: Filter::drops(filter, name), ..value };
        };
        // An assignment that only hands the variable on is not the place to edit.
        let hands_on = earlier.variable == value.variable && value.written != Written::Default;
        let written = if hands_on { value.written } else { earlier.written.clone() };
        Value { number: earlier.number.or(value.number), written, ..earlier.clone() }
    }
}
