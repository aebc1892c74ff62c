//! Commands that have no port are known, can be left behind, and can be stopped.

use std::path::Path;

use berth_tests::{Actor, Child, Machine, assert_contains, eventually, private_network, read};
use serde_json::{Value, json};

use super::{Detached, commands, is_running};
use crate::agents::hooks::start_session;

fn worker(actor: &Actor, cwd: &Path) -> Child {
    let child = actor.berth(cwd, "run -- sh -c 'echo started; exec sleep 600'").spawn();
    child.wait_for_output("started");
    child
}

fn left_behind(actor: &Actor) -> Vec<Value> {
    let all = commands(actor, "/".as_ref()).into_iter();
    all.filter(|it| it["leftBehind"] == true).map(|mut it| it["pid"].take()).collect()
}

#[test]
#[ignore = "needs root, for a network of its own"]
fn a_dead_agents_worker_and_a_removed_worktrees_watcher_are_stopped_and_no_others() {
    // `free --left-behind` is about every server on the network.
    private_network();
    let machine = Machine::new();
    let (person, dead, live) = (machine.human(), machine.agent("dead"), machine.agent("live"));
    let shop = machine.project("shop");
    let fix = machine.worktree(&shop, "fix");
    let stopped = [worker(&dead, &shop), worker(&person, &fix)];
    let spared = [worker(&person, &shop), worker(&live, &shop), worker(&live, &fix)];
    assert_eq!(left_behind(&person), [0; 0]);

    dead.die();
    machine.git(&shop, "worktree remove ../fix");
    person.berth(&shop, "daemon restart").ok();
    assert_eq!(left_behind(&person), [stopped[0].pid, stopped[1].pid, spared[2].pid]);
    let shown = person.berth(&shop, "check").ok();
    assert_contains(&shown, "3 commands with no port were left behind");
    assert!(!shown.contains("Nothing needs attention"), "{shown}");

    let freed = person.berth(&shop, "free --left-behind").at_terminal().run().expect(1).stdout;
    assert_contains(freed, "session live, which is still running");
    assert!(stopped.iter().all(|it| !is_running(it.pid)));
    assert!(spared.iter().all(|it| is_running(it.pid)));
}

#[test]
fn a_command_is_known_until_its_last_process_ends() {
    let machine = Machine::new();
    let (person, agent, shop) = (machine.human(), machine.agent("a"), machine.project("shop"));
    // The second has the run's mark too, but another agent's markers.
    let script = "berth-puppet wrap sleep 600 & echo $! >own
        CLAUDE_CODE_SESSION_ID=inner berth-puppet wrap sleep 600 & echo $! >inner";
    agent.berth(&shop, "run -- sh -c").arg(script).ok();
    let [own, inner] = ["own", "inner"].map(|file| read(shop.join(file)).trim().to_owned());
    eventually("both processes", || commands(&agent, &shop)[0]["command"]["pids"][1].is_number());
    let record = commands(&agent, &shop).remove(0);
    assert_eq!(record["pid"].to_string(), own);
    assert_eq!(
        json!([record["mine"], record["checkout"], record["ports"]]),
        json!([true, shop, []])
    );
    assert_eq!(record["command"]["pids"].as_array().unwrap().len(), 2);
    assert_eq!(commands(&machine.agent("b"), &shop)[0]["mine"], false);

    agent.die();
    assert_contains(start_session(&machine.agent("b"), &shop), "no port, left behind");
    person.berth(&shop, "free --checkout .").at_terminal().ok();
    assert!(!is_running(own) && is_running(inner));
    assert_eq!(commands(&person, &shop), [0; 0]);
}

#[test]
fn a_commands_arguments_are_not_published() {
    let machine = Machine::new();
    let (person, shop) = (machine.human(), machine.project("shop"));
    machine.install("deploy", "echo started; sleep 600");
    let command = person.berth(&shop, "run -- deploy hunter2").spawn();
    command.wait_for_output("started");
    assert_eq!(commands(&person, &shop)[0]["name"], "deploy");
    assert!(!read(machine.state().join("runs.jsonl")).contains("hunter2"));
}

#[test]
fn an_adopted_command_is_no_longer_left_behind() {
    let machine = Machine::new();
    let (first, next, shop) = (machine.agent("a"), machine.agent("b"), machine.project("shop"));
    let server =
        Detached::start(&first, &shop, "--role web -- berth-puppet wrap berth-puppet serve");
    first.die();
    assert_eq!(left_behind(&next), [server.pid()]);
    next.berth(&shop, &format!("adopt {} --owner session", machine.port(1, 0, 0))).ok();
    let record = commands(&next, &shop).remove(0);
    assert_eq!(json!([record["mine"], record["leftBehind"]]), json!([true, false]));
}

#[test]
fn a_server_that_detaches_itself_keeps_an_owner_that_has_no_session() {
    let machine = Machine::new();
    let (gemini, shop) = (machine.actor("gemini").with("GEMINI_CLI", 1), machine.project("shop"));
    let script = "(sleep 1; exec berth-puppet serve) &";
    gemini.berth(&shop, "run --role web -- sh -c").arg(script).ok();
    gemini.berth(&shop, "wait").ok();
    assert_eq!(gemini.who(&shop, machine.port(1, 0, 0))["mine"], true);
    gemini.die();
    assert_eq!(machine.human().who(&shop, machine.port(1, 0, 0))["leftBehind"], true);
}

#[test]
fn a_worktree_in_a_managers_trash_has_left_its_server_behind() {
    let machine = Machine::new();
    let (person, shop, web) = (machine.human(), machine.project("shop"), machine.port(1, 1, 0));
    let fix = machine.worktree(&shop, "fix");
    let server = Detached::start(&person, &fix, "--role web -- berth-puppet serve");
    std::fs::rename(&fix, shop.join(".git/trash")).unwrap();
    machine.git(&shop, "worktree prune");
    for _ in ["as it was seen", "and for a new daemon"] {
        let record = person.who(&shop, web);
        assert_eq!(json!([record["state"], record["leftBehind"]]), json!(["orphan", true]));
        assert_eq!(left_behind(&person), [server.pid()]);
        person.berth(&shop, "daemon restart").ok();
    }
}

#[test]
fn free_waits_for_a_command_that_has_closed_its_port_and_is_ending() {
    let machine = Machine::new();
    let (person, shop) = (machine.human(), machine.project("shop"));
    let slow = "trap \"sleep 4; exit\" TERM; berth-puppet serve & wait";
    let command = Detached::start(&person, &shop, &format!("--role web -- sh -c '{slow}'"));
    let freed = person.berth(&shop, "free --checkout .").at_terminal().ok();
    assert!(!freed.contains("KILL") && !is_running(command.pid()), "{freed}");
}

#[test]
fn a_system_service_is_no_persons() {
    let machine = Machine::new();
    let (person, port) = (machine.human(), machine.spare_port(0));
    let service = format!("(sleep 0.5; exec env -i $(command -v berth-puppet) serve {port}) &");
    person.sh("/".as_ref(), &service).ok();
    eventually("the service", || person.who("/".as_ref(), port)["live"].is_object());
    let record = person.who("/".as_ref(), port);
    assert_eq!(json!([record["mine"], record["live"]["tool"]]), json!([false, null]));
}

#[test]
#[ignore = "needs .ci/programs/hosts"]
fn in_an_agents_tmux_a_marker_that_the_command_itself_sets_counts() {
    let machine = Machine::new();
    let (a, shop, port) = (machine.agent("a"), machine.project("shop"), machine.spare_port(0));
    let tmux = format!("tmux -f /dev/null -S {}", machine.scratch("tmux").display());
    let server = format!("exec env CODEX_THREAD_ID=b berth-puppet serve {port}");
    a.sh(&shop, &format!("{tmux} new -d '{server}'")).ok();
    eventually("the server", || a.who(&shop, port)["live"].is_object());
    let record = a.who(&shop, port);
    a.sh(&shop, &format!("{tmux} kill-server")).ok();
    assert_eq!(json!([record["mine"], record["live"]["sessionId"]]), json!([false, "b"]));
}
