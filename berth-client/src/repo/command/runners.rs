//! The commands that task runners start.

use std::path::Path;

use berth_proto::Port;
use berth_proto::text::shell_word;
use berth_tools::arguments::{Names, Setting, has, partition, values};
use berth_tools::{PROCFILE_BASE, PROCFILE_STEP, Tasks, Tool};

use super::makefile;
use super::scope::{Alone, Assigned, Filter, Scope};
use super::value::{Value, Written, stepped};
use crate::pattern::regex;
use crate::repo::findings::Place;
use crate::repo::packages::{Package, matches_glob};
use crate::repo::syntax::{Node, dotenv, json, read_text, yaml};
use crate::repo::words::{Origin, Word};

/// A script that a task runner gives to a shell.
pub struct Job {
    pub text: String,
    pub origin: Origin,
    pub scope: Scope,
}

/// Returns a runner's jobs, or none if berth cannot find them out.
pub fn jobs(tool: &Tool, tasks: Tasks, arguments: &[Word], scope: &Scope) -> Option<Vec<Job>> {
    let (options, operands) = partition(arguments, |it| tool.is_valued(it));
    let operands: Vec<&Word> = operands.into_iter().map(|index| &arguments[index]).collect();
    match tasks {
        Tasks::Commands => Some(operands.iter().flat_map(|it| concurrent(it, scope)).collect()),
        Tasks::Scripts => scripts(&options, &operands, scope),
        Tasks::Workspace => turbo(&options, &operands, scope),
        Tasks::Procfile => procfile(&options, &operands, scope),
        Tasks::Makefile => {
            let recipes = makefile::recipes(&options, &operands, scope)?.into_iter();
            Some(recipes.map(|(text, scope)| Job { text, origin: Origin::File, scope }).collect())
        }
        Tasks::Unread => None,
    }
}

impl Job {
    /// Makes a job whose text would also start its server by itself.
    fn new(text: String, origin: Origin, label: Option<&str>, scope: &Scope) -> Self {
        let (directory, label) = (scope.directory.clone(), label.map(Into::into));
        let alone = Some(Alone { directory, command: text.clone(), label });
        let origin = if origin == Origin::File { Origin::File } else { Origin::Quoted };
        Self { text, origin, scope: Scope { alone, ..scope.clone() } }
    }

    fn for_script(package: &Package, manager: &str, name: &str, scope: &Scope) -> Self {
        let scope = Scope { directory: package.directory.clone(), ..scope.clone() };
        let label = name.rsplit(':').next();
        Self::new(format!("{manager} run {}", shell_word(name)), Origin::File, label, &scope)
    }
}

/// concurrently takes `npm:dev:*` for each script of the package whose name matches.
fn concurrent(operand: &Word, scope: &Scope) -> Vec<Job> {
    let shortcut = regex!(r"^(npm|pnpm|yarn|bun)(?::| run )([^\s(]*\*[^\s(]*)(?:\(!(.*)\))?$");
    let Some((parts, package)) =
        shortcut.captures(&operand.text).zip(Package::around(&scope.directory))
    else {
        let text = regex!("^(npm|pnpm|yarn|bun):").replace(&operand.text, "$1 run ");
        return vec![Job::new(text.into(), operand.origin, None, scope)];
    };
    let is_omitted = |name: &str| {
        parts.get(3).is_some_and(|it| it.as_str().split('|').any(|it| name.contains(it)))
    };
    let names = package.script_names().filter(|it| matches_glob(&parts[2], it) && !is_omitted(it));
    names.map(|name| Job::for_script(&package, &parts[1], name, scope)).collect()
}

/// In npm-run-all's patterns, `*` stops at a colon and `**` does not.
fn scripts(options: &[Setting<'_>], operands: &[&Word], scope: &Scope) -> Option<Vec<Job>> {
    let package = Package::around(&scope.directory)?;
    let selects = |pattern: &str, name: &str| {
        let is_as_deep = pattern.matches(':').count() == name.matches(':').count();
        matches_glob(&pattern.replace("**", "*"), name) && (is_as_deep || pattern.contains("**"))
    };
    let patterns = operands.iter().filter_map(|word| word.text.split(' ').next());
    let names =
        patterns.flat_map(|it| package.script_names().filter(move |name| selects(it, name)));
    let mut jobs: Vec<Job> =
        names.map(|name| Job::for_script(&package, package.manager(), name, scope)).collect();
    if scope.runner != Some("run-p") && !has(options, Names("-p --parallel")) {
        jobs.iter_mut().rev().skip(1).for_each(|job| job.scope.is_awaited = true);
    }
    Some(jobs)
}

/// Returns a job for each member of the workspace that has `script` and that a selector names.
/// With no selectors, every member counts.
pub fn in_members(script: &str, selectors: &[String], scope: &Scope) -> Option<Vec<Job>> {
    // Such a selector asks about dependencies or about git.
    if selectors.iter().any(|it| it.contains("...") || it.contains(['[', '!', '{'])) {
        return None;
    }
    let root = Package::workspace_around(&scope.directory)?;
    let mut members = root.members();
    members.retain(|member| {
        let is_selected = selectors.iter().any(|it| member.is_selected_by(it, &scope.directory));
        member.script(script).is_some() && (is_selected || selectors.is_empty())
    });
    Some(members.iter().map(|it| Job::for_script(it, root.manager(), script, scope)).collect())
}

fn turbo(options: &[Setting<'_>], operands: &[&Word], scope: &Scope) -> Option<Vec<Job>> {
    let root = Package::workspace_around(&scope.directory)?.directory;
    let mut selectors: Vec<String> =
        values(options, Names("--filter -F")).into_iter().map(Into::into).collect();
    let here = Package::around(&scope.directory)?;
    if selectors.is_empty() && here.directory != root {
        selectors.push(here.name().into());
    }
    let mut jobs = Vec::new();
    for word in operands.iter().skip_while(|it| matches!(&*it.text, "run" | "watch")) {
        let (selectors, task) = match word.text.split_once('#') {
            Some((member, task)) => (vec![member.into()], task),
            None => (selectors.clone(), &*word.text),
        };
        for mut job in in_members(task, &selectors, scope)? {
            if let Some(passed) = turbo_passes(options, task, &root, &job.scope.directory) {
                job.scope.filter(Filter { by: "turbo", passed });
            }
            jobs.push(job);
        }
    }
    Some(jobs)
}

/// Returns the variables that turbo passes on to a task, or none if it passes on all of them.
fn turbo_passes(
    options: &[Setting<'_>],
    task: &str,
    root: &Path,
    member: &Path,
) -> Option<Vec<String>> {
    let read = |directory: &Path| {
        let text =
            ["turbo.json", "turbo.jsonc"].iter().find_map(|it| read_text(&directory.join(it)).ok());
        json::parse(&text?).ok()
    };
    let config = read(root)?;
    let mode = values(options, Names("--env-mode")).pop().or(config.text_at("envMode"));
    // turbo 1, whose tasks are under `pipeline`, passes everything on.
    if mode == Some("loose") || config.get("pipeline").is_some() {
        return None;
    }
    let own = read(member);
    let for_member = format!("{}#{task}", Package::at(member)?.name());
    let tasks = [&config].into_iter().chain(&own).flat_map(|it| it.entries_at("tasks"));
    let tasks = tasks.filter(|(name, _)| *name == task || *name == for_member);
    let lists = tasks.flat_map(|(_, it)| [it.items_at("env"), it.items_at("passThroughEnv")]);
    let global = [config.items_at("globalEnv"), config.items_at("globalPassThroughEnv")];
    let listed = lists.chain(global).flatten().filter_map(Node::text);
    Some(listed.chain(["NODE_OPTIONS"]).map(Into::into).collect())
}

fn procfile(options: &[Setting<'_>], operands: &[&Word], scope: &Scope) -> Option<Vec<Job>> {
    let saved = read_text(&scope.directory.join(".foreman"))
        .ok()
        .filter(|_| scope.runner == Some("foreman"));
    let saved = saved.and_then(|text| yaml::parse(&text).ok()?.into_iter().next());
    let setting =
        |flags, key| values(options, Names(flags)).pop().or_else(|| saved.as_ref()?.text_at(key));
    let mut chosen: Vec<&str> = operands.iter().map(|word| &*word.text).collect();
    // hivemind has no verb, and its operand is the file.
    let named = if scope.runner == Some("hivemind") { chosen.pop() } else { None };
    let chosen: Vec<&str> = chosen.iter().skip(1).flat_map(|it| it.split(',')).collect();

    let root = setting("-d --root --app-root", "root").map(|it| scope.directory.join(it));
    let file = match named.or(setting("-f --procfile", "procfile")) {
        Some(file) => scope.directory.join(file),
        None => root.as_ref().unwrap_or(&scope.directory).join("Procfile"),
    };
    let text = file.is_file().then(|| read_text(&file).ok())??;
    let directory = root.or_else(|| file.parent().map(Into::into))?;
    let dotenv = directory.join(setting("-e --env", "env").unwrap_or(".env"));
    let origin = if scope.place.is_some() { Origin::File } else { Origin::Quoted };
    let base = setting("-p --port", "port").map(|text| scope.argument(text, origin));
    let base = base.or_else(|| port_in_dotenv(&dotenv)).unwrap_or_else(|| {
        scope.read(Value::new(Port::new(PROCFILE_BASE), Some("PORT"), Written::Default))
    });

    let entry = regex!(r"^([\w-]+):\s*(.+)$");
    let entries =
        (1..).zip(text.lines()).filter_map(|(line, it)| Some((line, entry.captures(it)?)));
    let steps = (0..=u16::MAX).step_by(PROCFILE_STEP.into());
    // honcho counts only the processes that it starts, and foreman counts every line.
    let is_chosen = |name: &str| chosen.is_empty() || chosen.contains(&name);
    let counted = entries.filter(|(_, it)| scope.runner != Some("honcho") || is_chosen(&it[1]));
    let started = counted.zip(steps).filter(|((_, it), _)| is_chosen(&it[1]));
    let jobs = started.map(|((line, entry), step)| {
        let place = Some(Place { file: file.clone(), line });
        let mut scope =
            Scope { directory: directory.clone(), place, is_in_package: false, ..scope.clone() };
        let number = base.number.and_then(|number| stepped(number, step));
        let value = Value { number, step, ..base.clone() };
        scope.assigned.insert("PORT".into(), Assigned { text: String::new(), value });
        Job::new(entry[2].into(), Origin::File, Some(&entry[1]), &scope)
    });
    Some(jobs.collect())
}

/// A Procfile's runner prefers the `PORT` of its `.env` to the one that it is given.
fn port_in_dotenv(file: &Path) -> Option<Value> {
    let assignments = dotenv::parse(&file.is_file().then(|| read_text(file).ok())??).ok()?;
    let port = assignments.iter().rfind(|it| it.name == "PORT")?;
    let place = Place { file: file.into(), line: port.line };
    Some(Value::new(port.written.parse().ok(), None, Written::Assignment(place)))
}
