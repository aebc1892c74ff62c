//! The hooks of agents other than Claude Code, and the variables that follow an agent's shell.

use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, eventually, read};
use serde_json::{Value, json};

use super::hooks::{finished, wait_for_quiet};

/// Runs the hook that `berth hooks install` wrote for the input's event.
fn run_cursors(editor: &Actor, machine: &Machine, input: &Value) -> Value {
    serde_json::from_str(&cursors_output(editor, machine, input)).unwrap()
}

fn cursors_output(editor: &Actor, machine: &Machine, input: &Value) -> String {
    let home = machine.home.join(".cursor");
    let hooks: Value = serde_json::from_str(&read(home.join("hooks.json"))).unwrap();
    let hook = &hooks["hooks"][input["hook_event_name"].as_str().unwrap()][0];
    finished(editor, editor.sh(&home, hook["command"].as_str().unwrap()).stdin(input.to_string()))
}

fn cursor_event(name: &str, conversation: &str, root: &Path) -> Value {
    json!({ "hook_event_name": name, "conversation_id": conversation, "workspace_roots": [root] })
}

/// Cursor itself is not run. These events are shaped as its documentation says.
#[test]
fn cursors_documented_events_brief_advise_and_end_each_conversation() {
    let machine = Machine::new();
    let (editor, shop, web) =
        (machine.actor("cursor"), machine.project("shop"), machine.port(1, 0, 0));
    machine.human().berth(&shop, "hooks install --agent cursor").at_terminal().ok();
    for conversation in ["one", "two"] {
        let reply =
            run_cursors(&editor, &machine, &cursor_event("sessionStart", conversation, &shop));
        assert_eq!(reply.as_object().unwrap().len(), 1);
        assert_contains(
            reply["additional_context"].as_str().unwrap(),
            format!("ports: web {web},"),
        );
    }
    let server = editor.command(&shop, "berth-puppet").args(&format!("serve {web}"));
    let server = server.env("CURSOR_AGENT", 1).env("CURSOR_CONVERSATION_ID", "one").spawn();
    server.wait_for_output("listening");

    let error = format!(
        "Error: listen EADDRINUSE\n  syscall: 'listen',\n  address: '::',\n  port: {web}\n"
    );
    let outputs = [
        (
            "postToolUse",
            "one",
            "tool_output",
            json!({ "exitCode": 0, "stdout": error }).to_string(),
            "own server",
        ),
        ("postToolUseFailure", "two", "error_message", error.clone(), "not yours"),
    ];
    for (name, conversation, key, output, verdict) in outputs {
        let mut event = cursor_event(name, conversation, &shop);
        (event["tool_name"], event["cwd"], event[key]) =
            (json!("Shell"), json!(shop), json!(output));
        let reply = run_cursors(&editor, &machine, &event);
        assert_contains(reply["additional_context"].as_str().unwrap(), "of cursor session one");
        assert_contains(reply["additional_context"].as_str().unwrap(), verdict);
    }

    assert_eq!(machine.human().who(&shop, web)["leftBehind"], false);
    assert_eq!(cursors_output(&editor, &machine, &cursor_event("sessionEnd", "one", &shop)), "");
    eventually("the conversation's end", || machine.human().who(&shop, web)["leftBehind"] == true);
}

#[test]
fn an_agent_that_runs_claude_codes_hooks_is_answered_in_its_own_way() {
    let machine = Machine::new();
    let (agent, shop, taken) =
        (machine.actor("host"), machine.project("shop"), machine.spare_port(0));
    let _server = agent.serve(&shop, taken);
    let error = format!("Port {taken} is already in use");
    let hook =
        |input: &Value| finished(&agent, agent.berth(&shop, "tool-hook").stdin(input.to_string()));
    let inputs = [
        (
            "/hookSpecificOutput/additionalContext",
            json!({ "hook_event_name": "AfterTool", "tool_response": { "llmContent": error } }),
        ),
        (
            "/additionalContext",
            json!({ "hook_event_name": "PostToolUse", "tool_result": { "text_result_for_llm": error } }),
        ),
        (
            "/additional_context",
            json!({ "hook_event_name": "postToolUse", "conversation_id": "c", "tool_output": error }),
        ),
    ];
    for (place, input) in inputs {
        let reply: Value = serde_json::from_str(&hook(&input)).unwrap();
        assert_contains(reply.pointer(place).unwrap().as_str().unwrap(), "is held by server");
    }

    // Codex fails a hook that changes a call's arguments without approving the call.
    let mut call = json!({
        "hook_event_name": "PreToolUse", "tool_name": "mcp__berth__berth_env", "tool_input": {}, "cwd": shop,
    });
    assert_contains(hook(&call), "updatedInput");
    call["turn_id"] = json!("1");
    assert_eq!(hook(&call), "");
}

#[test]
fn claude_codes_variables_follow_its_shell_and_are_never_another_checkouts() {
    let machine = Machine::new();
    let (shop, file) = (machine.project("shop"), machine.scratch("env"));
    let (inner, other) =
        (machine.worktree(&shop, "shop/.claude/worktrees/a"), machine.repo("other"));
    let agent = machine.agent("a").with("CLAUDE_ENV_FILE", file.display());
    super::hooks::start_session(&agent, &shop);
    let port_in =
        |cwd: &Path| agent.sh(cwd, r#". "$0"; printf %s "${PORT-unset}""#).arg(&file).ok();
    let [main, linked] = [0, 1].map(|slot| machine.port(1, slot, 0).to_string());
    agent.berth(&inner, "env").ok();
    wait_for_quiet(&agent);
    assert_eq!(port_in(&inner), linked);
    assert_eq!([&shop, &machine.home, &other].map(|it| port_in(it)), [&*main, &main, "unset"]);

    machine.human().berth(&shop, "daemon stop").ok();
    assert_eq!([&shop, &inner].map(|it| port_in(it)), [&*main, "unset"]);
}

#[test]
fn a_resumed_session_is_briefed_at_its_first_prompt_and_only_then() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let feature = machine.worktree(&shop, "feature");
    let hook = |line: &str, event: &str, cwd: &Path| {
        let input = json!({ "hook_event_name": event, "source": "resume", "cwd": cwd });
        finished(&agent, agent.berth(cwd, line).stdin(input.to_string()))
    };
    let prompt = |cwd: &Path| hook("tool-hook --agent claude-code", "UserPromptSubmit", cwd);
    for (checkout, name) in [(&feature, "worktree 1"), (&shop, "main")] {
        assert_eq!(hook("context --agent claude-code", "SessionStart", &shop), "");
        assert_contains(prompt(checkout), format!("(shop, {name}) has its own ports"));
        assert_eq!(prompt(checkout), "");
    }
    // The first release installed no hook at a prompt.
    assert_contains(hook("context", "SessionStart", &shop), "own ports");
}
