//! Finding the database servers that are processes of this machine, and their clients.
//!
//! Only the server's own process counts. A tunnel or a pooler on the same port may lead anywhere.

use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use berth_proto::Port;
use berth_proto::ops::DataEngine;
use nix::unistd::geteuid;

use super::platform::{Platform, Process, Socket, SocketId};
use super::scanner::{Held, Scanner};
use super::{Host, lineage};
use crate::domain::data::{Original, POSTGRES_PORTS, engine_named};
use crate::domain::facts::Ancestor;

const POSTGRES_SOCKET: &str = ".s.PGSQL.";
/// Where libpq looks for a socket when it is given no host.
const POSTGRES_DIRECTORIES: [&str; 2] = ["/run/postgresql", "/tmp"];
/// These often run under Postgres's own account.
const POOLERS: [&str; 4] = ["pgbouncer", "pgpool", "pgcat", "odyssey"];
/// A server opens its sockets and takes its title one after the other.
const SETTLING: Duration = Duration::from_secs(2);

/// The processes of database servers that are at work at this instant, whoever runs them.
pub fn working(host: &Host) -> impl Iterator<Item = Process> {
    let is_database = |pid: &u32| host.name(*pid).is_some_and(|it| engine_named(&it).is_some());
    let databases = host.pids().into_iter().filter(is_database);
    databases.filter(|pid| host.is_working(*pid)).filter_map(|pid| host.process(pid))
}

/// The servers behind these listening sockets, and any Postgres that has only a Unix socket. No
/// holder is looked for on a port that `is_handed_out`, where servers come and go all day.
pub fn servers(
    scanner: &Scanner,
    all: &[Socket],
    is_handed_out: impl Fn(Port) -> bool,
) -> Vec<Original> {
    let host = &scanner.host;
    let (others, sockets): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| it.port().is_none_or(&is_handed_out));
    let mut before = scanner.databases.lock().clone();
    let is_settled = |id| before.get(id).is_some_and(|(seen, _)| seen.elapsed() > SETTLING);
    let unsettled = sockets.iter().copied().filter(|it| !is_settled(&it.id));
    for held in scanner.resolve(&Vec::from_iter(unsettled.cloned())) {
        let seen = before.get(&held.socket.id).map_or_else(Instant::now, |(seen, _)| *seen);
        before.insert(held.socket.id, (seen, behind(host, &held)));
    }
    let open = BTreeSet::from_iter(sockets.iter().map(|socket| socket.id));
    before.retain(|id, _| open.contains(id));
    let found = |socket: &&Socket| before.get(&socket.id).and_then(|(_, it)| it.as_ref());
    // Where something else shares the number, nobody can say which of the two a client gets.
    let is_alone = |server: &&Original| {
        let mut same = sockets.iter().filter(|it| it.port() == Some(server.number));
        same.all(|it| found(it).is_some_and(|it| it.process == server.process))
    };
    let mut servers = Vec::from_iter(sockets.iter().filter_map(found).filter(is_alone).cloned());
    *scanner.databases.lock() = before;

    let is_portless = |number: &Port| all.iter().all(|it| it.port() != Some(*number));
    let numbers = POSTGRES_PORTS.filter_map(Port::new).filter(is_portless);
    let mut portless = Vec::from_iter(numbers.filter_map(|number| portless_postgres(host, number)));
    // A checkout's own Postgres has been moved to another port, but names its socket as before.
    portless.retain(|server| {
        let held = host.descriptors(server.process.pid);
        servers.iter().all(|it| it.process != server.process)
            && !held.iter().any(|held| others.iter().any(|it| it.id == held.socket))
    });
    servers.extend(portless);
    servers.sort_by_key(|server| server.number);
    servers.dedup_by_key(|server| server.number);
    servers
}

fn behind(host: &Host, held: &Held) -> Option<Original> {
    let number = held.socket.port()?;
    let Some(holding) = &held.by else { return of_account(host, held.socket.uid?, number) };
    let process = host.process(holding.sighting.process.pid);
    describe(host, &process.filter(|_| holding.sighting.container.is_none())?, number)
}

/// The server of a system account, whose descriptors only root may read. Anyone may read its name
/// and its command line.
fn of_account(host: &Host, uid: u32, number: Port) -> Option<Original> {
    let own = host.pids().into_iter().filter(|pid| uid != 0 && host.uid(*pid) == Some(uid));
    let processes = Vec::from_iter(own.filter_map(|pid| host.process(pid)));
    let has_pooler = processes.iter().any(|it| POOLERS.contains(&it.name.as_str()));
    let is_first = |it: &&Process| {
        processes.iter().all(|parent| parent.id.pid != it.parent || parent.name != it.name)
    };
    let serves = |process: &&Process| match engine_named(&process.name) {
        Some(DataEngine::Postgres) => {
            !has_pooler && !postgres_sockets(host, uid, number).is_empty()
        }
        // Redis puts its address in its title.
        Some(DataEngine::Redis) => {
            let title = host.arguments(process.id.pid).join(" ");
            title.split_whitespace().any(|word| word.ends_with(&format!(":{number}")))
        }
        Some(DataEngine::Mysql) => number.get() == 3306,
        Some(DataEngine::Mongodb) => number.get() == 27017,
        None => false,
    };
    describe(host, processes.iter().filter(is_first).find(serves)?, number)
}

/// A test's throwaway cluster has its socket elsewhere, so only libpq's own directories count.
fn portless_postgres(host: &Host, number: Port) -> Option<Original> {
    let socket = POSTGRES_DIRECTORIES.into_iter().find_map(|directory| {
        let path = Path::new(directory).join(format!("{POSTGRES_SOCKET}{number}"));
        Some((owner_of_socket(&path)?, path))
    });
    let (uid, path) = socket?;
    let Ok(lock_file) = std::fs::read_to_string(path.with_added_extension("lock")) else {
        return (uid != geteuid().as_raw()).then(|| of_account(host, uid, number))?;
    };
    let process = host.process(lock_file.lines().next()?.parse().ok()?)?;
    // The file system is shared with other network namespaces, whose servers are not this one's.
    describe(host, &process, number).filter(|_| host.shares_network(process.id.pid))
}

fn describe(host: &Host, process: &Process, number: Port) -> Option<Original> {
    let (engine, pid) = (engine_named(&process.name)?, process.id.pid);
    let uid = host.uid(pid)?;
    let held: BTreeSet<SocketId> = host.descriptors(pid).iter().map(|it| it.socket).collect();
    let listening = host.unix_listeners().into_iter();
    let is_its = |(id, path): &(SocketId, PathBuf)| match held.is_empty() {
        false => held.contains(id),
        true => engine == DataEngine::Redis && owner_of_socket(path) == Some(uid),
    };
    let mut sockets = Vec::from_iter(listening.filter(is_its).map(|(_, path)| path));
    if sockets.is_empty() && engine == DataEngine::Postgres {
        sockets = postgres_sockets(host, uid, number);
    }
    let sockets: BTreeSet<PathBuf> = sockets.iter().flat_map(|path| spellings(path)).collect();
    // Redis's title has its address after the program.
    let titled = || {
        let first = host.arguments(pid).into_iter().next()?;
        let program = if engine == DataEngine::Redis { first.split(' ').next()? } else { &first };
        Some(PathBuf::from(program)).filter(|it| it.is_absolute())
    };
    let program = host.executable(pid).or_else(titled);
    let sockets = sockets.into_iter().collect();
    Some(Original { engine, number, sockets, program, uid, process: process.id })
}

/// The sockets of an account that are named as those of a Postgres on `number` are.
fn postgres_sockets(host: &Host, uid: u32, number: Port) -> Vec<PathBuf> {
    let name = format!("{POSTGRES_SOCKET}{number}");
    let usual = POSTGRES_DIRECTORIES.map(|directory| Path::new(directory).join(&name));
    let paths = host.unix_listeners().into_iter().map(|(_, path)| path).chain(usual);
    paths.filter(|path| path.ends_with(&name) && owner_of_socket(path) == Some(uid)).collect()
}

fn owner_of_socket(path: &Path) -> Option<u32> {
    let file = std::fs::symlink_metadata(path).ok();
    file.filter(|file| file.file_type().is_socket()).map(|file| file.uid())
}

/// A socket's path as it was bound, without symlinks, and through the `/var/run` that libpq uses.
fn spellings(path: &Path) -> Vec<PathBuf> {
    let Some(real) = path.canonicalize().ok().filter(|_| path.is_absolute()) else {
        return Vec::new();
    };
    let aliased = real.strip_prefix("/run").ok().map(|rest| Path::new("/var/run").join(rest));
    [path.into(), real].into_iter().chain(aliased).collect()
}

/// This user's processes that are connected to a server, less those that share it on purpose.
/// `is_wanted` saves reading the descriptors of processes in other directories.
pub fn clients(host: &Host, server: &Original, is_wanted: impl Fn(&Path) -> bool) -> Vec<Ancestor> {
    let sockets = host.sockets_connected_to(server.number, &server.sockets);
    if sockets.is_empty() {
        return Vec::new();
    }
    let is_client = |pid: &u32| {
        host.directory(*pid).is_some_and(|directory| is_wanted(&directory.path))
            && host.descriptors(*pid).iter().any(|it| sockets.contains(&it.socket))
            && !host.environment(*pid).is_some_and(|it| it.shares_data)
    };
    let processes = host.pids().into_iter().filter(is_client).filter_map(|pid| host.process(pid));
    let mut clients = Vec::from_iter(processes.map(|process| lineage::describe(host, process)));
    clients.sort_by_key(|client| client.id);
    clients
}
