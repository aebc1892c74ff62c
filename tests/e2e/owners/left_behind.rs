//! Servers that outlive their agent or their checkout.

use berth_tests::{Machine, assert_contains, private_network, read, servers, write};
use serde_json::{Value, json};

use super::{equipped_agent, is_running, listening, text, watched_project};
use crate::agents::hooks::start_session;

fn pids(record: &Value) -> Vec<Value> {
    record["command"]["pids"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn eight_agents_end_and_free_stops_their_commands_whole_and_nothing_else() {
    // On the machine's own network, this would stop servers that are not the test's.
    private_network();
    let machine = Machine::new();
    let (shop, person) = (watched_project(&machine), servers::human(&machine));
    let started = Vec::from_iter((0..10).map(|slot| {
        let checkout =
            if slot == 0 { shop.clone() } else { machine.worktree(&shop, &format!("w{slot}")) };
        let agent = equipped_agent(&machine, &format!("agent-{slot}"));
        agent.berth(&checkout, "env").ok();
        let shell = agent.sh(&checkout, "berth run -- pnpm dev; sleep 600").spawn();
        let record = listening(&agent, &checkout, machine.port(1, slot, 0));
        (agent, checkout, shell, record)
    }));
    let (gone, staying) = started.split_at(8);
    let persons = person.serve(&gone[0].1, machine.port(1, 0, 50));
    gone.iter().for_each(|(agent, ..)| agent.die());
    let of_gone: Vec<Value> = gone.iter().flat_map(|(.., record)| pids(record)).collect();
    assert!(of_gone.len() >= 8 * 3, "pnpm, tsx and node each: {of_gone:?}");

    assert_contains(person.berth(&shop, "check").ok(), "8 servers were left behind, using ");
    assert_contains(
        staying[0].0.berth(&shop, "free --left-behind").at_terminal().fails(1),
        "human-only",
    );
    assert_eq!(machine.audit()[0]["session"], "agent-8");
    let free = |line| person.berth(&shop, line).at_terminal().json();
    assert_eq!(free("free --left-behind --dry-run")["commands"].as_array().unwrap().len(), 8);
    assert!(of_gone.iter().all(is_running));

    assert_eq!(free("free --left-behind")["remaining"], json!([]));
    assert!(!of_gone.iter().any(is_running));
    assert!(persons.is_running() && staying.iter().flat_map(|(.., it)| pids(it)).all(is_running));
    assert!(started.iter().all(|(_, _, shell, _)| is_running(shell.pid)), "a shell was stopped");

    // The watchers that stay show how long a save takes to bring a server back.
    for (_, checkout, ..) in &started {
        write(checkout.join("server.ts"), read(checkout.join("server.ts")) + "\n// saved");
    }
    for (slot, (agent, checkout, _, before)) in (8..).zip(staying) {
        let is_new = || {
            listening(agent, checkout, machine.port(1, slot, 0))["live"]["pid"]
                != before["live"]["pid"]
        };
        berth_tests::eventually("a restart", is_new);
    }
    assert!((0..8).all(|slot| person.who(&shop, machine.port(1, slot, 0))["state"] == "free"));
    assert_contains(person.berth(&shop, "check").ok(), "Nothing needs attention");
}

#[test]
fn it_shows_with_its_age_and_memory_and_needs_no_force() {
    let machine = Machine::new();
    let (agent, person, shop) = (machine.agent("gone"), machine.human(), machine.project("shop"));
    let (web, server) =
        (machine.port(1, 0, 0), agent.berth(&shop, "run -- berth-puppet serve").spawn());
    assert_eq!(listening(&person, &shop, web)["leftBehind"], false);
    agent.die();

    let record = person.who(&shop, web);
    assert_eq!(
        json!([record["state"], record["attention"], record["leftBehind"]]),
        json!(["ok", true, true])
    );
    assert_eq!(record["command"]["pids"], json!([server.pid]));
    assert!(record["command"]["memoryBytes"].as_u64().unwrap() > 100_000);
    let age = berth_proto::now().duration_since(text(&record["started"]).parse().unwrap());
    assert!((-1..120).contains(&age.as_secs()), "{age}");
    for line in ["check", "ls", "tidy --dry-run"] {
        let shown = person.berth(&shop, line).ok();
        [" MB", "left behind", "claude-code gone"]
            .iter()
            .for_each(|it| assert_contains(&shown, it));
    }
    assert_eq!(person.berth(&shop, "tidy --dry-run").json()["leftBehind"][0]["port"], web);
    person.berth(&shop, &format!("free {web}")).at_terminal().ok();
    assert!(!is_running(server.pid));
}

#[test]
fn the_next_agent_in_its_checkout_is_told_and_may_adopt_it() {
    let machine = Machine::new();
    let (first, next, shop) =
        (machine.agent("first"), machine.agent("next"), machine.project("shop"));
    let (web, fixed, elsewhere) =
        (machine.port(1, 0, 0), machine.spare_port(0), machine.worktree(&shop, "fix"));
    first.berth(&shop, "claim --role web --note checkout-flow").ok();
    let servers = [web, fixed].map(|port| first.serve(&shop, port));
    let adopt = |cwd, port| next.berth(cwd, &format!("adopt {port} --owner session"));
    assert_contains(adopt(&shop, fixed).fails(1), "not this session's");
    first.die();

    let briefing = start_session(&next, &shop);
    assert_contains(adopt(&elsewhere, web).fails(1), "not this session's");
    for (port, server) in [web, fixed].into_iter().zip(servers) {
        assert_contains(
            &briefing,
            format!("MB), `berth adopt {port} --owner session` makes it yours"),
        );
        assert_eq!(adopt(&shop, port).json()["owner"]["session_id"], "next");
        next.berth(&shop, "daemon restart").ok();
        let record = next.who(&shop, port);
        assert_eq!(
            json!([record["mine"], record["attention"], record["live"]["sessionId"]]),
            json!([true, false, "next"])
        );
        assert_eq!(record["command"]["pids"], json!([server.pid]));
        assert_eq!(record["lease"]["note"].is_string(), port == web);
        assert_contains(
            machine.human().berth(&shop, &format!("free {port}")).at_terminal().fails(1),
            "session next",
        );
        server.stop();
    }
}

#[test]
fn whoever_adopts_a_server_is_not_said_to_have_started_it() {
    let machine = Machine::new();
    let (first, next, shop) =
        (machine.agent("first"), machine.agent("next"), machine.project("shop"));
    let web = machine.port(1, 0, 0);
    let _server = first.serve(&shop, web);
    let mut bridge = crate::mcp::Bridge::start(&machine, &next, &shop);
    let mut named = || {
        let row = bridge.call("berth_ls", json!({ "project": "shop" }))["ports"][0].take();
        json!([row["startedBy"], row["adoptedBy"]])
    };
    assert_eq!(named(), json!(["claude-code session first", null]));

    first.die();
    next.berth(&shop, &format!("adopt {web} --owner session")).ok();
    assert_eq!(named(), json!([null, "claude-code session next"]));
    assert_contains(start_session(&next, &shop), "), adopted by claude-code session next");
}

#[test]
fn a_sessions_server_in_a_deleted_worktree_is_still_its_own() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("parent"), machine.project("shop"));
    let subagents = machine.worktree(&shop, "shop/.claude/worktrees/sub");
    let port = agent.berth(&subagents, "claim --role web").port();
    let server = agent.serve(&subagents, port);
    assert_eq!(agent.who(&shop, port)["mine"], false);
    machine.git(&shop, "worktree remove .claude/worktrees/sub");

    let record = agent.who(&shop, port);
    assert_eq!(json!([record["mine"], record["leftBehind"]]), json!([true, true]));
    assert_eq!(record["advisory"]["command"], format!("kill {}", server.pid));
    assert_eq!(agent.berth(&shop, "release --all").json()["released"], json!([port]));
}

#[test]
fn a_shared_stack_is_meant_to_outlive_its_agent() {
    let machine = Machine::new();
    let (agent, person, shop) = (machine.agent("a"), machine.human(), machine.project("shop"));
    let port = machine.spare_port(0);
    machine.configure("shared.metrics", &format!("ports = {{ grafana = {port} }}"));
    let server = agent.serve(&shop, port);
    agent.die();
    assert_eq!(person.who(&shop, port)["attention"], false);
    let spared = person.berth(&shop, "free --checkout .").at_terminal().run().expect(1);
    assert_contains(spared.stdout, "shared stack metrics");
    assert!(is_running(server.pid));
}
