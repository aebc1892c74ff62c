//! What is cleared away after a repository, and after many claims.

use berth_tests::{Machine, assert_contains, files_under, read};
use serde_json::json;

#[test]
fn tidy_forgets_a_deleted_repository_but_not_a_moved_one_or_another_machines() {
    let machine = Machine::new();
    let human = machine.human();
    let [shop, blog] = ["shop", "blog"].map(|name| machine.project(name));
    human.berth(&machine.worktree(&shop, "fix"), "env").ok();
    machine.configure("projects.elsewhere", "path = \"~/never-cloned\"");
    std::fs::remove_dir_all(&shop).unwrap();
    std::fs::create_dir(machine.home.join("archive")).unwrap();
    std::fs::rename(blog, machine.home.join("archive/blog")).unwrap();

    let before = read(machine.policy());
    assert_contains(
        human.berth(&machine.home, "tidy --dry-run").ok(),
        "Would forget the project shop",
    );
    assert_eq!(read(machine.policy()), before);
    let tidied = human.berth(&machine.home, "tidy").at_terminal().json();
    assert_eq!(tidied["forgotten"], json!(["shop"]));
    assert_eq!(read(tidied["backup"].as_str().unwrap()), before);
    let next = machine.project("next");
    assert_eq!(human.berth(&next, "env").json()["P"], 1);
    assert_eq!(human.berth(&machine.home.join("archive/blog"), "env").json()["P"], 2);
}

#[test]
fn the_store_stays_small_while_claims_come_and_go() {
    let machine = Machine::new();
    let (human, note) = (machine.human(), "n".repeat(1000));
    let mut largest = 0;
    for _ in 0..70 {
        human.berth(&machine.home, &format!("claim --dynamic 100 --note {note}")).ok();
        human.berth(&machine.home, "release --all").ok();
        let files = files_under(&machine.state().join("store"));
        largest = largest.max(files.iter().map(|it| it.metadata().unwrap().len()).sum());
    }
    assert!(largest < 8 << 20, "the store reached {largest} bytes");
}
