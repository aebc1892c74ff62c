//! A command as a unit: stopping it whole, and starting it again.

use berth_tests::{Machine, assert_contains, eventually, fill, package, servers};
use serde_json::{Value, json};

use super::{equipped_agent, is_running, listening, text, watched_project};

fn names(command: &Value) -> Vec<&str> {
    command["signalled"].as_array().unwrap().iter().map(|it| text(&it["name"])).collect()
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn free_names_the_watcher_that_it_leaves_and_tree_stops_it_too() {
    let machine = Machine::new();
    let (shop, person, web) =
        (watched_project(&machine), servers::human(&machine), machine.port(1, 0, 0));
    let shell =
        person.command(&shop, "bash").args("--norc -i").env("PORT", web).at_terminal().spawn();
    let free = |flags| person.berth(&shop, &format!("free {web} {flags}")).at_terminal();
    shell.type_text("pnpm dev\n");
    assert_eq!(listening(&person, &shop, web)["live"]["holder"], "server.ts");
    let planned = free("--tree --dry-run").json()["commands"][0].take();
    assert_eq!(names(&planned)[0], "pnpm", "{planned:#}");
    ["tsx", "server.ts"]
        .iter()
        .for_each(|name| assert!(names(&planned).contains(name), "{planned:#}"));

    let warning = free("").run().expect(0).stderr;
    assert_contains(&warning, "the rest of its command still runs");
    // `kill` fails if a parent has already taken a later pid with it.
    person.sh(&shop, warning.split('`').nth(1).unwrap()).run();
    let pids = |command: &Value| {
        Vec::from_iter(command["signalled"].as_array().unwrap().iter().map(|it| it["pid"].clone()))
    };
    eventually("the end of the rest", || !pids(&planned).iter().any(is_running));

    shell.type_text("pnpm dev\n");
    listening(&person, &shop, web);
    let freed = free("--tree").json()["commands"][0].take();
    assert!(pids(&freed).len() >= 3 && !pids(&freed).iter().any(is_running));
    shell.type_text("echo still-$((1 + 1))\n");
    shell.wait_for_output("still-2");
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn fifty_restarts_each_work_at_once_and_keep_the_lease() {
    let machine = Machine::new();
    let (shop, agent, web) =
        (machine.repo("shop"), equipped_agent(&machine, "a"), machine.port(1, 0, 0));
    package(&shop, json!({ "dev": "vite" }));
    agent.berth(&shop, "project add").ok();
    agent.berth(&shop, "run -- npm run dev").spawn().wait_for_output("ready in");
    for round in 0..50 {
        let before = agent.who(&shop, web);
        // The listener alone, as a person would pick it, or the whole command, as berth names it.
        let pids = if round % 2 == 0 {
            json!([before["live"]["pid"]])
        } else {
            before["command"]["pids"].clone()
        };
        let pids = Vec::from_iter(pids.as_array().unwrap().iter().map(Value::to_string)).join(" ");
        let run = agent.sh(&shop, &format!("kill {pids}; exec berth run -- npm run dev")).spawn();
        run.wait_for_output("ready in");
        let after = agent.who(&shop, web);
        assert_ne!(after["live"]["pid"], before["live"]["pid"]);
        assert_eq!(
            json!([after["state"], after["lease"]["owner"]["session_id"]]),
            json!(["ok", "a"]),
            "round {round}"
        );
    }
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn run_says_how_to_restart_the_same_server() {
    let machine = Machine::new();
    let (shop, agent, web) =
        (machine.repo("shop"), equipped_agent(&machine, "a"), machine.port(1, 0, 0));
    package(&shop, json!({ "dev": "vite" }));
    agent.berth(&shop, "project add").ok();
    let npm = agent.berth(&shop, "run -- npm run dev").spawn();
    npm.wait_for_output("ready in");
    assert_eq!(agent.who(&shop, web)["live"]["holder"], "vite");

    let again = agent.berth(&shop, "run -- npm run dev").fails(1);
    let kill = again.split('`').nth(1).unwrap();
    assert!(kill.starts_with(&format!("kill {} ", npm.pid)), "{again}");
    agent
        .sh(&shop, &format!("{kill}; exec berth run -- npm run dev"))
        .spawn()
        .wait_for_output("ready in");
}

#[test]
fn a_restart_keeps_its_lease_while_the_old_launcher_is_still_ending() {
    let machine = Machine::new();
    let (agent, shop, web) = (machine.agent("a"), machine.project("shop"), machine.port(1, 0, 0));
    let old = agent.berth(&shop, "run --role web -- sh -c 'berth-puppet serve; sleep 600'").spawn();
    let pid = listening(&agent, &shop, web)["live"]["pid"].take();
    let slow = "echo started; until [ -e go ]; do sleep 0.05; done; exec berth-puppet serve";
    let new = agent
        .sh(&shop, &format!("kill {pid}; exec berth run --role web -- sh -c '{slow}'"))
        .spawn();
    new.wait_for_output("started");
    old.stop();
    assert_eq!(agent.who(&shop, web)["state"], "idle");
    fill(&shop, &[("go", "")]);
    assert_eq!(listening(&agent, &shop, web)["lease"]["owner"]["session_id"], "a");
}

#[test]
fn checkout_stops_its_own_servers_and_spares_a_live_agents_unless_forced() {
    let machine = Machine::new();
    let (agent, person, shop) = (machine.agent("busy"), machine.human(), machine.project("shop"));
    let nested = machine.worktree(&shop, "shop/.claude/worktrees/fix");
    fill(&nested, &[("src/index.js", "")]);
    let [mains, workers, agents] = [0, 1, 2].map(|index| machine.spare_port(index));
    let main = person.serve(&shop, mains);
    let server =
        person.serve_as("gunicorn", &nested.join("src"), &format!("{workers} --workers 2"));
    let busy = agent.serve(&nested, agents);
    let free = |flags| {
        person
            .berth(&shop, &format!("free --checkout .claude/worktrees/fix/src {flags}"))
            .at_terminal()
    };

    let first = free("--json").run().expect(1).json();
    assert_eq!(names(&first["commands"][0]), ["gunicorn"; 3]);
    assert_eq!(first["remaining"][0]["command"], format!("berth free {agents} --tree --force"));
    assert!(!is_running(server.pid) && is_running(busy.pid));
    assert_contains(free("--force").ok(), "Stopped 1 command");
    assert!(!is_running(busy.pid) && is_running(main.pid));
    assert_eq!(machine.audit().iter().filter(|it| it["decision"] == "allowed").count(), 2);
}

#[test]
fn a_deleted_checkout_is_not_mistaken_for_the_one_around_it() {
    let machine = Machine::new();
    let (person, shop) = (machine.human(), machine.project("shop"));
    let nested = machine.worktree(&shop, "shop/trees/fix");
    person.berth(&nested, "env").ok();
    let [main, orphan] =
        [(&shop, 0), (&nested, 1)].map(|(cwd, slot)| person.serve(cwd, machine.port(1, slot, 0)));
    machine.git(&shop, "worktree remove trees/fix");
    let free =
        |directory| person.berth(&shop, &format!("free --checkout {directory}")).at_terminal();
    assert_contains(free("trees/fxi").fails(1), "is not a checkout");
    free("trees/fix/").ok();
    assert!(is_running(main.pid) && !is_running(orphan.pid));
}

#[test]
fn a_command_that_ignores_sigterm_is_reported_with_the_way_to_force_it() {
    let machine = Machine::new();
    let (person, port) = (machine.human(), machine.spare_port(0));
    let server = person.serve_as("stubborn", &machine.home, &format!("{port} --ignore-sigterm"));
    let free =
        |flags| person.berth(&machine.home, &format!("free {port} --tree {flags}")).at_terminal();
    assert_contains(free("").run().expect(1).stdout, format!("kill -KILL {}", server.pid));
    assert_contains(free("--force").ok(), "Sent SIGKILL to stubborn");
    assert!(!is_running(server.pid));
}

#[test]
fn tree_never_stops_an_agent_or_macos_itself() {
    let machine = Machine::new();
    let person = machine.human();
    for (index, (name, why)) in
        (0..).zip([("claude", "never stops an agent"), ("ControlCenter", "AirPlay")])
    {
        let port = machine.spare_port(index);
        let server = person.serve_as(name, &machine.home, &port.to_string());
        for flags in ["--tree --force", "--force"] {
            let refusal =
                person.berth(&machine.home, &format!("free {port} {flags}")).at_terminal().fails(1);
            assert!(
                refusal.contains(why) || refusal.contains("an agent's own process"),
                "{refusal}"
            );
        }
        assert!(server.is_running());
    }
}

#[test]
fn free_needs_exactly_one_target() {
    let machine = Machine::new();
    for line in [
        "free",
        "free --tree",
        "free 1 --dry-run",
        "free 1 --left-behind",
        "free --checkout . --left-behind",
        "free --left-behind --tree",
    ] {
        machine.human().berth(&machine.home, line).at_terminal().fails(2);
    }
}

#[test]
fn ones_own_database_serves_the_checkout_from_a_directory_outside_it() {
    let machine = Machine::new();
    let (shop, data, db) =
        (machine.project("shop"), machine.home.join("pgdata"), machine.port(1, 0, 2));
    fill(&data, &[("PG_VERSION", "")]);
    let stranger = machine.agent("stranger");
    for owner in [machine.human(), machine.agent("a")] {
        let server = owner.serve_as("postgres", &data, &db.to_string());
        assert_eq!(
            json!([owner.who(&shop, db)["mine"], owner.who(&shop, db)["ours"]]),
            json!([true, true])
        );
        owner.berth(&shop, "wait --role db").ok();
        assert_eq!(stranger.berth(&shop, "wait --role db").error()["code"], "conflict");
        // With a lease it is the checkout's database, whoever asks.
        owner.berth(&shop, "claim --role db").ok();
        stranger.berth(&shop, "wait --role db").ok();
        owner.berth(&shop, "release --all").ok();
        server.stop();
    }
}
