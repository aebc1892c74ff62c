//! The `overview` operation, from which the page is drawn.

use std::path::Path;

use berth_tests::{Actor, Machine};
use serde_json::{Value, json};

fn overview(actor: &Actor, cwd: &Path) -> Value {
    actor.http(cwd, "POST /v1/overview", &json!({})).json()
}

#[track_caller]
fn checkout<'a>(overview: &'a Value, root: &Path) -> &'a Value {
    let found = overview["checkouts"].as_array().unwrap().iter();
    let found: Vec<_> = found.filter(|it| it["root"] == json!(root)).collect();
    assert_eq!(found.len(), 1, "{} in {}", root.display(), overview["checkouts"]);
    found[0]
}

fn servers(overview: &Value, root: &Path) -> Value {
    let servers = checkout(overview, root)["servers"].as_array().unwrap();
    servers.iter().map(|it| it["port"].clone()).collect()
}

#[test]
fn a_worktree_that_never_used_berth_is_listed_and_takes_no_slot() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let [fresh, detached, deleted] =
        ["fresh", "detached", "deleted"].map(|it| machine.worktree(&shop, it));
    machine.git(&detached, "switch --quiet --detach");
    std::fs::remove_dir_all(&deleted).unwrap();
    let seen = overview(&human, &machine.home);
    assert_eq!(checkout(&seen, &shop)["branch"], "main");
    assert_eq!(checkout(&seen, &fresh)["branch"], "fresh");
    assert_eq!(checkout(&seen, &fresh)["project"], "shop");
    assert_eq!(checkout(&seen, &fresh)["status"], Value::Null);
    assert_eq!(checkout(&seen, &detached)["commit"], machine.git(&shop, "rev-parse HEAD").trim());
    assert!(!seen["checkouts"].to_string().contains("/deleted"));

    human.berth(&detached, "env").ok();
    assert_eq!(checkout(&overview(&human, &machine.home), &detached)["slot"], 1);
}

#[test]
fn a_server_is_listed_under_the_checkout_that_it_serves() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let (cart, unregistered) = (machine.worktree(&shop, "cart"), machine.repo("notes"));
    let submodule = machine.repo("cart/vendor/widgets");
    let [web, api, db] = [0, 1, 2].map(|role| machine.port(1, 0, role));
    let [nested, other] = [0, 1].map(|index| machine.spare_port(index));
    agent.berth(&shop, "claim --role db").ok();
    agent.serve(&cart, web);
    agent.serve(&submodule, nested);
    agent.serve(&unregistered, other);
    agent.serve(&machine.home, db);
    machine.agent("stranger").serve(&machine.home, api);

    let seen = overview(&agent, &shop);
    assert_eq!(servers(&seen, &shop), json!([db]));
    assert_eq!(checkout(&seen, &shop)["ports"], json!([web, api, db]));
    assert_eq!(servers(&seen, &cart), json!([nested, web]));
    assert_eq!(servers(&seen, &unregistered), json!([other]));
}

#[test]
fn a_new_worktree_does_not_inherit_the_servers_of_a_removed_one_at_its_path() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let cart = machine.worktree(&shop, "cart");
    let web = human.berth(&cart, "claim --role web").port();
    human.serve(&cart, web);
    human.who(&shop, web);
    machine.git(&shop, &format!("worktree remove --force {}", cart.display()));
    machine.worktree(&shop, "cart");

    let seen = overview(&human, &shop);
    let there = seen["checkouts"].as_array().unwrap().iter().filter(|it| it["root"] == json!(cart));
    let mut there: Vec<_> =
        there.map(|it| (it["removed"] == true, it["servers"].as_array().unwrap().len())).collect();
    there.sort_unstable();
    assert_eq!(there, [(false, 0), (true, 1)]);
}

#[test]
fn an_agent_that_reads_a_persons_advice_still_may_not_follow_it() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let web = agent.berth(&shop, "claim --role web").port();
    let server = machine.agent("b").serve(&shop, web);
    let seen = agent.http(&shop, "POST /v1/overview", &json!({ "port": web })).json();
    assert_eq!(seen["asked"]["advisory"]["command"], format!("berth free {web} --force"));
    assert_eq!(agent.berth(&shop, &format!("free {web} --force")).error()["code"], "human_only");
    assert!(server.is_running());
}

#[test]
fn only_a_listeners_start_is_said_to_be_found_when_the_daemon_started() {
    let machine = Machine::new();
    let (human, shop, port) = (machine.human(), machine.project("shop"), machine.spare_port(0));
    human.berth(&shop, "daemon stop").ok();
    let server = human.serve(&shop, port);
    let history = || human.berth(&shop, &format!("history {port}")).json();
    assert_eq!(history()[0]["branch"], "main");
    human.berth(&shop, "daemon restart").ok();
    history();
    server.stop();
    let events = history();
    let is_found = |index: usize| events[index]["text"].as_str().unwrap().contains("found when");
    assert_eq!((is_found(0), is_found(1)), (true, false), "{events}");
}
