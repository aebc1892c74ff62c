//! Worktrees' own Postgres and Redis, with the real servers and real drivers.

mod copying;
mod django;
mod faults;
mod keeping;
mod naming;
mod native;
mod root;
mod sharing;
mod tls;

use std::path::{Path, PathBuf};

use berth_proto::rail::OVERRIDE;
use berth_tests::databases::{self, PASSWORD, Postgres};
use berth_tests::{Actor, Command, Machine, files_under, read};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

const ITEMS: &str =
    "SET ROLE shop; CREATE TABLE items (name text); INSERT INTO items VALUES ('main');";
const NAMES: &str = "SELECT string_agg(name, ' ' ORDER BY name) FROM items";

/// A project with one linked worktree, on a machine whose Postgres has a table of `items`.
struct Shop {
    machine: Machine,
    postgres: Postgres,
    main: PathBuf,
    linked: PathBuf,
}

impl Shop {
    fn new() -> Self {
        Self::with(databases::debians_postgres(), "")
    }

    fn with(programs: PathBuf, options: &str) -> Self {
        databases::seclude();
        let machine = Machine::new();
        let postgres = Postgres::install(&machine, programs, options);
        postgres.sql(&machine.human(), "shop", ITEMS);
        let main = machine.repo("shop");
        let linked = machine.worktree(&main, "linked");
        Self { machine, postgres, main, linked }
    }

    /// Runs a script in the original's `shop`.
    #[track_caller]
    fn original(&self, script: &str) -> String {
        self.postgres.sql(&self.machine.human(), "shop", script)
    }

    /// Runs a script in `shop` under `berth run`, by the Unix socket.
    #[track_caller]
    fn sql(&self, checkout: &Path, script: &str) -> String {
        psql(&self.machine.human(), checkout, "shop", script).ok().trim().into()
    }

    fn copies(&self) -> Vec<Value> {
        self.machine.human().berth(&self.main, "data").json().as_array().unwrap().clone()
    }

    /// The private Postgres of the only copy. The test's own daemon started it.
    fn private_server(&self) -> Pid {
        let files = files_under(&self.machine.state().join("data"));
        let file = files.iter().find(|it| it.ends_with("postmaster.pid")).unwrap();
        Pid::from_raw(read(file).lines().next().unwrap().parse().unwrap())
    }

    fn keeper(&self) -> Pid {
        let status = read(format!("/proc/{}/status", self.private_server()));
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim();
        assert!(read(format!("/proc/{parent}/cmdline")).contains("--keeper"));
        Pid::from_raw(parent.parse().unwrap())
    }

    fn kill_daemon(&self) {
        kill(self.machine.daemon_pid().unwrap(), Signal::SIGKILL).unwrap();
        berth_tests::eventually("the daemon's end", || self.machine.daemon_pid().is_none());
    }
}

impl Drop for Shop {
    /// A keeper stops its server once the record is gone, which must happen before the directory
    /// can.
    fn drop(&mut self) {
        for copy in self.machine.state().join("data").read_dir().into_iter().flatten().flatten() {
            if std::fs::remove_file(copy.path().join("copy.json")).is_ok() {
                let _ =
                    std::fs::File::open(copy.path().join("keeper.lock")).and_then(|it| it.lock());
            }
        }
    }
}

/// `target` is a database's name or a URL.
fn psql<'a>(actor: &'a Actor, checkout: &Path, target: &str, script: &str) -> Command<'a> {
    let psql = actor.berth(checkout, "run -- psql -XqAtw --set ON_ERROR_STOP=1");
    psql.arg(target).arg("-c").arg(script)
}

/// Like [`psql`], by TCP and with the password in a variable.
fn psql_by_tcp<'a>(actor: &'a Actor, checkout: &Path, script: &str) -> Command<'a> {
    psql(actor, checkout, "postgres://shop@localhost/shop", script).env("PGPASSWORD", PASSWORD)
}

fn as_person<'a>(human: &'a Actor, cwd: &Path, line: &str) -> Command<'a> {
    human.berth(cwd, line).env(OVERRIDE, 1)
}
