//! The override that is written into a checkout, and the warning that stands until it is.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use berth_tests::engine::provide_compose;
use berth_tests::{Actor, Machine, assert_contains, fill, read, write};

use super::{DATABASE, config, shop, take_published};

type Files<'a> = &'a [(&'a str, &'a str)];

const SHARES: &str = "shares the Compose project store with ~/linked";

fn checkouts(machine: &Machine, more: Files) -> [PathBuf; 2] {
    let compose = format!("name: store\n{DATABASE}volumes: {{data: }}");
    let main = shop(machine, &[&[("compose.yaml", &*compose)], more].concat());
    let linked = machine.worktree(&main, "linked");
    [main, linked]
}

fn warnings(actor: &Actor, directory: &Path, line: &str) -> String {
    actor.berth(directory, line).run().expect(0).stderr
}

#[test]
fn check_warns_of_a_shared_project_name_until_berth_has_met_the_worktree() {
    let machine = Machine::new();
    machine.install("docker", "true");
    let (agent, [main, linked]) = (machine.agent("a"), checkouts(&machine, &[]));
    let said = warnings(&agent, &main, "check");
    assert_contains(&said, SHARES);
    assert_contains(said, "would remove ~/shop's containers and the data in store_data");
    assert_eq!(warnings(&agent, &main, "run -- true"), "");
    let before = agent.berth(&linked, "scan").json();

    assert_contains(warnings(&agent, &linked, "run -- true"), "Compose here means store-linked-");
    let project = agent.berth(&linked, "compose").json()["projects"][0].take();
    assert_eq!(project["plainProject"], project["project"]);
    for line in ["run -- true", "check"] {
        assert_eq!(warnings(&agent, &linked, line) + &warnings(&agent, &main, line), "");
    }
    assert_eq!(machine.git(&linked, "status --porcelain"), "");
    assert_eq!(agent.berth(&linked, "scan").json(), before);
    assert_eq!(agent.berth(&linked, "compose --write").json()["projects"][0], project);

    let copy = machine.worktree(&main, "other");
    let name = "docker-compose.override.yaml";
    write(copy.join(name), read(linked.join(name)));
    assert_contains(warnings(&agent, &copy, "check"), "~/linked shares the Compose project store-");

    agent.berth(&linked, "compose --remove").ok();
    agent.berth(&linked, "run -- true").ok();
    assert_eq!(machine.git(&linked, "status --porcelain --ignored"), "");
    assert_contains(warnings(&agent, &linked, "check"), SHARES);
}

#[test]
fn two_directories_of_one_name_share_a_project_and_others_do_not() {
    let machine = Machine::new();
    let (human, main) = (machine.human(), shop(&machine, &[("compose.yaml", DATABASE)]));
    machine.install("docker", "true");
    machine.worktree(&main, "linked");
    assert_eq!(warnings(&human, &main, "check"), "");
    machine.git(&main, "worktree add -q -b twin ../twin/shop");
    assert_contains(warnings(&human, &main, "check"), "project shop with ~/twin/shop:");
}

#[test]
fn a_written_override_that_is_out_of_date_is_named_or_written_again() {
    let machine = Machine::new();
    let (human, [_, linked]) = (machine.human(), checkouts(&machine, &[]));
    machine.install("docker", "true");
    human.berth(&linked, "compose --write").ok();
    write(linked.join("compose.yaml"), "services: {redis: {ports: ['6379:6379']}}");
    assert_contains(warnings(&human, &linked, "check"), "have changed since");

    assert_eq!(warnings(&human, &linked, "run -- true"), "");
    let text = read(linked.join("docker-compose.override.yaml"));
    assert!(text.contains("redis") && !text.contains("postgres"), "{text}");
}

#[test]
fn the_users_dotenv_comes_back_as_it_was_and_a_shared_one_is_not_touched() {
    let machine = Machine::new();
    let own = [("compose.override.yaml", "services: {}")];
    let (human, [main, linked]) = (machine.human(), checkouts(&machine, &own));
    let (dotenv, text) = (linked.join(".env"), "\u{feff}A=1\r\nCOMPOSE_PROJECT_NAME=mine\r\n");
    write(&dotenv, text);
    let name = || human.berth(&linked, "compose --write").json()["projects"][0]["project"].take();
    assert_eq!(name(), name());
    assert_contains(read(&dotenv), "compose.yaml:compose.override.yaml:.berth-override.yaml");
    human.berth(&linked, "compose --remove").ok();
    assert_eq!(read(&dotenv), text);

    machine.commit(&linked);
    assert_contains(human.berth(&linked, "compose --write").fails(1), ".env is tracked by git");
    machine.git(&linked, "rm -q .env");
    write(main.join(".env"), text);
    symlink(main.join(".env"), &dotenv).unwrap();
    assert_contains(human.berth(&linked, "compose --write").fails(1), ".env is a symlink");
    assert_eq!(read(&dotenv), text);
    assert!(!linked.join(".berth-override.yaml").exists());
}

#[test]
#[ignore = "needs docker-compose"]
fn real_compose_takes_the_written_override_and_still_loads_the_users_own() {
    let own = "services: {postgres: {environment: {OWN: 'yes'}}}";
    let cases: [(Files, Files); 5] = [
        (&[], &[]),
        (&[("docker-compose.override.yml", own)], &[]),
        (&[], &[("docker-compose.override.yaml", own)]),
        (&[("dev.yaml", own)], &[(".env", "COMPOSE_FILE=compose.yaml:dev.yaml")]),
        (&[], &[(".env", "COMPOSE_PROJECT_NAME=chosen")]),
    ];
    for (tracked, untracked) in cases {
        let machine = Machine::new();
        provide_compose(&machine);
        let (human, checkouts) = (machine.human(), checkouts(&machine, tracked));
        for (slot, checkout) in (0..).zip(&checkouts) {
            fill(checkout, untracked);
            let status = machine.git(checkout, "status --porcelain");
            let mut before = config(&human, checkout, "true");
            let through_berth = config(&human, checkout, "eval \"$(berth env)\"");
            human.berth(checkout, "compose --write").ok();
            let mut after = config(&human, checkout, "true");
            assert_eq!(after, through_berth, "{tracked:?} {untracked:?}");
            assert_eq!(config(&human, checkout, "eval \"$(berth env)\""), through_berth);
            assert_eq!(take_published(&mut after), [machine.port(1, slot, 2).to_string()]);
            take_published(&mut before);
            assert_eq!(after["services"], before["services"]);
            assert_eq!(after["name"] == before["name"], slot == 0);
            assert_eq!(machine.git(checkout, "status --porcelain"), status);
        }
    }
}

#[test]
#[ignore = "needs docker-compose"]
fn a_makefile_that_names_its_file_gets_the_worktrees_project_too() {
    let machine = Machine::new();
    provide_compose(&machine);
    let makefile = [("Makefile", "down:\n\tdocker compose -f compose.yaml down -v\n")];
    let (human, [_, linked]) = (machine.human(), checkouts(&machine, &makefile));
    let project = human.berth(&linked, "compose --write").json()["projects"][0]["project"].take();
    let config = human.sh(&linked, "docker compose -f compose.yaml config --format json").run();
    assert_eq!(config.expect(0).json()["name"], project);
    assert_eq!(machine.git(&linked, "status --porcelain"), "");
}
