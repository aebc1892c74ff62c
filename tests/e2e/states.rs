//! Each state, from real processes and sockets.

use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, read, write};
use serde_json::Value;

/// Checks the state as an agent sees it, and that any advice is a command that it may run.
#[track_caller]
fn expect(machine: &Machine, agent: &Actor, cwd: &Path, port: u16, state: (&str, bool)) -> Value {
    let record = agent.who(cwd, port);
    assert_eq!(
        (record["state"].as_str().unwrap(), record["attention"] == true),
        state,
        "{record:#}"
    );
    assert!(!record["evidence"].as_array().unwrap().is_empty());
    assert_eq!(record["advisory"].is_object(), state.1);
    if let Some(command) = record["advisory"]["command"].as_str() {
        // Adopting would change the scene, and has tests of its own.
        if !command.starts_with("berth adopt") {
            agent.sh(cwd, command).ok();
        }
        assert_eq!(machine.audit(), [] as [Value; 0], "{command}");
    }
    record
}

#[test]
fn free_idle_and_ok_follow_a_servers_life() {
    let machine = Machine::new();
    let (agent, shop, web) = (machine.agent("a"), machine.project("shop"), machine.port(1, 0, 0));
    expect(&machine, &agent, &shop, web, ("free", false));
    let server = agent.serve(&shop, web);
    expect(&machine, &agent, &shop, web, ("ok", false));
    server.stop();
    agent.berth(&shop, "claim --role web").ok();
    expect(&machine, &agent, &shop, web, ("idle", false));

    // A person who restarts an agent's server in the same checkout causes no conflict.
    let _restarted = machine.human().serve(&shop, web);
    let record = expect(&machine, &agent, &shop, web, ("ok", false));
    assert_eq!(record["url"], format!("http://localhost:{web}"));
    assert_eq!(record["decoded"], serde_json::json!({"P": 1, "W": 0, "R": 0}));
}

#[test]
fn conflict_is_two_holders_or_someone_else_on_a_lease() {
    let machine = Machine::new();
    let (agent, rival, human) = (machine.agent("a"), machine.agent("rival"), machine.human());
    let shop = machine.project("shop");
    let fix = machine.worktree(&shop, "fix");

    let port = machine.spare_port(0);
    let _both =
        [&rival, &human].map(|it| it.serve_as("server", &shop, &format!("{port} --reuse-port")));
    let record = expect(&machine, &agent, &shop, port, ("conflict", true));
    assert_eq!([&record["live"]["tool"], &record["others"][0]["tool"]], ["claude-code", "human"]);

    for (role, starter, checkout) in [("web", &rival, &shop), ("api", &human, &fix)] {
        let port = agent.berth(&shop, &format!("claim --role {role}")).port();
        let _server = starter.serve(checkout, port);
        let record = expect(&machine, &agent, &shop, port, ("conflict", true));
        assert_contains(record["advisory"]["text"].as_str().unwrap(), "leave it running");
    }
    let dynamic = agent.berth(&shop, "claim --dynamic 1").port();
    let _anywhere = agent.serve(&fix, dynamic);
    expect(&machine, &agent, &shop, dynamic, ("ok", false));
}

#[test]
fn orphan_is_a_server_or_lease_whose_checkout_was_deleted() {
    let machine = Machine::new();
    let (agent, human, shop) = (machine.agent("a"), machine.human(), machine.project("shop"));
    let fix = machine.worktree(&shop, "shop/.claude/worktrees/fix");
    let leased = agent.berth(&fix, "claim --role api").port();
    let (web, built) = (machine.port(1, 1, 0), machine.port(1, 0, 0));
    let _server = human.serve(&fix, web);
    write(shop.join("dist/index.html"), "");
    let _preview = human.serve(&shop.join("dist"), built);
    machine.git(&shop, "worktree remove .claude/worktrees/fix");
    std::fs::remove_dir_all(shop.join("dist")).unwrap();

    let record = expect(&machine, &agent, &shop, web, ("orphan", true));
    assert_contains(record["advisory"]["text"].as_str().unwrap(), "ask a human");
    assert_eq!(human.who(&shop, web)["advisory"]["command"], format!("berth free {web}"));
    expect(&machine, &agent, &shop, leased, ("orphan", false));
    expect(&machine, &agent, &shop, built, ("ok", false));
}

#[test]
fn squatter_is_a_server_on_another_checkouts_or_a_shared_port() {
    let machine = Machine::new();
    let (agent, shop, blog) =
        (machine.agent("a"), machine.project("shop"), machine.project("blog"));
    let shared = machine.spare_port(0);
    machine
        .configure("shared.metrics", &format!("owner = 'shop'\nports = {{ grafana = {shared} }}"));
    let fix = machine.worktree(&shop, "fix");
    for (checkout, port) in
        [(&fix, machine.port(1, 0, 0)), (&blog, machine.port(1, 0, 1)), (&blog, shared)]
    {
        let _server = agent.serve(checkout, port);
        expect(&machine, &agent, &shop, port, ("squatter", true));
    }
}

#[test]
fn a_dynamic_lease_outlasts_its_ttl_while_its_agent_lives() {
    let machine = Machine::new();
    machine.configure("pools", "ttl_hours = 0");
    let (claimer, agent, shop) =
        (machine.agent("claimer"), machine.agent("a"), machine.project("shop"));
    let [bound, unbound] = [(); 2].map(|()| claimer.berth(&shop, "claim --dynamic 1").port());
    let _server = claimer.serve(&shop, bound);
    expect(&machine, &agent, &shop, bound, ("ok", false));
    expect(&machine, &agent, &shop, unbound, ("idle", false));

    claimer.die();
    expect(&machine, &agent, &shop, bound, ("overstay", true));
    expect(&machine, &agent, &shop, unbound, ("stale", false));
}

#[test]
fn an_agent_whose_process_is_unknown_lives_until_its_session_ends() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let remote = machine.actor("unknown").with("CODEX_THREAD_ID", "t1");
    let web = remote.berth(&shop, "claim --role web").port();
    expect(&machine, &agent, &shop, web, ("idle", false));
    remote.http(&shop, "POST /v1/session-end", &Value::Null);
    expect(&machine, &agent, &shop, web, ("stale", false));
}

#[test]
fn drift_is_a_server_that_missed_its_claimed_port() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let _earlier = agent.serve(&shop, machine.spare_port(0));
    // Start times count in hundredths of a second.
    std::thread::sleep(std::time::Duration::from_millis(20));
    let web = agent.berth(&shop, "claim --role web").port();
    let _someone_elses = machine.human().serve(&shop, machine.spare_port(1));
    expect(&machine, &agent, &shop, web, ("idle", false));

    let stray = machine.spare_port(2);
    let _vite = agent.serve_as("vite", &shop, &stray.to_string());
    let advice = expect(&machine, &agent, &shop, web, ("drift", true))["advisory"].take();
    assert_contains(
        advice["text"].as_str().unwrap(),
        format!("You claimed {web}, but your vite is on {stray}"),
    );
    agent.sh(&shop, advice["command"].as_str().unwrap()).ok();
    expect(&machine, &agent, &shop, web, ("idle", false));
}

#[test]
fn drift_is_also_a_lease_outside_the_policy_or_half_a_stack() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let web = agent.berth(&shop, "claim --role web").port();
    write(machine.policy(), read(machine.policy()).replace("P = 1", "P = 2"));
    expect(&machine, &agent, &shop, web, ("drift", true));

    let [up, down] = [0, 1].map(|index| machine.spare_port(index));
    machine.configure("shared.metrics", &format!("ports = {{ grafana = {up}, loki = {down} }}"));
    expect(&machine, &agent, &shop, down, ("idle", false));
    let _grafana = machine.human().serve(&machine.home, up);
    expect(&machine, &agent, &shop, up, ("ok", false));
    expect(&machine, &agent, &shop, down, ("drift", true));
}

#[test]
fn unmanaged_needs_attention_only_where_berth_allocates() {
    let machine = Machine::new();
    let (agent, human, shop) =
        (machine.agent("a"), machine.human(), machine.project_without_isolation("shop"));
    let [plain, declared, reserved] = [0, 1, 2].map(|index| machine.spare_port(index));
    machine.configure("projects.shop", &format!("declared = [{declared}]"));
    machine.configure("reserved", &format!("ports = [{reserved}]"));
    expect(&machine, &agent, &shop, declared, ("idle", false));
    for (port, from, state) in [
        (plain, &shop, ("unmanaged", false)),
        (machine.base + 50, &shop, ("unmanaged", true)),
        (machine.port(1, 0, 0), &machine.home, ("unmanaged", true)),
        (declared, &shop, ("ok", false)),
        (reserved, &machine.home, ("ok", false)),
    ] {
        let _server = human.serve(from, port);
        expect(&machine, &agent, &shop, port, state);
    }
    let text = human.berth(&shop, "check").ok();
    let shown = [plain, machine.base + 50, machine.port(1, 0, 0), declared, reserved]
        .map(|port| text.contains(&format!("\n{port}  ")));
    assert_eq!(shown, [false, true, true, false, false], "{text}");
}

#[test]
fn a_debuggers_port_beside_the_claimed_one_is_no_drift() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let [web, db] =
        ["web", "db"].map(|role| agent.berth(&shop, &format!("claim --role {role}")).port());
    let _node = agent.serve_as("node", &shop, &format!("{web} --also {}", machine.spare_port(0)));
    expect(&machine, &agent, &shop, db, ("idle", false));
}

#[test]
fn the_free_that_a_person_is_advised_goes_through() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let web = machine.agent("a").berth(&shop, "claim --role web").port();
    let _stranger = human.serve(&machine.project("blog"), web);
    let advice = human.who(&shop, web)["advisory"]["command"].take();
    human.sh(&shop, advice.as_str().unwrap()).at_terminal().ok();
    assert_eq!(human.who(&shop, web)["state"], "idle");
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_localhost_does_not_reach_has_its_own_address_as_its_url() {
    let machine = Machine::new();
    let (human, shop, web) = (machine.human(), machine.project("shop"), machine.port(1, 0, 0));
    assert_eq!(human.who(&shop, web)["url"], format!("http://localhost:{web}"));
    let _server = human.serve_as("server", &shop, &format!("{web} --address 127.0.0.2"));
    assert_eq!(human.who(&shop, web)["url"], format!("http://127.0.0.2:{web}"));
    assert_eq!(human.berth(&shop, "url").ok(), format!("http://127.0.0.2:{web}\n"));
}
