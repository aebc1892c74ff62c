//! Real coding agents, each driven a step at a time by a scripted model.

mod model;
mod programs;
mod protocols;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::stat::Mode;
use serde_json::{Value, json};

use self::model::{Model, Turn};
pub use self::programs::{Program, person};
use self::protocols::ToolCall;
use crate::{Actor, Child, DEADLINE, read, wait_for, write};

/// A running agent. Between steps it is waiting for its model, and so is alive.
pub struct Session {
    pub program: Program,
    pub process: Child,
    model: Rc<Model>,
    turn: Option<Turn>,
    /// Every text of the last request.
    shown: Vec<String>,
    prompts: Option<File>,
}

/// The model of all the Codex terminals of one machine, which share their settings.
pub struct CodexTerminals(Rc<Model>);

impl Session {
    /// Starts the agent without waiting for it, so that several can start at once.
    pub fn start(program: Program, person: &Actor, cwd: &Path) -> Self {
        Self::start_with(program, person, cwd, "")
    }

    /// Like [`Session::start`], with more arguments.
    pub fn start_with(program: Program, person: &Actor, cwd: &Path, arguments: &str) -> Self {
        let (model, pipe) = (Model::start(program.protocol()), person.machine.scratch("prompts"));
        nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
        let prompts = File::options().read(true).write(true).open(&pipe).unwrap();
        let process = program.command(person, cwd, &model.url, &pipe).args(arguments).spawn();
        let mut session = Self::of(program, process, model.into());
        session.prompts = Some(prompts);
        session.type_line("go");
        session
    }

    fn of(program: Program, process: Child, model: Rc<Model>) -> Self {
        Self { program, process, model, turn: None, shown: Vec::new(), prompts: None }
    }

    /// All that the model has been shown so far.
    #[track_caller]
    pub fn context(&mut self) -> String {
        self.await_turn();
        self.shown.join("\n")
    }

    /// Runs a shell command. Returns all that the model is shown afterwards and was not before.
    #[track_caller]
    pub fn shell(&mut self, line: &str) -> String {
        let (tool, arguments) = self.program.shell(line);
        self.call(tool, arguments)
    }

    #[track_caller]
    pub fn start_server(&mut self, line: &str) -> String {
        let (tool, arguments) = self.program.background(line);
        self.call(tool, arguments)
    }

    /// Like [`Session::shell`], for the tool whose name ends in `tool`.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        // An agent need not wait for its MCP servers before it asks its model.
        let (namespace, name) = wait_for(&format!("the tool {tool}"), || {
            self.await_turn();
            let found = offered(&self.turn.as_ref()?.request["tools"], tool);
            if found.is_none() && tool != self.program.shell("").0 {
                self.shell("true");
            }
            found
        });
        let turn = self.turn.take().unwrap();
        // Digits could be taken for a port by a test that searches what the model was shown.
        let id: String = std::iter::repeat_with(fastrand::lowercase).take(16).collect();
        let call = ToolCall { id, namespace, name, arguments };
        turn.answer(Some(&call));
        let own = texts(&call.arguments).into_iter().chain([call.arguments.to_string()]);
        let mut known: Vec<_> = self.shown.iter().cloned().chain(own).collect();
        self.await_turn();
        let mut is_new = |text: &&String| match known.iter().position(|it| it == *text) {
            Some(index) => known.swap_remove(index).is_empty(),
            None => true,
        };
        self.shown.iter().filter(|text| is_new(text)).cloned().collect::<Vec<_>>().join("\n")
    }

    /// Lets the model end its turn.
    #[track_caller]
    pub fn finish_turn(&mut self) {
        self.await_turn();
        self.turn.take().unwrap().answer(None);
    }

    /// Types a prompt, or a command such as `/clear`, at Claude Code.
    pub fn type_line(&mut self, line: &str) {
        let message = json!({ "type": "user", "message": { "role": "user", "content": line } });
        writeln!(self.prompts.as_ref().unwrap(), "{message}").unwrap();
    }

    /// Ends the session as it ends by itself, and returns what the agent printed.
    #[track_caller]
    pub fn end(mut self) -> String {
        self.finish_turn();
        self.prompts = None;
        let outcome = self.process.wait().expect(0);
        outcome.stdout + &outcome.stderr
    }

    #[track_caller]
    fn await_turn(&mut self) {
        let started = Instant::now();
        loop {
            if let Some(turn) = self.model.turn() {
                let members = turn.request.as_object().unwrap().iter();
                let members = members.filter(|(key, _)| *key != "tools");
                self.shown = members.flat_map(|(_, value)| texts(value)).collect();
                self.turn = Some(turn);
            }
            if self.turn.is_some() {
                return;
            }
            assert!(
                self.process.is_running() && started.elapsed() < 3 * DEADLINE,
                "{:?} asked its model nothing more:\n{}{}",
                self.program,
                self.process.stdout(),
                self.process.stderr()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl CodexTerminals {
    /// Points Codex's own settings at a model. With settings on its command line, a terminal would
    /// not use the shared `app-server`.
    pub fn prepare(person: &Actor, repository: &Path) -> Self {
        let model = Model::start(Program::Codex.protocol());
        let file = person.machine.home.join(".codex/config.toml");
        let provider = programs::codex_provider(&model.url);
        let settings = format!(
            "model = 'scripted'\nmodel_provider = 'scripted'\nmodel_providers.scripted = {provider}\n\
             {}\n[projects.{:?}]\ntrust_level = 'trusted'\n",
            read(&file),
            repository
        );
        write(file, settings);
        Self(model.into())
    }

    /// Opens a terminal. Only one at a time may be in the middle of a step.
    pub fn open(&self, person: &Actor, cwd: &Path) -> Session {
        let process = person.command(cwd, "codex").arg("go").at_terminal().spawn();
        Session::of(Program::Codex, process, self.0.clone())
    }
}

/// The namespace and the full name of the offered tool whose name ends in `wanted`.
fn offered(tools: &Value, wanted: &str) -> Option<(Option<String>, String)> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let name = |tool: &Value| {
        tool["name"].as_str().or(tool["function"]["name"].as_str()).map(String::from)
    };
    let mut all = Vec::new();
    for tool in list(tools) {
        let inner = [list(&tool["tools"]), list(&tool["functionDeclarations"])].concat();
        all.extend(inner.iter().filter_map(|it| Some((name(&tool), name(it)?))));
        all.extend(name(&tool).map(|it| (None, it)));
    }
    let exact = all.iter().find(|(_, name)| name == wanted);
    exact.or_else(|| all.iter().find(|(_, name)| name.ends_with(wanted))).cloned()
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => members.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
