//! `berth wait` returns for this checkout's server, and for nobody else's.

use berth_tests::engine::FakeEngine;
use berth_tests::{Machine, assert_contains};

#[test]
fn it_returns_once_this_checkouts_server_listens() {
    let machine = Machine::new();
    let (agent, human, shop) = (machine.agent("a"), machine.human(), machine.project("shop"));
    let web = machine.port(1, 0, 0);
    assert_eq!(agent.berth(&shop, "wait --role web --timeout 0.2").error()["code"], "timeout");
    assert_contains(
        agent.berth(&shop, "wait --role api --timeout 0").fails(1),
        "run --role api --",
    );

    let waiting = agent.berth(&shop, "wait --role web").spawn();
    let _server = human.serve(&shop, web);
    assert_contains(waiting.wait().expect(0).stdout, format!("http://localhost:{web}"));
    assert_eq!(
        agent.berth(&shop, &format!("wait localhost:{web} --timeout 0")).json()["port"],
        web
    );
}

#[test]
fn another_checkouts_server_is_refused_even_from_inside_this_one() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let nested = machine.worktree(&shop, "shop/.claude/worktrees/x");
    let _servers = [(&nested, 0), (&machine.home, 1)]
        .map(|(directory, role)| human.serve(directory, machine.port(1, 0, role)));

    let error = human.berth(&shop, "wait --role web --timeout 3600").error();
    assert_eq!(error["code"], "conflict");
    assert_contains(error["message"].as_str().unwrap(), "worktrees/x");
    assert_eq!(human.berth(&shop, "wait --role api --timeout 3600").error()["code"], "conflict");
}

#[test]
fn a_container_counts_for_the_checkout_that_started_it() {
    let machine = Machine::new();
    let engine = FakeEngine::listen(&machine.engine_socket());
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (linked, db) = (machine.worktree(&shop, "linked"), machine.port(1, 0, 2));
    engine.start(&shop, "db", db);
    assert_contains(human.berth(&shop, "wait --role db").ok(), "container shop-db-1");
    assert_contains(human.berth(&linked, &format!("wait {db}")).fails(1), "container shop-db-1");
}

#[test]
fn it_works_outside_a_checkout_and_names_bad_arguments() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let port = machine.spare_port(0);
    let _server = human.serve(&machine.home, port);
    human.berth(&machine.home, &format!("wait {port}")).ok();

    assert_eq!(human.berth(&machine.home, "wait --role web").error()["code"], "no_ports");
    assert_contains(human.berth(&shop, "wait --role wbe").fails(1), "no role wbe");
    for line in ["wait", "wait 1 --role web", "wait 1 --timeout=-1", "wait 1 --timeout inf"] {
        human.berth(&shop, line).fails(2);
    }
}
