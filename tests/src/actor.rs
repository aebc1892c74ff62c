//! A person's shell or a fake agent: a detached process that starts commands on request.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::http::Response;
use crate::{Child, Command, Machine, bin_dir, eventually};

pub struct Actor<'a> {
    pub pid: i32,
    /// What its commands get. Its own environment has none of this, as an agent's has not.
    pub environment: BTreeMap<String, String>,
    pub(crate) machine: &'a Machine,
    pub(crate) socket: PathBuf,
}

impl<'a> Actor<'a> {
    /// The actor exits when the returned pipe closes, so that a killed test leaves none behind.
    pub(crate) fn start(machine: &'a Machine, name: &str) -> (Self, ChildStdin) {
        let socket = machine.scratch("sock");
        let mut launcher = std::process::Command::new(bin_dir().join("berth-puppet"))
            .arg("detach")
            .args([machine.program_named(name).as_os_str(), "act".as_ref(), socket.as_os_str()])
            .env_clear()
            .env("HOME", &machine.home)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lifeline = launcher.stdin.take().unwrap();
        let mut pid = String::new();
        BufReader::new(launcher.stdout.take().unwrap()).read_line(&mut pid).unwrap();
        launcher.wait().unwrap();
        let pid = pid.trim().parse().unwrap();
        (Self { pid, environment: machine.environment(), machine, socket }, lifeline)
    }

    /// Sets a variable for all of its commands.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.insert(name.into(), value.to_string());
        self
    }

    /// Gives all of its commands what the shell hook would set in `checkout`, the movers included.
    #[must_use]
    pub fn hooked(mut self, checkout: &Path) -> Self {
        let changes = self.berth(checkout, "env --changes").run().expect(0).json();
        for (name, value) in changes.as_object().unwrap() {
            match value.as_str() {
                Some(value) => self.environment.insert(name.clone(), value.into()),
                None => self.environment.remove(name),
            };
        }
        self
    }

    /// `berth`, with the words of `line`.
    pub fn berth(&self, cwd: &Path, line: &str) -> Command<'_> {
        self.command(cwd, bin_dir().join("berth")).args(line)
    }

    pub fn command(&self, cwd: &Path, program: impl AsRef<OsStr>) -> Command<'_> {
        Command::new(self, cwd, program.as_ref())
    }

    pub fn sh(&self, cwd: &Path, script: &str) -> Command<'_> {
        self.command(cwd, "/bin/sh").arg("-c").arg(script)
    }

    /// Like [`Actor::sh`], for a script whose commands must have an ancestor with this actor's
    /// variables. macOS hides the environment of its own shell, so another process stands above it.
    pub fn sh_under_marks(&self, cwd: &Path, script: &str) -> Command<'_> {
        self.command(cwd, bin_dir().join("berth-puppet")).args("wrap /bin/sh -c").arg(script)
    }

    /// Starts a server named `server` on loopback, and waits until it listens.
    pub fn serve(&self, cwd: &Path, port: u16) -> Child {
        self.serve_as("server", cwd, &port.to_string())
    }

    /// Like [`Actor::serve`], with a process name and the arguments of `berth-puppet serve`.
    pub fn serve_as(&self, name: &str, cwd: &Path, arguments: &str) -> Child {
        let server = self
            .command(cwd, self.machine.program_named(name))
            .arg("serve")
            .args(arguments)
            .spawn();
        server.wait_for_output("listening");
        server
    }

    /// The record of a port, as this actor sees it from `cwd`.
    #[track_caller]
    pub fn who(&self, cwd: &Path, port: u16) -> Value {
        self.berth(cwd, &format!("who {port}")).json()
    }

    /// The records of the ports that are leased.
    #[track_caller]
    pub fn leased(&self, cwd: &Path) -> Vec<Value> {
        let records = self.berth(cwd, "ls --all").json();
        records.as_array().unwrap().iter().filter(|it| it["lease"].is_object()).cloned().collect()
    }

    /// A bare request such as `POST /v1/claim`, sent by a program that is not berth.
    pub fn request(&self, cwd: &Path, request: &str, body: &Value) -> Command<'_> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.command(cwd, "berth-puppet")
            .arg("request")
            .arg(self.machine.socket())
            .arg(request)
            .arg(body)
    }

    #[track_caller]
    pub fn http(&self, cwd: &Path, request: &str, body: &Value) -> Response {
        Response::parse(&self.request(cwd, request, body).ok())
    }

    /// Kills the actor's process. What it started lives on.
    pub fn die(&self) {
        kill(Pid::from_raw(self.pid), Signal::SIGKILL).unwrap();
        eventually("the actor's death", || UnixStream::connect(&self.socket).is_err());
    }
}
