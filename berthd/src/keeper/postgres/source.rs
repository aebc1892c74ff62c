//! Reading the original. All that berth itself does there is in this file.
//!
//! Every session is read-only, runs one of the queries below or is `pg_dump`'s, and has the
//! application's own credentials.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::tls;
use super::wire::{Failure, Login, Session};
use crate::domain::data::Original;
use crate::keeper::client::Way;
use crate::keeper::{Trouble, programs};

const READ_ONLY: &str = "-c default_transaction_read_only=on";
/// The databases through which a cluster is managed, and is read when the wanted one is not there.
pub const MAINTENANCE: [&str; 2] = ["postgres", "template1"];
/// The settings that change what applications see, and that any user may read. Preloaded libraries
/// are left out on purpose: a scheduler in the copy would run its jobs against the original.
const FACTS: &str = "\
    SELECT json_build_object(
        'version', current_setting('server_version_num')::int / 10000,
        'superuser', (SELECT rolname FROM pg_catalog.pg_roles WHERE oid = 10),
        'bytes', pg_catalog.pg_database_size(current_database()),
        'databases', array(SELECT datname FROM pg_catalog.pg_database WHERE datallowconn),
        'encoding', (SELECT pg_encoding_to_char(encoding) FROM pg_catalog.pg_database WHERE datname = 'template1'),
        'template', (SELECT to_json(it) FROM pg_catalog.pg_database it WHERE datname = 'template1'),
        'settings', (SELECT json_object_agg(name, reset_val) FROM pg_catalog.pg_settings
            WHERE source IN ('configuration file', 'command line') AND name IN (
                'DateStyle', 'IntervalStyle', 'TimeZone', 'default_text_search_config',
                'default_transaction_isolation', 'lc_monetary', 'lc_numeric', 'lc_time',
                'max_connections', 'max_locks_per_transaction', 'max_prepared_transactions',
                'search_path', 'wal_level')))";

/// What a private cluster must have in common with the original.
#[derive(Deserialize)]
pub struct Facts {
    /// The major version.
    pub version: u32,
    /// The role that `initdb` made.
    pub superuser: String,
    /// The size of the database through which this was read.
    pub bytes: u64,
    /// The names of all that can be connected to.
    pub databases: Vec<String>,
    pub encoding: String,
    pub template: Locale,
    pub settings: Option<std::collections::BTreeMap<String, String>>,
}

/// What new databases get, from `template1`'s row in `pg_database`.
#[derive(Deserialize)]
pub struct Locale {
    pub datcollate: String,
    pub datctype: String,
    pub datlocprovider: Option<String>,
    #[serde(alias = "daticulocale")]
    pub datlocale: Option<String>,
}

/// The original, as one client may read it.
pub struct Source {
    pub original: Original,
    pub facts: Facts,
    /// The wanted database exists there.
    pub has_database: bool,
    host: PathBuf,
    is_encrypted: bool,
    /// With a database that exists.
    login: Login,
    password: Option<Vec<u8>>,
}

impl Source {
    /// Logs in as the client would have. `password` is called only if the original demands one.
    pub fn open(
        original: Original,
        way: Way,
        is_encrypted: bool,
        wanted: &Login,
        mut password: impl FnMut() -> io::Result<Vec<u8>>,
    ) -> Result<Self, Failure> {
        let mut given = None;
        let mut enter = |database: &str| {
            let login = Login { database: database.into(), ..wanted.clone() };
            let (server, host) = way.dial(original.number, &original.sockets)?;
            let server = tls::connect_if(is_encrypted, server)?;
            let remember = || password().inspect(|password| given = Some(password.clone()));
            Ok((Session::open(server, &login, READ_ONLY, remember)?, login, host))
        };
        let entered: Result<_, Failure> = enter(&wanted.database);
        let has_database = !entered.as_ref().is_err_and(Failure::is_unknown_database);
        let (session, login, host) = match entered {
            Err(unknown) if !has_database => {
                MAINTENANCE.into_iter().find_map(|it| enter(it).ok()).ok_or(unknown)?
            }
            entered => entered?,
        };
        let unreadable =
            |cause: &str| Trouble::Lasting(format!("cannot read its settings: {cause}"));
        let facts = session.query(FACTS).map_err(|failure| match failure {
            // Class 42 is a lack of rights, or a server that is too old for the query.
            Failure::Server { code, message } if code.starts_with("42") => unreadable(&message),
            failure => failure.trouble(),
        })?;
        let facts =
            serde_json::from_str(&facts.concat()).map_err(|it| unreadable(&it.to_string()))?;
        Ok(Self { original, facts, has_database, host, is_encrypted, login, password: given })
    }

    /// Prints the roles, without their passwords.
    pub fn dump_roles(&self, programs: &Path) -> Command {
        // libpq would take any other name for the address of a server.
        let is_plain = !self.login.database.contains(['=', ':']);
        let database = if is_plain { &self.login.database } else { MAINTENANCE[0] };
        let mut command = self.reader(&programs.join("pg_dumpall"));
        command.args(["--roles-only", "--no-role-passwords", "--database", database]);
        command
    }

    /// Prints the wanted database. It fails rather than leave out rows that a policy hides.
    pub fn dump_database(&self, programs: &Path) -> Command {
        let mut command = self.reader(&programs.join("pg_dump"));
        // A tablespace is a directory of the original's, and a subscription owns a slot elsewhere.
        command.args(["--create", "--no-tablespaces", "--no-subscriptions"]);
        command
    }

    fn reader(&self, program: &Path) -> Command {
        let mut command = programs::command(program);
        command.arg("--no-password").stdin(Stdio::null());
        command.env("PGHOST", &self.host).env("PGPORT", self.original.number.to_string());
        command.env("PGUSER", &self.login.user).env("PGDATABASE", &self.login.database);
        command
            .env("PGOPTIONS", READ_ONLY)
            .env("PGSSLMODE", if self.is_encrypted { "prefer" } else { "disable" })
            .env("PGGSSENCMODE", "disable");
        // Any user may read a command line, but only this one an environment.
        command.envs(self.password.iter().map(|it| ("PGPASSWORD", OsStr::from_bytes(it))));
        command
    }
}
