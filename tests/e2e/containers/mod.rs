//! Containers. The modules use real engines, and the tests in this file a stand-in for one that is
//! in a virtual machine.

mod attention;
mod engines;
mod holders;
mod podman;
mod readiness;
mod shop;
mod stacks;

use berth_tests::engine::FakeEngine;
use berth_tests::{Machine, assert_contains, eventually};
use serde_json::json;

#[test]
fn a_published_port_is_its_containers_whatever_forwards_it() {
    let machine = Machine::new();
    let engine = FakeEngine::listen(&machine.engine_socket());
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (fix, db) = (machine.worktree(&shop, "fix"), machine.port(1, 1, 2));
    human.berth(&fix, "env").ok();
    let ssh = machine.agent("started-the-vm").serve_as("ssh", &shop, &db.to_string());
    engine.start(&fix, "db", db);

    let refusal = human.berth(&shop, &format!("free {db} --force")).at_terminal().fails(1);
    assert_contains(refusal, "docker compose -p fix stop db");
    assert!(ssh.is_running());
    let record = human.who(&shop, db);
    let live = &record["live"];
    assert_eq!(json!([record["state"], record["others"]]), json!(["ok", []]));
    assert_eq!(
        json!([live["container"], live["cwd"], live["sessionId"]]),
        json!(["fix-db-1", fix, null])
    );
}

#[test]
fn containers_follow_the_engines_events_even_without_a_socket() {
    let machine = Machine::new();
    let (human, shop, base) = (machine.human(), machine.project("shop"), machine.base);
    assert_eq!(human.berth(&shop, "check").json()["containers"], "absent");
    let engine = FakeEngine::listen(&machine.engine_socket());
    engine.start(&shop, "db", base);
    eventually("the container", || human.who(&shop, base)["live"]["container"] == "shop-db-1");
    assert_eq!(human.berth(&shop, "claim --dynamic 1").port(), base + 1);
    assert!(!human.berth(&shop, "check --no-docker --json").ok().contains("shop-db-1"));

    engine.stop_all();
    eventually("its end", || human.who(&shop, base)["state"] == "free");
}

#[test]
fn an_engine_that_never_answers_is_reported_and_holds_nothing_up() {
    let machine = Machine::new();
    let _silent = std::os::unix::net::UnixListener::bind(machine.engine_socket()).unwrap();
    let (human, port) = (machine.human(), machine.spare_port(0));
    let report = human.berth(&machine.home, "check").json();
    assert_eq!(report["containers"], "unavailable");
    assert_contains(report["warnings"][0].as_str().unwrap(), "container facts are missing");

    let ssh = human.serve_as("ssh", &machine.home, &port.to_string());
    assert_contains(
        human.berth(&machine.home, &format!("free {port}")).at_terminal().fails(1),
        "may forward",
    );
    assert!(ssh.is_running());
}
