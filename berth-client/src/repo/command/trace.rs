//! Following a command through wrappers, scripts and task runners to the servers that it starts.
//!
//! No script is rewritten. A package manager adds its last arguments to the end of a script, so
//! a flag reaches a server exactly when that server is the script's last command.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use berth_tools::arguments::{Names, has, leading_options, values};
use berth_tools::{Given, Kind, Runtime, Tool, find, is_assignment, named, program_under, resolve};

use super::Analysis;
use super::managers::{self, Call, Passing, Task};
use super::runners::{self, Job};
use super::scope::{Filter, Scope};
use super::server::{Reach, Server, Spot, USUAL_FLAGS};
use crate::pattern::regex;
use crate::repo::findings::Place;
use crate::repo::syntax::read_text;
use crate::repo::words::{Origin, Word, commands};

/// Scripts may call each other without end. No real command goes this deep or takes this many steps.
const MOST_DEPTH: usize = 40;
const MOST_STEPS: usize = 2000;
/// The shell's words that may stand before a command.
const KEYWORDS: Names = Names("if then else elif fi while until do done ! { }");

pub fn analyse(command: &[OsString], directory: &Path) -> Analysis {
    let analysis = Analysis {
        servers: Vec::new(),
        unread_runner: None,
        compose: None,
        hides_compose: false,
        compose_escapes_by: None,
        directory: directory.into(),
    };
    let mut tracer = Tracer { analysis, depth: 0, steps: 0 };
    tracer.command(&Word::arguments(command), Scope::new(directory));
    let mut analysis = tracer.analysis;
    let direct = analysis.servers.iter().filter(|server| !server.is_indirect());
    if let Some(server) = direct.min_by_key(|it| (it.reach.is_none(), !it.is_certain())) {
        analysis.directory = server.directory.clone();
    }
    analysis
}

struct Tracer {
    analysis: Analysis,
    depth: usize,
    steps: usize,
}

impl Tracer {
    fn command(&mut self, words: &[Word], scope: Scope) {
        self.steps += 1;
        if self.depth < MOST_DEPTH && self.steps < MOST_STEPS {
            self.depth += 1;
            self.follow(words, scope);
            self.depth -= 1;
        }
    }

    /// Runs `trace`, and returns the servers that it has found.
    fn found_by(&mut self, trace: impl FnOnce(&mut Self)) -> &mut [Server] {
        let before = self.analysis.servers.len();
        trace(self);
        &mut self.analysis.servers[before..]
    }

    fn follow(&mut self, words: &[Word], mut scope: Scope) {
        let assignments = words.iter().take_while(|word| is_assignment(&word.text)).count();
        let (assignments, words) = words.split_at(assignments);
        assignments.iter().for_each(|word| scope.assign(word));
        let Some((first, arguments)) = words.split_first() else { return };
        if !scope.is_indirect {
            self.analysis.directory = scope.directory.clone();
        }
        let name = match &scope.interpreter {
            None if is_own_shell_script(&first.text, &scope.directory) => "",
            interpreter => program_under(interpreter.as_ref().map(|it| it.0), &first.text),
        };
        let Some(tool) = find(name, arguments) else {
            // A tool that has rows, but none for this verb, starts no server.
            if named(name).next().is_none() {
                self.unknown(words, scope);
            }
            return;
        };
        match tool.kind {
            Kind::Server(_) => self.analysis.servers.extend(Server::read(words, Some(tool), scope)),
            Kind::Client(_) => {}
            Kind::Wrapper(_) | Kind::Interpreter(_) => self.wrapped(tool, arguments, scope),
            Kind::Shell => self.shell(tool, arguments, scope),
            Kind::PackageManager => self.manager(tool, name, arguments, scope),
            Kind::TaskRunner(tasks) => {
                let runner = tool.programs.iter().find(|it| *it == name).unwrap_or(tool.name);
                let jobs = runners::jobs(tool, tasks, arguments, &scope.under_runner(runner));
                self.jobs(runner, jobs, &scope);
            }
            Kind::Compose => self.compose(first, 1, &scope),
            Kind::Engine => {
                let rest = leading_options(arguments, |it| tool.is_valued(it)).1;
                if rest.first().is_some_and(|verb| verb.text == "compose") {
                    self.compose(first, words.len() - rest.len() + 1, &scope);
                }
            }
        }
    }

    /// Compose's own arguments start `skipped` words after `program`.
    fn compose(&mut self, program: &Word, skipped: usize, scope: &Scope) {
        // A task runner that drops variables still passes on `PATH`.
        let dropper = scope.drops("PATH").filter(|by| scope.runner != Some(by));
        let mut escape = dropper.map(str::to_owned);
        match program.origin {
            Origin::Argument(index) => self.analysis.compose = Some(index + skipped),
            _ => {
                self.analysis.hides_compose = true;
                escape = escape.or(program.text.contains('/').then(|| program.text.clone()));
            }
        }
        self.analysis.compose_escapes_by = self.analysis.compose_escapes_by.take().or(escape);
    }

    fn wrapped(&mut self, tool: &'static Tool, arguments: &[Word], mut scope: Scope) {
        let Some(inner) = tool.inner(arguments) else { return };
        scope.directory.extend(inner.directory);
        let listed =
            values(&inner.options, Names("--preserve-env")).pop().filter(|it| !it.is_empty());
        if inner.drops_environment || listed.is_some() {
            let passed = listed.iter().flat_map(|it| it.split(',')).map(Into::into).collect();
            scope.filter(Filter { by: tool.name, passed });
        }
        if tool.name == "env" {
            let unset = values(&inner.options, Names("-u --unset"));
            unset.into_iter().for_each(|name| scope.unset(name, "`env -u`"));
        }
        if has(&inner.options, Names("--bun")) {
            scope.interpreter = named("bun").next().map(|bun| (bun, Vec::new()));
        }
        if let Kind::Interpreter(_) = tool.kind {
            let own = &arguments[..arguments.len() - inner.command.len()];
            scope.interpreter = Some((tool, own.iter().map(|word| word.text.clone()).collect()));
            if inner.command.is_empty() {
                return self.unknown(&[Word { text: String::new(), origin: Origin::File }], scope);
            }
        }
        self.command(inner.command, scope);
    }

    /// Handles a program that has no row: a script file, a server's source, or anything else.
    fn unknown(&mut self, words: &[Word], mut scope: Scope) {
        let Some((first, arguments)) = words.split_first() else { return };
        let file = scope.directory.join(&first.text);
        let is_file = scope.interpreter.is_none() && first.text.contains('/');
        match is_file.then(|| interpreter_of(&file)).flatten() {
            Some((tool, _)) if tool.kind == Kind::Shell => {
                return self.script_file(file, arguments, scope);
            }
            Some(interpreter) => scope.interpreter = Some(interpreter),
            None => {}
        }
        if !scope.is_awaited {
            self.analysis.servers.extend(Server::read(words, None, scope));
        }
    }

    fn manager(&mut self, tool: &'static Tool, name: &str, arguments: &[Word], mut scope: Scope) {
        let name = tool.programs.iter().find(|it| *it == name).unwrap_or(tool.name);
        let (task, passing) = match managers::read(tool, name, arguments, &scope.directory) {
            None => return,
            Some(Call::Several { script, selectors, directory }) => {
                let inner = Scope { directory, ..scope.under_runner(name) };
                let jobs = script.and_then(|it| runners::in_members(&it, &selectors, &inner));
                return self.jobs(name, jobs, &scope);
            }
            Some(Call::One { task, directory, passing }) => {
                scope.directory = directory;
                (task, passing)
            }
        };
        // npm keeps a `--port` that comes before `--`, but whoever typed it has chosen a port.
        let typed = Given::by_flag(arguments, USUAL_FLAGS)
            .filter(|given| arguments[given.index].origin != Origin::File)
            .map(|given| scope.argument(given.value, arguments[given.index].origin));
        let forces_bun = arguments.iter().any(|word| word.text == "--bun");
        let found = self.found_by(|tracer| match task {
            Task::Program(words) => {
                let is_file =
                    words.first().is_some_and(|it| scope.directory.join(&it.text).is_file());
                if tool.runtime == Runtime::Bun && is_file {
                    scope.interpreter = Some((tool, Vec::new()));
                }
                tracer.command(&words, scope);
            }
            Task::Script { text, place, arguments } => {
                let scope = Scope { is_in_package: true, place: Some(place), ..scope };
                tracer.script(&text, Origin::File, &arguments, scope);
            }
        });
        for server in found {
            if forces_bun && server.runtime == Some(Runtime::Node) {
                server.runtime = Some(Runtime::Bun);
            }
            if let Some(Reach { spot: Spot::End, separators }) = &mut server.reach {
                let swallows = passing == Passing::AfterSeparator
                    || passing == Passing::DropsSeparator && *separators > 0;
                *separators += usize::from(swallows);
                server.argument = typed.clone().or(server.argument.take());
            }
        }
    }

    fn jobs(&mut self, runner: &'static str, jobs: Option<Vec<Job>>, scope: &Scope) {
        let Some(jobs) = jobs else {
            if !scope.is_awaited {
                self.analysis.unread_runner = Some(runner);
            }
            return;
        };
        for Job { text, origin, scope } in jobs {
            let found = self.found_by(|tracer| tracer.script(&text, origin, &[], scope));
            found.iter_mut().for_each(|server| server.reach = None);
        }
    }

    fn shell(&mut self, tool: &Tool, arguments: &[Word], scope: Scope) {
        let (options, rest) = leading_options(arguments, |it| tool.is_valued(it));
        let Some((script, rest)) = rest.split_first() else { return };
        if !options.iter().any(|(name, _)| regex!("^-[a-z]*c[a-z]*$").is_match(name)) {
            return self.script_file(scope.directory.join(&script.text), rest, scope);
        }
        let origin = if script.origin == Origin::File { Origin::File } else { Origin::Quoted };
        for server in self.found_by(|tracer| tracer.script(&script.text, origin, &[], scope)) {
            server.reach = match (server.reach, script.origin) {
                (Some(reach), Origin::Argument(index)) => {
                    Some(Reach { spot: Spot::Inside(index), ..reach })
                }
                _ => None,
            };
        }
    }

    fn script_file(&mut self, file: PathBuf, arguments: &[Word], mut scope: Scope) {
        let Some(text) = file.is_file().then(|| read_text(&file).ok()).flatten() else { return };
        // In such a script, berth cannot tell which of the lines will run.
        if regex!(r"(?m)^\s*(case\s|function\s|\w+\s*\(\))|<<|\$\{?[1-9]").is_match(&text) {
            return;
        }
        let passed = shlex::try_join(arguments.iter().map(|it| &*it.text)).unwrap_or_default();
        let text = regex!(r#""?\$(@|\{@\})"?"#).replace_all(&text, regex_lite::NoExpand(&passed));
        let file = file.components().collect();
        (scope.place, scope.is_in_package, scope.is_indirect) =
            (Some(Place { file, line: 1 }), false, true);
        let found = self.found_by(|tracer| tracer.script(&text, Origin::File, &[], scope));
        found.iter_mut().for_each(|server| server.reach = None);
    }

    /// `appended` are the words that a package manager adds to `text`.
    fn script(&mut self, text: &str, origin: Origin, appended: &[Word], mut scope: Scope) {
        scope.enter_shell();
        let (commands, servers_before) = (commands(text), self.analysis.servers.len());
        let first_line = scope.place.as_ref().map_or(0, |place| place.line);
        let is_awaited = scope.is_awaited;
        for (index, command) in commands.iter().enumerate() {
            let mut words = command.words(origin);
            let is_alternative =
                words.first().is_some_and(|it| matches!(&*it.text, "else" | "elif"));
            if is_alternative && self.analysis.servers.len() > servers_before {
                return;
            }
            words.drain(..words.iter().take_while(|word| KEYWORDS.contains(&word.text)).count());
            if command.is_open {
                words.extend_from_slice(appended);
            }
            if let Some(place) = scope.place.as_mut().filter(|_| !scope.is_in_package) {
                place.line = first_line + command.lines_before;
            }
            let is_exec = words.first().is_some_and(|word| word.text == "exec");
            let is_last = index + 1 == commands.len() || is_exec;
            scope.is_awaited = is_awaited || !is_last && !command.is_concurrent;
            if !set_up(&words, &mut scope) {
                let found = self.found_by(|tracer| tracer.command(&words, scope.clone()));
                found
                    .iter_mut()
                    .filter(|_| !command.is_open)
                    .for_each(|server| server.reach = None);
            }
        }
    }
}

/// Applies a command that changes its shell, such as `cd`, and says whether it was one.
fn set_up(words: &[Word], scope: &mut Scope) -> bool {
    match words {
        [verb, target] if verb.text == "cd" => {
            // A computed directory is nearly always the script's way to the repository's root.
            scope.directory.extend(Some(&target.text).filter(|it| !it.contains('$')));
        }
        [verb, names @ ..] if verb.text == "unset" => {
            names.iter().for_each(|name| scope.unset(&name.text, "`unset`"));
        }
        [verb, rest @ ..] if verb.text == "export" => rest.iter().for_each(|it| scope.assign(it)),
        _ if words.iter().all(|word| is_assignment(&word.text)) => {
            words.iter().for_each(|word| scope.assign(word));
        }
        _ => return false,
    }
    true
}

/// Whether `word` is a script such as `scripts/serve`, which may do anything despite its name.
/// Installed programs and build tools' wrappers are shell scripts too, but are what they are called.
fn is_own_shell_script(word: &str, directory: &Path) -> bool {
    word.contains('/')
        && !regex!(r"^/|node_modules/|venv/|/(mvn|gradle)w$|wait-for").is_match(word)
        && interpreter_of(&directory.join(word)).is_some_and(|(tool, _)| tool.kind == Kind::Shell)
}

/// Returns the shell or interpreter on a file's `#!` line, with its options.
fn interpreter_of(file: &Path) -> Option<(&'static Tool, Vec<String>)> {
    let mut start = Vec::new();
    file.is_file().then(|| File::open(file).ok())??.take(200).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let words: Vec<&str> = text.lines().next()?.split_whitespace().collect();
    let call = resolve(&words)?;
    let tool = call.tool.filter(|it| matches!(it.kind, Kind::Shell | Kind::Interpreter(_)))?;
    Some((tool, call.arguments.iter().map(|it| it.to_string()).collect()))
}
