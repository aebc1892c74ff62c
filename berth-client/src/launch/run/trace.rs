//! Following a command through wrappers and scripts to the server that it starts.
//!
//! No script is rewritten. A package manager adds its last arguments to the end of a script, so
//! a flag reaches a server exactly when that server is the script's last command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use berth_proto::Port;

use super::compose;
use super::managers::{self, Call, MANAGERS, Passing, Task};
use super::servers::{Given, Server};
use super::wrappers::{self, SHELLS, TASK_RUNNERS};
use crate::pattern::regex;
use crate::repo::scan::formats::command::simple_commands;
use crate::repo::words::{Origin, Word, is_among, leading_options};

/// Scripts may call each other without end. No real command takes this many steps.
const MOST_STEPS: usize = 200;

#[derive(Debug, PartialEq)]
pub enum Finding {
    /// It gets `PORT`, and berth knows nothing better.
    Nothing,
    /// A server that a flag can reach.
    Server(Placement),
    /// A server whose script takes no more arguments for it.
    OutOfReach(&'static Server),
    /// berth's own command line names the port.
    Typed(Given),
    /// A script names a port that no flag overrules.
    Hardcoded(Port),
    /// A task runner, by name.
    Runner(String),
    /// Compose, whose own arguments start at this index.
    Compose(usize),
}

#[derive(Debug, PartialEq)]
pub struct Placement {
    server: &'static Server,
    is_strict: bool,
    spot: Spot,
    /// One `--` for each package manager on the way that swallows one.
    separators: usize,
}

#[derive(Debug, PartialEq)]
enum Spot {
    End,
    /// Before this argument, a `--` after which the server reads no options.
    Before(usize),
    /// At the end of this argument, which is a shell's script.
    Inside(usize),
}

impl Placement {
    /// What the server is given.
    pub fn flags(&self, port: Port) -> Vec<String> {
        self.server.arguments(port, self.is_strict)
    }

    pub fn apply(&self, command: &mut Vec<OsString>, port: Port) {
        let words = [vec!["--".into(); self.separators], self.flags(port)].concat();
        match self.spot {
            Spot::End => command.extend(words.iter().map(Into::into)),
            Spot::Before(index) => drop(command.splice(index..index, words.iter().map(Into::into))),
            Spot::Inside(index) => command[index].push(format!(" {}", words.join(" "))),
        }
    }
}

pub struct Trace {
    pub finding: Finding,
    /// Where the command that it is about runs.
    pub directory: PathBuf,
    /// The innermost script on the way there.
    pub script: Option<String>,
    /// Compose is started from a script, where berth cannot read its whole command.
    pub hides_compose: bool,
}

impl Trace {
    pub fn of(command: &[OsString], directory: &Path) -> Self {
        let mut tracer = Tracer::default();
        let scope = Scope { directory: directory.into(), script: None, assigned: None };
        let (finding, scope) = tracer.command(&Word::arguments(command), scope);
        let Scope { directory, script, .. } = scope;
        Self { finding, directory, script, hides_compose: tracer.hides_compose }
    }
}

/// What the commands around one have set up for it.
#[derive(Clone)]
struct Scope {
    directory: PathBuf,
    script: Option<String>,
    /// The latest `PORT=…`.
    assigned: Option<Given>,
}

impl Scope {
    fn assign(&mut self, word: &Word) {
        let given = Given::by_assignment(word).filter(|given| !given.follows_port());
        self.assigned = given.or(self.assigned.take());
    }
}

#[derive(Default)]
struct Tracer {
    steps: usize,
    hides_compose: bool,
}

impl Tracer {
    fn command(&mut self, words: &[Word], mut scope: Scope) -> (Finding, Scope) {
        self.steps += 1;
        let Some((first, arguments)) = words.split_first().filter(|_| self.steps < MOST_STEPS)
        else {
            return (Finding::Nothing, scope);
        };
        let program = first.program();
        if first.is_assignment() {
            scope.assign(first);
            return self.command(arguments, scope);
        }
        if let Some(wrapped) = wrappers::unwrap(program, arguments) {
            scope.directory.extend(wrapped.directory);
            return self.command(wrapped.command, scope);
        }
        if is_among(program, MANAGERS) {
            return self.manager(program, arguments, scope);
        }
        if is_among(program, SHELLS) {
            return self.shell(arguments, scope);
        }
        let finding = if let Some(own) = compose::own_arguments(program, arguments) {
            self.compose(first, words.len() - own.len())
        } else if is_among(program, TASK_RUNNERS) {
            Finding::Runner(program.into())
        } else if let Some(server) = Server::named(program) {
            known_server(server, arguments, &scope)
        } else {
            unknown_program(arguments, &scope)
        };
        (finding, scope)
    }

    fn compose(&mut self, program: &Word, skipped: usize) -> Finding {
        if let Origin::Argument(index) = program.origin {
            return Finding::Compose(index + skipped);
        }
        self.hides_compose = true;
        Finding::Nothing
    }

    fn manager(&mut self, manager: &str, arguments: &[Word], scope: Scope) -> (Finding, Scope) {
        let (task, passing, scope) = match managers::read(manager, arguments, &scope.directory) {
            None => return (Finding::Nothing, scope),
            Some(Call::Several) => return (Finding::Runner(manager.into()), scope),
            Some(Call::One { task, directory, passing }) => {
                (task, passing, Scope { directory, ..scope })
            }
        };
        let (mut finding, scope) = match task {
            Task::Program(words) => self.command(&words, scope),
            Task::Script { name, text, arguments } => {
                let scope = Scope { script: Some(name), ..scope };
                self.script(&text, Origin::Script, &arguments, scope)
            }
        };
        if let Finding::Server(Placement { spot: Spot::End, separators, .. }) = &mut finding {
            let swallows = passing == Passing::AfterSeparator
                || passing == Passing::DropsSeparator && *separators > 0;
            *separators += usize::from(swallows);
        }
        // npm keeps a `--port` that comes before `--`, but whoever typed it has chosen a port.
        match Given::by_flag(arguments).filter(|given| given.origin != Origin::Script) {
            Some(given) if matches!(finding, Finding::Server(_)) => (Finding::Typed(given), scope),
            _ => (finding, scope),
        }
    }

    fn shell(&mut self, arguments: &[Word], scope: Scope) -> (Finding, Scope) {
        let (options, rest) = leading_options(arguments, "-o");
        let has_script = options.iter().any(|(name, _)| regex!("^-[a-z]*c[a-z]*$").is_match(name));
        let Some(script) = rest.first().filter(|_| has_script) else {
            return (Finding::Nothing, scope);
        };
        let origin = if script.origin == Origin::Script { Origin::Script } else { Origin::Quoted };
        let (finding, scope) = self.script(&script.text, origin, &[], scope);
        let finding = match (finding, script.origin) {
            (Finding::Server(placement), Origin::Argument(index)) => {
                Finding::Server(Placement { spot: Spot::Inside(index), ..placement })
            }
            (finding, _) => finding.out_of_reach(),
        };
        (finding, scope)
    }

    /// `appended` are the words that a package manager adds to `text`.
    fn script(
        &mut self,
        text: &str,
        origin: Origin,
        appended: &[Word],
        mut scope: Scope,
    ) -> (Finding, Scope) {
        // The `&` of a redirection ends no command.
        let text = regex!(r"\d?>&\d|&>").replace_all(text, ">");
        let commands = simple_commands(&text);
        let mut found = None;
        for (index, command) in commands.iter().enumerate() {
            let split = shlex::split(command).unwrap_or_default().into_iter();
            let mut words: Vec<Word> = split.map(|text| Word { text, origin }).collect();
            let is_last = index + 1 == commands.len();
            if is_last {
                words.extend_from_slice(appended);
            }
            match &words[..] {
                [verb, target] if verb.text == "cd" => scope.directory.push(&target.text),
                [verb, word] if verb.text == "export" => scope.assign(word),
                _ => match self.command(&words, scope.clone()) {
                    (Finding::Nothing, _) => {}
                    (finding, at) if is_last && !ends_in_comment(command) => return (finding, at),
                    (finding @ (Finding::Server(_) | Finding::OutOfReach(_)), at) => {
                        return (finding.out_of_reach(), at);
                    }
                    // It may be a build or a client, with the server still to come.
                    other => found = Some(other),
                },
            }
        }
        found.unwrap_or((Finding::Nothing, scope))
    }
}

impl Finding {
    fn out_of_reach(self) -> Self {
        match self {
            Self::Server(Placement { server, .. }) => Self::OutOfReach(server),
            other => other,
        }
    }
}

fn ends_in_comment(command: &str) -> bool {
    shlex::split(&format!("{command} end")).is_none_or(|it| it.last().is_none_or(|it| it != "end"))
}

fn known_server(server: &'static Server, arguments: &[Word], scope: &Scope) -> Finding {
    if !server.serves(arguments) {
        return Finding::Nothing;
    }
    let flagged = server.given_port(arguments);
    match flagged.as_ref().or(scope.assigned.as_ref()) {
        Some(given) if given.origin != Origin::Script => return Finding::Typed(given.clone()),
        Some(given) if given.follows_port() => return Finding::Nothing,
        Some(given) if flagged.is_some() && !server.last_flag_wins => return hardcoded(given),
        None if server.reads_port => return Finding::Nothing,
        _ => {}
    }
    let spot = match arguments.iter().find(|word| word.is_separator()).map(|word| word.origin) {
        None => Spot::End,
        Some(Origin::Argument(index)) => Spot::Before(index),
        Some(_) => return Finding::OutOfReach(server),
    };
    let is_strict = server.is_strict(arguments);
    Finding::Server(Placement { server, is_strict, spot, separators: 0 })
}

/// Only a script's port is worth a word: people know what they have just typed.
fn unknown_program(arguments: &[Word], scope: &Scope) -> Finding {
    let given = Given::by_flag(arguments).or(scope.assigned.clone());
    given.filter(|it| it.origin == Origin::Script).map_or(Finding::Nothing, |it| hardcoded(&it))
}

fn hardcoded(given: &Given) -> Finding {
    given.port().map_or(Finding::Nothing, Finding::Hardcoded)
}
