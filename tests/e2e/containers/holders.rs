//! Whose a container's port is, and what berth says about it.

use std::net::UdpSocket;

use berth_tests::engine::{Docker, private_machine};
use berth_tests::{Actor, Machine, assert_contains, eventually, wait_for};
use serde_json::json;

use super::shop::{advised, checkouts, compose, page};
use crate::agents::hooks::{after_failure, start_session};

fn docker_run(actor: &Actor, directory: &std::path::Path, arguments: &str) {
    actor.command(directory, "docker").args("run -d --stop-timeout 0").args(arguments).ok();
}

#[test]
#[ignore = "needs root and Docker"]
fn a_stack_belongs_to_whoever_started_it_and_each_start_is_one_event() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, [main, linked]) = (machine.human(), checkouts(&machine));
    let (starter, other) = (machine.agent("starter"), machine.agent("other"));
    compose(&starter, &linked, "up -d");
    compose(&other, &linked, "up -d");
    compose(&human, &main, "up -d web");
    let web = machine.port(1, 1, 0);
    for port in [web, web + 2, web + 10] {
        let owns = [&starter, &other, &human].map(|it| it.who(&linked, port)["mine"].take());
        assert_eq!(owns, [true, false, false], "{port}");
    }
    assert_eq!(human.who(&main, machine.port(1, 0, 0))["live"]["tool"], "human");
    assert_contains(start_session(&starter, &linked), format!("{web} web: ok, yours"));
    let failure = format!("Bind for 0.0.0.0:{web} failed: port is already allocated");
    assert_contains(after_failure(&starter, &linked, "docker run", &failure), "session's own");
    assert_contains(after_failure(&other, &linked, "docker run", &failure), "not yours");

    compose(&starter, &linked, "stop web");
    let events = wait_for("the port to close", || {
        let events = human.berth(&main, &format!("history {web}")).json();
        events.to_string().contains("closed").then_some(events)
    });
    let kinds: Vec<_> = events.as_array().unwrap().iter().map(|it| &it["kind"]).collect();
    assert_eq!(kinds, ["listening", "closed"], "{events}");
    assert!(!events.to_string().contains("docker-proxy"), "{events}");
}

#[test]
fn a_port_that_is_bound_for_udp_is_not_free() {
    let machine = Machine::new();
    let (agent, shop, port) = (machine.agent("a"), machine.project("shop"), machine.base + 1);
    let _socket = UdpSocket::bind(("127.0.0.1", port)).unwrap();
    is_in_use_for_udp(&agent, &shop, port);
}

fn is_in_use_for_udp(agent: &Actor, checkout: &std::path::Path, port: u16) {
    let record = agent.who(checkout, port);
    assert!(record["state"] != "free" && record["protocol"] == "udp", "{record}");
    let claimed = agent.berth(checkout, "claim --dynamic 3").ok();
    assert!(!claimed.contains(&port.to_string()), "{claimed}");
    agent.berth(checkout, &format!("claim --port {port}")).fails(1);
    let failure = format!("Error: bind EADDRINUSE 0.0.0.0:{port}");
    assert_contains(after_failure(agent, checkout, "node a.js", &failure), "is held by");
}

#[test]
#[ignore = "needs root and Docker"]
fn udp_the_hosts_network_and_a_native_neighbour_are_told_apart() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, agent, shop) = (machine.human(), machine.agent("a"), machine.project("shop"));
    let udp = machine.base + 1;
    docker_run(&human, &machine.home, &format!("-p {udp}:1/udp bb sleep 999"));
    is_in_use_for_udp(&agent, &shop, udp);

    docker_run(&agent, &shop, "--name host --network host -w /www bb httpd -f -p 7001");
    eventually("the server", || page(7001).is_some());
    let live = human.who(&shop, 7001)["live"].take();
    assert_eq!(
        json!([live["container"], live["cwd"], live["sessionId"]]),
        json!(["host", shop, "a"])
    );
    assert_contains(
        human.berth(&shop, "free 7001 --force").at_terminal().fails(1),
        "docker stop host",
    );
    assert!(page(7001).is_some());

    docker_run(&human, &shop, "-p 127.0.0.1:7002:80 bb httpd -f -h /www");
    let native = human.serve_as("server", &shop, "7002 --address ::1");
    let both = human.who(&shop, 7002);
    assert_eq!((&both["state"], both["others"].as_array().unwrap().len()), (&json!("conflict"), 1));
    human.sh(&shop, advised(&both)).at_terminal().ok();
    assert_eq!(human.who(&shop, 7002)["live"]["pid"], native.pid);
}

#[test]
#[ignore = "needs root and Docker"]
fn another_users_server_beside_a_container_is_shown() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let human = machine.human();
    docker_run(&human, &machine.home, "-p 127.0.0.1:7002:80 bb httpd -f -h /www");
    let _theirs =
        human.command("/".as_ref(), "busybox").args("httpd -f -u 65534 -p [::1]:7002").spawn();
    eventually("both", || human.who(&machine.home, 7002)["others"].as_array().unwrap().len() == 1);
}
