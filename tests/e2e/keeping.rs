//! A port that a checkout has stays its own, whatever happens around it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, read, write};
use serde_json::{Value, json};

fn block(actor: &Actor, checkout: &Path) -> Value {
    actor.berth(checkout, "env").json()["block"].take()
}

fn copy(from: &Path, to: &Path) {
    assert!(
        std::process::Command::new("cp").arg("-a").args([from, to]).status().unwrap().success()
    );
}

#[test]
fn another_projects_declared_ports_take_none_that_a_checkout_has() {
    let machine = Machine::new();
    let (human, agent, shop) = (machine.human(), machine.agent("a"), machine.project("shop"));
    let (web, next) = (human.berth(&shop, "claim --role web").port(), machine.port(1, 1, 0));
    let (_server, env) = (human.serve(&shop, web), human.berth(&shop, "env").ok());
    let blog = machine.repo("blog");
    write(
        blog.join("compose.yaml"),
        format!(
            "services: {{ a: {{ image: a, ports: ['{web}:80', '{web}-{next}:{web}-{next}/udp'] }} }}"
        ),
    );

    let warning = format!("{web} belongs to ~/shop");
    assert_contains(agent.berth(&blog, "project add").run().expect(0).stderr, &warning);
    assert_contains(agent.berth(&blog, "check").json()["warnings"].to_string(), &warning);
    assert_eq!(human.berth(&shop, "env").ok(), env);
    let record = human.who(&shop, web);
    assert_eq!([&record["state"], &record["project"], &record["role"]], ["ok", "shop", "web"]);
    assert_contains(agent.berth(&blog, &format!("claim --port {}", web + 1)).fails(1), "shop");
    // A port that nobody had yet is the declarer's.
    assert_ne!(human.berth(&machine.worktree(&shop, "tree"), "claim --role web").port(), next);
}

#[test]
fn a_copy_does_not_take_the_project_while_the_original_is_away() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("disk/shop"));
    let (backup, disk, away) = ["backup", "disk", "away"].map(|it| machine.home.join(it)).into();
    let policy = read(machine.policy());
    copy(&shop, &backup);
    fs::rename(&disk, &away).unwrap();
    let outcome = human.berth(&backup, "env --strict").fails(1);
    assert_contains(outcome, "this is a copy of shop, whose directory ~/disk/shop is missing");
    assert_ne!(human.berth(&backup, "claim --role web").port(), machine.port(1, 0, 0));
    fs::rename(&away, &disk).unwrap();
    assert_eq!(block(&human, &shop), machine.port(1, 0, 0));
    assert_eq!(read(machine.policy()), policy);
}

#[test]
fn a_copy_takes_the_originals_place_and_slots_once_the_policy_says_so() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let trees = ["a", "b"].map(|name| machine.worktree(&shop, name));
    trees.iter().for_each(|tree| drop(block(&human, tree)));
    let restored = machine.home.join("restored");
    copy(&shop, &restored);
    fs::remove_dir_all(&shop).unwrap();
    machine.git(&restored, "worktree repair ../a ../b");
    write(machine.policy(), read(machine.policy()).replace("~/shop", "~/restored"));
    assert_eq!(block(&human, &trees[1]), machine.port(1, 2, 0));
    assert_eq!(block(&human, &restored), machine.port(1, 0, 0));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs root, to mount two disks"]
fn a_move_to_another_disk_is_followed_and_an_unplugged_disk_is_not_taken_for_one() {
    berth_tests::stalling::private_mounts();
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    human.sh(home, "mkdir usb aside && mount -t tmpfs tmpfs usb").ok();
    let shop = machine.project("usb/shop");
    human.sh(home, "cp -a usb/shop backup && mount --move usb aside").ok();
    human.berth(&home.join("backup"), "env --strict").fails(1);
    human.sh(home, "mount --move aside usb").ok();
    assert_eq!(block(&human, &shop), machine.port(1, 0, 0));

    human.sh(home, "mv usb/shop shop").ok();
    assert_eq!(block(&human, &home.join("shop")), machine.port(1, 0, 0));
    human.sh(home, "umount usb").ok();
}

#[test]
fn two_hundred_worktrees_with_fifteen_extras_fit_and_leave_dynamic_ports() {
    let machine = Machine::without_policy();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let extras: Vec<String> = (10..25).map(|offset| format!("x{offset} = {offset}")).collect();
    machine.configure("projects.shop", &format!("extras = {{ {} }}", extras.join(", ")));
    let mut ports = BTreeSet::new();
    for index in 0..200 {
        let env = human.berth(&machine.worktree(&shop, &format!("w{index}")), "env").json();
        ports
            .extend(env["ports"].as_array().unwrap().iter().map(|it| it["port"].as_u64().unwrap()));
    }
    assert_eq!(ports.len(), 200 * 25);
    human.berth(&shop, "claim --dynamic 100").ok();
    assert_eq!(block(&human, &machine.project("blog")), 12000);
}

#[test]
fn worktrees_keep_their_slots_when_an_older_state_is_restored() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let backup = machine.scratch("state");
    human.berth(&shop, "daemon stop").ok();
    copy(&machine.state(), &backup);
    let [a, b, throwaway] =
        ["a", "b", "shop/.claude/worktrees/agent-1"].map(|it| machine.worktree(&shop, it));
    let before = [&a, &b, &throwaway].map(|tree| block(&human, tree));
    human.berth(&shop, "daemon stop").ok();
    fs::remove_dir_all(machine.state()).unwrap();
    fs::rename(backup, machine.state()).unwrap();

    assert_eq!(block(&human, &machine.worktree(&shop, "new")), machine.port(1, 3, 0));
    assert_eq!([block(&human, &b), block(&human, &a)], [before[1].clone(), before[0].clone()]);
    assert_contains(human.berth(&throwaway, "env").run().stderr, "they may have changed");
}

#[test]
fn a_project_is_told_that_its_block_is_in_the_ephemeral_range() {
    let machine = Machine::without_policy();
    write(machine.policy(), "[scheme]\nbase = 50000\nproject_max = 3\n");
    let added = machine.human().berth(&machine.repo("shop"), "project add").run().expect(0);
    assert_contains(
        added.stderr,
        "the ports of shop (51000-51999) are in the system's ephemeral range",
    );
}

#[test]
fn tens_of_thousands_of_declared_ports_are_added_in_one_request() {
    let machine = Machine::new();
    let (human, shop, huge) = (machine.human(), machine.project("shop"), machine.repo("huge"));
    let declared: Vec<u16> = (2000..22_000).collect();
    let added =
        human.http(&huge, "POST /v1/project-add", &json!({"found": {"declared": declared}}));
    assert_eq!(added.json()["declared"], json!(declared));
    assert_eq!(block(&human, &shop), machine.port(1, 0, 0));
}

#[test]
fn a_repository_that_serves_tens_of_thousands_of_ports_is_registered_and_runs_a_command() {
    let machine = Machine::new();
    let (human, huge) = (machine.human(), machine.repo("huge"));
    let service = |first: u16| {
        let ports = format!("{first}-{}", first + 19);
        format!("  the-service-at-{first}: {{ image: a, ports: ['{ports}:{ports}'] }}\n")
    };
    let services: String = (34_000..60_000).step_by(20).map(service).collect();
    write(huge.join("compose.yaml"), format!("services:\n{services}"));
    assert_eq!(human.berth(&huge, "run -- echo ran").run().expect(0).stdout, "ran\n");
    assert_eq!(human.berth(&huge, "project list").json()[0]["declared"][25_999], 59_999);
}
