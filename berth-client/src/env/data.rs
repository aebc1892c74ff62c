//! Sending native database drivers to a worktree's copies, where no library is loaded to do it.
//!
//! The preloads do not reach libpq. So the local settings in the checkout's env files are exported
//! with the copy's port, since a variable that is set already wins over such a file.

use std::ffi::OsString;
use std::path::Path;

use berth_disk::files;
use berth_disk::paths::SOCKET_ADDRESS_BYTES;
use berth_mover::ORIGIN;
use berth_proto::ops::{DataAddress, DataEngine, DataHere};
use berth_proto::records::Variables;
use berth_proto::text::{is_variable_name, split_mark};

use crate::daemon::Daemon;
use crate::mover::Mover;
use crate::pattern::regex;
use crate::repo::syntax::dotenv;
use crate::term::{output, shell};

/// The files that hold settings for development. An earlier one wins.
const FILES: [&str; 4] = [".env.development.local", ".env.local", ".env.development", ".env"];
const LOCAL_HOSTS: [&str; 4] = ["", "localhost", "127.0.0.1", "::1"];

/// Adds those settings to a checkout's exports, for one command in `directory`. A value that the
/// user gave the command wins over the files, and is sent to the copy too.
pub async fn export(daemon: &Daemon, directory: &Path, exports: &mut Variables) {
    let Some((mut settings, copies)) = gather(daemon, directory, exports).await else { return };
    let from_files = redirected(&settings, &copies);
    let inherited = shell::inherited_exports();
    let is_same_checkout = std::env::var(ORIGIN).ok().as_ref() == exports.get(ORIGIN);
    let is_users = |(name, value): &(String, String)| match inherited.contains(name) {
        true => is_same_checkout && from_files.get(name).is_some_and(|ours| ours != value),
        false => !exports.contains_key(name),
    };
    let text =
        |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    let users: Variables = std::env::vars_os().filter_map(text).filter(is_users).collect();
    settings.extend(users.clone());
    // `run` would otherwise remove these, as it does all that berth exported earlier.
    exports.extend(users.into_iter().filter(|(name, _)| inherited.contains(name)));
    exports.extend(redirected(&settings, &copies));
}

/// Like [`export`], for a shell, whose user's own variables stay as they are.
pub async fn export_to_shell(daemon: &Daemon, directory: &Path, exports: &mut Variables) {
    let Some((settings, copies)) = gather(daemon, directory, exports).await else { return };
    let inherited = shell::inherited_exports();
    let mut changed = redirected(&settings, &copies);
    changed.retain(|name, _| {
        exports.contains_key(name) || inherited.contains(name) || std::env::var_os(name).is_none()
    });
    exports.extend(changed);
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
    let mut settings = exports.clone();
    for folder in directory.ancestors().filter(|it| it.starts_with(root)).chain([root]) {
        for text in FILES.iter().filter_map(|name| files::read_limited(&folder.join(name)).ok()) {
            let assignments = dotenv::parse(split_mark(&String::from_utf8_lossy(&text)).1);
            dotenv::apply(&assignments.unwrap_or_default(), &mut settings);
        }
    }
    Some((settings, copies))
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
