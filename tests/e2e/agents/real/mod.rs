//! Each real agent, answering to a scripted model. Every test has a network of its own.

mod claude_code;
mod codex;
mod each;
mod sandboxes;

use std::path::PathBuf;

use berth_proto::rail::OVERRIDE;
use berth_tests::agents::Session;
use berth_tests::{Actor, Machine, eventually, fill, private_network, write};
use serde_json::{Value, json};

/// It has its port in its source, and answers with the text of the file `where`.
const SERVER: &str = "require('http').createServer((_, reply) => \
    reply.end(require('fs').readFileSync('where'))).listen(3000)";

fn machine() -> Machine {
    private_network();
    Machine::new()
}

/// An isolated project's main checkout and its worktrees.
fn isolated<const N: usize>(machine: &Machine) -> [PathBuf; N] {
    let main = machine.repo("shop");
    let package = json!({ "name": "shop", "scripts": { "dev": "node server.js" } }).to_string();
    fill(&main, &[("server.js", SERVER), ("package.json", &package)]);
    machine.commit(&main);
    let human = machine.human().with(OVERRIDE, 1);
    human.berth(&main, "project add --isolate").ok();
    std::array::from_fn(|slot| {
        let checkout =
            if slot == 0 { main.clone() } else { machine.worktree(&main, &format!("tree-{slot}")) };
        human.berth(&checkout, "env").ok();
        write(checkout.join("where"), format!("served by slot {slot}\n"));
        checkout
    })
}

/// The report's entries for the sessions that are alive.
fn live_sessions(person: &Actor) -> Vec<Value> {
    let report = person.berth("/".as_ref(), "check").json();
    report["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["alive"] == true)
        .cloned()
        .collect()
}

fn await_server(person: &Actor, port: u16) {
    eventually("the server", || person.who("/".as_ref(), port)["live"].is_object());
}

/// What one of berth's MCP tools answers, with no white space and no escapes, since each agent
/// wraps it in its own way.
#[track_caller]
fn ask(session: &mut Session, tool: &str, arguments: Value) -> String {
    session.call(tool, arguments).replace([' ', '\n', '\\'], "")
}
