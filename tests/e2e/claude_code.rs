//! Claude Code itself with the plugin, answering to a scripted model on loopback.

use std::path::{Path, PathBuf};

use berth_tests::{Machine, assert_contains, node_modules, wait_for, workspace};
use serde_json::{Value, json};

fn claude() -> PathBuf {
    node_modules().join(".bin/claude")
}

/// The harness's report. `extra` is more of its arguments.
fn converse(machine: &Machine, cwd: &Path, steps: &[Value], extra: &str) -> Value {
    let (human, environment) = (machine.human(), machine.environment());
    let mut harness =
        human.command(cwd, "python3").arg(workspace().join("tests/claude_harness.py"));
    harness =
        harness.arg("--claude").arg(claude()).arg("--plugin-dir").arg(workspace().join("plugin"));
    harness = harness.arg("--cwd").arg(cwd).arg("--home").arg(&machine.home);
    for name in ["PATH", "DOCKER_HOST"] {
        harness = harness.arg("--env").arg(format!("{name}={}", environment[name]));
    }
    harness.arg("--script").arg(json!(steps).to_string()).args(extra).run().expect(0).json()
}

fn bash(command: impl Into<String>) -> Value {
    json!({ "name": "Bash", "input": { "command": command.into() } })
}

fn tool(name: &str, input: Value) -> Value {
    json!({ "name": format!("mcp__plugin_berth_berth__{name}"), "input": input })
}

fn output(report: &Value, step: usize) -> &str {
    report["results"][step]["output"].as_str().unwrap()
}

/// All that the model was shown.
fn shown(report: &Value) -> String {
    format!("{}{}", report["context"], report["results"])
}

#[test]
#[ignore = "needs Claude Code"]
fn the_marketplace_and_the_plugin_validate_and_install() {
    let machine = Machine::new();
    let human = machine.human().with("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1);
    let plugin = |line| human.command(workspace(), claude()).arg("plugin").args(line).ok();
    plugin("validate --strict .");
    plugin("validate --strict plugin");
    plugin("marketplace add ./");
    plugin("install berth@berth");
    assert_contains(plugin("list"), "berth@berth");
}

#[test]
#[ignore = "needs Claude Code and python3"]
fn a_session_gets_its_ports_and_keeps_its_leases_through_clear_and_continue() {
    let machine = Machine::new();
    let shop = machine.project("shop");
    let [web, api, db, cache] = [0, 1, 2, 3].map(|role| machine.port(1, 0, role));
    let steps = [
        bash("echo $PORT"),
        tool("berth_claim", json!({ "role": "api" })),
        json!({ "prompt": "/clear" }),
        bash(format!("berth release --port {api}")),
        tool("berth_claim", json!({ "role": "db" })),
    ];
    let report = converse(&machine, &shop, &steps, "");
    assert_contains(shown(&report), format!("has its own ports: web {web}"));
    assert_contains(shown(&report), "berth:berth-ports");
    assert_contains(shown(&report), "berth:berth-onboard");
    assert_eq!(report["sessions"].as_array().unwrap().len(), 2);
    assert_eq!(output(&report, 0).trim(), web.to_string());
    assert_contains(output(&report, 2), format!("Released {api}."));

    let steps = [tool("berth_claim", json!({ "role": "cache" })), bash("berth release --all")];
    let report = converse(&machine, &shop, &steps, "-- --continue");
    assert_contains(output(&report, 1), format!("Released {db}, {cache}."));
}

#[test]
#[ignore = "needs Claude Code, python3 and node"]
fn a_bind_failure_brings_advice_and_free_is_refused() {
    let machine = Machine::new();
    let (shop, other) = (machine.project("shop"), machine.agent("other"));
    let ports = [0, 1].map(|index| machine.spare_port(index));
    let servers = ports.map(|port| other.serve(&machine.home, port));
    let node =
        format!("node -e \"require('net').createServer().listen({}, '127.0.0.1')\"", ports[0]);
    let python = format!("python3 -m http.server -b 127.0.0.1 {} 2>&1 | tail -1", ports[1]);
    let mut steps = vec![bash(format!("berth free {}", ports[0]))];
    // A hook gives up on a busy machine, so it gets several chances.
    steps.extend([node, python].iter().cycle().take(8).map(bash));
    let report = converse(&machine, &shop, &steps, "");

    assert_eq!(report["results"][0]["is_error"], true);
    let audit = machine.audit();
    assert_eq!((audit.len(), &audit[0]["decision"]), (1, &json!("refused")));
    assert_eq!(audit[0]["session"], report["sessions"][0]);
    for (port, server) in ports.iter().zip(&servers) {
        let holder = format!("server (pid {}) of claude-code session other", server.pid);
        assert_contains(shown(&report), format!("Port {port} is held by {holder}"));
        assert!(server.is_running());
    }
}

#[test]
#[ignore = "needs Claude Code and python3"]
fn tools_follow_the_session_into_a_worktree() {
    let subagent = json!({ "description": "look", "prompt": "look", "run_in_background": false });
    let steps = [
        json!({ "name": "EnterWorktree", "input": { "name": "feature" } }),
        tool("berth_claim", json!({ "role": "web" })),
        json!({ "name": "Agent", "input": subagent }),
    ];
    // A hook gives up on a busy machine, so the whole session is repeated until both answer.
    let (text, web) = wait_for("both hooks' context", || {
        let machine = Machine::new();
        let (shop, web) = (machine.project("shop"), machine.port(1, 1, 0));
        let report = converse(&machine, &shop, &steps, "");
        assert_contains(output(&report, 1), format!(r#""port":{web}"#));
        let text = shown(&report);
        let answered = |event| text.contains(&format!("{event} hook additional context: berth:"));
        ["PostToolUse:EnterWorktree", "SubagentStart"]
            .into_iter()
            .all(answered)
            .then_some((text.clone(), web))
    });
    assert_contains(text, format!("(here: shop, worktree 1, web {web})"));
}

#[test]
#[ignore = "needs Claude Code and python3"]
fn a_session_works_where_berth_is_not_installed() {
    let machine = Machine::new();
    let steps = [bash("echo fine"), bash("false")];
    let report = converse(&machine, &machine.repo("shop"), &steps, "--env PATH=/usr/bin:/bin");
    assert_eq!((output(&report, 0).trim(), &report["stderr"]), ("fine", &json!("")));
    assert!(
        !shown(&report).contains("hook additional context") && !machine.state().exists(),
        "{report}"
    );
}
