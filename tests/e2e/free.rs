//! A person frees a port.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;

use berth_tests::{Machine, assert_contains};
use nix::sys::signal::Signal;
use serde_json::json;

#[test]
fn workers_go_with_their_master_and_a_client_survives() {
    let machine = Machine::new();
    let (human, port) = (machine.human(), machine.spare_port(0));
    let server = human.serve_as("gunicorn", &machine.home, &format!("{port} --workers 4"));
    let client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    BufReader::new(&client).read_line(&mut String::new()).unwrap();

    // This very process is the client, and goes on to check the outcome.
    let freed = human.berth(&machine.home, &format!("free {port}")).at_terminal().json();
    assert_eq!(freed["signalled"].as_array().unwrap().len(), 5);
    assert_eq!(
        freed["signalled"][0],
        json!({"pid": server.pid, "name": "gunicorn", "signal": "SIGTERM"})
    );
    server.wait().expect(128 + 15);
    assert_eq!(human.who(&machine.home, port)["state"], "free");
    assert_contains(human.berth(&machine.home, &format!("history {port}")).ok(), "freed");
}

#[test]
fn a_server_that_ignores_sigterm_needs_force() {
    let machine = Machine::new();
    let (human, port) = (machine.human(), machine.spare_port(0));
    let server = human.serve_as("stubborn", &machine.home, &format!("{port} --ignore-sigterm"));
    let free = || human.berth(&machine.home, &format!("free {port}")).at_terminal();
    assert_contains(free().fails(1), "still held 3 s after SIGTERM by stubborn");
    assert!(server.is_running());
    assert_contains(free().arg("--force").ok(), "Sent SIGKILL to stubborn");
    server.wait().expect(128 + 9);
}

#[test]
fn a_suspended_server_is_freed_without_force() {
    let machine = Machine::new();
    let (human, port) = (machine.human(), machine.spare_port(0));
    let server = human.serve(&machine.home, port);
    server.signal(Signal::SIGSTOP);
    human.berth(&machine.home, &format!("free {port}")).at_terminal().ok();
    server.wait().expect(128 + 15);
}

#[test]
fn a_respawned_server_is_reported_and_not_chased() {
    let machine = Machine::new();
    let (human, port) = (machine.human(), machine.spare_port(0));
    let supervisor =
        human.sh(&machine.home, &format!("while :; do berth-puppet serve {port}; done")).spawn();
    supervisor.wait_for_output("listening");
    let report = human.berth(&machine.home, &format!("free {port} --force")).at_terminal().fails(1);
    assert_contains(&report, "respawned by ");
    assert_contains(&report, format!("(pid {})", supervisor.pid));
    assert_eq!(supervisor.stdout().matches("listening").count(), 2);
}

#[test]
fn a_live_agents_port_and_unrelated_holders_need_force() {
    let machine = Machine::new();
    let (human, [agents, crowded]) = (machine.human(), [0, 1].map(|it| machine.spare_port(it)));
    let free = |port| human.berth(&machine.home, &format!("free {port}")).at_terminal();
    let server = machine.agent("busy").serve(&machine.home, agents);
    let pair = [(); 2]
        .map(|()| human.serve_as("server", &machine.home, &format!("{crowded} --reuse-port")));
    assert_contains(free(agents).fails(1), "claude-code session busy, which is still running");
    assert_contains(free(crowded).fails(1), "unrelated processes");
    assert!(server.is_running() && pair.iter().all(|it| it.is_running()));

    for forced in [agents, crowded].map(|port| free(port).arg("--force").spawn()) {
        forced.wait().expect(0);
    }
    assert!(!server.is_running() && !pair.iter().any(|it| it.is_running()));
}

#[test]
fn agents_and_forwarders_are_never_signalled() {
    let machine = Machine::new();
    let human = machine.human();
    for (index, (name, why)) in
        (0..).zip([("claude", "agent's own process"), ("docker-proxy", "docker ps")])
    {
        let port = machine.spare_port(index);
        let server = human.serve_as(name, &machine.home, &port.to_string());
        assert_contains(
            human.berth(&machine.home, &format!("free {port} --force")).at_terminal().fails(1),
            why,
        );
        assert!(server.is_running());
    }
}
