//! A private Postgres. A database is copied when the worktree first asks for it.
//!
//! A client's first packet names its user and database, and a server may ask it for its password.
//! So the keeper learns what to copy, and with which credentials, without reading any config.

mod certificate;
mod cluster;
mod copying;
mod mentions;
mod source;
mod tls;
mod wire;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use berth_proto::text::{printable, shorten};
use socket2::Socket;

use self::mentions::Mentions;
use self::source::{MAINTENANCE, Source};
use self::wire::{Failure, Login, Session};
use super::client::{Client, pump};
use super::telling::RunsStderr;
use super::{Engine, Keeper, Trouble, server};

/// berth's own role in a private cluster.
const ADMIN: &str = "berth_keeper";
/// How long a client may take to say who it is.
const LOGIN_TIME: Duration = Duration::from_mins(1);
/// The error code for a connection that the server rejects.
const REJECTED: &str = "08004";
/// The error code of a server that is starting or recovering.
const NOT_YET: &str = "57P03";

pub struct Postgres;

impl Engine for Postgres {
    fn command(&self, keeper: &Keeper) -> Result<Command, Trouble> {
        cluster::server_command(keeper)
    }

    /// Any other error, such as a role that is yet to be made, comes from a server that is up.
    fn is_ready(&self, server: UnixStream) -> bool {
        match admin_on(server) {
            Ok(_) => true,
            Err(Failure::Server { code, .. }) => code != NOT_YET,
            Err(Failure::Other(_)) => false,
        }
    }

    fn serve(&self, keeper: &Keeper, mut client: Client) -> io::Result<()> {
        client.socket.set_read_timeout(Some(LOGIN_TIME))?;
        let offer = || certificate::offer(keeper, client.way);
        let opening = wire::read_opening(&mut client.socket, offer, tls::accept)?;
        let Some(login) = &opening.login else {
            let mut server = keeper.home.dial_server()?;
            return server.write_all(&opening.packet).and_then(|()| client.relay(server));
        };
        let guest = Guest {
            keeper,
            client: &client,
            login,
            is_encrypted: opening.is_encrypted,
            password: OnceLock::new(),
            stderr: OnceLock::new(),
            is_welcomed: AtomicBool::new(false),
            is_relayed: false,
        };
        let trouble = match guest.connect(&opening.packet) {
            Ok((server, uncopied)) if uncopied.is_empty() => return client.relay(server),
            Ok((server, uncopied)) => {
                let mut mentions = Mentions::of(uncopied);
                let look =
                    |said: &[u8]| mentions.in_piece(said).iter().for_each(|it| guest.fetch(it));
                return client.relay_after(server, |from, to| pump(from, to, look));
            }
            Err(Failure::Server { code, message }) => {
                return wire::refuse(&client.socket, &code, &message);
            }
            Err(Failure::Other(trouble)) => trouble,
        };
        // A full disk shows in many ways, such as a server that has crashed and is recovering.
        let is_full = server::is_full(&keeper.home.directory());
        let cause = if is_full { "the disk is full" } else { trouble.cause() };
        let line =
            format!("berth: this worktree's copy of {} is not available: {cause}", login.database);
        wire::refuse(&client.socket, REJECTED, &printable(&line))
    }
}

/// A client that has yet to be connected to a server.
struct Guest<'a> {
    keeper: &'a Keeper,
    client: &'a Client,
    login: &'a Login,
    /// The original is asked for TLS too, because its rules for logging in may depend on that.
    is_encrypted: bool,
    /// It is asked for once, and forgotten with the guest.
    password: OnceLock<Vec<u8>>,
    stderr: OnceLock<Option<RunsStderr>>,
    /// It has been told that it is logged in.
    is_welcomed: AtomicBool,
    /// Its server has taken over, so nothing else may be sent to it.
    is_relayed: bool,
}

impl Guest<'_> {
    /// Returns the server that takes over from here, and the databases to copy if the client should
    /// name them.
    fn connect(&self, packet: &[u8]) -> Result<(Socket, Vec<String>), Failure> {
        self.prepare()?;
        let is_managing =
            MAINTENANCE.contains(&self.login.database.as_str()) && !self.keeper.is_shared();
        // A copy goes on working while the original is down, or refuses this login.
        let source = is_managing.then(|| self.source().ok()).flatten();
        let mut uncopied = source.map(|it| it.facts.databases).unwrap_or_default();
        uncopied.retain(|it| it != "template1" && !self.is_settled(it));
        let mut server = match self.keeper.is_shared() {
            true => tls::connect_if(self.is_encrypted, self.keeper.dial_original(self.client)?)?,
            false => self.keeper.dial()?.into(),
        };
        // A client that logged in itself would bind its password to the wrong TLS session.
        if self.password.get().is_none() && !self.is_welcomed.load(Relaxed) && !self.is_encrypted {
            server.write_all(packet)?;
        } else {
            wire::log_in(&server, packet, &self.login.user, || self.password())?;
            self.welcome()?;
        }
        Ok((server, uncopied))
    }

    /// Copies another database, which a statement is about. If that fails, so may the statement.
    fn fetch(&self, database: &str) {
        let guest = Guest {
            login: &Login { database: database.into(), ..self.login.clone() },
            // It is too late to ask for one.
            password: self.password.get().cloned().unwrap_or_default().into(),
            stderr: OnceLock::new(),
            is_welcomed: true.into(),
            is_relayed: true,
            ..*self
        };
        if let Err(failure) = guest.prepare() {
            guest.tell(&format!("cannot copy {database}: {}", failure.trouble().cause()));
        }
    }

    fn is_settled(&self, database: &str) -> bool {
        let copy = self.keeper.copy();
        copy.copied.contains(database) || copy.created.contains(database)
    }

    /// Returns once the database is whole, is the worktree's own affair, or is to be shared.
    fn prepare(&self) -> Result<(), Failure> {
        let (keeper, database) = (self.keeper, &self.login.database);
        let is_settled = || self.is_settled(database);
        // Even from another database, what a crash left could be used as a template.
        let is_left = keeper.copy().unfinished.is_some();
        if is_left && let Some(_making) = keeper.making.try_lock() {
            copying::drop_unfinished(keeper).map_err(Failure::trouble)?;
        }
        // A database that the worktree has just created need not wait for another's copy.
        if is_settled() || self.adopt_own()? {
            return Ok(());
        }
        let _making = keeper.making.lock();
        if is_settled() || keeper.is_shared() {
            return Ok(());
        }
        copying::drop_unfinished(keeper).map_err(Failure::trouble)?;
        // The worktree may have created it during the wait.
        if self.adopt_own()? {
            return Ok(());
        }
        match self.copy() {
            Err(Failure::Other(trouble)) => match keeper.give_up(&trouble) {
                Some(line) => self.tell(&line),
                None => return Err(trouble.into()),
            },
            result => result?,
        }
        Ok(())
    }

    /// Records the database as the worktree's own, if the private cluster has it and berth did not
    /// put it there.
    fn adopt_own(&self) -> Result<bool, Trouble> {
        let (keeper, database) = (self.keeper, &self.login.database);
        if !keeper.copy().is_made() {
            return Ok(false);
        }
        let exists = admin(keeper).and_then(|session| copying::has_database(&session, database));
        // A copy is on record before its database exists, so this order leaves no gap.
        let exists = exists.map_err(Failure::trouble)?;
        let is_berths = {
            let copy = keeper.copy();
            copy.unfinished.as_ref() == Some(database) || copy.copied.contains(database)
        };
        if !exists || is_berths {
            return Ok(false);
        }
        keeper.record(|copy| copy.created.extend([database.clone()]))?;
        Ok(true)
    }

    /// An error of the original's, such as a wrong password, goes to the client as it is.
    fn copy(&self) -> Result<(), Failure> {
        let source = self.source()?;
        let copied =
            copying::copy(self.keeper, &source, &self.login.database, &|line| self.tell(line));
        Ok(copied.map_err(Failure::trouble)?)
    }

    fn source(&self) -> Result<Source, Failure> {
        let (original, password) = (self.keeper.original()?, || self.password());
        Source::open(original, self.client.way, self.is_encrypted, self.login, password)
    }

    fn password(&self) -> io::Result<Vec<u8>> {
        if let Some(password) = self.password.get() {
            return Ok(password.clone());
        }
        let password = wire::ask_for_password(&self.client.socket)?;
        Ok(self.password.get_or_init(|| password).clone())
    }

    fn welcome(&self) -> io::Result<()> {
        match self.is_welcomed.swap(true, Relaxed) {
            true => Ok(()),
            false => wire::welcome(&self.client.socket),
        }
    }

    /// Outside `berth run` the line goes to the client as a notice, which libpq prints.
    fn tell(&self, line: &str) {
        match self.stderr.get_or_init(|| RunsStderr::of(self.client, &self.keeper.scanner.host)) {
            Some(stderr) => stderr.tell(line),
            None if self.is_relayed => {}
            None => {
                let line = format!("berth: {}", printable(line));
                let _ = self.welcome().and_then(|()| wire::notice(&self.client.socket, &line));
            }
        }
    }
}

/// A session in the private cluster. It must be short: `CREATE DATABASE` waits for it.
fn admin(keeper: &Keeper) -> Result<Session, Failure> {
    admin_on(keeper.dial()?)
}

fn admin_on(server: UnixStream) -> Result<Session, Failure> {
    let login = Login { user: ADMIN.into(), database: "template1".into() };
    Session::open(server, &login, "", || Ok(Vec::new()))
}

/// The line of a program's stderr that says what went wrong.
fn first_complaint(stderr: &[u8]) -> String {
    let said = String::from_utf8_lossy(stderr);
    let after = |mark| said.lines().find_map(|line| Some(line.split_once(mark)?.1));
    let complaint = ["ERROR:", "FATAL:", "error:"].into_iter().find_map(after);
    shorten(complaint.or(said.lines().next()).unwrap_or_default().trim(), 200).into()
}
