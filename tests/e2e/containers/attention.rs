//! What `check` finds wrong with a stack, and that its advice mends it.

use berth_tests::assert_contains;
use berth_tests::engine::{Docker, private_machine};

use super::shop::{advised, attention, checkouts, compose, inventory};

#[test]
#[ignore = "needs root and Docker"]
fn a_stack_that_a_worktree_recreated_or_that_is_back_on_its_old_ports() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, [main, linked]) = (machine.human(), checkouts(&machine));
    // Otherwise berth itself would hold the old ports.
    human.berth(&main, "project add --no-isolate").at_terminal().ok();
    // The first round comes before the main checkout has ever started Compose through berth.
    for (checkout, state) in [(&linked, "conflict"), (&main, "drift"), (&linked, "conflict")] {
        // Only these flags get past a worktree's override.
        human.sh(checkout, "docker compose -p store -f compose.yaml up -d").ok();
        let found = attention(&human, &main);
        let states: Vec<_> =
            found.iter().map(|it| format!("{} {}", it["port"], it["state"])).collect();
        assert_eq!(states, [5432, 8080, 8125].map(|port| format!("{port} \"{state}\"")));
        let told = attention(&machine.agent("a"), checkout);
        assert_contains(told[0]["advisory"]["text"].as_str().unwrap(), "do not run `down -v`");

        human.sh(&machine.home, advised(&found[0])).ok();
        assert!(attention(&human, &main).is_empty());
        assert_eq!(human.who(&main, machine.port(1, 0, 2))["live"]["container"], "store-db-1");
    }
}

#[test]
#[ignore = "needs root and Docker"]
fn one_command_removes_all_of_a_deleted_worktrees_stack_and_nothing_else() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, [main, linked]) = (machine.human(), checkouts(&machine));
    compose(&human, &main, "up -d db");
    let before = inventory(&human, "docker");
    compose(&human, &linked, "up -d");
    compose(&human, &linked, "stop web");
    let volume = inventory(&human, "docker")
        .into_iter()
        .find(|it| it.contains("linked") && it.ends_with("_data"))
        .unwrap();
    machine.git(&main, "worktree remove ../linked");

    let found = attention(&human, &main);
    assert_eq!(found.iter().map(|it| &it["state"]).collect::<Vec<_>>(), ["orphan"; 2]);
    let text = found[0]["advisory"]["text"].as_str().unwrap();
    assert_contains(text, format!("3 containers, and deletes the data in {volume}:"));
    let for_agent = attention(&machine.agent("a"), &main);
    assert!(!for_agent[0]["advisory"].to_string().contains("volume rm"));
    human.sh(&main, advised(&found[0])).ok();
    assert_eq!(inventory(&human, "docker"), before);

    // A stack that was stopped first holds no port, and is still named.
    let stopped = machine.worktree(&main, "stopped");
    compose(&human, &stopped, "create");
    machine.git(&main, "worktree remove ../stopped");
    let warnings = human.berth(&main, "check").json()["warnings"].take();
    let (what, command) = warnings[0].as_str().unwrap().split_once(": ").unwrap();
    assert_contains(what, "~/stopped was deleted");
    human.sh(&main, command).ok();
    assert_eq!(inventory(&human, "docker"), before);
    assert_eq!(human.berth(&main, "check").run().expect(0).stderr, "");
}

#[test]
#[ignore = "needs root and Docker"]
fn freeing_a_checkout_fails_only_while_a_container_of_it_runs() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, [_, linked]) = (machine.human(), checkouts(&machine));
    for (step, code) in [("up -d db", 1), ("kill db", 0), ("down", 0)] {
        compose(&human, &linked, step);
        let freed = human.berth(&linked, "free --checkout .").at_terminal().run().expect(code);
        assert_contains(freed.stdout, "docker volume rm");
    }
}
