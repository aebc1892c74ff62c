//! What a row of the table holds.

use crate::{Config, Names, Second, Server};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tool {
    /// The name that people know it by. The rows for one tool's different verbs share it.
    pub name: &'static str,
    pub programs: Names,
    pub verbs: Verbs,
    /// The row applies only if the command has one of these options, as with `php -S`.
    pub needs: Names,
    /// Options that take a value, which must not be mistaken for a verb or a command.
    pub valued: Names,
    pub kind: Kind,
    pub runtime: Runtime,
    /// The ports that it listens on besides its main one, such as a debugger's.
    pub seconds: &'static [Second],
    /// How the title starts that its process gives itself, if that replaces its arguments.
    pub titles: Names,
    /// What it prints when its port is taken, in lower case, if its words are unusual.
    pub bind_messages: &'static [&'static str],
    /// Files that show that a directory holds an app which this tool starts.
    pub marks: Names,
    /// The command that usually starts such an app.
    pub start: Option<&'static str>,
    /// Dependencies that show that such an app is a server.
    pub packages: Names,
    pub evidence: Evidence,
}

/// The sub-commands that a row is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verbs {
    Any,
    /// An entry may have several words, and `""` stands for no sub-command.
    Only(&'static [&'static str]),
    Unless(Names),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Server(Server),
    /// It listens on nothing. A port that it names is someone else's, or its `-p` is no port.
    Client(Client),
    /// It starts the command that its last arguments spell out.
    Wrapper(Wrapper),
    /// It runs a source file or a module.
    Interpreter(Interpreter),
    Shell,
    /// It starts several commands.
    TaskRunner(Tasks),
    PackageManager,
    /// A container engine's command, such as `docker`.
    Engine,
    Compose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Plain,
    /// It only asks whether a port is open.
    Probe,
    TestRunner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wrapper {
    /// If there is a `--`, the command follows it, whatever comes before.
    pub is_separated: bool,
    /// How many operands of its own come before the command, as a duration does for `timeout`.
    pub operands: usize,
    /// The options that name the directory in which the command runs.
    pub directory: Names,
    pub environment: Environment,
}

/// What a wrapper does with the variables that it is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Environment {
    Kept,
    /// It drops them if it has one of these options.
    DroppedWith(Names),
    /// It drops them unless it has one of these options.
    DroppedWithout(Names),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interpreter {
    /// The options after which no file is named, because the program is on the command line.
    pub inline: Names,
    /// What it runs is always the project's own code, and never another tool.
    pub compiles: bool,
}

/// Where a task runner finds its commands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tasks {
    /// Each operand is a command, as with concurrently.
    Commands,
    /// Each line of a Procfile is a command, and gets a `PORT` of its own.
    Procfile,
    /// They are in files of their own, or berth does not read them.
    Elsewhere,
}

/// What executes the code that binds the port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    Node,
    Python,
    Ruby,
    Bun,
    Deno,
    /// Anything else: a compiled program, PHP, the JVM, .NET or Erlang.
    Native,
}

/// Where a row's facts come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// A test starts the real program through berth, and finds it on the claimed port.
    Run,
    /// They were taken from the tool's own help or source.
    Read,
    /// They were not checked against the tool, so berth only advises and never acts on them.
    Unchecked,
}

impl Tool {
    pub fn server(&self) -> Option<&Server> {
        match &self.kind {
            Kind::Server(server) => Some(server),
            _ => None,
        }
    }

    pub fn is_client(&self) -> bool {
        matches!(self.kind, Kind::Client(_))
    }

    /// The configs of its main port, and then those of its second ports.
    pub fn configs(&self) -> impl Iterator<Item = &'static Config> {
        let main = self.server().into_iter().flat_map(|server| server.configs);
        main.chain(self.seconds.iter().flat_map(|second| second.configs))
    }
}
