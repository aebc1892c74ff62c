//! Whose a server is, and what becomes of it when its owner goes.

mod advice;
mod commands;
mod hosts;
mod left_behind;
mod listing;

use std::path::{Path, PathBuf};

use berth_tests::{Actor, Machine, fill, package, servers, wait_for};
use serde_json::{Value, json};

/// The record of a port, once something listens there.
#[track_caller]
fn listening(actor: &Actor, cwd: &Path, port: u16) -> Value {
    wait_for(&format!("a server on {port}"), || {
        Some(actor.who(cwd, port)).filter(|record| record["live"]["pid"].is_number())
    })
}

/// Whether a process runs. One that has exited and that nobody has reaped does not.
fn is_running(pid: impl ToString) -> bool {
    let ps =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
    ps.unwrap().stdout.iter().find(|byte| **byte != b' ').is_some_and(|state| *state != b'Z')
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// A registered repository whose `dev` script is `tsx watch`.
fn watched_project(machine: &Machine) -> PathBuf {
    let shop = machine.repo("shop");
    package(&shop, json!({ "dev": "tsx watch server.ts" }));
    let server = "require('http').createServer((_, it) => it.end('up')).listen(process.env.PORT);";
    fill(&shop, &[("server.ts", server)]);
    machine.commit(&shop);
    servers::link_packages(machine);
    machine.human().berth(&shop, "project add").ok();
    shop
}

/// An agent that has the real servers on its `PATH`.
fn equipped_agent<'a>(machine: &'a Machine, session: &str) -> Actor<'a> {
    let mut agent = machine.agent(session);
    agent.environment.extend(servers::human(machine).environment);
    agent
}
