//! Whatever fails, no half copy is served, nothing committed is lost, and a worktree with a copy
//! does not reach the original.

use std::path::Path;

use berth_tests::databases::{PASSWORD, mount_empty};
use berth_tests::{Actor, Child, assert_contains, eventually, read, write};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{NAMES, Shop, psql, psql_by_tcp};

/// A table whose restore stops after `items` has its rows, for as long as `/run/hold` exists.
const BRAKE: &str = "
    SET ROLE shop;
    CREATE FUNCTION brake() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
        IF current_user = 'berth_keeper' THEN
            COPY (SELECT 1) TO '/run/postgresql/held';
            WHILE (pg_stat_file('/run/hold', true)).size IS NOT NULL LOOP PERFORM pg_sleep(0.02); END LOOP;
        END IF;
        RETURN true;
    END $$;
    CREATE TABLE last (n int PRIMARY KEY CHECK (brake()));
    INSERT INTO last VALUES (7);";
const WHOLE: &str =
    "SELECT n, (SELECT count(*) FROM pg_indexes WHERE tablename = 'last') FROM last";

/// Returns a client whose copy is half made.
fn halfway(shop: &Shop, human: &Actor) -> Child {
    write("/run/hold", "");
    let _ = std::fs::remove_file("/run/postgresql/held");
    let client = psql_by_tcp(human, &shop.linked, WHOLE).spawn();
    eventually("the middle of the copy", || {
        assert!(client.is_running(), "{}", client.stderr());
        Path::new("/run/postgresql/held").exists()
    });
    client
}

fn release() {
    std::fs::remove_file("/run/hold").unwrap();
}

fn end(process: Pid) {
    kill(process, Signal::SIGKILL).unwrap();
    eventually("its end", || kill(process, None).is_err());
}

/// The environment of a command that `berth run` started earlier, and that is still running.
fn running_command<'a>(shop: &'a Shop) -> Actor<'a> {
    let mut actor = shop.machine.human();
    let listed = actor.berth(&shop.linked, "run -- env -0").ok();
    let variables = listed.split_terminator('\0').filter_map(|it| it.split_once('='));
    actor.environment = variables.map(|(name, value)| (name.into(), value.into())).collect();
    actor
}

fn names(actor: &Actor, checkout: &Path) -> [String; 2] {
    ["shop", "postgres://shop@localhost/shop"].map(|target| {
        let psql = actor.command(checkout, "psql").args("-XAtw").arg(target).arg("-c").arg(NAMES);
        psql.env("PGPASSWORD", PASSWORD).ok().trim().into()
    })
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_copy_that_is_killed_halfway_is_never_served() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    shop.original(BRAKE);

    let client = halfway(&shop, &human);
    // A copy in progress holds up neither the daemon nor main.
    assert!(shop.copies().is_empty());
    assert_eq!(shop.sql(&shop.main, NAMES), "main");
    let own = std::fs::read_dir("/proc").unwrap().flatten().map(|it| it.path().join("cmdline"));
    let lines = own.filter_map(|it| std::fs::read_to_string(it).ok());
    assert_eq!(lines.filter(|it| it.contains("pg_dump") && it.contains(PASSWORD)).count(), 0);
    end(shop.private_server());
    assert_contains(
        client.wait().expect(2).stderr,
        "the private server or its restore was stopped",
    );
    release();

    // From here on the cluster holds work of the worktree's, and `shop` is a further database.
    psql(&human, linked, "postgres", "CREATE DATABASE mine").ok();
    let client = halfway(&shop, &human);
    end(shop.keeper());
    client.wait().expect(2);
    let databases =
        "SELECT string_agg(datname, ' ' ORDER BY datname) FROM pg_database WHERE NOT datistemplate";
    assert_eq!(psql(&human, linked, "postgres", databases).ok(), "mine postgres\n");

    let client = halfway(&shop, &human);
    shop.kill_daemon();
    release();
    assert_eq!(client.wait().expect(0).stdout, "7|1\n");
    assert_eq!(shop.sql(linked, NAMES), "main");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn committed_rows_outlive_the_daemon_the_keeper_and_the_server() {
    let mut shop = Shop::new();
    shop.sql(&shop.linked, "INSERT INTO items VALUES ('mine')");
    let (command, linked) = (running_command(&shop), shop.linked.clone());
    let is_own = || assert_eq!(names(&command, &linked), ["main mine"; 2]);

    let daemon = shop.machine.daemon_pid().unwrap();
    kill(daemon, Signal::SIGSTOP).unwrap();
    is_own();
    shop.kill_daemon();
    is_own();
    end(shop.private_server());
    is_own();
    // A daemon that cannot write the movers' table deletes it.
    std::fs::remove_file(shop.machine.state().join("moves")).unwrap();
    is_own();
    let server = shop.private_server();
    shop.machine.human().berth(&linked, "daemon restart").ok();
    is_own();
    end(shop.keeper());
    eventually("the door", || {
        let port = shop.copies()[0]["port"].as_u64().unwrap() as u16;
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    is_own();
    assert_eq!(shop.private_server(), server);

    shop.postgres.stop();
    let human = shop.machine.human();
    assert_eq!(shop.sql(&linked, NAMES), "main mine");
    let refusal = psql(&human, &linked, "postgres", "SELECT").fails(2);
    assert_contains(refusal, "the machine's Postgres on 5432 is not running");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_wrong_password_gets_the_originals_answer_and_decides_nothing() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    let wrong = psql_by_tcp(&human, linked, NAMES).env("PGPASSWORD", "wrong");
    assert_contains(wrong.fails(2), "password authentication failed for user \"shop\"");
    let missing = psql_by_tcp(&human, linked, NAMES).env_remove("PGPASSWORD");
    assert_contains(missing.fails(2), "no password supplied");
    assert!(shop.copies().is_empty());

    psql_by_tcp(&human, linked, "DELETE FROM items").ok();
    assert_eq!(shop.original(NAMES), "main");
    // The password is asked for only to make the copy.
    assert_eq!(psql_by_tcp(&human, linked, NAMES).env_remove("PGPASSWORD").ok(), "\n");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_full_disk_is_named_and_spoils_no_copy() {
    let shop = Shop::new();
    let (human, linked) = (shop.machine.human(), &shop.linked);
    let data = shop.machine.state().join("data");
    shop.machine.human().berth(&shop.main, "project add").ok();
    std::fs::create_dir(&data).unwrap();
    mount_empty(&data, "size=260m,mode=700");
    shop.original(BRAKE);
    psql(&human, linked, "postgres", "CREATE TABLE IF NOT EXISTS pg_temp.t ()").ok();

    let client = halfway(&shop, &human);
    let fill = || human.sh(&data, "cat /dev/zero > ballast").fails(1);
    fill();
    release();
    assert_contains(client.wait().expect(2).stderr, "the disk is full");
    assert_contains(psql(&human, linked, "shop", WHOLE).fails(2), "disk is");

    // A worktree that cannot even be put on record goes on sharing.
    fill();
    let late = shop.machine.worktree(&shop.main, "late");
    assert_eq!(shop.sql(&late, NAMES), "main");
    assert_contains(human.berth(&late, "run -- true").run().stderr, "No space left on device");

    std::fs::remove_file(data.join("ballast")).unwrap();
    assert_eq!(shop.sql(linked, WHOLE), "7|1");
    shop.sql(linked, "DELETE FROM items");
    assert_eq!(shop.original(NAMES), "main");
    drop(human);
    drop(shop);
    nix::mount::umount2(&data, nix::mount::MntFlags::MNT_DETACH).unwrap();
    let _ = std::fs::remove_dir_all(data.ancestors().nth(5).unwrap());
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_tunnel_on_5432_is_never_copied() {
    let mut shop = Shop::new();
    shop.sql(&shop.linked, "INSERT INTO items VALUES ('mine')");
    shop.postgres.stop();
    shop.postgres.start(&shop.machine, "-p 6543");
    let human = shop.machine.human();
    let tunnel = human.command(Path::new("/"), "socat");
    let tunnel = tunnel.args("-d -d TCP-LISTEN:5432,fork,reuseaddr TCP:127.0.0.1:6543").spawn();
    tunnel.wait_for_output("listening");

    let other = shop.machine.worktree(&shop.main, "other");
    psql_by_tcp(&human, &other, "INSERT INTO items VALUES ('tunnel')").ok();
    assert_eq!(psql_by_tcp(&human, &shop.main, NAMES).ok(), "main tunnel\n");
    assert_eq!(shop.copies().len(), 1);
    assert_eq!(psql_by_tcp(&human, &shop.linked, NAMES).ok(), "main mine\n");
    let further = psql(&human, &shop.linked, "postgres://shop@localhost/postgres", "SELECT");
    assert_contains(further.fails(2), "what listens on 5432 is not the machine's Postgres");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_copy_whose_record_is_damaged_is_refused_and_left_alone() {
    let shop = Shop::new();
    let human = shop.machine.human();
    shop.sql(&shop.linked, "INSERT INTO items VALUES ('mine')");
    let files = berth_tests::files_under(&shop.machine.state().join("data"));
    let record = files.iter().find(|it| it.ends_with("copy.json")).unwrap();
    let sound = read(record);
    write(record, "{");
    human.berth(&shop.main, "daemon restart").ok();
    assert_contains(psql(&human, &shop.linked, "shop", NAMES).fails(2), "has a damaged copy.json");
    write(record, sound);
    human.berth(&shop.main, "daemon restart").ok();
    assert_eq!(shop.sql(&shop.linked, NAMES), "main mine");
}
