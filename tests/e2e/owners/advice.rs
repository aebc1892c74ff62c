//! Following the advice ends the warning, in every state and for every kind of caller.

use std::path::PathBuf;

use berth_tests::{Actor, Machine, assert_contains, eventually, read, write};
use serde_json::{Value, json};

use super::text;

struct Scene<'a> {
    machine: &'a Machine,
    person: Actor<'a>,
    shop: PathBuf,
    fix: PathBuf,
}

/// Sets up a port that needs attention because of what `owner` does, and returns it.
type Trouble = fn(&Scene, owner: &Actor) -> u16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Asker {
    Person,
    Owner,
    Other,
}

/// Runs the advised command. Only a person's may be human-only.
fn follow(scene: &Scene, actor: &Actor, port: u16) -> Value {
    let record = actor.who(&scene.fix, port);
    assert_eq!(record["attention"], true, "{record:#}");
    let command = text(&record["advisory"]["command"]);
    actor.sh(&scene.fix, command).at_terminal().ok();
    assert!(scene.machine.audit().iter().all(|it| it["decision"] == "allowed"), "{command}");
    record
}

fn check(state: &str, askers: &[Asker], trouble: Trouble) {
    for &asker in askers {
        let machine = Machine::new();
        let (person, shop) = (machine.human(), machine.project("shop"));
        let scene = Scene { machine: &machine, person, fix: machine.worktree(&shop, "fix"), shop };
        scene.person.berth(&scene.fix, "env").ok();
        let (owner, other) = (machine.agent("owner"), machine.agent("other"));
        let port = trouble(&scene, &owner);
        let actor = match asker {
            Asker::Person => &scene.person,
            Asker::Owner => &owner,
            Asker::Other => &other,
        };
        let record = follow(&scene, actor, port);
        assert_eq!(record["state"], state, "{asker:?}: {record:#}");
        let advice = &record["advisory"];
        if asker == Asker::Other {
            assert!(!text(&advice["command"]).contains("kill"), "{advice}");
            if !text(&advice["command"]).starts_with("berth adopt") {
                assert_contains(text(&advice["text"]), "ask a human");
                follow(&scene, &scene.person, port);
            }
        }
        eventually(&format!("the end of the warning for {asker:?}, after {advice}"), || {
            actor.who(&scene.fix, port)["attention"] == false
        });
    }
}

const ALL: &[Asker] = &[Asker::Person, Asker::Owner, Asker::Other];
/// For the states in which the owning agent is gone.
const SURVIVORS: &[Asker] = &[Asker::Person, Asker::Other];

#[test]
fn for_two_servers_on_one_port() {
    check("conflict", ALL, |it, owner| {
        let port = it.machine.port(1, 1, 0);
        for starter in [&it.person, owner] {
            starter.serve_as("server", &it.fix, &format!("{port} --reuse-port"));
        }
        port
    });
}

#[test]
fn for_a_server_on_anothers_lease() {
    check("conflict", ALL, |it, owner| {
        let port = it.person.berth(&it.fix, "claim --role web").port();
        owner.serve(&it.fix, port);
        port
    });
}

#[test]
fn for_a_server_whose_checkout_was_deleted() {
    check("orphan", ALL, |it, owner| {
        let gone = it.machine.worktree(&it.shop, "gone");
        let port = owner.berth(&gone, "claim --role web").port();
        owner.serve(&gone, port);
        it.machine.git(&it.shop, "worktree remove ../gone");
        port
    });
}

#[test]
fn for_a_squatter() {
    check("squatter", ALL, |it, owner| {
        owner.serve(&it.fix, it.machine.port(1, 0, 0));
        it.machine.port(1, 0, 0)
    });
}

#[test]
fn for_a_dynamic_port_that_overstays() {
    check("overstay", SURVIVORS, |it, owner| {
        it.machine.configure("pools", "ttl_hours = 0");
        let port = owner.berth(&it.fix, "claim --dynamic 1").port();
        owner.serve(&it.fix, port);
        owner.die();
        port
    });
}

#[test]
fn for_a_server_that_missed_its_port() {
    check("drift", ALL, |it, owner| {
        let port = owner.berth(&it.fix, "claim --role web").port();
        owner.serve(&it.fix, it.machine.spare_port(0));
        port
    });
}

#[test]
fn for_a_lease_outside_the_policy() {
    check("drift", ALL, |it, owner| {
        let port = owner.berth(&it.fix, "claim --role web").port();
        write(it.machine.policy(), read(it.machine.policy()).replace("P = 1", "P = 2"));
        port
    });
}

#[test]
fn for_half_a_shared_stack() {
    check("drift", ALL, |it, owner| {
        let [up, down] = [0, 1].map(|index| it.machine.spare_port(index));
        it.machine
            .configure("shared.metrics", &format!("ports = {{ grafana = {up}, loki = {down} }}"));
        owner.serve(&it.fix, up);
        down
    });
}

#[test]
fn for_a_server_on_a_usual_port_that_was_not_moved() {
    check("drift", ALL, |it, owner| {
        let port = it.machine.spare_port(0);
        it.machine.configure("projects.shop", &format!("usual = {{ {port} = 'web' }}"));
        owner.serve(&it.fix, port);
        port
    });
}

#[test]
fn for_an_unleased_server_in_a_pool() {
    check("unmanaged", ALL, |it, owner| {
        owner.serve(&it.fix, it.machine.base + 50);
        it.machine.base + 50
    });
}

#[test]
fn for_a_server_that_was_left_behind() {
    check("ok", SURVIVORS, |it, owner| {
        let port = owner.berth(&it.fix, "claim --role web").port();
        owner.serve(&it.fix, port);
        owner.die();
        port
    });
}

#[test]
fn a_lease_adopted_for_drift_ends_with_its_server() {
    let machine = Machine::new();
    let (agent, shop, stray) = (machine.agent("a"), machine.project("shop"), machine.spare_port(0));
    let server = agent.serve(&shop, stray);
    agent.berth(&shop, &format!("adopt {stray} --owner session")).ok();
    server.stop();
    assert_eq!(agent.who(&shop, stray)["state"], "free");
    let _innocent = machine.human().serve(&machine.project_without_isolation("blog"), stray);
    assert_eq!(agent.who(&shop, stray)["state"], "unmanaged");
}

#[test]
fn one_stray_server_puts_one_claim_in_drift_and_the_right_one() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let ports = ["web", "api", "db", "cache"]
        .map(|it| agent.berth(&shop, &format!("claim --role {it}")).port());
    let states = || json!(ports.map(|port| agent.who(&shop, port)["state"].take()));
    let page = agent.serve(&shop, machine.spare_port(0));
    assert_eq!(states(), json!(["drift", "idle", "idle", "idle"]));
    page.stop();
    let _redis = agent.serve_as("redis-server", &shop, &machine.spare_port(1).to_string());
    assert_eq!(states(), json!(["idle", "idle", "idle", "drift"]));
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn a_persons_puma_and_redis_show_drift_though_they_erase_their_environment() {
    let machine = Machine::new();
    let (person, shop) = (machine.human(), machine.project("shop"));
    write(shop.join("config.ru"), "run ->(_) { [200, {}, []] }");
    let commands =
        [("web", "puma -b tcp://127.0.0.1:"), ("cache", "redis-server --save '' --port ")];
    for (index, (role, command)) in (0..).zip(commands) {
        let (claimed, stray) = (
            person.berth(&shop, &format!("claim --role {role}")).port(),
            machine.spare_port(index),
        );
        let _server = person.sh(&shop, &format!("exec {command}{stray}")).spawn();
        assert_eq!(super::listening(&person, &shop, stray)["live"]["tool"], "human");
        assert_eq!(person.who(&shop, claimed)["state"], "drift");
    }
}
