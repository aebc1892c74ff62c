//! The repository that the tests of real engines share.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use berth_tests::{Actor, Machine, package, read, servers, write};
use serde_json::{Value, json};

/// A registered copy of the Compose case, whose database takes `delay` seconds to start.
pub fn shop(machine: &Machine, delay: u8, edit: impl Fn(String) -> String) -> PathBuf {
    let main = servers::copy_case(machine, "compose");
    let compose = read(main.join("compose.yaml")).replace("sleep 6", &format!("sleep {delay}"));
    write(main.join("compose.yaml"), edit(compose));
    write(main.join("Makefile"), "compose:\n\t@docker compose $(DO)\n");
    package(&main, json!({"compose": "docker compose"}));
    machine.commit(&main);
    machine.human().berth(&main, "project add").ok();
    main
}

/// The unedited case, but for a database that starts at once, and a worktree of it.
pub fn checkouts(machine: &Machine) -> [PathBuf; 2] {
    let main = shop(machine, 0, |compose| compose);
    let linked = machine.worktree(&main, "linked");
    machine.human().berth(&linked, "env").ok();
    [main, linked]
}

#[track_caller]
pub fn compose(actor: &Actor, checkout: &Path, arguments: &str) -> String {
    actor.berth(checkout, &format!("run -- docker compose {arguments}")).ok()
}

/// The name of each container, volume and network of the engine that `program` drives.
pub fn inventory(actor: &Actor, program: &str) -> Vec<String> {
    let script =
        "$0 ps -a --format '{{.Names}}'; $0 volume ls -q; $0 network ls --format '{{.Name}}'";
    let listed = actor.sh("/".as_ref(), script).arg(program).ok();
    let mut names: Vec<String> = listed.lines().map(Into::into).collect();
    names.sort();
    names
}

/// The body of a page from the server on `port`, if it answers now.
pub fn page(port: u16) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    berth_tests::http::send(&mut stream, "GET /", b"").ok()?;
    Some(std::io::read_to_string(stream).ok()?.split_once("\r\n\r\n")?.1.trim().into())
}

/// The records in `check` that need attention.
pub fn attention(actor: &Actor, directory: &Path) -> Vec<Value> {
    let report = actor.berth(directory, "check").json();
    report["ports"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["attention"] == true)
        .cloned()
        .collect()
}

pub fn advised(record: &Value) -> &str {
    record["advisory"]["command"].as_str().unwrap()
}
