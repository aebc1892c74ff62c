//! Making a private cluster, and the command that runs it.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use nix::unistd::{User, geteuid};
use parking_lot::Mutex;
use postgres_protocol::escape::escape_identifier;

use super::source::{Facts, Source};
use super::wire::{Failure, Login, Session};
use super::{ADMIN, first_complaint};
use crate::keeper::{Keeper, Trouble, programs, server};

const CLUSTER: &str = "cluster";
/// Held by `initdb`, which outlives a keeper that is killed, and then deletes what it has made.
const INITDB_LOCK: &str = "initdb";
const NEEDED: [&str; 5] = ["postgres", "initdb", "pg_dump", "pg_dumpall", "psql"];

/// The directory of the programs with this major version, preferably that of a `known` one.
pub fn find_programs(version: u32, known: Vec<PathBuf>) -> Result<PathBuf, Trouble> {
    let has_version = |directory: &PathBuf| {
        let said = programs::command(&directory.join("postgres")).arg("--version").output().ok()?;
        // It says `postgres (PostgreSQL) 17.2`, or `18beta1`.
        let number = String::from_utf8(said.stdout).ok()?.split_whitespace().nth(2)?.to_owned();
        number.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
    };
    let complete = programs::directories(known);
    let mut complete = complete.filter(|it| NEEDED.iter().all(|name| it.join(name).is_file()));
    complete.find(|directory| has_version(directory) == Some(version)).ok_or_else(|| {
        let names = berth_proto::text::list(NEEDED);
        Trouble::Lasting(format!(
            "no directory has all the programs of Postgres {version} ({names})"
        ))
    })
}

/// The programs that fit the cluster, which must exist.
pub fn programs_of(keeper: &Keeper) -> Result<PathBuf, Trouble> {
    let version =
        fs::read_to_string(keeper.home.server_directory().join(CLUSTER).join("PG_VERSION"));
    let version = version.ok().and_then(|text| text.trim().parse().ok());
    let damaged =
        || Trouble::Passing("its files are missing, and `berth data reset` starts afresh".into());
    let known = keeper.copy().program.clone();
    // An upgrade may have moved them.
    find_programs(version.ok_or_else(damaged)?, Vec::from_iter(known)).or_else(|missing| {
        let beside = keeper.original().ok().and_then(|original| original.program);
        find_programs(version.ok_or(missing)?, Vec::from_iter(beside))
    })
}

/// Makes an empty cluster like the original's, and starts it.
pub fn create(keeper: &Keeper, source: &Source) -> Result<(), Failure> {
    let Facts { version, superuser, encoding, template, settings, .. } = &source.facts;
    let programs = find_programs(*version, Vec::from_iter(source.original.program.clone()))?;
    keeper.copy().program = Some(programs.join("postgres"));
    let turn = keeper.home.lock_file(INITDB_LOCK)?;
    turn.lock()?;
    keeper.start_afresh()?;
    let directory = keeper.home.server_directory();
    fs::DirBuilder::new().mode(0o700).create(&directory)?;
    if geteuid().is_root() {
        // Postgres refuses to run as root, and the original's account is known to run it.
        let account = User::from_uid(source.original.uid.into()).ok().flatten();
        let account = account.ok_or_else(|| Trouble::Lasting("its account has no name".into()))?;
        std::os::unix::fs::chown(
            &directory,
            Some(account.uid.as_raw()),
            Some(account.gid.as_raw()),
        )?;
    }

    let mut initdb = on_cluster(keeper, &programs.join("initdb"))?;
    initdb.args(["--auth=trust", "--username", superuser, "--encoding", encoding]);
    initdb.args(["--lc-collate", &template.datcollate, "--lc-ctype", &template.datctype]);
    match (template.datlocprovider.as_deref(), &template.datlocale) {
        (Some("i"), Some(locale)) => initdb.args(["--locale-provider=icu", "--icu-locale", locale]),
        (Some("b"), Some(locale)) => {
            initdb.args(["--locale-provider=builtin", "--builtin-locale", locale])
        }
        _ => &mut initdb,
    };
    let made = initdb.stdin(turn).stdout(Stdio::null()).stderr(Stdio::piped()).output()?;
    drop(initdb);
    if !made.status.success() {
        let cause = format!("initdb failed: {}", first_complaint(&made.stderr));
        let is_killed = made.status.code().is_none();
        return Err(
            if is_killed { Trouble::Passing(cause) } else { Trouble::Lasting(cause) }.into()
        );
    }
    let mut file =
        File::options().append(true).open(directory.join(CLUSTER).join("postgresql.conf"))?;
    for (name, value) in settings.iter().flatten() {
        writeln!(file, "{name} = '{}'", value.replace('\\', "\\\\").replace('\'', "''"))?;
    }
    file.sync_all()?;

    let first = Login { user: superuser.clone(), database: "template1".into() };
    let session = Session::open(keeper.dial()?, &first, "", || Ok(Vec::new()))?;
    // berth has a role of its own, because the original's superuser may not be allowed to log in.
    session.query(&format!("CREATE ROLE {} SUPERUSER LOGIN", escape_identifier(ADMIN)))?;
    // Applications keep tables in this one too, so it is copied like any other.
    session.query("DROP DATABASE postgres").map(drop)
}

pub fn server_command(keeper: &Keeper) -> Result<Command, Trouble> {
    let mut command = on_cluster(keeper, &programs_of(keeper)?.join("postgres"))?;
    let settings = [
        format!("port={}", keeper.copy().number),
        "listen_addresses=".into(),
        // The server's directory is its cluster, and a relative path always fits a socket's
        // address.
        "unix_socket_directories=..".into(),
        format!("external_pid_file=../{}", server::PID),
        // A failed statement may hold a password, and nothing rotates the log.
        "log_min_error_statement=panic".into(),
        "log_min_messages=fatal".into(),
    ];
    command.args(settings.iter().flat_map(|setting| ["-c", setting]));
    Ok(command)
}

/// A program that works on the cluster, as the account that owns it.
fn on_cluster(keeper: &Keeper, program: &Path) -> std::io::Result<Command> {
    /// The descriptor that the last such program was to inherit.
    static WAY_IN: Mutex<Option<OwnedFd>> = Mutex::new(None);

    let (mut command, mut directory) = (programs::command(program), keeper.home.server_directory());
    if geteuid().is_root() {
        let owner = fs::metadata(&directory)?;
        command.uid(owner.uid()).gid(owner.gid());
        // That account cannot enter root's state directory, but it can use an open descriptor.
        let way_in = nix::fcntl::open(&directory, OFlag::O_DIRECTORY, Mode::empty())?;
        directory = format!("/proc/self/fd/{}", way_in.as_raw_fd()).into();
        *WAY_IN.lock() = Some(way_in);
    }
    command.arg("-D").arg(directory.join(CLUSTER));
    Ok(command)
}
