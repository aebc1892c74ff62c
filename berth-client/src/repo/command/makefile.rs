//! The recipes that `make` would run. Only plain rules and plain variables are understood.

use std::collections::{BTreeMap, BTreeSet};

use berth_tools::arguments::{Names, Setting, values};
use berth_tools::is_assignment;
use regex_lite::Captures;

use super::scope::Scope;
use crate::pattern::regex;
use crate::repo::findings::Place;
use crate::repo::syntax::read_text;
use crate::repo::words::{Origin, Word};

const FILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// Variables that are defined by each other are followed this far.
const MOST_NESTING: usize = 4;

#[derive(Default)]
struct Rule {
    prerequisites: Vec<String>,
    /// Each command, with its line.
    recipe: Vec<(usize, String)>,
}

#[derive(Default)]
struct Makefile {
    rules: BTreeMap<String, Rule>,
    first_target: Option<String>,
    variables: BTreeMap<String, String>,
    /// The variables that hold ports, each as a shell's assignment, with its line.
    ports: Vec<(usize, String)>,
}

/// Returns each command of the targets in `operands`, as a shell script with its scope. Returns
/// none if there is no Makefile, or if it has no plain rule for one of them.
pub fn recipes(
    options: &[Setting<'_>],
    operands: &[&Word],
    scope: &Scope,
) -> Option<Vec<(String, Scope)>> {
    let mut scope = Scope { is_in_package: false, ..scope.clone() };
    scope.directory.extend(values(options, Names("-C --directory")));
    let named = values(options, Names("-f --file --makefile")).into_iter();
    let file = named.chain(FILES).map(|it| scope.directory.join(it)).find(|it| it.is_file())?;
    let makefile = Makefile::parse(&read_text(&file).ok()?);
    let at = |line| Some(Place { file: file.clone(), line });

    let (assignments, targets): (Vec<&Word>, Vec<&Word>) =
        operands.iter().partition(|word| is_assignment(&word.text));
    let mut inner = scope.clone();
    for (line, text) in &makefile.ports {
        inner.place = at(*line);
        inner.assign(&Word { text: makefile.expand(text, 0), origin: Origin::File });
    }
    inner.place = scope.place;
    assignments.into_iter().for_each(|word| inner.assign(word));

    let mut targets: Vec<&str> = targets.iter().map(|word| &*word.text).collect();
    if targets.is_empty() {
        let goal = makefile.variables.get(".DEFAULT_GOAL").or(makefile.first_target.as_ref());
        targets.push(goal?);
    }
    let (mut lines, mut seen) = (Vec::new(), BTreeSet::new());
    for target in targets {
        makefile.rules.get(target)?;
        makefile.collect(target, &mut seen, &mut lines);
    }
    let is_parallel = options.iter().any(|(name, _)| name.starts_with("-j") || *name == "--jobs");
    let scripts = lines.iter().enumerate().map(|(index, (line, text))| {
        let is_awaited = inner.is_awaited || !is_parallel && index + 1 < lines.len();
        (makefile.expand(text, 0), Scope { place: at(*line), is_awaited, ..inner.clone() })
    });
    Some(scripts.collect())
}

impl Makefile {
    fn parse(text: &str) -> Self {
        let mut makefile = Self::default();
        let mut targets: Vec<String> = Vec::new();
        let mut lines = (1..).zip(text.lines());
        while let Some((number, first)) = lines.next() {
            let mut line = first.to_owned();
            while line.ends_with('\\') {
                line.pop();
                line.extend(lines.next().map(|(_, next)| next));
            }
            if let Some(command) = line.strip_prefix('\t') {
                let command = command.trim_start_matches(['@', '-', '+', ' ']);
                for target in &targets {
                    let rule = makefile.rules.entry(target.clone()).or_default();
                    rule.recipe.push((number, command.into()));
                }
                continue;
            }
            let line = line.split('#').next().unwrap_or_default().trim();
            if let Some(parts) =
                regex!(r"^(?:export\s+)?([\w.]+)\s*([:?]*)=\s*(.*)$").captures(line)
            {
                makefile.define(number, &parts[1], &parts[2] == "?", &parts[3]);
            } else if let Some((names, prerequisites)) = line.split_once(':') {
                targets = names.split_whitespace().map(Into::into).collect();
                for target in &targets {
                    let rule = makefile.rules.entry(target.clone()).or_default();
                    rule.prerequisites.extend(prerequisites.split_whitespace().map(Into::into));
                }
                let plain = targets.iter().find(|it| !it.starts_with('.') && !it.contains('%'));
                makefile.first_target = makefile.first_target.or(plain.cloned());
            }
        }
        makefile
    }

    fn define(&mut self, line: usize, name: &str, is_fallback: bool, value: &str) {
        match (name.ends_with("PORT"), is_fallback) {
            (true, true) => self.ports.push((line, format!("{name}=$${{{name}:-{value}}}"))),
            (true, false) => self.ports.push((line, format!("{name}={value}"))),
            (false, _) => drop(self.variables.insert(name.into(), value.into())),
        }
    }

    /// Adds the commands of a target's prerequisites to `lines`, and then its own.
    fn collect<'a>(
        &'a self,
        target: &'a str,
        seen: &mut BTreeSet<&'a str>,
        lines: &mut Vec<&'a (usize, String)>,
    ) {
        // The limit keeps a chain of thousands of rules from overflowing the stack.
        let is_new = seen.len() < 500 && seen.insert(target);
        let Some(rule) = self.rules.get(target).filter(|_| is_new) else { return };
        rule.prerequisites.iter().for_each(|it| self.collect(it, seen, lines));
        lines.extend(&rule.recipe);
    }

    /// Fills in make's variables. Those that it does not define are left for the shell.
    fn expand(&self, text: &str, depth: usize) -> String {
        let reference = regex!(r"\$\$|\$[({](\w+)[)}]");
        let expanded = reference.replace_all(text, |found: &Captures<'_>| {
            let Some(name) = found.get(1).map(|it| it.as_str()) else { return "$".into() };
            match self.variables.get(name).filter(|_| depth < MOST_NESTING) {
                Some(value) => self.expand(value, depth + 1),
                None if name == "MAKE" => "make".into(),
                None => format!("${{{name}}}"),
            }
        });
        expanded.into()
    }
}
