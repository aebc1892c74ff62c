//! `berth env --changes`, from which an editor makes its terminals' variables.

use berth_tests::{Machine, assert_contains};
use serde_json::{Value, json};

#[test]
fn changes_remove_another_checkouts_variables_and_keep_the_persons_own() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let linked = machine.worktree(&shop, "linked");
    let api = human.berth(&shop, "claim --role api").port();

    let changes = human
        .berth(&linked, "env --changes")
        .env("BERTH_EXPORTS", "API_PORT PORT")
        .env("API_PORT", api)
        .env("PORT", machine.port(1, 0, 0))
        .env("BERTH_MOVER", "preloads")
        .env("PYTHONPATH", "mine");
    let changes: Value = serde_json::from_str(&changes.ok()).unwrap();
    assert_eq!(changes["PORT"], json!(machine.port(1, 1, 0).to_string()));
    assert_eq!(changes.get("API_PORT"), Some(&Value::Null));
    assert_eq!(changes.get("HOME"), None);
    assert!(changes["PYTHONPATH"].as_str().unwrap().ends_with("/berth-preload/python:mine"));
    assert_contains(changes["NODE_OPTIONS"].as_str().unwrap(), "/berth-preload/berth.cjs");
}
