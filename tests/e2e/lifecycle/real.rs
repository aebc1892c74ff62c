//! The short way, with real servers and real agents.

use std::path::PathBuf;

use berth_tests::agents::{Program, Session, person};
use berth_tests::{Machine, assert_contains, fill, package, private_network, read, servers, write};
use serde_json::json;

use super::{Detached, commands};

const SERVER: &str = "const settings = require('fs').readFileSync('apps/web/.env');
    require('http').createServer((_, reply) => reply.end(settings))
        .listen(3000, () => console.log('the shop is open'));";

/// A new worktree of an application that cannot start without a nested, ignored `.env`.
fn new_worktree(machine: &Machine) -> PathBuf {
    let main = machine.repo("shop");
    package(&main, json!({ "dev": "node server.js", "broken": "node missing.js" }));
    fill(&main, &[("server.js", SERVER), (".gitignore", ".env\n"), ("apps/web/.env", "A=1\n")]);
    machine.commit(&main);
    machine.worktree(&main, "fix")
}

#[test]
#[ignore = "needs root and npm"]
fn a_new_worktree_serves_after_one_command() {
    private_network();
    let machine = Machine::new();
    let (human, fix) = (machine.human(), new_worktree(&machine));
    let server = Detached::start(&human, &fix, "-- npm run dev");
    for url in [server.0["urls"][0].as_str().unwrap(), "localhost:3000"] {
        assert_eq!(human.command(&fix, "curl").args("--silent").arg(url).ok(), "A=1\n");
    }
    assert_contains(human.berth(&fix, "logs 3000").ok(), "the shop is open");
    assert_eq!(commands(&human, &fix)[0]["name"], "npm run dev");
    assert_eq!(machine.git(&fix, "status --porcelain"), "");
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn gunicorn_in_a_hooked_shell_stays_on_loopback() {
    private_network();
    let machine = Machine::new();
    let (human, shop) = (servers::human(&machine), machine.project("shop"));
    write(shop.join("app.py"), "def app(environment, start): pass\n");
    let script = "eval \"$(berth shell-init bash)\"; gunicorn app:app";
    let _server = human.command(&shop, "bash").arg("-c").arg(script).spawn();
    let server = human.berth(&shop, "wait 8000").json();
    assert_eq!(server["live"]["addresses"], json!([format!("127.0.0.1:{}", server["port"])]));
}

fn detaches(program: Program, other: Program) {
    private_network();
    let machine = Machine::new();
    let (person, fix) = (person(&machine), new_worktree(&machine));
    program.add_hooks(&person);
    other.add_hooks(&person);
    let settings = machine.home.join(".codex/config.toml");
    write(&settings, read(&settings).replace("'workspace-write'", "'danger-full-access'"));
    let mut session = Session::start(program, &person, &fix);
    assert_contains(session.context(), "berth run --detach");

    let url = format!("http://localhost:{}", machine.port(1, 1, 0));
    let started = session.shell("berth run --detach -- npm run dev");
    let _server = Detached(commands(&person, &fix).remove(0));
    assert_contains(started, &url);
    assert_contains(session.shell("curl --silent localhost:3000"), "A=1");
    let again = session.shell("berth run --detach -- npm run dev");
    assert!(again.contains("already up") && again.contains(&url), "{again}");
    assert_contains(session.shell("berth who 3000; berth check --json"), r#""mine": true"#);
    assert_contains(session.shell("berth run --detach -- npm run broken"), "MODULE_NOT_FOUND");
    session.end();

    let mut reader = Session::start(other, &person, &fix);
    assert_contains(reader.context(), "left behind");
    assert_contains(reader.shell("berth logs 3000"), "the shop is open");
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn claude_code_detaches_a_server_whose_log_codex_reads() {
    detaches(Program::ClaudeCode, Program::Codex);
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn codex_detaches_a_server_whose_log_claude_code_reads() {
    detaches(Program::Codex, Program::ClaudeCode);
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn in_a_sandbox_that_will_end_the_server_berth_says_so() {
    for program in [Program::Codex, Program::ClaudeCode] {
        private_network();
        let machine = Machine::new();
        let (person, fix) = (person(&machine), new_worktree(&machine));
        person.berth(&machine.home.join("shop"), "project add").ok();
        let sandbox = json!({ "enabled": true, "network": { "allowAllUnixSockets": true } });
        write(
            machine.home.join(".claude/settings.json"),
            json!({ "sandbox": sandbox }).to_string(),
        );
        program.add_hooks(&person);
        let mut session = Session::start(program, &person, &fix);
        let said = session.shell("berth run --detach -- npm run dev && berth logs");
        assert_contains(&said, "this sandbox will end it");
        assert_contains(said, "the shop is open");
        berth_tests::eventually("its end", || commands(&person, &fix).is_empty());
    }
}
