//! What the lists show of checkouts and their servers.

use berth_tests::{Machine, assert_contains, fill, servers};

use super::listening;

#[test]
fn tombstones_that_push_worktrees_to_overflow_are_named_until_tidy() {
    let machine = Machine::new();
    let (person, shop) = (machine.human(), machine.project("shop"));
    machine.configure("scheme", "worktree_max = 2");
    for name in ["first", "second"] {
        person.berth(&machine.worktree(&shop, name), "env").ok();
        machine.git(&shop, &format!("worktree remove ../{name}"));
    }
    let warning = "`berth tidy` frees the ports of its 2 removed worktrees";
    let third = machine.worktree(&shop, "third");
    assert_contains(person.berth(&third, "env").run().expect(0).stderr, warning);
    assert_contains(person.berth(&shop, "check").run().stderr, warning);
    assert_contains(person.berth(&shop, "worktrees list").ok(), "berth tidy");

    person.berth(&shop, "tidy").at_terminal().ok();
    assert!(!person.berth(&shop, "check").run().stderr.contains("tidy"));
    assert_eq!(person.berth(&machine.worktree(&shop, "fourth"), "env").json()["W"], 1);
}

#[test]
fn tables_fit_a_hundred_columns_and_keep_what_tells_rows_apart() {
    let machine = Machine::new();
    let (person, shop) = (machine.human(), machine.project("customer-facing-storefront"));
    for ending in ["alpha", "omega"] {
        let name = format!(
            "a/deep/directory/for/worktrees/PLAT-1234-rework-the-checkout-and-the-basket-{ending}"
        );
        let (checkout, agent) = (
            machine.worktree(&shop, &name),
            machine.agent(&format!("7f3a2c1e-0000-4000-8000-0000000{ending}")),
        );
        let port = agent
            .berth(&checkout, "claim --role otlp-http --note")
            .arg("a long note ".repeat(9))
            .port();
        agent.serve_as("a-long-server-name", &checkout, &port.to_string());
        agent.die();
    }
    for line in [
        "ls --project customer-facing-storefront",
        "worktrees list",
        "tidy --dry-run --project customer-facing-storefront",
    ] {
        let shown = person.berth(&shop, line).ok();
        assert!(shown.lines().all(|line| line.chars().count() <= 100), "{shown}");
        ["alpha", "omega"].iter().for_each(|ending| assert_contains(&shown, format!("-{ending}")));
    }
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn holders_have_the_names_that_people_know() {
    let machine = Machine::new();
    let (person, shop) = (servers::human(&machine), machine.project("shop"));
    servers::link_packages(&machine);
    fill(
        &shop,
        &[
            ("server.js", "require('net').createServer().listen(process.env.PORT)"),
            ("pages/index.js", "export default () => 'up'"),
            ("package.json", "{}"),
        ],
    );
    for (role, offset, command, name) in
        [("web", 0, "next dev", "next"), ("api", 1, "node server.js", "server.js")]
    {
        let _server = person.berth(&shop, &format!("run --role {role} -- {command}")).spawn();
        assert_eq!(listening(&person, &shop, machine.port(1, 0, offset))["live"]["holder"], name);
    }
}
