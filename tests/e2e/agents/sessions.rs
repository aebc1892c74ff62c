//! Which processes are one agent, and for how long it is alive.

use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, eventually};
use serde_json::{Value, json};

use super::hooks::finished;

fn hook(agent: &Actor, cwd: &Path, line: &str, input: Value) -> String {
    finished(agent, agent.berth(cwd, line).stdin(input.to_string()))
}

/// The report also has the agents of other tests.
fn sessions(machine: &Machine) -> Vec<Value> {
    let report = machine.human().berth(&machine.home, "check").json();
    let is_here =
        |it: &&Value| it["cwd"].as_str().is_some_and(|it| Path::new(it).starts_with(&machine.home));
    report["sessions"].as_array().unwrap().iter().filter(is_here).cloned().collect()
}

/// Starts a server that loses its parent at once, and returns its pid.
fn leave_running(agent: &Actor, cwd: &Path, command: &str) -> i32 {
    let script = format!(
        "(while kill -0 $$; do sleep 0.02; done; exec {command}) >/dev/null 2>&1 & echo $!"
    );
    agent.sh(cwd, &script).ok().trim().parse().unwrap()
}

#[test]
fn codex_threads_in_one_process_are_owners_apart_and_end_apart() {
    let machine = Machine::new();
    let (codex, shop) = (machine.actor("codex"), machine.project("shop"));
    let shell = |thread: &str, line: &str| codex.berth(&shop, line).env("CODEX_THREAD_ID", thread);
    let ports = [("one", "api"), ("two", "db")].map(|(thread, role)| {
        let start = json!({ "session_id": thread });
        assert_contains(hook(&codex, &shop, "context --agent codex", start), "ports");
        shell(thread, &format!("claim --role {role}")).port()
    });
    assert_eq!(shell("one", "release --all").json()["released"], json!([ports[0]]));
    shell("one", "claim --role api").ok();

    let web = machine.port(1, 0, 0);
    let server = codex.command(&shop, "berth-puppet").args(&format!("serve {web}"));
    server.env("CODEX_THREAD_ID", "one").spawn().wait_for_output("listening");
    for (thread, verdict) in [("one", "this session's own"), ("two", "not yours")] {
        let failure = json!({
            "hook_event_name": "PostToolUse", "session_id": thread,
            "tool_response": format!("listen EADDRINUSE: address already in use :::{web}"),
        });
        assert_contains(hook(&codex, &shop, "tool-hook --agent codex", failure), verdict);
    }

    let state = |port| machine.human().who(&shop, port)["state"].take();
    hook(&codex, &shop, "session-end --agent codex", json!({ "session_id": "two" }));
    assert_eq!(state(ports[1]), "stale");
    assert_eq!(state(ports[0]), "idle");
}

#[test]
fn the_process_that_encloses_a_codex_command_is_not_the_agent() {
    let machine = Machine::new();
    let (codex, shop) = (machine.actor("codex"), machine.project("shop"));
    // It has the agent's name, and only its first argument tells it apart.
    let enclosed = codex.command(&shop, "bash").arg("-c");
    let enclosed = enclosed.arg(r#"exec -a codex-linux-sandbox "$0" wrap berth claim --role api"#);
    let port = enclosed.arg(machine.program_named("codex")).env("CODEX_THREAD_ID", "one").port();
    assert_eq!(machine.human().who(&shop, port)["state"], "idle");
    assert_eq!(sessions(&machine)[0]["pid"], codex.pid);
}

#[test]
fn what_gemini_leaves_running_is_its_own_and_what_a_command_only_printed_is_not() {
    let machine = Machine::new();
    let (gemini, shop) = (machine.actor("gemini").with("GEMINI_CLI", 1), machine.project("shop"));
    let (web, theirs) = (machine.port(1, 0, 0), machine.port(1, 0, 1));
    let persons = machine.human().serve(&shop, theirs);
    let own = leave_running(&gemini, &shop, &format!("berth run -- berth-puppet serve {web}"));
    eventually("the server", || gemini.who(&shop, web)["live"].is_object());
    assert_eq!(gemini.who(&shop, web)["mine"], false);

    let result =
        format!("Output: (empty)\nBackground PIDs: {own}, {}\nProcess Group PGID: 1", persons.pid);
    let after =
        json!({ "hook_event_name": "AfterTool", "tool_response": { "llmContent": result } });
    let hook = gemini.berth(&shop, "tool-hook --agent gemini").env("GEMINI_SESSION_ID", "g");
    finished(&gemini, hook.stdin(after.to_string()));
    assert_eq!(gemini.who(&shop, web)["mine"], true);
    machine.human().berth(&shop, "daemon restart").ok();
    let record = gemini.who(&shop, web);
    assert_eq!((&record["mine"], &record["state"]), (&json!(true), &json!("ok")));
    assert_eq!(record["lease"]["owner"]["session_id"], "g");
    assert_eq!(gemini.who(&shop, theirs)["mine"], false);
    gemini.die();
    eventually("its server to be left behind", || {
        machine.human().who(&shop, web)["leftBehind"] == true
    });
}

#[test]
fn agents_known_only_by_their_servers_are_apart_and_never_called_alive() {
    let machine = Machine::new();
    let (shop, blog) = (machine.project("shop"), machine.project("blog"));
    let agents = [
        (machine.actor("gemini").with("GEMINI_CLI", 1), &shop, machine.port(1, 0, 0)),
        (machine.actor("gemini").with("GEMINI_CLI", 1), &blog, machine.port(2, 0, 0)),
        (machine.actor("codex").with("CODEX_THREAD_ID", "t"), &shop, machine.port(1, 0, 1)),
    ];
    let human = machine.human();
    for (agent, checkout, port) in &agents {
        leave_running(agent, checkout, &format!("berth-puppet serve {port}"));
        eventually("the server", || human.who(checkout, *port)["live"].is_object());
        agent.die();
    }
    human.berth(&shop, "daemon restart").ok();
    let sessions = sessions(&machine);
    assert_eq!(sessions.len(), 3, "{sessions:#?}");
    for session in sessions {
        assert_eq!((&session["alive"], &session["liveness"]), (&json!(false), &json!("unknown")));
    }
    let record = human.berth(&shop, &format!("who {}", agents[0].2)).ok();
    assert_contains(record, "unknown whether it still runs");
}
