//! Copying one database into the private cluster, all or nothing.
//!
//! The record names a database as unfinished from before it is created until it is whole. No client
//! is let into one that is, and the next attempt drops it first.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use berth_proto::text::size;
use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::source::Source;
use super::wire::{Failure, Login, Session};
use super::{ADMIN, admin, cluster, first_complaint};
use crate::domain::data::Stage;
use crate::keeper::server::{free_bytes, is_full};
use crate::keeper::{Keeper, Trouble, programs};

/// An empty cluster with its first log, and what a copy must leave free for everything else.
const SPARE_BYTES: u64 = 128 << 20;
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// What `pg_dump` says when the original stopped or changed under it.
const MISHAPS: [&str; 6] = [
    "closed the connection",
    "terminating connection",
    "connection to server",
    "deadlock",
    "does not exist",
    "cache lookup failed",
];

/// Makes the cluster if there is none, and copies `database` if the original has it.
pub fn copy(
    keeper: &Keeper,
    source: &Source,
    database: &str,
    tell: &dyn Fn(&str),
) -> Result<(), Failure> {
    // Every cluster has the templates, and they cannot be replaced.
    let is_copied = source.has_database && !["template0", "template1"].contains(&database);
    let (is_first, bytes) = (!keeper.copy().is_made(), source.facts.bytes);
    if is_copied || is_first {
        require_room(keeper, if is_copied { bytes } else { 0 })?;
    }
    if is_copied {
        tell(&format!("copying the database {database} ({}) for this worktree", size(bytes)));
    }
    if is_first {
        cluster::create(keeper, source)?;
    } else if !is_copied {
        return Ok(());
    }
    let programs = cluster::programs_of(keeper)?;
    copy_roles(keeper, source, &programs)?;
    if is_copied {
        keeper.record(|copy| copy.unfinished = Some(database.into()))?;
        let progress = |sent| tell(&format!("still copying {database}: {} so far", size(sent)));
        let restored = restore(keeper, source.dump_database(&programs), &programs, progress);
        // The restore did not wait for the disk. One ordinary commit flushes all the log before it.
        let commit = "SELECT pg_logical_emit_message(true, 'berth', '')";
        let restored = restored.and_then(|()| redirect_foreign_servers(keeper, database));
        let flushed = restored.and_then(|()| admin(keeper)?.query(commit));
        flushed.inspect_err(|_| drop(drop_unfinished(keeper)))?;
    }
    keeper.record(|copy| {
        copy.copied.extend(copy.unfinished.take().filter(|_| is_copied));
        if is_first {
            copy.stage = Stage::Made { at: berth_proto::now() };
        }
    })?;
    if is_copied {
        let size = size(bytes);
        tell(&format!(
            "copied the database {database} ({size}) for this worktree; main's is untouched"
        ));
    }
    Ok(())
}

/// Points the foreign servers that name the original at the copy's own door. A write to a foreign
/// table would otherwise change main's data.
fn redirect_foreign_servers(keeper: &Keeper, database: &str) -> Result<(), Failure> {
    let (number, port) = {
        let copy = keeper.copy();
        (copy.number, copy.port)
    };
    let directory = escape_literal(&keeper.home.directory().to_string_lossy());
    // The copy asks for no password, which postgres_fdw minds unless it is told otherwise.
    let update = format!(
        "WITH redirected AS (
            UPDATE pg_foreign_server SET srvoptions = 'port={port}'::text
                || array(SELECT it FROM unnest(srvoptions) it WHERE it !~ '^(port=|host=/)')
                || array(SELECT 'host=' || {directory} WHERE NOT EXISTS
                    (SELECT FROM unnest(srvoptions) it WHERE it ~ '^host(addr)?=[^/]'))
            WHERE srvfdw IN (SELECT oid FROM pg_foreign_data_wrapper
                    WHERE fdwname IN ('postgres_fdw', 'dblink_fdw'))
                AND NOT EXISTS (SELECT FROM unnest(srvoptions) it
                    WHERE it ~ '^(host|hostaddr|service)=' AND it !~ '=(localhost$|127[.]|::1$|/)')
                AND 'port={number}' = coalesce(
                    (SELECT it FROM unnest(srvoptions) it WHERE it ~ '^port='), 'port=5432')
            RETURNING oid, srvfdw)
        UPDATE pg_user_mapping SET umoptions = 'password_required=false'::text
            || array(SELECT it FROM unnest(umoptions) it WHERE it !~ '^password_required=')
        WHERE current_setting('server_version_num')::int >= 130000 AND umserver IN
            (SELECT oid FROM redirected WHERE srvfdw IN
                (SELECT oid FROM pg_foreign_data_wrapper WHERE fdwname = 'postgres_fdw'))"
    );
    let login = Login { user: ADMIN.into(), database: database.into() };
    let options = "-c default_transaction_read_only=off -c search_path=pg_catalog -c role=none";
    Session::open(keeper.dial()?, &login, options, || Ok(Vec::new()))?.query(&update).map(drop)
}

/// A copy must not fill the disk, which the original may be on too.
fn require_room(keeper: &Keeper, bytes: u64) -> Result<(), Trouble> {
    // The write-ahead log holds the data a second time, up to its limit of a gigabyte.
    let needed = bytes + bytes.min(1 << 30) + SPARE_BYTES;
    match free_bytes(&keeper.home.directory()).filter(|free| *free < needed) {
        Some(free) => Err(Trouble::Lasting(format!(
            "the disk is too full: a copy needs {}, and {} is free",
            size(needed),
            size(free)
        ))),
        None => Ok(()),
    }
}

/// Drops what an interrupted copy left in the private cluster.
pub fn drop_unfinished(keeper: &Keeper) -> Result<(), Failure> {
    let copy = keeper.copy().clone();
    let Some(database) = copy.unfinished.as_ref().filter(|_| copy.is_made()) else { return Ok(()) };
    let session = admin(keeper)?;
    // The restore of a keeper that was killed may still be running.
    session.query(&format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
         WHERE usename = {} AND pid <> pg_backend_pid()",
        escape_literal(ADMIN)
    ))?;
    let name = escape_literal(database);
    session
        .query(&format!("UPDATE pg_database SET datistemplate = false WHERE datname = {name}"))?;
    session.query(&format!("DROP DATABASE IF EXISTS {}", escape_identifier(database)))?;
    Ok(keeper.record(|copy| copy.unfinished = None)?)
}

pub fn has_database(session: &Session, database: &str) -> Result<bool, Failure> {
    let name = escape_literal(database);
    Ok(!session.query(&format!("SELECT 1 FROM pg_database WHERE datname = {name}"))?.is_empty())
}

/// Adds the roles that the private cluster lacks. Those that it has may have been changed since.
fn copy_roles(keeper: &Keeper, source: &Source, programs: &Path) -> Result<(), Failure> {
    let dumped = source.dump_roles(programs).output()?;
    if !dumped.status.success() {
        return Err(dump_trouble(dumped.status, &dumped.stderr).into());
    }
    let is_made = keeper.copy().is_made();
    let kept = match is_made {
        true => "SELECT 'ALTER ROLE ' || quote_ident(rolname) || ' ' FROM pg_roles",
        false => "SELECT 'ALTER ROLE ' || quote_ident(current_user) || ' '",
    };
    let kept = admin(keeper)?.query(kept)?;
    let lines = dumped.stdout.split_inclusive(|byte| *byte == b'\n');
    let script = lines.filter(|line| !kept.iter().any(|start| line.starts_with(start.as_bytes())));
    let script = script.collect::<Vec<_>>().concat();
    // Creating a role that exists fails, and does no harm. One that is missing fails the restore.
    let address = keeper.home.server_address()?;
    let mut psql = psql(keeper, programs, &address.path).stderr(Stdio::null()).spawn()?;
    let sent = psql.stdin.take().map(|mut stdin| stdin.write_all(&script));
    match (psql.wait()?.success(), sent) {
        (true, Some(Ok(()))) => Ok(()),
        _ => Err(Trouble::Passing("the private server stopped".into()).into()),
    }
}

/// A `psql` that runs its input in the private cluster, whose server has this `socket`.
fn psql(keeper: &Keeper, programs: &Path, socket: &Path) -> Command {
    let mut command = programs::command(&programs.join("psql"));
    command.args(["--no-psqlrc", "--quiet", "--no-password"]);
    command.env("PGHOST", socket.parent().unwrap_or(socket));
    command.env("PGPORT", keeper.copy().number.to_string());
    command.env("PGUSER", ADMIN).env("PGDATABASE", "template1");
    // These overrule what the database itself is set to.
    let options = "-c synchronous_commit=off -c default_transaction_read_only=off";
    command.env("PGOPTIONS", options).stdin(Stdio::piped()).stdout(Stdio::null());
    command
}

/// The dump passes through this process, so that both programs end at once if it is killed.
fn restore(
    keeper: &Keeper,
    mut dump: Command,
    programs: &Path,
    progress: impl Fn(u64),
) -> Result<(), Failure> {
    let address = keeper.home.server_address()?;
    let mut psql = psql(keeper, programs, &address.path);
    let mut psql = psql.arg("--set=ON_ERROR_STOP=1").stderr(Stdio::piped()).spawn()?;
    let mut dump = dump.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let pipes = dump.stdout.take().zip(psql.stdin.take());
    let (piped, dumped, restored) = std::thread::scope(|scope| {
        let ends = [dump, psql].map(|child| scope.spawn(|| Child::wait_with_output(child)));
        let piped = pipes.map(|(from, to)| pipe(from, to, progress));
        let [dumped, restored] =
            ends.map(|it| it.join().unwrap_or(Err(io::ErrorKind::Other.into())));
        (piped.is_some_and(|it| it.is_ok()), dumped, restored)
    });
    let (dumped, restored) = (dumped?, restored?);
    let trouble = match restored.status.code() {
        // `psql` takes the end of a broken dump for the end of a script, so `pg_dump` speaks first.
        _ if piped && !dumped.status.success() => dump_trouble(dumped.status, &dumped.stderr),
        Some(0) if piped => return Ok(()),
        _ if is_full(&keeper.home.directory()) => Trouble::Lasting("the disk is full".into()),
        // This is its code for an error in the script, and the server has not died of it.
        Some(3) if keeper.home.dial_server().is_ok() => {
            Trouble::Lasting(format!("the restore failed: {}", first_complaint(&restored.stderr)))
        }
        _ => Trouble::Passing("the private server or its restore was stopped".into()),
    };
    Err(trouble.into())
}

fn pipe(mut from: impl Read, mut to: impl Write, progress: impl Fn(u64)) -> io::Result<()> {
    let (mut sent, mut told) = (0, Instant::now());
    loop {
        match io::copy(&mut from.by_ref().take(1 << 20), &mut to)? {
            0 => return Ok(()),
            more => sent += more,
        }
        if told.elapsed() >= PROGRESS_EVERY {
            progress(sent);
            told = Instant::now();
        }
    }
}

fn dump_trouble(status: ExitStatus, stderr: &[u8]) -> Trouble {
    let said = String::from_utf8_lossy(stderr);
    let cause = format!("pg_dump failed: {}", first_complaint(stderr));
    match status.code() {
        None => Trouble::Passing("pg_dump was stopped".into()),
        Some(_) if MISHAPS.iter().any(|mishap| said.contains(mishap)) => Trouble::Passing(cause),
        Some(_) => Trouble::Lasting(cause),
    }
}
