//! After berth's first use in a worktree, Compose there leaves the main checkout's data alone.

use std::path::{Path, PathBuf};

use berth_tests::engine::{Docker, Podman, private_machine};
use berth_tests::{Actor, Machine, assert_contains, fill, read, write};

const COMPOSE: &str = "services:
  db:
    image: bb
    container_name: pg
    stop_signal: SIGKILL
    command: /bin/sleep 600
    volumes: ['data:/data']
volumes: {data: }
";

/// A main checkout, which berth has not met, whose Compose file begins with `start`.
fn shop(machine: &Machine, start: &str) -> PathBuf {
    let main = machine.repo("shop");
    fill(&main, &[("compose.yaml", &format!("{start}{COMPOSE}")), ("src/index.js", "")]);
    machine.commit(&main);
    main
}

/// The engine's containers by their ids, and its volumes.
fn inventory(human: &Actor, engine: &str) -> String {
    human.sh("/".as_ref(), &format!("{engine} ps -q; {engine} volume ls -q | sort")).ok()
}

/// Each way is a command that takes Compose's arguments in the place of `ARGS`.
fn spares_main(machine: &Machine, engine: &str, compose: &str, ways: &[&str]) {
    let (human, main) = (machine.human(), shop(machine, "name: shop\n"));
    human
        .sh(&main, &format!("{compose} up -d && {engine} exec pg sh -c 'echo main >/data/who'"))
        .ok();
    let (before, fix) = (inventory(&human, engine), machine.worktree(&main, "fix"));
    human.berth(&fix, "run -- true").ok();
    let who = format!("berth run -- sh -c \"{engine} exec pg sh -c 'cat /data/who || echo new'\"");
    for way in ways {
        let run = |arguments| {
            human.sh(&fix, &way.replace("COMPOSE", compose).replace("ARGS", arguments)).ok()
        };
        run("up -d");
        assert_eq!(human.sh(&fix, &who).ok(), "new\n", "{way}");
        run("down -v");
        assert_eq!(inventory(&human, engine), before, "{way}");
    }
    assert_eq!(human.sh(&main, &who).ok(), "main\n");
    assert_eq!(machine.git(&fix, "status --porcelain"), "");
}

const WAYS: [&str; 6] = [
    "COMPOSE ARGS",
    "cd src; COMPOSE ARGS",
    "sudo DOCKER_HOST=$DOCKER_HOST $(command -v docker-compose) ARGS",
    "berth run -- sh -c 'COMPOSE -f compose.yaml ARGS'",
    "berth run -- sh -c 'COMPOSE -p shop ARGS'",
    "berth run -- sudo DOCKER_HOST=$DOCKER_HOST $(command -v docker-compose) -p shop ARGS",
];

#[test]
#[ignore = "needs root, Docker and sudo"]
fn on_docker_no_way_of_running_down_reaches_the_main_checkout() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    spares_main(&machine, "docker", "docker compose", &WAYS);
}

#[test]
#[ignore = "needs root, Podman and sudo"]
fn on_podman_no_way_of_running_down_reaches_the_main_checkout() {
    let machine = private_machine();
    let _podman = Podman::on(&machine);
    let sudo = "sudo PATH=$PATH $(command -v podman-compose) ARGS";
    // podman-compose looks for no file above its directory, so Docker's Compose stands in there.
    let ways = [WAYS[0], "cd src; docker compose ARGS", sudo, WAYS[3], WAYS[4]];
    spares_main(&machine, "podman", "podman-compose", &ways);
}

#[test]
#[ignore = "needs root and Docker"]
fn a_stack_that_has_its_own_name_and_data_keeps_both() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, main) = (machine.human(), shop(&machine, ""));
    let [used, unused] = ["used", "unused"].map(|name| machine.worktree(&main, name));
    human
        .sh(&used, "docker compose run --rm db sh -c 'echo early >/data/who'; docker compose down")
        .ok();
    let name = |worktree: &Path| {
        human.berth(worktree, "run -- true").ok();
        human.berth(worktree, "compose").json()["projects"][0]["plainProject"].to_string()
    };
    assert_eq!(name(&used), "\"used\"");
    assert_contains(name(&unused), "shop-unused-");
    machine.git(&main, "worktree move ../used ../moved");
    let read = "run -- docker compose run --rm db cat /data/who";
    assert_eq!(human.berth(&machine.home.join("moved"), read).ok(), "early\n");
}

#[test]
#[ignore = "needs root and Docker"]
fn a_name_in_a_tracked_dotenv_is_warned_of_and_still_loses_no_data() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, main) = (machine.human(), shop(&machine, ""));
    write(main.join(".env"), "COMPOSE_PROJECT_NAME=shop\n");
    machine.commit(&main);
    human.sh(&main, "docker compose run --rm db sh -c 'echo main >/data/who'").ok();
    let fix = machine.worktree(&main, "fix");
    let said = human.berth(&fix, "run -- true").run().expect(0).stderr;
    assert_contains(said, ".env is tracked by git and sets COMPOSE_PROJECT_NAME");
    human.sh(&fix, "docker compose down -v").ok();
    assert_eq!(human.sh(&main, "docker compose run --rm db cat /data/who").ok(), "main\n");
}

#[test]
fn only_the_main_checkouts_names_are_renamed_and_only_in_a_worktree() {
    let machine = Machine::new();
    machine.install("docker", "echo \"$*\"");
    let (human, main) = (machine.human(), shop(&machine, ""));
    write(main.join("Makefile"), "PROJECT := legacy\n");
    machine.commit(&main);
    let fix = machine.worktree(&main, "fix");
    human.berth(&fix, "run -- true").ok();
    let own = human.berth(&fix, "compose").json()["projects"][0]["project"].take();
    let own = own.as_str().unwrap();
    let given = |checkout, line: &str| human.berth(checkout, "run -- sh -c").arg(line).ok();
    for (typed, meant) in [
        ("compose -p shop down", format!("compose -p {own} down")),
        ("compose --project-name=shop down", format!("compose --project-name={own} down")),
        ("compose -p other down", "compose -p other down".into()),
        ("exec -u pg pg psql pg", format!("exec -u pg {own}-pg psql pg")),
        ("cp shop-db-1:/a b", format!("cp {own}-db-1:/a b")),
        ("volume rm shop_data other", format!("volume rm {own}_data other")),
        ("exec other ls", "exec other ls".into()),
    ] {
        assert_eq!(given(&fix, &format!("docker {typed}")).trim(), meant);
        assert_eq!(given(&fix, &format!("BERTH_COMPOSE=off docker {typed}")).trim(), typed);
        assert_eq!(given(&main, &format!("docker {typed}")).trim(), typed);
    }
    assert_contains(given(&fix, "docker compose -p legacy down"), "-p legacy-fix-");
}

#[test]
fn a_copied_dotenv_names_this_worktree_and_a_missing_one_is_left_to_its_example() {
    let machine = Machine::new();
    let (human, main) = (machine.human(), shop(&machine, ""));
    fill(&main, &[(".gitignore", ".env\n"), (".env.example", "A=\n")]);
    machine.commit(&main);
    let early = machine.worktree(&main, "early");
    human.berth(&early, "run -- true").ok();
    assert!(!early.join(".env").exists());

    fill(&main, &[(".env", "\u{feff}A=1\r\n"), ("compose.override.yaml", "services: {}")]);
    human.berth(&main, "compose --write").ok();
    let fix = machine.worktree(&main, "fix");
    human.berth(&fix, "env").ok();
    let copy = read(fix.join(".env"));
    assert!(copy.starts_with("\u{feff}A=1\r\n") && !copy.contains("COMPOSE_FILE"), "{copy}");
    assert_contains(copy, "COMPOSE_PROJECT_NAME=shop-fix-");
}
