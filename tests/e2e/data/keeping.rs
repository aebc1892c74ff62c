//! The private servers as berth's own helpers: shown, stopped when idle, and tidied away.

use berth_tests::databases::start_redis;
use berth_tests::{assert_contains, eventually};
use nix::sys::signal::kill;
use serde_json::json;

use super::{NAMES, Shop, as_person, psql};

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn an_idle_copy_runs_no_process_and_the_next_connection_starts_it() {
    let shop = Shop::new();
    let _redis = start_redis(&shop.machine, "");
    let (human, linked) = (shop.machine.human().with("BERTH_DATA_IDLE", 2), &shop.linked);
    let script = "INSERT INTO items VALUES ('mine'); SELECT 'in';\n\\! sleep 600\n";
    let session = human.berth(linked, "run -- psql -X shop").stdin(script).spawn();
    session.wait_for_output("in\n");
    let processes = [shop.private_server(), shop.keeper()];
    human.berth(linked, "run -- redis-cli SET key mine").ok();
    // Redis has no client, and Postgres has had a silent one for longer.
    eventually("Redis's stop", || shop.copies()[1]["running"] == false);
    assert_eq!(shop.copies()[0]["running"], true);
    session.stop();
    eventually("the end of both", || processes.iter().all(|it| kill(*it, None).is_err()));

    let port = &shop.copies()[1]["port"];
    assert_eq!(
        human.command(linked, "redis-cli").args(&format!("-p {port} GET key")).ok(),
        "mine\n"
    );
    // A command that is running already starts the daemon that starts the copy.
    let script = "until [ -e go ]; do sleep 0.05; done; psql -XAt shop -c \"$0\"";
    let late =
        human.berth(linked, "run -- sh -c").arg(format!("echo up; {script}")).arg(NAMES).spawn();
    late.wait_for_output("up");
    shop.kill_daemon();
    berth_tests::write(linked.join("go"), "");
    assert_eq!(late.wait().expect(0).stdout, "up\nmain mine\n");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_private_server_is_shown_as_berths_own_and_only_tidy_deletes_it() {
    let shop = Shop::new();
    let (human, linked, main) = (shop.machine.human(), &shop.linked, &shop.main);
    let agent = shop.machine.agent("s");
    psql(&agent, linked, "shop", "INSERT INTO items VALUES ('mine')").ok();
    agent.die();

    let port = shop.copies()[0]["port"].as_u64().unwrap() as u16;
    let record = human.who(main, port);
    let facts =
        ["state", "attention", "leftBehind", "checkout", "role", "url"].map(|key| &record[key]);
    assert_eq!(json!(facts), json!(["ok", false, false, linked, "db", null]));
    assert_contains(record["evidence"].to_string(), "it is the private Postgres of ~/linked");
    assert_contains(human.berth(main, "ls").ok(), "private Postgres");
    assert_contains(human.berth(main, "data").ok(), "~/linked");
    assert_contains(
        as_person(&human, main, &format!("free {port} --force")).fails(1),
        "berth data",
    );
    assert!(!as_person(&human, main, "tidy").ok().contains("Postgres"));

    shop.machine.git(main, "worktree move ../linked ../moved");
    let moved = shop.machine.home.join("moved");
    assert_eq!(shop.sql(&moved, NAMES), "main mine");
    shop.machine.git(main, "worktree remove --force ../moved");
    as_person(&human, main, "worktrees prune").ok();
    let report = human.berth(main, "check").json();
    assert_eq!(report["summary"]["attention"], 0);
    assert_contains(
        report["warnings"].to_string(),
        "MB on disk, which a person's `berth tidy` deletes",
    );
    // A new worktree at the old path has nothing to do with the old one's data.
    let again = shop.machine.home.join("linked");
    shop.machine.git(main, "worktree add --quiet --detach ../linked");
    assert_eq!(shop.sql(&again, NAMES), "main");

    assert_contains(human.berth(main, "tidy --dry-run").ok(), "Would delete the private Postgres");
    assert_eq!(shop.copies().len(), 2);
    assert_contains(as_person(&human, main, "tidy").ok(), "Deleted the private Postgres");
    let [copy] = &shop.copies()[..] else { panic!() };
    assert_eq!(copy["removed"], false);
}
