//! Compose in a worktree touches only that worktree's stack, however it is started.

use std::path::Path;

use berth_proto::rail::OVERRIDE;
use berth_tests::engine::{Docker, private_machine};
use berth_tests::{Actor, Machine, assert_contains};

use super::shop::{checkouts, compose, inventory, shop};
use crate::agents::hooks::start_session;

/// Each way to run Compose with the arguments `ARGS`. The last has nothing of berth's.
const WAYS: [&str; 6] = [
    "berth run -- docker compose ARGS",
    "berth run -- make DO='ARGS'",
    "berth run -- npm run --silent compose -- ARGS",
    r#"bash -c 'here=$PWD; cd ~/shop; eval "$(berth shell-init bash)"; cd "$here"; docker compose ARGS'"#,
    r#". "$CLAUDE_ENV_FILE"; docker compose ARGS"#,
    "docker compose ARGS",
];

fn leaves_the_main_stack_alone(has_name: bool, worktree: &str) {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let main = shop(&machine, 0, |compose| {
        let compose = compose.replace("sleep 0;", "echo in $$HOSTNAME;");
        // One service is enough for the variants, and much quicker.
        let spared = compose.replace("    image: bb\n", "    image: bb\n    profiles: [spared]\n");
        let only_db =
            spared.replace("  db:\n    image: bb\n    profiles: [spared]", "  db:\n    image: bb");
        if has_name { compose } else { only_db.replace("name: store\n", "") }
    });
    let linked = machine.home.join(worktree);
    machine.git(&main, &format!("worktree add -q -b linked {}", linked.display()));
    let (human, agent) = (machine.human(), agent_from(&machine, &main));

    // The main checkout's data is older than its use of berth.
    let plain =
        "docker compose up -d db && docker compose exec -T db sh -c 'echo main >/data/file'";
    human.sh(&main, plain).ok();
    compose(&human, &main, "up -d");
    let state = || (inventory(&human, "docker"), human.sh(&main, "docker ps -q").ok());
    let before = state();

    for way in WAYS {
        let actor = if way.contains("CLAUDE") { &agent } else { &human };
        let run = |arguments| actor.sh(&linked, &way.replace("ARGS", arguments)).ok();
        run("up -d");
        let record = human.who(&linked, machine.port(1, 1, 2));
        let container = record["live"]["container"].as_str().unwrap();
        let fill = "docker exec $0 sh -c '[ ! -e /data/file ] && echo linked >/data/file && echo $HOSTNAME'";
        let host = human.sh(&linked, fill).arg(container).ok();

        let ids = run("ps -q");
        assert_eq!(ids.lines().count(), before.1.lines().count(), "{way}");
        assert!(before.1.lines().all(|mains| !ids.contains(mains)), "{way}");
        assert_contains(run("logs db"), format!("in {host}"));
        run("down -v");
        assert_eq!(state(), before, "{way}");
    }
    assert_eq!(compose(&human, &main, "exec -T db cat /data/file"), "main\n");
}

/// An agent whose session began in `checkout`.
fn agent_from<'a>(machine: &'a Machine, checkout: &Path) -> Actor<'a> {
    let agent = machine.agent("a").with("CLAUDE_ENV_FILE", machine.scratch("env").display());
    start_session(&agent, checkout);
    agent
}

#[test]
#[ignore = "needs root, Docker and npm"]
fn with_a_name_in_the_file() {
    leaves_the_main_stack_alone(true, "linked");
}

#[test]
#[ignore = "needs root, Docker and npm"]
fn without_a_name() {
    leaves_the_main_stack_alone(false, "linked");
}

#[test]
#[ignore = "needs root, Docker and npm"]
fn with_two_directories_of_one_name() {
    leaves_the_main_stack_alone(false, "twin/shop");
}

#[test]
#[ignore = "needs root and Docker"]
fn when_isolated_the_usual_port_reaches_each_checkouts_own_container() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, checkouts) = (machine.human(), checkouts(&machine));
    human.berth(&checkouts[0], "project add --isolate").env(OVERRIDE, 1).ok();
    for (index, checkout) in checkouts.iter().enumerate() {
        compose(&human, checkout, "up -d db");
        compose(&human, checkout, &format!("exec -T db sh -c 'echo {index} >/www/index.html'"));
        human.berth(checkout, "wait 5432").ok();
    }
    let fetch = |checkout| human.sh(checkout, "busybox wget -qO- http://localhost:5432/").run();
    assert_eq!(checkouts.each_ref().map(|it| fetch(it).expect(0).stdout), ["0\n", "1\n"]);
    compose(&human, &checkouts[1], "stop");
    assert_eq!(fetch(&checkouts[1]).expect(1).stdout, "");
}

#[test]
#[ignore = "needs root and Docker"]
fn fixed_names_do_not_join_two_stacks() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let main = shop(&machine, 0, |compose| {
        let compose = compose.replace("  db:\n", "  db:\n    container_name: pg\n");
        compose.replace("  data:\n", "  data: {name: kept}\nnetworks: {default: {name: net}}\n")
    });
    let (human, linked) = (machine.human(), machine.worktree(&main, "linked"));
    for (checkout, word) in [(&main, "main"), (&linked, "linked")] {
        compose(&human, checkout, "up -d web db");
        let fill =
            format!("exec -T db sh -c 'echo {word} >/data/file; echo {word} >/www/index.html'");
        compose(&human, checkout, &fill);
        human.berth(checkout, "wait --role db").ok();
        assert_eq!(compose(&human, checkout, "exec -T web wget -qO- pg:5432").trim(), word);
    }
    compose(&human, &linked, "down -v");
    assert_eq!(human.sh(&main, "docker exec pg cat /data/file").ok(), "main\n");
}
