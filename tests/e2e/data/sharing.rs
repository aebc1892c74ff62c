//! The worktrees that work on the original, and what berth says about them.

use std::path::Path;

use berth_tests::databases::{PASSWORD, debians_postgres};
use berth_tests::{Actor, assert_contains, eventually, read, write};
use serde_json::json;

use super::{NAMES, Shop, as_person, psql, psql_by_tcp};

const HIDDEN: &str = "
    CREATE TABLE secrets (owner text);
    INSERT INTO secrets VALUES ('shop'), ('other');
    ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON secrets USING (owner = 'shop');
    GRANT SELECT ON secrets TO shop;";

fn warnings(actor: &Actor, cwd: &Path) -> String {
    actor.berth(cwd, "check").json()["warnings"].to_string()
}

fn briefing(shop: &Shop, checkout: &Path) -> String {
    let event = json!({"hook_event_name": "SessionStart", "session_id": "s", "cwd": checkout});
    shop.machine.agent("s").berth(checkout, "context").stdin(event.to_string()).ok()
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn rows_that_a_policy_hides_are_not_copied_in_part() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    shop.original(HIDDEN);

    let first = psql_by_tcp(&human, linked, "INSERT INTO items VALUES ('shared')").run().expect(0);
    assert_contains(
        first.stderr,
        "shares the machine's Postgres on 5432 with main: pg_dump failed",
    );
    assert_eq!(shop.original(NAMES), "main shared");
    assert!(shop.copies().is_empty());
    let later = psql(&human, linked, "shop", NAMES).run().expect(0);
    assert_eq!(later.stdout, "main shared\n");
    for said in [later.stderr, warnings(&human, linked), briefing(&shop, linked)] {
        assert_contains(said, "row-level security");
    }

    // A worktree that has a copy is refused instead.
    as_person(&human, linked, "data reset").ok();
    psql(&human, linked, "postgres", "SELECT").ok();
    assert_contains(psql(&human, linked, "shop", NAMES).fails(2), "row-level security");
    let count = "SELECT count(*) FROM pg_database WHERE datname = 'shop'";
    assert_eq!(psql(&human, linked, "postgres", count).ok(), "0\n");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_server_that_berth_cannot_copy_is_said_to_be_shared() {
    berth_tests::databases::seclude();
    let machine = berth_tests::Machine::new();
    let engine = berth_tests::engine::FakeEngine::listen(&machine.engine_socket());
    engine.start(&machine.home, "db", 5432);
    let (human, main) = (machine.human(), machine.repo("shop"));
    let linked = machine.worktree(&main, "linked");
    let _servers = [("mysqld", "3306"), ("mongod", "27017")]
        .map(|(name, port)| human.serve_as(name, Path::new("/"), port));
    human.berth(&linked, "run -- true").ok();
    eventually("the container", || warnings(&human, &linked).contains("-db-1 on 5432 with main"));

    let lines =
        ["MySQL on 3306 with main", "MongoDB on 27017 with main", "-db-1 on 5432 with main"];
    let event = json!({"hook_event_name": "SessionStart", "session_id": "s", "cwd": linked});
    let briefed = machine.agent("s").berth(&linked, "context").stdin(event.to_string()).ok();
    // With a timeout, Python connects without blocking, as most drivers do.
    let dial =
        "import socket\nfor it in 3306, 27017: socket.create_connection(('127.0.0.1', it), 60)";
    let first = human.berth(&linked, "run -- python3 -c").arg(dial).run().expect(0).stderr;
    let later = human.berth(&linked, "run -- true").run().expect(0).stderr;
    for said in [briefed, first, later, warnings(&human, &linked)] {
        lines.iter().for_each(|line| assert_contains(&said, line));
    }
    assert_eq!(human.berth(&main, "run -- true").run().expect(0).stderr, "");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn missing_programs_are_named() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    let other = shop.machine.worktree(&shop.main, "other");
    shop.sql(&other, "INSERT INTO items VALUES ('mine')");
    // Only this test's processes see the program as missing.
    let (none, flags) = (None::<&str>, nix::mount::MsFlags::MS_BIND);
    nix::mount::mount(Some("/dev/null"), &debians_postgres().join("initdb"), none, flags, none)
        .unwrap();

    let first = psql(&human, linked, "shop", NAMES).run().expect(0);
    assert_eq!(first.stdout, "main\n");
    for said in [first.stderr, warnings(&human, linked)] {
        assert_contains(said, "with main: no directory has all the programs of Postgres");
    }

    let server = shop.private_server();
    nix::sys::signal::kill(server, nix::sys::signal::Signal::SIGINT).unwrap();
    eventually("its end", || nix::sys::signal::kill(server, None).is_err());
    assert_contains(
        psql(&human, &other, "shop", NAMES).fails(2),
        "no directory has all the programs",
    );
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn check_names_a_worktrees_process_that_is_connected_to_the_original() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    human.berth(linked, "run -- true").ok();
    let stay = |command: berth_tests::Command| {
        let client =
            command.env("PGPASSWORD", PASSWORD).stdin("SELECT 'in';\n\\! sleep 600\n").spawn();
        client.wait_for_output("in\n");
        client
    };
    let _main = stay(human.command(&shop.main, "psql").arg("shop"));
    let _meant = stay(human.berth(linked, "run -- psql shop").env("BERTH_DATA", "shared"));
    assert_contains(human.berth(linked, "check").ok(), "Nothing needs attention");

    let by_socket = stay(human.command(linked, "psql").arg("shop"));
    let native = human.berth(linked, "run -- psql postgres://shop@localhost/shop");
    let by_tcp = stay(native.env("BERTH_MOVER", "preloads"));
    let report = human.berth(&shop.main, "check").ok();
    assert_contains(&report, "1 port needs attention");
    for client in [by_socket, by_tcp] {
        let line =
            format!("psql (pid {}) in ~/linked is connected to the machine's Postgres", client.pid);
        assert_contains(&report, line);
    }
    assert!(!report.contains("berth free"), "{report}");

    shop.machine.configure("projects.shop", "data = 'shared'");
    assert_contains(human.berth(linked, "check").ok(), "Nothing needs attention");
    shop.sql(linked, "INSERT INTO items VALUES ('shared')");
    assert_eq!(shop.original(NAMES), "main shared");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_worktree_from_an_earlier_release_keeps_the_original_until_a_person_resets_it() {
    let shop = Shop::new();
    let (human, linked, state) = (shop.machine.human(), &shop.linked, shop.machine.state());
    human.berth(linked, "run -- true").ok();
    human.berth(linked, "daemon stop").ok();
    // The store is rebuilt from this file, here without the key that earlier releases lack.
    let slots = read(state.join("slots.json"));
    assert_contains(&slots, "\"gets_copies\"");
    write(state.join("slots.json"), slots.replace("\"gets_copies\"", "\"unknown\""));
    std::fs::remove_dir_all(state.join("store")).unwrap();

    shop.sql(linked, "INSERT INTO items VALUES ('old')");
    assert_eq!(shop.original(NAMES), "main old");
    assert_contains(warnings(&human, linked), "~/linked shares the machine's Postgres on 5432");
    assert_contains(shop.machine.agent("s").berth(linked, "data reset").fails(1), "human");
    as_person(&human, &shop.main, "data reset ../linked").ok();
    shop.sql(linked, "DELETE FROM items");
    assert_eq!(shop.original(NAMES), "main old");
    assert_contains(briefing(&shop, linked), "its own Postgres");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn slot_0_of_a_bare_layout_keeps_the_original() {
    let shop = Shop::new();
    let machine = &shop.machine;
    machine.git(&machine.home, "clone --quiet --bare shop bare/.bare");
    let bare = machine.home.join("bare/.bare");
    for name in ["first", "second"] {
        let worktree = machine.worktree(&bare, &format!("bare/{name}"));
        shop.sql(&worktree, &format!("INSERT INTO items VALUES ('{name}')"));
    }
    assert_eq!(shop.original(NAMES), "first main");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_redis_that_a_worktree_runs_itself_comes_first_and_the_machines_is_not_in_its_way() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    let _machines = berth_tests::databases::start_redis(&shop.machine, "");
    human.berth(&shop.main, "project add").ok();
    let policy = read(shop.machine.policy());
    let policy = Vec::from_iter(policy.lines().filter(|line| !line.starts_with("usual")));
    write(shop.machine.policy(), policy.join("\n") + "\n");
    shop.machine.configure("projects.shop", "usual = { 6379 = 'cache' }");
    let port = shop.machine.port(1, 1, 3);
    let own = human.berth(linked, &format!("run -- redis-server --port {port} --save ''")).spawn();
    own.wait_for_output("eady to accept");
    human.berth(linked, "wait --role cache").ok();

    human.berth(linked, "run -- redis-cli SET key own").ok();
    assert_eq!(
        human.command(linked, "redis-cli").args(&format!("-p {port} GET key")).ok(),
        "own\n"
    );
    assert_contains(human.berth(linked, "check").ok(), "Nothing needs attention");
    // Once that has gone, the worktree gets a private one, and still not the machine's.
    own.stop();
    let set = || human.berth(linked, "run -- redis-cli SET key private").run().stdout;
    eventually("the private Redis", || set() == "OK\n");
    assert_eq!(human.command(&shop.main, "redis-cli").arg("DBSIZE").ok(), "0\n");

    let files = berth_tests::files_under(&shop.machine.state().join("data"));
    let pid = read(files.iter().find(|it| it.ends_with("server/pid")).unwrap());
    let server = nix::unistd::Pid::from_raw(pid.trim().parse().unwrap());
    nix::sys::signal::kill(server, nix::sys::signal::Signal::SIGKILL).unwrap();
    eventually("its end", || nix::sys::signal::kill(server, None).is_err());
    assert_eq!(human.berth(linked, "run -- redis-cli GET key").ok(), "private\n");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn with_the_preloads_a_hooked_shell_sends_native_drivers_to_the_copy() {
    let shop = Shop::new();
    let human = shop.machine.human().with("BERTH_MOVER", "preloads").with("PGPASSWORD", PASSWORD);
    // The worktree gets this file only when the shell first enters it.
    write(shop.main.join(".git/info/exclude"), ".env\n");
    write(shop.main.join(".env"), "DATABASE_URL=postgres://shop@localhost/shop\n");
    human.berth(&shop.main, "project add").ok();
    let script = r#"eval "$(berth shell-init bash)"
        psql -Xq "$DATABASE_URL" -c 'DELETE FROM items'
        psql -XAt shop -c 'SELECT count(*) FROM items'
        DATABASE_URL=postgres://localhost/other berth run -- printenv DATABASE_URL
        DATABASE_URL=postgres://db.example/shop berth run -- printenv DATABASE_URL
        echo "[$PGPORT]""#;
    let said = human.command(&shop.linked, "bash").arg("-c").arg(script).ok();
    let port = &shop.copies()[0]["port"];
    assert_eq!(
        said,
        format!("0\npostgres://localhost:{port}/other\npostgres://db.example/shop\n[]\n")
    );
    assert_eq!(shop.original(NAMES), "main");
}

#[test]
#[ignore = "needs root, node, ruby and .ci/programs/data"]
fn with_the_preloads_a_stopped_copy_is_reached_although_the_daemon_is_dead() {
    let shop = Shop::new();
    let human = shop.machine.human().with("BERTH_MOVER", "preloads").with("BERTH_DATA_IDLE", 1);
    psql(&human, &shop.linked, "shop", "INSERT INTO items VALUES ('mine')").ok();
    let hooked = human.hooked(&shop.linked).with("QUERY", NAMES);
    let native = r#"psql -XAt shop -c "$QUERY""#;
    for (runtime, flag, code) in [
        ("python3", "-c", format!("import os; os.system('{native}')")),
        ("node", "-e", format!("child_process.execSync('{native}', {{stdio: 'inherit'}})")),
        ("ruby", "-e", format!("system('{native}')")),
    ] {
        let keeper = shop.keeper();
        eventually("the copy's stop", || nix::sys::signal::kill(keeper, None).is_err());
        let daemon = shop.machine.daemon_pid().unwrap();
        shop.kill_daemon();
        eventually("the daemon's reaping", || nix::sys::signal::kill(daemon, None).is_err());
        assert_eq!(hooked.command(&shop.linked, runtime).arg(flag).arg(code).ok(), "main mine\n");
    }
}
