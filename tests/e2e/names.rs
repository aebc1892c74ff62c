//! Host names through portless.

use std::collections::BTreeMap;
use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, bin_dir, node_modules, read, write};
use serde_json::{Value, json};

/// Each name's port and status.
fn listed(actor: &Actor, directory: &Path, flags: &str) -> BTreeMap<String, Value> {
    let entries = actor.berth(directory, &format!("names list {flags}")).json();
    let entry =
        |it: &Value| (it["name"].as_str().unwrap().into(), json!([it["port"], it["status"]]));
    entries.as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn every_http_role_of_every_checkout_has_a_name_of_its_own() {
    let machine = Machine::new();
    let human = machine.human();
    let (shop, _) = (machine.project("My_Shop"), machine.project("my-shop-api"));
    for kind in ["feat", "fix"] {
        machine.git(&shop, &format!("worktree add -q -b {kind}/auth ../{kind}/auth"));
        human.berth(&machine.home.join(kind).join("auth"), "env").ok();
    }
    let foreign = json!([{"hostname": "my-shop-docs.localhost", "port": 1, "pid": 0}]);
    write(machine.home.join(".portless/routes.json"), foreign.to_string());

    let names = listed(&human, &shop, "--all");
    for (name, port, status) in [
        ("my-shop", machine.port(1, 0, 0), "missing"),
        ("my-shop-api", machine.port(2, 0, 0), "missing"),
        ("my-shop-api-2", machine.port(1, 0, 1), "missing"),
        ("my-shop-docs", machine.port(1, 0, 6), "taken"),
        ("auth.my-shop", machine.port(1, 1, 0), "missing"),
        ("auth-2.my-shop", machine.port(1, 2, 0), "missing"),
    ] {
        assert_eq!(names.get(name), Some(&json!([port, status])), "{name} in {names:?}");
    }
    assert!(!names.contains_key("my-shop-db"));
}

#[test]
fn only_web_and_the_roles_in_use_are_named_unless_all_are_asked_for() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    machine.configure("projects.shop", "extras = { admin = 10, search = 11 }");
    let login = machine.worktree(&shop, "login");
    human.berth(&login, "claim --role api").ok();
    human.serve(&shop, machine.port(1, 0, 10));

    let names: Vec<_> = listed(&human, &shop, "").into_keys().collect();
    assert_eq!(names, ["login.shop", "login.shop-api", "shop", "shop-admin"]);
    assert_eq!(listed(&human, &shop, "--all").len(), 14);
}

#[test]
fn a_missing_or_failing_portless_is_an_error() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let without = human.berth(&shop, "names sync").env("PATH", bin_dir().display());
    assert_contains(without.fails(1), "npm install -g portless");

    machine.install("portless", "echo locked >&2; exit 1");
    assert_contains(human.berth(&shop, "names sync").fails(1), "locked");
    assert_eq!(human.berth(&shop, "names sync --dry-run").json()["added"][0]["name"], "shop");

    machine.configure("names", "provider = \"none\"");
    assert_eq!(human.berth(&shop, "names sync").json()["added"], json!([]));
    write(machine.home.join(".portless/routes.json"), "[{");
    assert_contains(human.berth(&shop, "names sync").fails(1), "routes.json");
}

#[test]
#[ignore = "needs node and portless"]
fn sync_touches_only_the_aliases_that_berth_made() {
    let machine = Machine::new();
    let portless = machine.bin().join("portless");
    std::os::unix::fs::symlink(node_modules().join(".bin/portless"), &portless).unwrap();
    let agent = machine.agent("a").with("PORTLESS_SYNC_HOSTS", 0).with("PORTLESS_HTTPS", 0);
    let agent = agent.with("PORTLESS_PORT", machine.spare_port(0));
    let agent = agent.with("PORTLESS_STATE_DIR", machine.home.join("portless").display());
    let shop = machine.project("shop");
    machine.configure("projects.shop", "extras = { admin = 10 }");
    let linked = machine.worktree(&shop, "Log_in");
    agent.berth(&linked, "env").ok();
    let route = |name: &str| {
        let routes: Vec<Value> =
            serde_json::from_str(&read(machine.home.join("portless/routes.json"))).unwrap();
        let route = routes.into_iter().find(|it| it["hostname"] == format!("{name}.localhost"));
        route.map(|route| route["port"].as_u64().unwrap() as u16)
    };

    agent.command(&shop, &portless).args("alias shop-docs 1234").ok();
    agent.berth(&shop, "names sync --dry-run").ok();
    assert_eq!(route("shop"), None);
    assert_eq!(agent.berth(&shop, "names sync").json()["added"].as_array().unwrap().len(), 2);
    assert_eq!(agent.berth(&shop, "names sync --all").json()["skipped"][0]["name"], "shop-docs");
    let ports = [machine.port(1, 0, 0), machine.port(1, 0, 1), machine.port(1, 1, 0), 1234];
    assert_eq!(["shop", "shop-api", "log-in.shop", "shop-docs"].map(route), ports.map(Some));
    assert_eq!(agent.berth(&shop, "names sync").ok(), "Nothing to change.\n");

    agent.command(&shop, &portless).args("alias log-in.shop-api 4321").ok();
    machine.git(&shop, "worktree remove ../Log_in");
    write(machine.policy(), read(machine.policy()).replace("admin = 10", "admin = 12"));
    assert_eq!(agent.berth(&shop, "names sync").json()["updated"][0]["name"], "shop-admin");
    assert_eq!(route("shop-admin"), Some(machine.port(1, 0, 12)));
    let left = ["log-in.shop", "log-in.shop-api", "shop-docs", "shop"].map(route);
    assert_eq!(left, [None, Some(4321), Some(1234), Some(ports[0])]);
}
