//! `berth wait` returns for this checkout's server, and for nobody else's.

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
fn with_http_it_waits_for_an_answer_below_500() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let web = machine.port(1, 0, 0);
    let _server = human.serve_as("server", &shop, &format!("{web} --http"));
    for path in ["/200", "302", "/404"] {
        let wait = human.berth(&shop, &format!("wait --role web --http {path}"));
        wait.env("HTTP_PROXY", format!("http://127.0.0.1:{}", machine.spare_port(0))).ok();
    }
    let refusal = |path| human.berth(&shop, &format!("wait {web} --timeout 0 --http {path}"));
    assert_contains(refusal("/503").fails(1), "/503 answers 503");
    assert_contains(refusal("/silent").fails(1), "gives no HTTP answer");
    assert_contains(refusal("http://localhost/200").fails(2), "only the path");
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
    for line in ["wait 1 --role web", "wait 1 --timeout=-1", "wait 1 --timeout inf"] {
        human.berth(&shop, line).fails(2);
    }
}
