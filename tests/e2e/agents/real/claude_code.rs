//! Claude Code, whose sessions are cleared, resumed and taken into worktrees.

use berth_tests::agents::Program::ClaudeCode;
use berth_tests::agents::person;
use berth_tests::{assert_contains, workspace};

use super::*;

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn the_marketplace_and_the_plugin_validate() {
    let machine = machine();
    for directory in [".", "plugin"] {
        person(&machine)
            .command(workspace(), "claude")
            .args("plugin validate --strict")
            .arg(directory)
            .ok();
    }
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn a_session_keeps_its_leases_through_clear_and_continue() {
    let machine = machine();
    let (person, shop) = (person(&machine), machine.project("shop"));
    let [web, api, db, cache] = [0, 1, 2, 3].map(|role| machine.port(1, 0, role));
    ClaudeCode.add_plugin(&person);
    let mut session = Session::start(ClaudeCode, &person, &shop);
    assert_contains(session.context(), "berth:berth-ports");
    assert_contains(session.context(), "berth:berth-onboard");
    assert_eq!(session.context().matches("has its own ports").count(), 1);
    assert_contains(session.shell("echo port $PORT"), format!("port {web}"));
    ask(&mut session, "berth_claim", json!({ "role": "api" }));
    session.finish_turn();
    session.type_line("/clear");
    session.type_line("go on");
    assert_contains(
        session.shell(&format!("berth release --port {api}")),
        format!("Released {api}."),
    );
    assert_eq!(live_sessions(&person)[0]["earlierIds"].as_array().unwrap().len(), 1);
    ask(&mut session, "berth_claim", json!({ "role": "db" }));
    session.end();

    let mut session = Session::start_with(ClaudeCode, &person, &shop, "--continue");
    ask(&mut session, "berth_claim", json!({ "role": "cache" }));
    assert_contains(session.shell("berth release --all"), format!("Released {db}, {cache}."));
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn ports_and_tools_follow_a_session_into_its_worktree_also_when_it_is_resumed_from_outside() {
    let machine = machine();
    let (person, shop) = (person(&machine), machine.project("shop"));
    let web = machine.port(1, 1, 0);
    ClaudeCode.add_plugin(&person);
    let mut session = Session::start(ClaudeCode, &person, &shop);
    session.call("EnterWorktree", json!({ "name": "feature" }));
    assert_contains(ask(&mut session, "berth_env", json!({})), format!(r#""PORT":"{web}""#));
    assert_contains(session.shell("echo port $PORT"), format!("port {web}"));
    // A worktree with no change would be removed at the session's end.
    session.shell("touch changed");
    let id = live_sessions(&person)[0]["id"].as_str().unwrap().to_owned();
    let of_main = "(shop, main) has its own ports";
    assert_eq!(session.context().matches(of_main).count(), 1);
    session.end();

    let mut session = Session::start_with(ClaudeCode, &person, &shop, &format!("--resume {id}"));
    assert_contains(session.context(), format!("(shop, worktree 1) has its own ports: web {web},"));
    assert!(session.context().matches(of_main).count() <= 1, "only its history may have that");
    assert_contains(
        session.shell("echo port $PORT in $PWD"),
        format!("port {web} in {}/.claude/", shop.display()),
    );
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn a_subagent_in_a_worktree_has_that_worktrees_ports() {
    let machine = machine();
    let (person, shop) = (person(&machine), machine.project("shop"));
    // A subagent's worktree is throwaway, so its ports come from the start of the overflow pool.
    let (main, linked) = (machine.port(1, 0, 0), machine.base + 200);
    ClaudeCode.add_plugin(&person);
    let mut session = Session::start(ClaudeCode, &person, &shop);
    let task = json!({
        "description": "look", "prompt": "look", "isolation": "worktree", "run_in_background": false,
    });
    // From here until the end of its turn, it is the subagent that asks the model.
    session.call("Agent", task);
    assert_contains(ask(&mut session, "berth_env", json!({})), format!(r#""PORT":"{linked}""#));
    assert_contains(session.shell("echo port $PORT"), format!("port {linked}"));
    session.finish_turn();
    assert_contains(session.shell("echo port $PORT again"), format!("port {main} again"));
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn a_session_works_where_berth_is_not_installed() {
    let machine = machine();
    let person = person(&machine);
    ClaudeCode.add_plugin(&person);
    let path =
        person.environment["PATH"].replace(berth_tests::bin_dir().to_str().unwrap(), "/nowhere");
    let person = person.with("PATH", path);
    let mut session = Session::start(ClaudeCode, &person, &machine.repo("shop"));
    assert_contains(session.shell("echo is $((6 * 7)); false"), "is 42");
    assert!(!session.context().contains("hook additional context") && !machine.state().exists());
}
