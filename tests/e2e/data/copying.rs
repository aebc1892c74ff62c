//! What is copied, who reaches it, and that the original is only read.

use std::path::Path;

use berth_tests::databases::{PASSWORD, as_account, installed, start_redis};
use berth_tests::{assert_contains, eventually, files_under, read, write};
use serde_json::json;

use super::{NAMES, Shop, as_person, psql, psql_by_tcp};

const RICH: &str = "
    CREATE ROLE \"odd name\" NOLOGIN;
    CREATE ROLE auditor LOGIN IN ROLE \"odd name\";
    CREATE EXTENSION pg_trgm;
    ALTER DATABASE shop SET search_path = public, sales;
    SET ROLE shop;
    CREATE SCHEMA sales; CREATE SCHEMA audit;
    CREATE TABLE sales.orders (id serial PRIMARY KEY, note text);
    CREATE INDEX ON sales.orders USING gin (note gin_trgm_ops);
    CREATE TABLE audit.log (id int REFERENCES sales.orders);
    CREATE VIEW audit.gap AS SELECT (SELECT count(*) FROM sales.orders) - (SELECT count(*) FROM audit.log) AS n;
    GRANT USAGE ON SCHEMA audit TO \"odd name\"; GRANT SELECT ON audit.gap TO \"odd name\";
    WITH it AS (INSERT INTO sales.orders (note) SELECT 'é' || n FROM generate_series(1, 5000) n RETURNING id)
    INSERT INTO audit.log SELECT id FROM it;";
const ORDER: &str = "WITH it AS (INSERT INTO orders (note) VALUES ('x') RETURNING id) \
    INSERT INTO audit.log SELECT id FROM it \\watch 0.01\n";

/// Each dump has a random key of its own.
fn without_keys(dump: &str) -> Vec<&str> {
    dump.lines().filter(|line| !line.contains("restrict ")).collect()
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_database_arrives_whole_in_the_originals_version_while_main_writes() {
    let shop = Shop::with(installed("conda/bin"), "-c timezone=Asia/Tokyo");
    let (human, linked) = (shop.machine.human(), &shop.linked);
    shop.original(RICH);
    let writer = human.berth(&shop.main, "run -- psql -X shop").stdin(ORDER).spawn();
    writer.wait_for_output("INSERT");
    assert!(shop.copies().is_empty());

    let first = psql_by_tcp(&human, linked, "SELECT count(*) > 5000 FROM orders").run().expect(0);
    assert_eq!(first.stdout, "t\n");
    assert_contains(&first.stderr, "berth: copying the database shop (");
    assert_contains(&first.stderr, " MB) for this worktree; main's is untouched\n");
    assert!(writer.is_running(), "{}", writer.stderr());
    assert_eq!(psql(&human, linked, "user=auditor dbname=shop", "TABLE audit.gap").ok(), "0\n");
    let facts = "SELECT current_setting('server_version'), current_setting('timezone'), \
        encoding, datcollate, datdba::regrole FROM pg_database WHERE datname = 'shop'";
    assert_eq!(shop.sql(linked, facts), shop.original(facts));
    assert!(shop.sql(linked, facts).starts_with("17."));
    let schema = |checkout: &Path| {
        let dump = human.berth(checkout, "run --").arg(shop.postgres.programs.join("pg_dump"));
        dump.args("--host /run/postgresql --schema-only --create shop").ok()
    };
    assert_eq!(without_keys(&schema(linked)), without_keys(&schema(&shop.main)));

    let [copy] = &shop.copies()[..] else { panic!() };
    let expected = json!([linked, "postgres", ["shop"], true]);
    assert_eq!(
        json!([copy["checkout"], copy["engine"], copy["databases"], copy["running"]]),
        expected
    );
    assert!(copy["bytes"].as_u64().unwrap() > 10 << 20 && copy["copied"].is_string());
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn the_original_is_only_read_and_no_foreign_directory_is_deleted() {
    let shop = Shop::with(
        berth_tests::databases::debians_postgres(),
        "-c log_statement=all -c log_line_prefix=%a:",
    );
    let (human, linked) = (shop.machine.human(), &shop.linked);
    let dump = || shop.postgres.client(&human, "pg_dumpall").ok();
    let session = "SELECT 'open'; \n\\! until [ -e /run/done ]; do sleep 0.05; done\nSELECT 'still ' || 'open';";
    let bystander = shop.postgres.client(&human, "psql").args("-XAt shop").stdin(session).spawn();
    bystander.wait_for_output("open");
    let (before, logged) = (dump(), shop.postgres.log().len());

    shop.sql(linked, "DROP TABLE items");
    for statement in ["DROP DATABASE shop", "CREATE DATABASE other", "ALTER ROLE root PASSWORD 'x'"]
    {
        psql(&human, linked, "postgres", statement).ok();
    }
    // What the worktree dropped is not copied again.
    assert_contains(psql(&human, linked, "shop", "SELECT").fails(2), "\"shop\" does not exist");
    psql(&human, linked, "other", "CREATE TABLE mine ()").ok();
    let data = shop.machine.state().join("data");
    let home =
        data.read_dir().unwrap().flatten().map(|it| it.path()).find(|it| it.is_dir()).unwrap();
    std::os::unix::fs::symlink("/run/postgresql/cluster", home.join("planted")).unwrap();
    write(data.join("notes/copy.json"), read(home.join("copy.json")));
    assert_contains(as_person(&human, &shop.main, "data reset").fails(1), "never resets");
    assert_contains(as_person(&human, linked, "data reset").ok(), "Deleted the private Postgres");
    assert_eq!(shop.sql(linked, NAMES), "main");
    shop.machine.git(&shop.main, "worktree remove --force ../linked");
    human.berth(&shop.main, "daemon restart").ok();
    assert_contains(as_person(&human, &shop.main, "tidy").ok(), "Deleted the private Postgres");
    assert_eq!(files_under(&data), [data.join("notes/copy.json")]);

    let log = shop.postgres.log()[logged..].to_owned();
    let statements =
        Vec::from_iter(log.lines().filter_map(|it| it.split_once("LOG:  statement: ")));
    assert!(statements.iter().any(|(_, it)| it.starts_with("COPY public.items")));
    for (program, statement) in statements {
        let reads = ["SELECT", "SET", "BEGIN", "PREPARE", "EXECUTE", "WITH", "RESET"];
        let is_read = reads.iter().any(|verb| statement.starts_with(verb))
            || statement.ends_with("IN ACCESS SHARE MODE")
            || statement.ends_with("TO stdout;");
        assert!(is_read && !statement.contains("_backend"), "{program} {statement}");
        assert!(["berth:", "pg_dump:", "pg_dumpall:"].contains(&program), "{program} {statement}");
    }
    assert_eq!(without_keys(&dump()), without_keys(&before));
    write("/run/done", "");
    assert_contains(bystander.wait().expect(0).stdout, "still open");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn each_driver_reaches_the_copy_and_no_password_is_kept() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    let _redis = start_redis(
        &shop.machine,
        &format!("--requirepass {PASSWORD} --unixsocket /run/redis.sock"),
    );
    let url = format!("postgres://shop:{PASSWORD}@localhost/shop");
    let run = |line: &str| human.berth(linked, &format!("run -- {line}")).env("URL", &url);

    let node = "const c = new (require('pg').Client)(process.env.URL); \
        c.connect().then(() => c.query(\"INSERT INTO items VALUES ('node')\")).then(() => c.end())";
    let first = run("node -e").arg(node).env("NODE_PATH", installed("node_modules").display());
    assert_contains(first.run().expect(0).stderr, "berth: copied the database shop");
    run("ruby -rpg -e")
        .arg("PG.connect(ENV['URL']).exec(\"INSERT INTO items VALUES ('ruby')\")")
        .ok();
    let php = r#"pg_query(pg_connect(getenv("URL")), "INSERT INTO items VALUES ('php')");"#;
    run("php -r").arg(php).ok();
    assert_eq!(shop.sql(linked, NAMES), "main node php ruby");
    assert_eq!(shop.original(NAMES), "main");
    assert_eq!(psql(&human, linked, "shop", NAMES).env("BERTH_DATA", "shared").ok(), "main\n");
    assert_eq!(psql_by_tcp(&human, linked, NAMES).env("BERTH_DATA", "shared").ok(), "main\n");

    let redis = |checkout: &Path, line: &str| {
        let client = human.berth(checkout, &format!("run -- redis-cli {line}"));
        client.env("REDISCLI_AUTH", PASSWORD).ok()
    };
    assert_eq!(redis(&shop.main, "-n 5 SET key main"), "OK\n");
    assert_eq!(redis(linked, "-n 5 SETNX key linked"), "1\n");
    assert_eq!(redis(linked, "-s /run/redis.sock -3 --user app -n 5 GET key"), "linked\n");
    assert_eq!(redis(&shop.main, "-n 5 GET key"), "main\n");

    // A query is cancelled through a second connection to the same port.
    let sleeper = psql_by_tcp(&human, linked, "SELECT pg_sleep(600)").spawn();
    let asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("the query", || shop.sql(linked, asleep) == "1");
    sleeper.signal(nix::sys::signal::Signal::SIGINT);
    assert_contains(sleeper.wait().stderr, "canceling statement");

    assert!(!read(format!("/proc/{}/maps", shop.private_server())).contains("libberth"));
    for file in files_under(&shop.machine.state()).iter().filter(|it| it.is_file()) {
        let bytes = std::fs::read(file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(PASSWORD), "{}", file.display());
    }
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_foreign_table_of_a_copy_leads_to_the_copy_and_not_to_the_original() {
    let shop = Shop::new();
    let (machine, linked, root) = (&shop.machine, &shop.linked, shop.machine.human());
    shop.original(&format!(
        "CREATE EXTENSION postgres_fdw; GRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO shop;
         SET ROLE shop;
         CREATE SERVER near FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host 'localhost', dbname 'shop');
         CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host 'db.invalid');
         CREATE USER MAPPING FOR shop SERVER near OPTIONS (user 'shop', password '{PASSWORD}');
         CREATE FOREIGN TABLE distant (name text) SERVER near OPTIONS (table_name 'items');"
    ));
    let programs = ["berth", "berthd"].map(|name| berth_tests::bin_dir().join(name));
    root.command(linked, "cp").arg(&programs[0]).arg(&programs[1]).arg(machine.bin()).ok();
    root.command(linked, "chown").args("-R nobody").arg(machine.home.parent().unwrap()).ok();
    let sql = |script: &str| {
        let psql = "berth run -- psql -XqAt postgres://shop@localhost/shop -c";
        as_account(&root, "nobody", linked).args(psql).arg(script).env("PGPASSWORD", PASSWORD).ok()
    };
    sql("INSERT INTO distant VALUES ('mine')");
    assert_eq!([sql(NAMES).trim(), &shop.original(NAMES)], ["main mine", "main"]);
    let far = "SELECT srvoptions FROM pg_foreign_server WHERE srvname = 'far'";
    assert_eq!(sql(far), "{host=db.invalid}\n");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_user_who_is_not_root_gets_copies_that_no_other_user_reaches() {
    let shop = Shop::new();
    let (machine, linked) = (&shop.machine, &shop.linked);
    let _redis = start_redis(machine, "");
    let root = machine.human();
    // The build directory may be closed to that user.
    let programs = ["berth", "berthd"].map(|name| berth_tests::bin_dir().join(name));
    root.command(linked, "cp").arg(&programs[0]).arg(&programs[1]).arg(machine.bin()).ok();
    root.command(linked, "chown").args("-R nobody").arg(machine.home.parent().unwrap()).ok();
    let user = |line: &str| as_account(&root, "nobody", linked).args(line);

    user("berth run -- psql -X shop -c").arg("INSERT INTO items VALUES ('mine')").ok();
    assert_eq!(user("berth run -- redis-cli SET key mine").ok(), "OK\n");
    assert_eq!(shop.original(NAMES), "main");
    assert_eq!(root.command(linked, "redis-cli").args("DBSIZE").ok(), "0\n");

    let copies = user("berth data").json();
    let asks = [
        (
            format!("psql -XAtw -h localhost -p {} -U shop shop -c \"{NAMES}\"", copies[0]["port"]),
            "main mine\n",
        ),
        (format!("redis-cli -p {} GET key", copies[1]["port"]), "mine\n"),
    ];
    for (ask, answer) in asks {
        assert_eq!(user(&ask).ok(), answer);
        let stranger = as_account(&root, "daemon", Path::new("/")).args(&ask).run();
        assert!(stranger.code != 0 && stranger.stdout.is_empty(), "{stranger:?}");
    }
    let listing =
        as_account(&root, "daemon", Path::new("/")).arg("ls").arg(machine.state().join("data"));
    assert_contains(listing.fails(2), "Permission denied");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn ten_first_connections_make_one_copy_of_a_postgres_that_has_no_port() {
    let shop = Shop::with(berth_tests::databases::debians_postgres(), "-c listen_addresses=");
    let human = shop.machine.human();
    human.berth(&shop.main, "project add").ok();
    let insert = || psql(&human, &shop.linked, "shop", "INSERT INTO items VALUES ('b')").spawn();
    let clients: [_; 10] = std::array::from_fn(|_| insert());
    let said = clients.map(|client| client.wait().expect(0).stderr).concat();
    assert_eq!(said.matches("copied the database").count(), 1, "{said}");
    assert_eq!(shop.sql(&shop.linked, "SELECT count(*) FROM items"), "11");
    assert_eq!(shop.original(NAMES), "main");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_static_go_client_reaches_the_copies() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    let _redis = start_redis(&shop.machine, "");
    let build = human.command(linked, "go").args("build -o client");
    let cache = berth_tests::workspace().join("target/tools/data/go-cache");
    let source = berth_tests::workspace().join("tests/fixtures/static-client/main.go");
    build.arg(source).env("CGO_ENABLED", 0).env("GOCACHE", cache.display()).ok();

    for (address, count) in
        [("unix /var/run/postgresql/.s.PGSQL.5432", 1), ("tcp localhost:5432", 2)]
    {
        let client = human.berth(linked, &format!("run -- ./client {address} root"));
        let answer = client.arg("INSERT INTO items VALUES ('go')").arg("INCR visits").ok();
        assert_eq!(answer, format!(":{count}\r\n"));
    }
    assert_eq!(shop.sql(linked, NAMES), "go go main");
    assert_eq!(shop.original(NAMES), "main");
    assert_eq!(human.command(&shop.main, "redis-cli").arg("DBSIZE").ok(), "0\n");
}
