//! Sending native database drivers to a worktree's copies, where no library is loaded to do it.
//!
//! No preload reaches Go, PHP or Prisma's engine. So the local settings in the checkout's env files
//! are exported with the copy's port, since a variable that is set already wins over such a file.
//! It would win over the env file of a test suite too, so there that file's values take its place.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use berth_disk::files;
use berth_disk::paths::SOCKET_ADDRESS_BYTES;
use berth_mover::ORIGIN;
use berth_proto::ops::{DataAddress, DataEngine, DataHere};
use berth_proto::records::Variables;
use berth_proto::text::{is_variable_name, split_mark};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::daemon::Daemon;
use crate::mover::Mover;
use crate::pattern::regex;
use crate::repo::syntax::dotenv::{self, Assignment};
use crate::term::{output, shell};

/// The files that hold settings for development. An earlier one wins.
const FILES: [&str; 4] = [".env.development.local", ".env.local", ".env.development", ".env"];
const TEST_FILES: [&str; 3] = [".env.test.local", ".env.test", ".env.testing"];
/// Holds the [`Defaults`]. The preloads watch for the env files of tests only where it is set.
const DEFAULTS: &str = "BERTH_DATA_DEFAULTS";
const LOCAL_HOSTS: [&str; 4] = ["", "localhost", "127.0.0.1", "::1"];

/// The variables that berth set only in place of an env file, so that they can give way to another.
#[derive(Serialize, Deserialize)]
struct Defaults {
    copies: Vec<DataAddress>,
    /// One for each name with its value, which may hold a password.
    digests: BTreeSet<String>,
}

impl Defaults {
    fn variable<'a>(
        copies: Vec<DataAddress>,
        settings: impl Iterator<Item = (&'a String, &'a String)>,
    ) -> (String, String) {
        let defaults = Self { copies, digests: settings.map(digest).collect() };
        (DEFAULTS.into(), serde_json::to_string(&defaults).unwrap_or_default())
    }
}

fn digest((name, value): (&String, &String)) -> String {
    format!("{:.8x}", Sha256::digest(format!("{name}={value}")))
}

/// Adds those settings to a checkout's exports, for one command in `directory`. A value that the
/// user gave the command wins over the files, and is sent to the copy too.
pub async fn export(
    daemon: &Daemon,
    directory: &Path,
    command: &[OsString],
    exports: &mut Variables,
) {
    let Some((mut settings, copies)) = gather(daemon, directory, exports).await else { return };
    let from_files = redirected(&settings, &copies);
    let inherited = shell::inherited_exports();
    let is_same_checkout = std::env::var(ORIGIN).ok().as_ref() == exports.get(ORIGIN);
    let is_users = |(name, value): &(String, String)| match inherited.contains(name) {
        true => is_same_checkout && from_files.get(name).is_some_and(|ours| ours != value),
        false => !exports.contains_key(name),
    };
    let users: Variables = environment().into_iter().filter(is_users).collect();
    let is_default =
        |(name, _): &(&String, _)| !users.contains_key(*name) && !exports.contains_key(*name);
    let defaults = Defaults::variable(copies.clone(), from_files.iter().filter(is_default));
    settings.extend(users.clone());
    // `run` would otherwise remove these, as it does all that berth exported earlier.
    exports.extend(users.clone().into_iter().filter(|(name, _)| inherited.contains(name)));
    exports.extend(redirected(&settings, &copies).into_iter().chain([defaults]));
    if is_test(command, &users) {
        let environment = users.into_iter().chain(exports.clone()).collect();
        exports.extend(for_tests(directory, None, &environment).unwrap_or_default());
    }
}

/// A program with no preload does not say which env file it reads, so its command must tell.
fn is_test(command: &[OsString], variables: &Variables) -> bool {
    let runner = regex!(r"^test$|(^|/)(phpunit|pest)$");
    command.iter().take(3).any(|word| runner.is_match(&word.to_string_lossy()))
        || variables.iter().any(|(name, value)| {
            name.ends_with("_ENV") && ["test", "testing"].contains(&value.as_str())
        })
}

/// The changes that give a program the settings of the env file of its tests, on the copies. With
/// no `file` the usual ones are assumed, and still give way to one that the program opens later.
pub fn for_tests(
    directory: &Path,
    file: Option<&Path>,
    environment: &Variables,
) -> Option<Variables> {
    let Defaults { copies, digests } = serde_json::from_str(environment.get(DEFAULTS)?).ok()?;
    let root = Path::new(environment.get(ORIGIN)?);
    let (mut defaults, given): (Variables, Variables) = environment
        .clone()
        .into_iter()
        .partition(|(name, it)| digests.contains(&digest((name, it))));
    let (directory, tests) = match file.map(|it| directory.join(it)) {
        Some(file) => {
            let folder = file.parent()?.canonicalize().ok().filter(|it| it.starts_with(root))?;
            (folder, vec![file.with_added_extension("local"), file])
        }
        None => (directory.into(), files_around(directory, root, &TEST_FILES)),
    };
    // Each kind of file may use the other's variables.
    let development = files_around(&directory, root, &FILES);
    let (mut known, mut named) = (with_files(given.clone(), &development), Variables::new());
    for assignment in tests.iter().rev().flat_map(|file| assignments(file)) {
        if !given.contains_key(&assignment.name) {
            let value = assignment.value(&known);
            known.insert(assignment.name.clone(), value.clone());
            named.insert(assignment.name, value);
        }
    }
    let mut settings = with_files(given.into_iter().chain(named.clone()).collect(), &development);
    let moved = redirected(&settings, &copies);
    settings.extend(moved.clone());
    settings.retain(|name, _| {
        defaults.contains_key(name) || (named.contains_key(name) && moved.contains_key(name))
    });
    defaults.extend(settings.clone());
    defaults.retain(|name, _| file.is_none() || !named.contains_key(name));
    settings.extend([Defaults::variable(copies, defaults.iter())]);
    Some(settings)
}

/// This process's variables.
pub fn environment() -> Variables {
    let text =
        |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(text).collect()
}

/// Like [`export`], for a shell, whose user's own variables stay as they are.
pub async fn export_to_shell(daemon: &Daemon, directory: &Path, exports: &mut Variables) {
    let Some((settings, copies)) = gather(daemon, directory, exports).await else { return };
    let inherited = shell::inherited_exports();
    let mut changed = redirected(&settings, &copies);
    changed.retain(|name, _| {
        exports.contains_key(name) || inherited.contains(name) || std::env::var_os(name).is_none()
    });
    let defaults = changed.iter().filter(|(name, _)| !exports.contains_key(*name));
    let defaults = Defaults::variable(copies, defaults);
    exports.extend(changed.into_iter().chain([defaults]));
}

/// The checkout's settings and the addresses of its copies, if it needs any redirected.
async fn gather(
    daemon: &Daemon,
    directory: &Path,
    exports: &Variables,
) -> Option<(Variables, Vec<DataAddress>)> {
    let root = Path::new(exports.get(ORIGIN).filter(|_| Mover::chosen() == Some(Mover::Preloads))?);
    let warn = |error: &_| output::warn(&format!("native drivers may reach main's data: {error}"));
    let data = daemon.call(&DataHere { open: true }).await.inspect_err(warn).ok();
    let copies = data.filter(|data| !data.own.is_empty())?.own;
    Some((with_files(exports.clone(), &files_around(directory, root, &FILES)), copies))
}

/// The paths with these names in `directory` and above it in its checkout, nearest first.
fn files_around(directory: &Path, root: &Path, names: &[&str]) -> Vec<PathBuf> {
    let folders = directory.ancestors().filter(|it| it.starts_with(root)).chain([root]);
    folders.flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
}

fn with_files(mut settings: Variables, files: &[PathBuf]) -> Variables {
    files.iter().for_each(|file| dotenv::apply(&assignments(file), &mut settings));
    settings
}

fn assignments(file: &Path) -> Vec<Assignment> {
    let text = files::read_limited(file).unwrap_or_default();
    dotenv::parse(split_mark(&String::from_utf8_lossy(&text)).1).unwrap_or_default()
}

/// The settings that must change to reach the copies, with their new values.
fn redirected(settings: &Variables, copies: &[DataAddress]) -> Variables {
    let copy_of = |number: &str| copies.iter().find(|it| it.original.to_string() == number)?.port;
    let is_local =
        |host: &str| settings.get(host).is_none_or(|it| LOCAL_HOSTS.contains(&it.as_str()));
    let url = regex!(
        r"^(?<start>(?:jdbc:)?(?<scheme>postgres(?:ql)?|postgis|ecto|redis|valkey)(?:\+\w+)?://(?:[^/?#]*@)?(?:localhost|127\.0\.0\.1|\[::1\]))(?::(?<port>\d+))?(?<rest>[/?].*)?$"
    );
    let redirect = |name: &str, value: &str| match url.captures(value) {
        Some(it) => {
            let default =
                if ["redis", "valkey"].contains(&&it["scheme"]) { "6379" } else { "5432" };
            let port = copy_of(it.name("port").map_or(default, |port| port.as_str()))?;
            Some(format!("{}:{port}{}", &it["start"], it.name("rest").map_or("", |it| it.as_str())))
        }
        None => {
            // `PGPORT` is left alone: libpq would also use it for remote servers.
            let stem = name.strip_suffix("_PORT")?;
            let hosts = ["HOST", "HOSTNAME", "SERVER"].map(|word| format!("{stem}_{word}"));
            hosts
                .iter()
                .all(|host| is_local(host))
                .then(|| copy_of(value))?
                .map(|it| it.to_string())
        }
    };
    let changed =
        settings.iter().filter_map(|(name, it)| Some((name.clone(), redirect(name, it)?)));
    let mut changed: Variables = changed.filter(|(name, _)| is_variable_name(name)).collect();

    let number = settings.get("PGPORT").map_or("5432", String::as_str);
    let is_meant =
        |it: &&DataAddress| it.engine == DataEngine::Postgres && it.original.to_string() == number;
    let directory = copies.iter().find(is_meant).and_then(|copy| copy.directory.clone());
    let fits =
        |directory: &String| directory.len() + "/.s.PGSQL.65535".len() <= SOCKET_ADDRESS_BYTES;
    let directory = directory.filter(|it| fits(it) && is_local("PGHOST"));
    changed.extend(directory.map(|directory| ("PGHOST".into(), directory)));
    changed
}

#[cfg(test)]
mod tests {
    use berth_proto::Port;

    use super::*;

    fn changes(settings: &[(&str, &str)]) -> Vec<String> {
        let copy = |engine, original, port| DataAddress {
            engine,
            original: Port::new(original).unwrap(),
            port: Port::new(port),
            directory: Some("/copy".into()),
        };
        let copies =
            [copy(DataEngine::Postgres, 5432, 65535), copy(DataEngine::Redis, 6379, 65534)];
        let settings = settings.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let changed = redirected(&settings.collect(), &copies);
        changed.iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    #[test]
    fn local_addresses_get_the_copys_port() {
        let settings = [
            ("CACHE", "redis://localhost"),
            ("DATABASE_URL", "postgres://shop:p@ss@127.0.0.1:5432/shop?a=b"),
            ("DB_HOST", "localhost"),
            ("DB_PORT", "5432"),
        ];
        let expected = [
            "CACHE=redis://localhost:65534",
            "DATABASE_URL=postgres://shop:p@ss@127.0.0.1:65535/shop?a=b",
            "DB_PORT=65535",
            "PGHOST=/copy",
        ];
        assert_eq!(changes(&settings), expected);
    }

    #[test]
    fn other_servers_are_left_alone() {
        let settings = [
            ("A", "postgres://db.example:5432/shop"),
            ("B", "postgres://localhost.example/shop"),
            ("C", "postgres://localhost:6543/shop"),
            ("DB_HOST", "db.example"),
            ("DB_PORT", "5432"),
            ("PGHOST", "db.example"),
            ("PGPORT", "5432"),
        ];
        assert_eq!(changes(&settings), [""; 0]);
    }
}
