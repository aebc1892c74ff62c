//! Finding the row for a command.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::arguments::{
    Setting, after_separator, has, leading_options, partition, skip_separator, values,
};
use crate::server::may_be_port;
use crate::{Environment, Given, Kind, Names, Runtime, Second, Tool, Verbs, all};

/// Options that take a value in most servers.
const COMMONLY_VALUED: Names = Names(
    "--mode -m --config -c --base --root --cwd --logLevel --env --env-file -e --host --port -p",
);

/// Returns `vite` for `./node_modules/vite/bin/vite.js` and for `vite@8`, and `python` for
/// `python3.12`.
pub fn program(word: &str) -> &str {
    let file = word.rsplit('/').next().unwrap_or_default();
    let name = file.split('@').next().unwrap_or_default();
    let name = [".js", ".mjs", ".cjs"].iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name);
    match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        unversioned @ ("python" | "ruby" | "php") => unversioned,
        // That is the program of a framework build, as Apple, Homebrew and python.org make them.
        "Python" => "python",
        _ => name,
    }
}

/// Returns the program that `word` names when `interpreter` is given it. That is empty for the
/// project's own code, so that `node serve.js` is not taken for the tool called serve.
pub fn program_under<'a>(interpreter: Option<&Tool>, word: &'a str) -> &'a str {
    let name = program(word);
    let Some(Tool { kind, runtime, .. }) = interpreter else { return name };
    let can_run = |tool: &Tool| match (tool.runtime, runtime) {
        (Runtime::Native, _) | (Runtime::Node, Runtime::Bun | Runtime::Deno) => true,
        (needed, runtime) => needed == *runtime,
    };
    let is_own = matches!(kind, Kind::Interpreter(it) if it.compiles)
        || word.ends_with("js") && !word.contains("node_modules/")
        || !named(name).any(can_run);
    if is_own { "" } else { name }
}

/// Whether a shell takes `word` for `NAME=value`.
pub fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}

/// Returns a program's rows, whatever their verbs.
pub fn named(program: &str) -> impl Iterator<Item = &'static Tool> {
    // A report asks this about the ancestors of every server.
    static BY_PROGRAM: LazyLock<Vec<(&str, &Tool)>> = LazyLock::new(|| {
        let names = |tool: &'static Tool| tool.programs.iter().map(move |name| (name, tool));
        all().flat_map(names).collect()
    });
    BY_PROGRAM.iter().filter(move |(name, _)| *name == program).map(|(_, tool)| *tool)
}

/// Returns the first row that is about `program` with these arguments. `vite build` has none.
pub fn find<W: AsRef<str>>(program: &str, arguments: &[W]) -> Option<&'static Tool> {
    named(program).find(|tool| match tool.kind {
        Kind::Wrapper(_) | Kind::Interpreter(_) => tool.inner(arguments).is_some(),
        _ => tool.applies_to(arguments),
    })
}

/// What a wrapper or an interpreter runs.
pub struct Inner<'a, W> {
    /// It is empty if there is no command or file, as with `node -e CODE`.
    pub command: &'a [W],
    /// The options of the wrapper or interpreter itself.
    pub options: Vec<Setting<'a>>,
    /// The directory that the wrapper goes to first.
    pub directory: Option<&'a str>,
    pub drops_environment: bool,
}

/// The program that a command comes down to.
pub struct Call<'a, W> {
    pub tool: Option<&'static Tool>,
    /// The innermost interpreter on the way to it.
    pub interpreter: Option<&'static Tool>,
    /// The word that names the program, as it was written.
    pub word: &'a str,
    pub program: &'a str,
    pub arguments: &'a [W],
    /// Where the wrappers on the way go, from the command's own directory.
    pub directory: PathBuf,
    /// One of those wrappers, such as `sudo`, does not pass its variables on.
    pub drops_environment: bool,
}

/// Steps over assignments, wrappers and interpreters. It reads no file, so it stops at a package
/// manager, a shell or a task runner.
pub fn resolve<W: AsRef<str>>(mut words: &[W]) -> Option<Call<'_, W>> {
    let (mut interpreter, mut directory, mut drops_environment) = (None, PathBuf::new(), false);
    loop {
        let start = words.iter().position(|word| !is_assignment(word.as_ref()))?;
        let (word, arguments) = (words[start].as_ref(), &words[start + 1..]);
        let tool = find(program_under(interpreter, word), arguments);
        match tool.and_then(|tool| tool.inner(arguments)) {
            Some(inner) if !inner.command.is_empty() => {
                words = inner.command;
                directory.extend(inner.directory);
                drops_environment |= inner.drops_environment;
            }
            _ => {
                let program = program(word);
                return Some(Call {
                    tool,
                    interpreter,
                    word,
                    program,
                    arguments,
                    directory,
                    drops_environment,
                });
            }
        }
        interpreter = tool.filter(|it| matches!(it.kind, Kind::Interpreter(_))).or(interpreter);
    }
}

impl Tool {
    /// Whether `option` takes the next word for its value.
    pub fn is_valued(&self, option: &str) -> bool {
        self.valued.contains(option)
            || self.server().is_some_and(|server| {
                let mut arguments = server.argument.iter().chain(&server.host_argument);
                COMMONLY_VALUED.contains(option) || arguments.any(|it| it.flags.contains(option))
            })
    }

    fn applies_to<W: AsRef<str>>(&self, arguments: &[W]) -> bool {
        let (options, operands) = partition(arguments, |it| self.is_valued(it));
        let operands: Vec<&str> = operands.iter().map(|index| arguments[*index].as_ref()).collect();
        let starts_with = |verb: &&str| match *verb {
            "" => operands.is_empty(),
            _ => operands.starts_with(&verb.split(' ').collect::<Vec<_>>()),
        };
        let only_talks = self.server().is_some() && has(&options, Names("--help --version"));
        !only_talks
            && (self.needs == Names::NONE || has(&options, self.needs))
            && match self.verbs {
                Verbs::Any => true,
                Verbs::Only(verbs) => verbs.iter().any(starts_with),
                Verbs::Unless(verbs) => !operands.iter().any(|operand| verbs.contains(operand)),
            }
    }

    /// Returns what it runs, if it is a wrapper or an interpreter and has the right verb.
    pub fn inner<'a, W: AsRef<str>>(&self, arguments: &'a [W]) -> Option<Inner<'a, W>> {
        if !matches!(self.kind, Kind::Wrapper(_) | Kind::Interpreter(_)) {
            return None;
        }
        let (mut options, mut command) = leading_options(arguments, |it| self.is_valued(it));
        if let Verbs::Only(verbs) = self.verbs {
            match command.split_first().filter(|(first, _)| verbs.contains(&first.as_ref())) {
                Some((_, rest)) => {
                    let (more, rest) = leading_options(rest, |it| self.is_valued(it));
                    options.extend(more);
                    command = rest;
                }
                None if verbs.contains(&"") => {}
                None => return None,
            }
        }
        let (mut directory, mut drops_environment) = (None, false);
        match self.kind {
            Kind::Wrapper(wrapper) => {
                let separated = after_separator(arguments).filter(|_| wrapper.is_separated);
                command = separated.or(command.get(wrapper.operands..)).unwrap_or_default();
                directory = values(&options, wrapper.directory).pop();
                drops_environment = match wrapper.environment {
                    Environment::Kept => false,
                    Environment::DroppedWith(names) => has(&options, names),
                    Environment::DroppedWithout(names) => !has(&options, names),
                };
            }
            Kind::Interpreter(interpreter) if has(&options, interpreter.inline) => command = &[],
            _ => {}
        }
        Some(Inner { command: skip_separator(command), options, directory, drops_environment })
    }

    /// Returns the port that a server's own flag or operand names.
    pub fn given_port<'a, W: AsRef<str>>(&self, arguments: &'a [W]) -> Option<Given<'a>> {
        let server = self.server()?;
        server.argument.iter().chain(&server.host_argument).find_map(|argument| {
            if argument.flags != Names::NONE {
                return Given::by_flag(arguments, argument.flags);
            }
            let operands = partition(arguments, |it| self.is_valued(it)).1.into_iter();
            let mut given = operands.map(|index| Given { index, value: arguments[index].as_ref() });
            given.find(|it| may_be_port(it.value))
        })
    }
}

impl Second {
    /// Whether a command with these arguments opens the port.
    pub fn is_opened<W: AsRef<str>>(&self, arguments: &[W]) -> bool {
        // Port 0 asks the system for a free port, which cannot collide.
        let fixed = arguments
            .iter()
            .map(AsRef::as_ref)
            .filter(|it| !it.ends_with("=0") && !it.ends_with(":0"));
        let mut names = fixed.filter_map(|word| word.split('=').next());
        self.opened_by == Names::NONE || names.any(|name| self.opened_by.contains(name))
    }

    /// Returns the number that the command gives it.
    pub fn given_port<'a, W: AsRef<str>>(&self, arguments: &'a [W]) -> Option<Given<'a>> {
        let option = self.variable.and_then(|variable| variable.form.split('=').next());
        let by_flag = self.flag.or(option).and_then(|flag| Given::by_flag(arguments, Names(flag)));
        by_flag.or_else(|| Given::by_flag(arguments, self.opened_by))
    }
}
