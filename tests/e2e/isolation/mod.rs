//! Isolated projects: servers are moved, and no connection reaches a neighbour.

#[cfg(target_os = "linux")]
mod binds;
mod crossing;
mod focus;
#[cfg(target_os = "linux")]
mod library;
mod names;
mod pages;
mod policy;
mod real;
mod routing;
mod run;
mod soak;
mod switchboard;

use std::path::{Path, PathBuf};

use berth_proto::rail::OVERRIDE;
use berth_tests::{Actor, Child, Command, Machine, eventually};
use nix::unistd::Pid;
use serde_json::json;

/// An isolated project with two checkouts, whose web and api roles have a usual port each.
struct Shop {
    machine: Machine,
    main: PathBuf,
    linked: PathBuf,
    web: u16,
    api: u16,
}

impl Shop {
    fn new() -> Self {
        let machine = Machine::new();
        let (web, api) = (machine.spare_port(0), machine.spare_port(1));
        let main = isolated(&machine, "shop", &format!("{web} = 'web', {api} = 'api'"));
        let linked = machine.worktree(&main, "linked");
        Self { machine, main, linked, web, api }
    }

    /// Starts a server under the library, and waits until it is routed.
    fn serve(&self, actor: &Actor, checkout: &Path, number: u16) -> Child {
        let server = actor.serve_as("server", checkout, &self.asking(number));
        actor.berth(checkout, &format!("wait {number}")).ok();
        server
    }

    /// The arguments of a server that asks for this number, and is moved.
    fn asking(&self, number: u16) -> String {
        format!("{number} --moved")
    }

    /// A client whose process has this name.
    fn client<'a>(&self, actor: &'a Actor, name: &str, cwd: &Path, arguments: &str) -> Command<'a> {
        actor.command(cwd, self.machine.program_named(name)).arg("dial").args(arguments)
    }

    /// The pid of the server that answers a program in `cwd`, or `reset`, or `refused`.
    fn dial(&self, actor: &Actor, cwd: &Path, number: u16) -> String {
        self.client(actor, "client", cwd, &number.to_string()).ok().trim().into()
    }

    fn switchboard(&self, actor: &Actor) -> Pid {
        let record = actor.who(&self.main, self.web);
        assert_eq!(record["switchboard"], true, "{record}");
        Pid::from_raw(record["live"]["pid"].as_i64().unwrap() as i32)
    }

    /// Stops a server, and waits until the daemon has seen it go.
    fn stop(&self, actor: &Actor, server: Child, checkout: &Path) {
        server.stop();
        eventually("the route to end", || {
            !actor.berth(checkout, "focus --show").json()[0]["numbers"]
                .to_string()
                .contains(&json!(checkout).to_string())
        });
    }
}

/// A registered project with these entries in `usual`.
fn isolated(machine: &Machine, name: &str, usual: &str) -> PathBuf {
    let repo = machine.project(name);
    machine.configure(&format!("projects.{name}"), &format!("usual = {{ {usual} }}"));
    repo
}

fn pid(server: &Child) -> String {
    server.pid.to_string()
}

/// A human-only command, as a person runs it.
fn as_person<'a>(actor: &'a Actor, cwd: &Path, line: &str) -> Command<'a> {
    actor.berth(cwd, line).env(OVERRIDE, 1)
}
