//! `run --detach`, `logs`, and `wait` for a command that has died.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use berth_tests::{Machine, assert_contains, eventually, files_under, write};
use serde_json::json;

use super::{Detached, commands, is_running};

const SERVER: &str = "-- sh -c 'echo hello; berth-puppet serve $PORT; true'";

#[test]
fn a_server_outlives_its_start_is_started_once_and_stops_with_one_kill() {
    let machine = Machine::new();
    let (agent, shop, web) = (machine.agent("a"), machine.project("shop"), machine.port(1, 0, 0));
    let line = format!("run --detach --json {SERVER}");
    let starts: [_; 4] = std::array::from_fn(|_| agent.berth(&shop, &line).spawn());
    let starts = starts.map(|it| Detached(it.wait().expect(0).json()));
    for start in &starts {
        assert_eq!(start.0["urls"], json!([format!("http://localhost:{web}")]));
        assert_eq!((start.pid(), &start.0["log"]), (starts[0].pid(), &starts[0].0["log"]));
    }
    assert_eq!(starts.iter().filter(|it| it.0["alreadyUp"] == false).count(), 1);
    let record = agent.who(&shop, web);
    assert_eq!(record["mine"], true);
    let plain = agent.berth(&shop, &format!("run --detach {SERVER}")).ok();
    assert_eq!(plain, format!("http://localhost:{web}\n"));

    let restart = format!("{}; exec berth {line}", starts[0].text("stop"));
    let again = Detached::by(agent.sh(&shop, &restart));
    assert_eq!((&again.0["alreadyUp"], &again.0["urls"]), (&json!(false), &starts[0].0["urls"]));
    assert!(!is_running(starts[0].pid()) && !is_running(&record["live"]["pid"]));
}

#[test]
fn a_command_with_several_servers_gives_the_url_of_the_slower_one_too() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (web, api) = (machine.port(1, 0, 0), machine.port(1, 0, 1));
    let both =
        format!("berth-puppet serve {api} & (sleep 1; exec berth-puppet serve {web}) & wait");
    let started = Detached::start(&human, &shop, &format!("-- sh -c '{both}'"));
    assert_eq!(started.0["urls"], json!([web, api].map(|it| format!("http://localhost:{it}"))));
}

#[test]
fn a_server_that_works_long_before_it_listens_is_waited_for() {
    let machine = Machine::new();
    let (human, shop, web) = (machine.human(), machine.project("shop"), machine.port(1, 0, 0));
    let slow = format!("while ((SECONDS < 6)); do :; done; exec berth-puppet serve {web}");
    let started = Detached::start(&human, &shop, &format!("-- bash -c '{slow}'"));
    assert_eq!(started.0["urls"], json!([format!("http://localhost:{web}")]));
}

#[test]
fn a_failed_start_gives_the_end_of_its_log_which_stays_readable() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let line = "run --detach --json -- sh -c 'seq 100; echo no .env >&2; exit 3'";
    let error = agent.berth(&shop, line).run().expect(1).json()["error"].take();
    assert_contains(error["message"].as_str().unwrap(), "sh ended with exit code 3");
    assert!(error["hint"].as_str().unwrap().ends_with("99\n100\nno .env"), "{error}");
    assert_contains(agent.berth(&shop, "wait").fails(1), "no .env");

    agent.berth(&shop, "daemon restart").ok();
    let other = machine.agent("b");
    assert_eq!(other.berth(&shop, "logs --lines 2").ok(), "100\nno .env\n");
    assert_eq!(other.berth(&shop, "logs --role web --lines 1").ok(), "no .env\n");
    assert_eq!(other.berth(&machine.worktree(&shop, "fix"), "logs").error()["code"], "not_found");
    let missing = agent.berth(&shop, "run --detach -- no-such-program").fails(1);
    assert_contains(missing, "no-such-program: command not found");
    assert_contains(
        agent.berth(&shop, "run --detach --role nope -- true").fails(1),
        "unknown role `nope`",
    );
}

#[test]
fn a_command_with_no_port_returns_and_its_input_never_ends() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let worker = Detached::start(&human, &shop, "-- cat");
    assert_eq!(json!([worker.0["urls"], worker.0["ended"]]), json!([[], false]));
    assert_eq!(commands(&human, &shop)[0]["log"], worker.0["log"]);
    assert_eq!(Detached::start(&human, &shop, "-- true").0["ended"], true);
}

#[test]
fn a_log_is_private_bounded_plain_text_and_goes_a_week_after_its_command() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let flood = r#"-- sh -c 'seq 1500000; printf "\033[31mlast\033[0m\n"'"#;
    let ended = Detached::start(&human, &shop, flood);
    eventually("its last line", || human.berth(&shop, "logs -n 2").ok() == "1500000\nlast\n");
    let files = || files_under(&machine.state().join("logs"));
    let sizes = files().into_iter().map(|it| it.metadata().unwrap());
    assert!(sizes.clone().all(|it| it.permissions().mode() & 0o777 == 0o600));
    assert!(sizes.map(|it| it.len()).sum::<u64>() <= 4 << 20);

    let silent = Detached::start(&human, &shop, SERVER);
    let long_ago = SystemTime::now() - Duration::from_secs(8 * 86_400);
    files().iter().for_each(|it| File::open(it).unwrap().set_modified(long_ago).unwrap());
    human.berth(&shop, "compact").ok();
    assert_eq!(files(), [Path::new(silent.text("log"))], "{} stayed", ended.text("log"));
}

#[test]
fn logs_follows_one_server_by_its_number() {
    let machine = Machine::new();
    let (human, shop, api) = (machine.human(), machine.project("shop"), machine.port(1, 0, 1));
    let _web = Detached::start(&human, &shop, SERVER);
    let later = "berth-puppet serve & until [ -e go ]; do sleep 0.1; done; echo later; wait";
    let _api = Detached::start(&human, &shop, &format!("--role api -- sh -c '{later}'"));
    assert_eq!(human.berth(&shop, "logs").ok().matches("==> sh <==").count(), 2);
    let following = human.berth(&shop, &format!("logs {api} --follow")).spawn();
    following.wait_for_output("listening");
    write(shop.join("go"), "");
    assert!(!following.wait_for_output("later").contains("hello"));
}

#[test]
fn logs_finds_the_file_that_any_server_writes_to() {
    let machine = Machine::new();
    let (human, shop, port) = (machine.human(), machine.project("shop"), machine.spare_port(0));
    let _server = human.serve(&shop, port);
    assert_contains(human.berth(&shop, &format!("logs {port}")).ok(), "listening");
}

#[test]
fn wait_gives_up_when_its_command_has_died_but_not_while_another_starts() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let crash = "berth run -- sh -c 'sleep 0.5; exit 1' & berth wait --timeout 200 2>&1 | cat";
    assert_contains(human.sh(&shop, crash).ok(), "and sh has ended");

    let slow = format!("sleep 4; exec berth-puppet serve {}", machine.port(1, 0, 0));
    let _server = human.sh(&shop, &slow).spawn();
    human.berth(&shop, "run -- true").ok();
    human.berth(&shop, "wait").ok();
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn wait_finds_a_starting_server_after_pids_have_wrapped_around() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    // This daemon reads that the last pid given out was 1, which is that of an old process.
    write(machine.home.join("loadavg"), "0.00 0.00 0.00 1/1 1\n");
    let wrap = "mount --bind loadavg /proc/loadavg && berth daemon restart";
    human.command(&machine.home, "unshare").args("--mount sh -c").arg(wrap).ok();
    human.berth(&shop, "run -- true").ok();
    assert_contains(human.berth(&shop, "wait --timeout 0").fails(1), "and true has ended");

    let starting = human.sh(&shop, "echo starting; exec sleep 1000").spawn();
    starting.wait_for_output("starting");
    assert_eq!(human.berth(&shop, "wait --timeout 0").error()["code"], "timeout");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root and Postgres"]
fn a_server_that_sleeps_while_the_machines_database_or_its_copy_works_is_waited_for() {
    use berth_tests::databases::{PASSWORD, Postgres, debians_postgres, seclude};

    seclude();
    let machine = Machine::new();
    let _postgres = Postgres::install(&machine, debians_postgres(), "");
    let (human, main) = (machine.human().with("PGPASSWORD", PASSWORD), machine.repo("shop"));
    let slow = "DO $$ BEGIN WHILE clock_timestamp() < now() + '5 s' LOOP END LOOP; END $$";
    write(machine.home.join("slow.sql"), slow);
    let server = "-- sh -c 'psql -h localhost -U shop -f ~/slow.sql && berth-puppet serve 3000'";
    for checkout in [&main, &machine.worktree(&main, "linked")] {
        let started = Detached::start(&human, checkout, server);
        assert_eq!(started.0["urls"].as_array().unwrap().len(), 1, "in {checkout:?}");
    }
}
