//! Statements about a database that the worktree has not yet connected to.

use berth_tests::assert_contains;
use berth_tests::databases::PASSWORD;

use super::{ITEMS, NAMES, Shop, psql};

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_database_that_is_yet_to_be_copied_can_be_a_template_or_be_dropped() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human().with("PGPASSWORD", PASSWORD), &shop.linked);
    let names = ["dropped", "existing", "listed", "shop-other"];
    for name in names {
        shop.original(&format!("CREATE DATABASE \"{name}\" OWNER shop"));
    }
    shop.postgres.sql(&human, "existing", ITEMS);
    let run = |line: &str| human.berth(linked, &format!("run -- {line} -h localhost -U shop"));

    run("createdb -T shop shop_test").ok();
    assert_eq!(psql(&human, linked, "shop_test", NAMES).ok(), "main\n");
    run("dropdb dropped").ok();
    assert_contains(psql(&human, linked, "dropped", "SELECT").fails(2), "does not exist");
    assert_contains(run("createdb existing").fails(1), "already exists");
    assert_eq!(psql(&human, linked, "existing", NAMES).ok(), "main\n");
    let seek = "SELECT 1 FROM pg_database WHERE datname = 'shop-other'";
    assert_eq!(psql(&human, linked, "postgres", seek).ok(), "1\n");
    // Scripts create a database that the list lacks.
    assert!(!run("psql -l").ok().contains("listed"));
    run("createdb listed").ok();

    let copied = serde_json::json!(["dropped", "existing", "postgres", "shop", "shop-other"]);
    assert_eq!(shop.copies()[0]["databases"], copied);
    assert_eq!(shop.original("SELECT count(*) FROM pg_database WHERE datname = 'dropped'"), "1");
}
