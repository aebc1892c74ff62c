//! Which checkout each kind of caller reaches through the switchboard.

use berth_tests::assert_contains;

use super::*;

#[test]
fn a_program_reaches_its_own_checkout_on_either_address_and_anyone_else_the_focus() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let [main, linked] = [&shop.main, &shop.linked].map(|it| shop.serve(&human, it, shop.web));
    assert_eq!(shop.dial(&human, &shop.main, shop.web), pid(&main));
    assert_eq!(shop.dial(&human, &shop.linked, shop.web), pid(&linked));
    assert_eq!(shop.dial(&human, &shop.machine.home, shop.web), pid(&main));
    if std::net::TcpListener::bind("[::1]:0").is_ok() {
        let over_ipv6 =
            shop.client(&human, "client", &shop.linked, &format!("{} --address ::1", shop.web));
        assert_eq!(over_ipv6.ok().trim(), pid(&linked));
    }

    let record = human.who(&shop.linked, shop.web);
    let routes = json!([
        {"checkout": shop.main, "port": shop.machine.port(1, 0, 0), "focus": true},
        {"checkout": shop.linked, "port": shop.machine.port(1, 1, 0), "focus": false},
    ]);
    assert_eq!(record["routes"], routes);
    let facts = [&record["state"], &record["mine"], &record["live"]["tool"], &record["movedTo"]];
    assert_eq!(json!(facts), json!(["ok", false, null, shop.machine.port(1, 1, 0)]));
}

#[test]
fn a_new_worktree_does_not_take_a_neighbours_server_for_its_own_when_it_waits() {
    let shop = Shop::new();
    let (human, new) = (shop.machine.human(), shop.machine.worktree(&shop.main, "new"));
    let _main = shop.serve(&human, &shop.main, shop.web);
    let waited = human.berth(&new, &format!("wait {} --timeout 0.3", shop.web)).fails(1);
    assert_contains(waited, "timed out");
}

#[test]
fn a_checkout_with_no_server_is_reset_and_never_given_a_neighbours() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let _main = shop.serve(&human, &shop.main, shop.web);
    assert_eq!(shop.dial(&human, &shop.linked, shop.web), "reset");
    let waited = human.berth(&shop.linked, &format!("wait {} --timeout 0.3", shop.web)).fails(1);
    assert_contains(waited, "timed out");

    // Not even when the neighbour has taken its real port.
    human.berth(&shop.linked, "env").ok();
    let _squatter = human.serve(&shop.main, shop.machine.port(1, 1, 0));
    assert_eq!(shop.dial(&human, &shop.linked, shop.web), "reset");
}

#[test]
fn a_caller_in_a_deleted_worktree_does_not_fall_to_the_focus() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let _main = shop.serve(&human, &shop.main, shop.web);
    human.berth(&shop.linked, "env").ok();
    let script = format!("git worktree remove --force . && exec berth-puppet dial {}", shop.web);
    assert_eq!(human.sh(&shop.linked, &script).ok().trim(), "reset");
}

#[test]
fn a_caller_is_placed_by_its_ancestors_or_its_session_but_not_through_a_shared_host() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let [main, linked] = [&shop.main, &shop.linked].map(|it| shop.serve(&human, it, shop.web));
    let elsewhere = format!("(cd / && berth-puppet dial {}); :", shop.web);
    assert_eq!(human.sh(&shop.linked, &elsewhere).ok().trim(), pid(&linked));

    // A script's process is named after its file.
    shop.machine.install("tmux", &elsewhere);
    assert_eq!(
        human.command(&shop.linked, shop.machine.bin().join("tmux")).ok().trim(),
        pid(&main)
    );

    let agent = shop.machine.agent("a");
    agent.berth(&shop.linked, "context").stdin("{}").ok();
    assert_eq!(shop.dial(&agent, Path::new("/"), shop.web), pid(&linked));
}

#[test]
fn a_forwarder_follows_the_focus_wherever_it_was_started() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let [main, linked] = [&shop.main, &shop.linked].map(|it| shop.serve(&human, it, shop.web));
    for (program, server) in [("ssh", &main), ("docker-proxy", &main), ("chromedriver", &linked)] {
        let answer = shop.client(&human, program, &shop.linked, &shop.web.to_string()).ok();
        assert_eq!(answer.trim(), pid(server), "{program}");
    }
}

#[test]
fn another_project_that_uses_the_number_reaches_only_its_own_checkout() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let server = shop.serve(&human, &shop.main, shop.web);
    let blog = machine.project("blog");
    assert_eq!(shop.dial(&human, &blog, shop.web), pid(&server));
    machine.configure("projects.blog", &format!("declared = [{}]", shop.web));
    human.berth(&blog, "focus --show").ok();
    assert_eq!(shop.dial(&human, &blog, shop.web), "reset");
}

#[test]
fn it_dials_the_address_that_the_server_really_bound() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    for address in ["0.0.0.0", "::1"].into_iter().filter(|it| has_ipv6 || !it.contains(':')) {
        let server = shop.serve_web(&shop.main, shop.web, &format!("--address {address}"));
        let answer =
            human.command(&shop.main, "berth-puppet").args(&format!("web burst 1 {}", shop.web));
        assert_contains(answer.ok(), format!("1 {}", shop.main.display()));
        server.stop();
    }
}

#[test]
fn a_stranger_on_the_number_is_left_alone_and_reported_until_it_ends() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let stranger = human.serve_as("stranger", &shop.machine.home, &shop.web.to_string());
    let own = shop.serve(&human, &shop.main, shop.web);
    assert_eq!(shop.dial(&human, &shop.main, shop.web), pid(&stranger));
    let record = human.who(&shop.main, shop.web);
    assert_eq!(json!([record["state"], record["attention"]]), json!(["conflict", true]));
    assert_contains(human.berth(&shop.main, "doctor").run().stdout, "is held by stranger");

    human.sh(&shop.main, record["advisory"]["command"].as_str().unwrap()).at_terminal().ok();
    eventually("the switchboard", || shop.dial(&human, &shop.main, shop.web) == pid(&own));
    assert_eq!(human.who(&shop.main, shop.web)["attention"], false);
}

#[test]
fn a_server_on_a_usual_port_itself_needs_attention_and_is_its_own_checkouts() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let _unmoved = human.serve(&shop.main, shop.web);
    let record = human.who(&shop.main, shop.web);
    assert_eq!(record["state"], "drift");
    assert_contains(record["evidence"].to_string(), "it was not moved");
    human.berth(&shop.main, &format!("wait {}", shop.web)).ok();
    human.berth(&shop.linked, &format!("wait {} --timeout 0.3", shop.web)).fails(1);
}
