//! What is known about one program that a command starts.

use std::path::{Path, PathBuf};

use berth_proto::Port;
use berth_proto::text::shell_word;
use berth_tools::arguments::{is_separator, partition, values};
use berth_tools::{
    Config, Evidence, Given, Kind, Names, Runtime, Second, Tool, host_in, named, program,
};

use super::config::{self, Configured};
pub use super::scope::Alone;
use super::scope::Scope;
use super::source::{Code, Mention, entry_file, variable_in};
use super::value::{Value, Written};
use crate::repo::findings::Place;
use crate::repo::words::{Origin, Word};

/// The flags that usually name the port of a program that has no row.
pub const USUAL_FLAGS: Names = Names("--port -p");
/// The flags that name a config other than the usual one.
const CONFIG_FLAGS: Names = Names("--config --config-file -c -C -f");
const DOTENV_FILES: [&str; 3] = [".env", ".env.local", ".env.development"];

#[derive(Debug)]
pub struct Server {
    /// The tool's name, or else that of the file or program.
    pub name: String,
    /// Its row, which is a server's.
    pub tool: Option<&'static Tool>,
    /// It is none for a program that berth knows nothing about.
    pub runtime: Option<Runtime>,
    pub directory: PathBuf,
    /// The port that its arguments name.
    pub argument: Option<Value>,
    /// The port that it takes if its arguments name none.
    pub fallback: Option<Value>,
    /// The host that its arguments or its config name, which a move must keep.
    pub host: Option<String>,
    /// Its config puts it on a Unix socket.
    pub is_on_socket: bool,
    /// Its arguments already have the flag that makes it fail on a busy port.
    pub is_strict: bool,
    pub seconds: Vec<SecondPort>,
    /// Where words can be added to berth's command so that they become this server's arguments.
    pub reach: Option<Reach>,
    /// The index of the argument of berth's command that names its port, if one does.
    pub typed_at: Option<usize>,
    /// The port variables that its command, config, entry file and `.env` files read.
    pub mentions: Vec<Mention>,
    /// The command that would start it by itself.
    pub alone: Alone,
    scope: Scope,
}

#[derive(Debug)]
pub struct SecondPort {
    pub row: &'static Second,
    /// The port that the command names for it.
    pub argument: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    pub spot: Spot,
    /// One `--` is needed for each package manager on the way that swallows one.
    pub separators: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spot {
    End,
    /// Before this argument, after which the server reads no options.
    Before(usize),
    /// At the end of this argument, which is a shell's script.
    Inside(usize),
}

/// Why a variable that berth sets does not reach a server.
#[derive(Debug, PartialEq)]
pub enum Barrier<'a> {
    DroppedBy(&'static str),
    /// It is assigned on this line, or on berth's own command line.
    Overwritten(Option<&'a Place>),
}

/// Why code cannot be preloaded into a server.
#[derive(Debug, PartialEq)]
pub enum PreloadObstacle<'a> {
    /// Its runtime has no preload, or is not known.
    Runtime(Option<Runtime>),
    /// Its interpreter has this option, as in `python -I`.
    Option(&'static str),
    Variable(&'static str, Barrier<'a>),
}

impl Server {
    /// Reads the facts of the program that `words` name. `tool` is its row, if it has one.
    pub(super) fn read(words: &[Word], tool: Option<&'static Tool>, scope: Scope) -> Option<Self> {
        let (first, arguments) = words.split_first()?;
        let interpreted = scope.interpreter.as_ref().map(|(tool, _)| tool.runtime);
        let runtime = match interpreted {
            Some(Runtime::Bun | Runtime::Deno) => interpreted,
            _ => tool.map(|tool| tool.runtime).or(interpreted),
        };
        let given = match tool {
            Some(tool) => tool.given_port(arguments),
            None => Given::by_flag(arguments, USUAL_FLAGS),
        };
        let origin = given.map(|given| arguments[given.index].origin);
        let mut server = Self {
            name: tool.map_or(program(&first.text), |tool| tool.name).into(),
            tool,
            runtime,
            directory: scope.directory.clone(),
            argument: given.zip(origin).map(|(given, origin)| scope.argument(given.value, origin)),
            fallback: None,
            host: given.and_then(|given| host_in(given.value)).map(Into::into),
            is_on_socket: arguments.iter().any(|word| word.text.contains("unix:")),
            is_strict: false,
            seconds: seconds(tool, runtime, arguments, &scope),
            reach: tool.and_then(|tool| reach(tool, arguments)),
            typed_at: origin
                .and_then(|it| if let Origin::Argument(at) = it { Some(at) } else { None }),
            mentions: mentions(words, &scope),
            alone: scope.alone.clone().unwrap_or_else(|| alone(words, &scope)),
            scope,
        };
        if let Some(given) = given.filter(|_| server.can_do_without_argument()) {
            server.alone.leave_out(arguments, given);
        }
        match tool {
            Some(tool) => server.read_tool(tool, arguments),
            None => server.read_source(&first.text),
        }
        Some(server)
    }

    /// Whether its arguments name a fixed port that berth could give it if they did not.
    fn can_do_without_argument(&self) -> bool {
        self.checked_row().is_some_and(|row| !row.needs_port)
            && self.host.is_none()
            && self.argument.as_ref().is_some_and(|it| it.variable.is_none() && it.number.is_some())
    }

    fn read_tool(&mut self, tool: &'static Tool, arguments: &[Word]) {
        let Some(row) = tool.server() else { return };
        let strict = row.strict.and_then(|flag| flag.split('=').next());
        self.is_strict = arguments.iter().any(|word| word.text.split('=').next() == strict);

        let mut settings = Vec::new();
        for config in row.configs {
            for file in config_files(tool, config, arguments, &self.directory) {
                self.mentions.extend(Code::read(&file).iter().flat_map(Code::mentions));
                settings.extend(config::configured(&file, config));
            }
        }
        self.host = self.host.take().or_else(|| settings.iter().find_map(|it| it.host.clone()));
        self.is_on_socket |= !settings.is_empty() && settings.iter().all(|it| it.is_socket);
        let configured = settings.into_iter().next().map(|Configured { value, .. }| value);
        let obeys_port = row.reads_port || row.is_exposed_by_port && configured.is_none();
        let default = || Value::new(row.default_port.and_then(Port::new), None, Written::Default);
        let mut value = configured.unwrap_or_else(default);
        let own = row.variable.filter(|it| !it.holds_options()).map(|it| it.name);
        let own = own.filter(|name| self.scope.assigned.contains_key(*name));
        if let Some(variable) = own.or(obeys_port.then_some("PORT")) {
            value = Value::new(value.number, Some(variable), Written::Default);
        }
        self.fallback = Some(self.scope.read(value));
    }

    fn read_source(&mut self, word: &str) {
        let is_file = self.scope.interpreter.is_some() || word.contains('/');
        let entry = is_file.then(|| entry_file(word, &self.directory)).flatten();
        if let Some(name) = entry.as_deref().and_then(Path::file_name) {
            self.name = name.to_string_lossy().into();
        } else if let Some((interpreter, _)) = &self.scope.interpreter {
            self.name = format!("{} {}", interpreter.name, word).trim_end().into();
        }
        let code = entry.and_then(|file| Code::read(&file));
        self.mentions.extend(code.iter().flat_map(Code::mentions));
        let ports = code.map(|code| code.listening_ports()).unwrap_or_default();
        // Of several, the one that a variable sets is the main one.
        let in_source =
            ports.into_iter().min_by_key(|it| it.variable.is_none()).map(|it| self.scope.read(it));
        // A script that assigns a number to `PORT` shows that its program reads it.
        let assigned = self.scope.overwrites("PORT").filter(|it| it.number.is_some());
        self.fallback = in_source.or(assigned.filter(|_| self.scope.runner.is_none()).cloned());
    }

    /// Returns the port that it would take if berth added nothing to its command.
    pub fn port(&self) -> Option<&Value> {
        self.argument.as_ref().or(self.fallback.as_ref())
    }

    /// Returns what it would find in `PORT`.
    pub fn port_variable(&self) -> Value {
        self.scope.read(Value::new(None, Some("PORT"), Written::Default))
    }

    /// Whether berth has any sign that it listens.
    pub fn is_certain(&self) -> bool {
        self.port().is_some()
    }

    /// Returns its row's facts, if they were checked and so may be acted on.
    pub fn checked_row(&self) -> Option<&'static berth_tools::Server> {
        self.tool.filter(|tool| tool.evidence != Evidence::Unchecked)?.server()
    }

    /// Returns the line that its command is written on, unless it was typed.
    pub fn place(&self) -> Option<&Place> {
        self.scope.place.as_ref()
    }

    /// Returns the innermost task runner on the way to it.
    pub fn runner(&self) -> Option<&'static str> {
        self.scope.runner
    }

    /// Whether the way to it leads through a task runner or a script file.
    pub fn is_indirect(&self) -> bool {
        self.scope.is_indirect
    }

    pub fn barrier(&self, variable: &str) -> Option<Barrier<'_>> {
        let overwritten =
            self.scope.overwrites(variable).map(|it| Barrier::Overwritten(it.place()));
        overwritten.or(self.scope.drops(variable).map(Barrier::DroppedBy))
    }

    /// Returns what would keep a preload from moving it, if anything would.
    pub fn preload_obstacle(&self) -> Option<PreloadObstacle<'_>> {
        let Some(variable) = self.runtime.and_then(Runtime::preload_variable) else {
            return Some(PreloadObstacle::Runtime(self.runtime));
        };
        let option = self.scope.interpreter.as_ref().and_then(|(tool, options)| {
            let Kind::Interpreter(interpreter) = tool.kind else { return None };
            interpreter.isolating.iter().find(|it| options.iter().any(|given| includes(given, it)))
        });
        let by_variable = || Some(PreloadObstacle::Variable(variable, self.barrier(variable)?));
        option.map(PreloadObstacle::Option).or_else(by_variable)
    }
}

/// Whether `given` is `option`, or a cluster of short options such as `-uI` that has it.
fn includes(given: &str, option: &str) -> bool {
    let letters = given.strip_prefix('-').filter(|it| it.chars().all(|c| c.is_ascii_alphabetic()));
    given == option || option.len() == 2 && letters.is_some_and(|it| it.contains(&option[1..]))
}

fn reach(tool: &Tool, arguments: &[Word]) -> Option<Reach> {
    let options_first = tool.server()?.options_first;
    let spot = match arguments
        .iter()
        .find(|word| options_first || is_separator(word))
        .map(|word| word.origin)
    {
        None => Spot::End,
        Some(Origin::Argument(index)) => Spot::Before(index),
        Some(_) => return None,
    };
    Some(Reach { spot, separators: 0 })
}

fn config_files(
    tool: &Tool,
    config: &Config,
    arguments: &[Word],
    directory: &Path,
) -> Vec<PathBuf> {
    let (options, _) = partition(arguments, |it| tool.is_valued(it));
    match values(&options, CONFIG_FLAGS).pop().filter(|it| !it.is_empty()) {
        Some(named) => vec![directory.join(named)],
        None => config::files(config, directory),
    }
}

fn seconds(
    tool: Option<&'static Tool>,
    runtime: Option<Runtime>,
    arguments: &[Word],
    scope: &Scope,
) -> Vec<SecondPort> {
    let own_words: Vec<String> = arguments.iter().map(|word| word.text.clone()).collect();
    let own = tool.into_iter().flat_map(|tool| tool.seconds).map(|it| (it, own_words.clone()));
    // `NODE_OPTIONS=--inspect` opens the port that `node --inspect` does.
    let interpreter = named("node").filter(|_| runtime == Some(Runtime::Node));
    let by_variable = interpreter.flat_map(|tool| tool.seconds).filter_map(|second| {
        Some((second, shlex::split(&scope.assigned.get(second.variable?.name)?.text)?))
    });
    let candidates = own.chain(scope.interpreter_seconds()).chain(by_variable);
    let origin = if scope.place.is_some() { Origin::File } else { Origin::Quoted };
    let opened =
        candidates.filter(|(row, words)| row.is_opened(words)).map(|(row, words)| SecondPort {
            row,
            argument: row.given_port(&words).map(|it| scope.argument(it.value, origin)),
        });
    opened.collect()
}

fn mentions(words: &[Word], scope: &Scope) -> Vec<Mention> {
    let assigned = scope.assigned.values().map(|it| (it.text.as_str(), it.value.place()));
    let written = words.iter().map(|word| (word.text.as_str(), scope.place.as_ref()));
    let in_command = assigned.chain(written).filter_map(|(text, place)| {
        Some(Mention { variable: variable_in(text)?.into(), place: place?.clone() })
    });
    let dotenv = DOTENV_FILES.iter().filter_map(|name| Code::read(&scope.directory.join(name)));
    in_command.chain(dotenv.flat_map(|code| code.mentions())).collect()
}

fn alone(words: &[Word], scope: &Scope) -> Alone {
    let interpreter = scope.interpreter.iter().flat_map(|(tool, options)| {
        [tool.name].into_iter().chain(options.iter().map(String::as_str))
    });
    let words = interpreter.chain(words.iter().map(|word| word.text.as_str()));
    // A variable must stay for the shell to fill in.
    let quoted = words.map(|it| if it.contains('$') { it.into() } else { shell_word(it) });
    let command = quoted.collect::<Vec<_>>().join(" ");
    Alone { directory: scope.directory.clone(), command, label: None }
}
