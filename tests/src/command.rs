//! One command, run by an actor.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use berth_proto::RawPath;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::puppet::Order;
use crate::terminal::Terminal;
use crate::{Actor, DEADLINE, bin_dir, wait_for};

#[must_use]
pub struct Command<'a> {
    actor: &'a Actor<'a>,
    argv: Vec<RawPath>,
    cwd: PathBuf,
    environment: BTreeMap<String, String>,
    input: Vec<u8>,
    /// Whether stdin and stdout are a terminal.
    terminal: (bool, bool),
}

impl<'a> Command<'a> {
    pub(crate) fn new(actor: &'a Actor<'a>, cwd: &Path, program: &OsStr) -> Self {
        Self {
            argv: vec![RawPath(program.into())],
            cwd: cwd.into(),
            environment: actor.environment.clone(),
            input: Vec::new(),
            terminal: (false, false),
            actor,
        }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.argv.push(RawPath(argument.as_ref().into()));
        self
    }

    /// Adds the words of `line`, split as a shell would.
    pub fn args(self, line: &str) -> Self {
        shlex::split(line).expect("balanced quotes").into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.insert(name.into(), value.to_string());
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.environment.remove(name);
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Makes stdin and stdout a controlling terminal. stderr stays apart.
    pub fn at_terminal(self) -> Self {
        self.terminal(true, true)
    }

    pub fn terminal(self, stdin: bool, stdout: bool) -> Self {
        Self { terminal: (stdin, stdout), ..self }
    }

    /// Starts it in a process group of its own, which ends with the machine.
    pub fn spawn(mut self) -> Child {
        let machine = self.actor.machine;
        let [stdin, stdout, stderr] = ["in", "out", "err"].map(|stream| machine.scratch(stream));
        std::fs::write(&stdin, &self.input).unwrap();
        let terminal = (self.terminal != (false, false)).then(Terminal::open);
        let device = |wanted, file: &Path| match &terminal {
            Some(terminal) if wanted => terminal.path.as_path().into(),
            _ => file.into(),
        };
        if self.terminal.0 {
            self.argv.splice(..0, [bin_dir().join("berth-puppet"), "login".into()].map(RawPath));
        }
        let order = Order {
            argv: self.argv,
            environment: self.environment,
            cwd: RawPath(self.cwd),
            stdin: device(self.terminal.0, &stdin),
            stdout: device(self.terminal.1, &stdout),
            stderr: stderr.as_path().into(),
        };
        let mut connection = UnixStream::connect(&self.actor.socket).unwrap();
        connection.set_read_timeout(Some(5 * DEADLINE)).unwrap();
        connection
            .write_all(format!("{}\n", serde_json::to_string(&order).unwrap()).as_bytes())
            .unwrap();
        let mut answers = BufReader::new(connection);
        let pid = read_number(&mut answers);
        machine.end_later(pid);
        Child { pid, answers, stdout, stderr, shows_stdout: self.terminal.1, terminal }
    }

    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// Its stdout, once it has exited 0.
    #[track_caller]
    pub fn ok(self) -> String {
        self.run().expect(0).stdout
    }

    /// Its stderr, once it has exited with `code`.
    #[track_caller]
    pub fn fails(self, code: i32) -> String {
        self.run().expect(code).stderr
    }

    /// Adds `--json`, and returns the result.
    #[track_caller]
    pub fn json(self) -> Value {
        self.arg("--json").run().expect(0).json()
    }

    /// Adds `--json`, and returns the error once it has exited 1.
    #[track_caller]
    pub fn error(self) -> Value {
        self.arg("--json").run().expect(1).json()["error"].take()
    }

    /// The one port that it prints.
    #[track_caller]
    pub fn port(self) -> u16 {
        self.ok().trim().parse().unwrap()
    }
}

fn read_number(answers: &mut impl BufRead) -> i32 {
    let mut line = String::new();
    answers.read_line(&mut line).expect("the command ends");
    line.trim().parse().unwrap_or_else(|_| panic!("the actor says: {line}"))
}

pub struct Child {
    pub pid: i32,
    answers: BufReader<UnixStream>,
    stdout: PathBuf,
    stderr: PathBuf,
    terminal: Option<Terminal>,
    shows_stdout: bool,
}

fn contents(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into()
}

impl Child {
    pub fn wait(mut self) -> Outcome {
        let code = read_number(&mut self.answers);
        let screen =
            self.terminal.as_ref().filter(|_| self.shows_stdout).map(Terminal::final_screen);
        Outcome { code, stdout: screen.unwrap_or_else(|| self.stdout()), stderr: self.stderr() }
    }

    /// What it has written so far.
    pub fn stdout(&self) -> String {
        let screen = self.terminal.as_ref().filter(|_| self.shows_stdout).map(Terminal::screen);
        screen.unwrap_or_else(|| contents(&self.stdout))
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Waits until stdout or stderr has `expected` in it, and returns both.
    #[track_caller]
    pub fn wait_for_output(&self, expected: &str) -> String {
        wait_for(&format!("{expected:?} from pid {}", self.pid), || {
            let was_running = self.is_running();
            let output = self.stdout() + &self.stderr();
            assert!(was_running || output.contains(expected), "it ended with:\n{output}");
            output.contains(expected).then_some(output)
        })
    }

    /// Types at its terminal. `"\x03"` is Ctrl-C.
    pub fn type_text(&self, text: &str) {
        self.terminal.as_ref().expect("a terminal").type_text(text);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid), signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        kill(Pid::from_raw(self.pid), None).is_ok()
    }

    /// Kills its process group, and waits until it has gone.
    pub fn stop(mut self) {
        let _ = kill(Pid::from_raw(-self.pid), Signal::SIGKILL);
        // This also returns at once if its actor died first.
        let _ = self.answers.read_line(&mut String::new());
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// 128 plus the signal, if one ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause} in {self:?}"))
    }
}
