//! Servers that root starts, and that give up root.

use berth_tests::databases::{PASSWORD, installed, start_redis};

use super::{NAMES, Shop};

/// It gives up root as gunicorn's workers do, and forgets its variables as php-fpm's do.
const WORKER: &str = "import os, sys, encodings.idna, psycopg2, redis
cache = redis.Redis()
os.setgid(65534)
os.setuid(65534)
os.environ.clear()
for address in sys.argv[1:]:
    with psycopg2.connect(address) as connection:
        connection.cursor().execute('INSERT INTO items VALUES (current_user)')
print(cache.incr('visits'))";

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_server_that_gave_up_root_reaches_its_copies() {
    let shop = Shop::new();
    let _redis = start_redis(&shop.machine, "");
    let human = shop.machine.human().with("PYTHONPATH", installed("python").display());
    let work = |checkout, data| {
        let worker = human.berth(checkout, "run -- python3 -c").arg(WORKER).env("BERTH_DATA", data);
        worker.arg(format!("host=localhost user=shop password={PASSWORD}")).arg("dbname=shop").ok()
    };
    assert_eq!(work(&shop.linked, ""), "1\n");
    assert_eq!(shop.original(NAMES), "main");
    assert_eq!(shop.sql(&shop.linked, NAMES), "main nobody shop");
    assert_eq!([work(&shop.main, ""), work(&shop.linked, "shared")], ["1\n", "2\n"]);
    assert_eq!(shop.original(NAMES), "main nobody nobody shop shop");

    // The account's other processes are still not let in.
    let ask = format!("-p {} GET visits", shop.copies()[1]["port"]);
    assert_eq!(human.command(&shop.main, "redis-cli").args(&ask).ok(), "1\n");
    let stranger = berth_tests::databases::as_account(&human, "nobody", "/".as_ref());
    let stranger = stranger.arg("redis-cli").args(&ask).run();
    assert!(stranger.code != 0 && stranger.stdout.is_empty(), "{stranger:?}");
}
