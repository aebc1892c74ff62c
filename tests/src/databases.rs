//! A machine with a real Postgres and Redis of its own, installed as Debian installs them.
//!
//! It has its own network and its own `/run`, so no test can reach a server that it did not start.

use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;

use crate::{Actor, Child, Command, Machine, eventually, private_network, workspace};

pub const PASSWORD: &str = "hunter2-s3cret";
const CLUSTER: &str = "/run/postgresql/cluster";

/// What `.ci/programs/data` installed.
pub fn installed(name: &str) -> PathBuf {
    let prefix = workspace().join("target/tools/data");
    assert!(prefix.join("installed").exists(), "run .ci/programs/data first");
    prefix.join(name).canonicalize().unwrap()
}

/// The programs of Debian's Postgres. conda's, in `installed("conda/bin")`, are of another version.
pub fn debians_postgres() -> PathBuf {
    let mut versions =
        std::fs::read_dir("/usr/lib/postgresql").expect("run .ci/programs/data first");
    versions.next().unwrap().unwrap().path().join("bin")
}

/// Mounts an empty file system that only this thread, and what it starts, can see.
pub fn mount_empty(path: impl AsRef<Path>, options: &str) {
    mount(Some("tmpfs"), path.as_ref(), Some("tmpfs"), MsFlags::empty(), Some(options)).unwrap();
}

/// Cuts this thread off from the machine's servers. It needs root.
pub fn seclude() {
    private_network();
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC).expect("this test needs root");
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
        .unwrap();
    for directory in ["/run", "/dev/shm"] {
        mount_empty(directory, "mode=1777");
    }
    std::fs::create_dir("/run/postgresql").unwrap();
    mount_empty("/run/postgresql", "mode=1777");
}

/// Runs a program as another account.
pub fn as_account<'a>(actor: &'a Actor, account: &str, cwd: &Path) -> Command<'a> {
    let group = nix::unistd::User::from_name(account).unwrap().unwrap().gid;
    actor.command(cwd, "setpriv").args(&format!("--reuid {account} --regid {group} --clear-groups"))
}

/// The machine's Postgres. `root` and `nobody` log in by its socket, and `shop` by TCP with
/// [`PASSWORD`]. Each may use the database `shop`.
pub struct Postgres {
    pub programs: PathBuf,
    server: Option<Child>,
}

impl Postgres {
    pub fn install(machine: &Machine, programs: PathBuf, options: &str) -> Self {
        let admin = machine.human();
        let initdb = as_account(&admin, "postgres", Path::new("/")).arg(programs.join("initdb"));
        initdb
            .args(&format!("-D {CLUSTER} --no-sync --auth-local peer --auth-host scram-sha-256"))
            .ok();
        let mut postgres = Self { programs, server: None };
        postgres.start(machine, options);
        let roles = format!(
            "CREATE ROLE shop LOGIN CREATEDB PASSWORD '{PASSWORD}';
             CREATE ROLE root LOGIN CREATEDB IN ROLE shop;
             CREATE ROLE nobody LOGIN IN ROLE shop;
             CREATE DATABASE shop OWNER shop;"
        );
        postgres.sql(&admin, "postgres", &roles);
        postgres
    }

    pub fn start(&mut self, machine: &Machine, options: &str) {
        let admin = machine.human();
        let server =
            as_account(&admin, "postgres", Path::new("/")).arg(self.programs.join("postgres"));
        let server = server.args(&format!("-D {CLUSTER} -k /var/run/postgresql {options}")).spawn();
        server.wait_for_output("ready to accept connections");
        self.server = Some(server);
    }

    pub fn stop(&mut self) {
        let server = self.server.take().unwrap();
        server.signal(Signal::SIGINT);
        server.wait().expect(0);
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        self.server.as_ref().unwrap().stderr()
    }

    /// One of its client programs, run by its superuser with no mover.
    pub fn client<'a>(&self, actor: &'a Actor, program: &str) -> Command<'a> {
        let client = as_account(actor, "postgres", Path::new("/")).arg(self.programs.join(program));
        client.args("--host /run/postgresql")
    }

    #[track_caller]
    pub fn sql(&self, actor: &Actor, database: &str, script: &str) -> String {
        let psql = self.client(actor, "psql").args("-XqAt --set ON_ERROR_STOP=1").arg(database);
        psql.stdin(script).ok().trim().into()
    }
}

/// Starts the machine's Redis, under its own account.
pub fn start_redis(machine: &Machine, options: &str) -> Child {
    let admin = machine.human();
    let server = as_account(&admin, "redis", Path::new("/run/postgresql"));
    let server =
        server.args(&format!("/usr/bin/redis-server --bind 127.0.0.1 --save '' {options}")).spawn();
    eventually("Redis", || server.stdout().to_lowercase().contains("ready to accept connections"));
    server
}
