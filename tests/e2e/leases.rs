//! Claiming, releasing and adopting.

use std::collections::BTreeSet;

use berth_tests::{Machine, assert_contains, read, write};
use serde_json::{Value, json};

#[test]
fn sixty_four_claims_on_a_cold_daemon_get_different_ports() {
    let machine = Machine::new();
    let agent = machine.agent("a");
    let claim = || agent.berth(&machine.home, "claim --dynamic 1").spawn();
    let claims: Vec<_> = (0..64).map(|_| claim()).collect();
    let ports: BTreeSet<_> = claims.into_iter().map(|it| it.wait().expect(0).stdout).collect();
    assert_eq!(ports.len(), 64);
    assert_eq!(read(machine.state().join("berthd.log")).matches("listens on").count(), 1);
}

#[test]
fn one_agent_can_neither_claim_nor_release_anothers_lease() {
    let machine = Machine::new();
    let (shop, web) = (machine.project("shop"), machine.port(1, 0, 0));
    let (first, second) = (machine.agent("first"), machine.agent("second"));
    let lease =
        first.berth(&shop, "claim --role web --note storefront").json()["claimed"][0].take();
    assert_eq!(
        lease["owner"],
        json!({"session_id": "first", "tool": "claude-code", "pid": first.pid})
    );
    assert_eq!(first.berth(&shop, "claim --role web").json()["claimed"][0], lease);

    for claim in ["claim --role web".into(), format!("claim --port {web}")] {
        let refusal = second.berth(&shop, &claim).fails(1);
        assert_contains(&refusal, "claimed by claude-code session first");
        assert_contains(&refusal, "berth claim --dynamic 1");
    }
    let release =
        second.berth(&shop, &format!("release --port {web} --json")).run().expect(1).json();
    assert_eq!([&release["released"], &release["refused"]], [&json!([]), &json!([web])]);
    assert_eq!(second.berth(&shop, "release --all").json()["released"], json!([]));
    assert_eq!(second.who(&shop, web)["lease"], lease);

    first.die();
    assert_eq!(second.berth(&shop, "claim --role web").port(), web);
}

#[test]
fn release_all_leaves_a_subagents_other_checkout_alone() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let fix = machine.worktree(&shop, "fix");
    let [in_shop, in_fix] = [&shop, &fix].map(|it| agent.berth(it, "claim --role web").port());
    assert_eq!(agent.who(&fix, in_shop)["mine"], false);
    assert_eq!(agent.who(&machine.home, in_shop)["mine"], true);
    assert_eq!(agent.berth(&fix, "release --all").json()["released"], json!([in_fix]));
    assert_eq!(agent.berth(&machine.home, "release --all").json()["released"], json!([in_shop]));
}

#[test]
fn a_bound_port_is_not_handed_out() {
    let machine = Machine::new();
    let (shop, base) = (machine.project("shop"), machine.base);
    let (human, agent) = (machine.human(), machine.agent("a"));
    let _servers = [base, machine.port(1, 0, 0)].map(|port| human.serve(&shop, port));
    assert_eq!(
        agent.berth(&shop, "claim --dynamic 2").ok(),
        format!("{}\n{}\n", base + 1, base + 2)
    );
    assert_contains(agent.berth(&shop, "claim --role web").fails(1), "in use by server (pid");
    assert_eq!(human.berth(&shop, "claim --role web").port(), machine.port(1, 0, 0));
}

#[test]
fn an_extra_joins_the_project_for_every_worktree() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    assert_eq!(agent.berth(&shop, "claim --extra admin").port(), machine.port(1, 0, 10));
    assert_contains(read(machine.policy()), "extras = { admin = 10 }");
    let fix = machine.worktree(&shop, "fix");
    assert_eq!(agent.berth(&fix, "claim --role admin").port(), machine.port(1, 1, 10));
}

#[test]
fn a_port_must_be_the_checkouts_own_declared_or_dynamic() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    machine.configure("projects.shop", &format!("declared = [{}]", machine.spare_port(0)));
    let claim = |port| agent.berth(&shop, &format!("claim --port {port}"));
    for (port, kind) in [
        (machine.port(1, 0, 3), "block"),
        (machine.spare_port(0), "declared"),
        (machine.base + 7, "dynamic"),
    ] {
        assert_eq!(claim(port).json()["claimed"][0]["kind"], kind);
    }
    for port in [machine.port(1, 1, 0), machine.port(2, 0, 0), machine.spare_port(1), 80] {
        assert_eq!(claim(port).error()["code"], "invalid");
    }
}

#[test]
fn a_session_adopts_only_its_own_unleased_server() {
    let machine = Machine::new();
    let (shop, port) = (machine.project("shop"), machine.spare_port(0));
    let (owner, other) = (machine.agent("owner"), machine.agent("other"));
    let adopt = format!("adopt {port} --owner session --role docs");
    assert_contains(owner.berth(&shop, &adopt).fails(1), "nothing listens");

    let _server = owner.serve(&shop, port);
    assert_contains(other.berth(&shop, &adopt).fails(1), "session owner");
    assert_contains(machine.human().berth(&shop, &adopt).fails(1), "--owner human");
    owner.berth(&shop, &adopt).ok();
    let record = owner.who(&shop, port);
    assert_eq!([&record["state"], &record["project"], &record["role"]], ["ok", "shop", "docs"]);
    assert_contains(owner.berth(&shop, &adopt).fails(1), "already claimed");
}

#[test]
fn bad_input_gets_a_clear_error_and_changes_nothing() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    agent.berth(&shop, "claim --dynamic 100").ok();
    agent.berth(&shop, "claim --dynamic 98").ok();
    let (leases, policy) = (agent.leased(&shop), read(machine.policy()));

    let (long_note, long_name) = ("é".repeat(1001), "x".repeat(65));
    for (line, code, cause) in [
        ("who 0", 2, "1 to 65535"),
        ("claim --port 70000", 2, "1 to 65535"),
        ("release --port abc", 2, "`abc` is not a port"),
        ("claim --role wbe", 1, "the roles here are web, api"),
        ("claim --dynamic 3", 1, "has 2 ports left"),
        ("claim --dynamic 0", 2, "1..=100"),
        ("claim --dynamic 101", 2, "1..=100"),
        ("claim --role web --dynamic 1", 2, "cannot be used with"),
        (&format!("claim --role web --note {long_note}"), 2, "the limit is 1000"),
        (&format!("claim --extra {long_name}"), 2, "1 to 64"),
        ("claim --extra mail_ui", 1, "MAIL_UI_PORT"),
        ("ls --project blog", 1, "no project is named blog"),
        ("ls --state fine", 2, "conflict, checkout gone"),
        ("env --cwd missing", 1, "not a directory"),
        ("init", 1, "already exists"),
    ] {
        assert_contains(agent.berth(&shop, line).fails(code), cause);
        let error =
            agent.berth(&shop, line).arg("--json").run().expect(code).json()["error"].take();
        assert_contains(error["message"].as_str().unwrap(), cause);
    }
    assert_eq!((agent.leased(&shop), read(machine.policy())), (leases, policy));
}

#[test]
fn a_request_that_is_sent_again_takes_effect_once() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let claim =
        |id| agent.http(&shop, "POST /v1/claim", &json!({"dynamic": 1, "requestId": id})).json();
    let first = claim("one");
    agent.berth(&shop, "compact").ok();
    agent.berth(&shop, "daemon restart").ok();
    assert_eq!(claim("one"), first);
    assert_ne!(claim("two"), first);
    assert_eq!(agent.leased(&shop).len(), 2);
}

#[test]
fn tidy_clears_what_is_abandoned_and_signals_nothing() {
    let machine = Machine::new();
    let (human, agent, shop) = (machine.human(), machine.agent("a"), machine.project("shop"));
    let [silent, noisy] = ["silent", "noisy"].map(|name| machine.worktree(&shop, name));
    let orphan = human.berth(&silent, "claim --role web").port();
    let stale = agent.berth(&shop, "claim --role web").port();
    let kept = human.berth(&shop, "claim --role api").port();
    let bound = human.berth(&noisy, "claim --role web").port();
    let server = human.serve(&noisy, bound);
    agent.die();
    machine.git(&shop, "worktree remove ../silent");
    machine.git(&shop, "worktree remove ../noisy");

    let plan = human.berth(&shop, "tidy --project shop --dry-run").json();
    assert_eq!(human.leased(&shop).len(), 4);
    let done = human.berth(&shop, "tidy --project shop").at_terminal().json();
    for reply in [plan, done] {
        let column = |list: &str, key: &str| -> Vec<Value> {
            reply[list].as_array().unwrap().iter().map(|it| it[key].clone()).collect()
        };
        assert_eq!(column("released", "port"), [stale, orphan]);
        assert_eq!(column("pruned", "W"), [1]);
        assert_eq!(column("undecided", "port"), [bound]);
    }
    let left: Vec<_> = human.leased(&shop).iter().map(|lease| lease["port"].clone()).collect();
    assert_eq!(left, [kept, bound]);
    assert!(server.is_running());
}

#[test]
fn a_humans_force_takes_and_releases_a_live_lease() {
    let machine = Machine::new();
    let (human, agent, shop) = (machine.human(), machine.agent("a"), machine.project("shop"));
    let [web, api] =
        ["web", "api"].map(|it| agent.berth(&shop, &format!("claim --role {it}")).port());
    human.berth(&shop, "claim --role web --force").at_terminal().ok();
    human.berth(&shop, &format!("release --port {api} --force")).at_terminal().ok();
    assert_eq!(human.who(&shop, web)["lease"]["owner"]["tool"], "human");
    assert_eq!(human.who(&shop, api)["state"], "free");

    write(machine.policy(), "# mine\n");
    human.berth(&shop, "init --force --base 20000").at_terminal().ok();
    assert_contains(read(machine.policy()), "base = 20000");
    assert_eq!(read(machine.policy().with_added_extension("bak")), "# mine\n");
}

#[test]
fn a_squatter_cannot_be_adopted_into_innocence() {
    let machine = Machine::new();
    let (agent, blog) =
        (machine.agent("a"), [machine.project("shop"), machine.project("blog")][1].clone());
    let (web, unassigned) = (machine.port(1, 0, 0), machine.port(1, 5, 0));
    let _servers = [web, unassigned].map(|port| agent.serve(&blog, port));
    for port in [web, unassigned] {
        assert_eq!(
            agent.berth(&blog, &format!("adopt {port} --owner session")).error()["code"],
            "conflict"
        );
    }
    machine.human().berth(&blog, &format!("adopt {web} --owner human")).at_terminal().ok();
    assert_eq!(agent.who(&blog, web)["attention"], true);
}

#[test]
fn a_session_lives_as_long_as_its_latest_process() {
    let machine = Machine::new();
    let (first, shop) = (machine.agent("a"), machine.project("shop"));
    let web = first.berth(&shop, "claim --role web").port();
    let resumed = machine.agent("a");
    resumed.http(&shop, "POST /v1/session-start", &Value::Null);
    // A session's start is answered before it is synced, and must survive this all the same.
    nix::sys::signal::kill(machine.daemon_pid().unwrap(), nix::sys::signal::SIGKILL).unwrap();
    first.die();
    assert_eq!(machine.human().who(&shop, web)["state"], "idle");
    resumed.die();
    assert_eq!(machine.human().who(&shop, web)["state"], "stale");
}
