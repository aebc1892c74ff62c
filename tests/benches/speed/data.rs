//! A worktree's copy of a 100 MB database, against the same work by hand and against `socat`.

use std::path::Path;
use std::time::Instant;

use berth_proto::rail::OVERRIDE;
use berth_tests::databases::{self, PASSWORD, Postgres, as_account, debians_postgres, start_redis};
use berth_tests::{Actor, Command, Machine, eventually};

use crate::measures::row;
use crate::runs::Runs;

const SOCAT: u16 = 15432;
const WORKTREES: usize = 50;

fn milliseconds(command: Command) -> f64 {
    let started = Instant::now();
    command.ok();
    started.elapsed().as_secs_f64() * 1e3
}

/// The keepers of this machine's copies, and their servers.
fn processes(machine: &Machine) -> usize {
    let state = machine.state().to_string_lossy().into_owned();
    let is_one = |process: &std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(process.path().join(name)).unwrap_or_default();
        let directory = process.path().join("cwd").read_link().unwrap_or_default();
        directory.starts_with(&state)
            || (read("cmdline").contains("--keeper") && read("environ").contains(&state))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter(is_one).count()
}

/// The time of `initdb` and of `pg_dump | psql`, without that of starting the server between them.
fn by_hand(machine: &Machine, human: &Actor) -> f64 {
    let (cluster, root) = (machine.scratch("cluster"), Path::new("/"));
    human.command(root, "install").args("-d -m 700 -o postgres").arg(&cluster).ok();
    let program = |name| as_account(human, "postgres", root).arg(debians_postgres().join(name));
    let initdb = milliseconds(program("initdb").arg(&cluster));
    let server = program("postgres").args("-p 40000 -k /run/postgresql -D").arg(&cluster).spawn();
    server.wait_for_output("ready to accept connections");
    let pipe = "pg_dump --no-owner shop | psql -Xq -p 40000 --set ON_ERROR_STOP=1 postgres";
    let copy = milliseconds(as_account(human, "postgres", root).args("sh -c").arg(pipe));
    server.signal(nix::sys::signal::Signal::SIGINT);
    server.wait();
    std::fs::remove_dir_all(cluster).unwrap();
    initdb + copy
}

pub fn run() {
    databases::seclude();
    let machine = Machine::new();
    let postgres = Postgres::install(&machine, debians_postgres(), "");
    let human = machine.human().with("BERTH_DATA_IDLE", 1).with("PGPASSWORD", PASSWORD);
    let main = machine.repo("shop");
    let linked = machine.worktree(&main, "linked");
    // This scale gives a little over 100 MB.
    human.berth(&main, "run -- pgbench -h localhost -U shop --initialize --scale 7 shop").ok();
    let query = || {
        let psql = human.berth(&linked, "run -- psql -Xw -h localhost -U shop shop -c");
        milliseconds(psql.arg("SELECT count(*) FROM pgbench_branches"))
    };
    let reset = || human.berth(&linked, "data reset").env(OVERRIDE, 1).ok();

    let [first, manual] = Runs::of(1, |_| {
        reset();
        [query(), by_hand(&machine, &human)]
    });
    first.at_most(
        "First query on a 100 MB database",
        ("`initdb` and `pg_dump \\| psql`", manual),
        1.5,
    );
    let [stopped] = Runs::of(1, |_| {
        eventually("the copy's stop", || processes(&machine) == 0);
        [query()]
    });
    stopped.within("First query on a stopped copy", 0, " ms", 1000.0);

    let target = "UNIX-CONNECT:/run/postgresql/.s.PGSQL.5432";
    postgres.sql(&human, "shop", "GRANT ALL ON ALL TABLES IN SCHEMA public TO root");
    let socat = human.command(Path::new("/"), "socat");
    let socat =
        socat.args(&format!("-d -d TCP-LISTEN:{SOCAT},fork,reuseaddr,nodelay {target}")).spawn();
    socat.wait_for_output("listening");
    let latency = |port: u16| -> f64 {
        let line = format!("run -- pgbench -h 127.0.0.1 -p {port} -U root -n -S -t 5000 shop");
        let report = human.berth(&linked, &line).ok();
        let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")).unwrap();
        1e3 / rate.split(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let [ours, relayed] = Runs::of(3, |_| [latency(5432), latency(SOCAT)]);
    ours.at_most("A query on an open connection to a copy", ("one through `socat`", relayed), 1.0);

    let _redis = start_redis(&machine, "");
    for index in 1..WORKTREES {
        let worktree = machine.worktree(&main, &format!("idle-{index}"));
        human.berth(&worktree, "run -- redis-cli SET key value").ok();
    }
    let copies = || human.berth(&main, "data").json().as_array().unwrap().clone();
    eventually("their stops", || copies().iter().all(|copy| copy["running"] == false));
    std::thread::sleep(std::time::Duration::from_secs(2));
    let (measure, running) =
        (format!("Processes of {} idle copies", copies().len()), processes(&machine));
    row(&measure, running.to_string(), "none".into(), running == 0);
}
