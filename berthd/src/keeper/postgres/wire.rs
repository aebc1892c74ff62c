//! The little of Postgres's protocol that berth speaks: a client's opening, logging in, and simple
//! queries.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use nix::sys::socket::{MsgFlags, recv};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use socket2::Socket;

use crate::keeper::Trouble;

const CANCEL: u32 = 80_877_102;
const TLS: u32 = 80_877_103;
const GSSAPI: u32 = 80_877_104;
/// The first byte from a client that begins TLS without asking.
const TLS_HANDSHAKE: u8 = 22;
/// No message that berth reads is longer.
const LONGEST: usize = 1 << 20;

/// A client's first packet.
pub struct Opening {
    pub packet: Vec<u8>,
    /// None for a request to cancel a query.
    pub login: Option<Login>,
    pub is_encrypted: bool,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub database: String,
}

/// Why a session or a query failed.
#[derive(Debug)]
pub enum Failure {
    /// The server's own error.
    Server {
        code: String,
        message: String,
    },
    Other(Trouble),
}

impl<T: Into<Trouble>> From<T> for Failure {
    fn from(trouble: T) -> Self {
        Self::Other(trouble.into())
    }
}

impl Failure {
    fn of(error: &ErrorResponseBody) -> Self {
        let field = |kind| {
            let found = error.fields().find(|field| Ok(field.type_() == kind)).ok().flatten();
            found.map(|it| String::from_utf8_lossy(it.value_bytes()).into()).unwrap_or_default()
        };
        Self::Server { code: field(b'C'), message: field(b'M') }
    }

    pub fn is_unknown_database(&self) -> bool {
        matches!(self, Self::Server { code, .. } if code == "3D000")
    }

    /// For an error that is berth's business, and no answer to the client's own request.
    pub fn trouble(self) -> Trouble {
        match self {
            Self::Server { code, message } if code == "53100" => Trouble::Lasting(message),
            Self::Server { message, .. } => Trouble::Passing(message),
            Self::Other(trouble) => trouble,
        }
    }
}

/// Reads up to the client's first packet. If the client wants TLS and `offer` gives some, `accept`
/// shakes hands, and its socket takes the place of `client`.
pub fn read_opening<T>(
    client: &mut Socket,
    offer: impl Fn() -> Option<T>,
    accept: impl Fn(&Socket, T) -> io::Result<Socket>,
) -> io::Result<Opening> {
    let (mut first, mut is_encrypted) = ([0], false);
    recv(client.as_raw_fd(), &mut first, MsgFlags::MSG_PEEK)?;
    let mut agreed = (first == [TLS_HANDSHAKE]).then(&offer).flatten();
    loop {
        if let Some(tls) = agreed.take() {
            let patience = client.read_timeout()?;
            (*client, is_encrypted) = (accept(client, tls)?, true);
            client.set_read_timeout(patience)?;
        }
        let packet = read_counted(client, Vec::new())?;
        let code =
            packet.get(4..).and_then(<[u8]>::first_chunk).ok_or(io::ErrorKind::InvalidData)?;
        let login = match u32::from_be_bytes(*code) {
            code @ (TLS | GSSAPI) => {
                agreed = (code == TLS && !is_encrypted).then(&offer).flatten();
                client.write_all(if agreed.is_some() { b"S" } else { b"N" })?;
                continue;
            }
            CANCEL => None,
            _ => Some(login_in(&packet[8..])?),
        };
        return Ok(Opening { packet, login, is_encrypted });
    }
}

/// Says whether the server agrees.
pub fn ask_for_tls(mut server: &Socket) -> io::Result<bool> {
    send(server, |out| {
        frontend::ssl_request(out);
        Ok(())
    })?;
    let mut answer = [0];
    server.read_exact(&mut answer).map(|()| answer == *b"S")
}

fn login_in(parameters: &[u8]) -> io::Result<Login> {
    let words = Vec::from_iter(parameters.split(|byte| *byte == 0));
    let value = |name: &[u8]| {
        let pair = words.chunks_exact(2).rfind(|pair| pair[0] == name)?;
        Some(String::from_utf8_lossy(pair[1]).into_owned()).filter(|value| !value.is_empty())
    };
    let user = value(b"user").ok_or(io::ErrorKind::InvalidData)?;
    Ok(Login { database: value(b"database").unwrap_or_else(|| user.clone()), user })
}

/// Adds a length, and the bytes that it counts, to `message`. It reads nothing beyond them.
fn read_counted(mut from: &Socket, mut message: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    message.extend(length);
    let rest = (u32::from_be_bytes(length) as usize).checked_sub(4).filter(|it| *it <= LONGEST);
    let start = message.len();
    message.resize(start + rest.ok_or(io::ErrorKind::InvalidData)?, 0);
    from.read_exact(&mut message[start..]).map(|()| message)
}

fn read_frame(mut from: &Socket) -> io::Result<Vec<u8>> {
    let mut kind = [0];
    from.read_exact(&mut kind).and_then(|()| read_counted(from, kind.into()))
}

fn read_message(server: &Socket) -> Result<Message, Failure> {
    let frame =
        read_frame(server).map_err(|_| io::Error::other("the server closed the connection"))?;
    // A server that is older than its client says so first, and carries on.
    if frame.first() == Some(&b'v') {
        return read_message(server);
    }
    match Message::parse(&mut BytesMut::from(&frame[..]))? {
        Some(Message::ErrorResponse(error)) => Err(Failure::of(&error)),
        message => Ok(message.ok_or(io::Error::from(io::ErrorKind::InvalidData))?),
    }
}

fn send(mut to: &Socket, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
    let mut bytes = BytesMut::new();
    write(&mut bytes).and_then(|()| to.write_all(&bytes))
}

/// Says something as a server. The crate writes only what clients say.
fn reply(mut client: &Socket, kind: u8, body: &[u8]) -> io::Result<()> {
    let length = u32::try_from(body.len() + 4).map_err(io::Error::other)?;
    client.write_all(&[&[kind][..], &length.to_be_bytes(), body].concat())
}

pub fn ask_for_password(client: &Socket) -> io::Result<Vec<u8>> {
    reply(client, b'R', &3u32.to_be_bytes())?;
    let frame = read_frame(client)?;
    let password = frame.get(5..).and_then(|it| it.strip_suffix(&[0])).filter(|_| frame[0] == b'p');
    Ok(password.ok_or(io::ErrorKind::InvalidData)?.into())
}

/// Tells a client that it is logged in.
pub fn welcome(client: &Socket) -> io::Result<()> {
    reply(client, b'R', &0u32.to_be_bytes())
}

/// Only a client that has been welcomed takes one.
pub fn notice(client: &Socket, message: &str) -> io::Result<()> {
    reply(client, b'N', format!("SNOTICE\0VNOTICE\0C00000\0M{message}\0\0").as_bytes())
}

pub fn refuse(client: &Socket, code: &str, message: &str) -> io::Result<()> {
    reply(client, b'E', format!("SFATAL\0VFATAL\0C{code}\0M{message}\0\0").as_bytes())
}

/// Sends a first packet, and reads up to the server's welcome. `password` is called only if the
/// server demands one.
pub fn log_in(
    mut server: &Socket,
    packet: &[u8],
    user: &str,
    mut password: impl FnMut() -> io::Result<Vec<u8>>,
) -> Result<(), Failure> {
    server.write_all(packet)?;
    let mut scram = None;
    loop {
        match (read_message(server)?, &mut scram) {
            (Message::AuthenticationOk, _) => return Ok(()),
            (Message::AuthenticationCleartextPassword, _) => {
                send(server, |out| frontend::password_message(&password()?, out))?;
            }
            (Message::AuthenticationMd5Password(body), _) => {
                let hash = md5_hash(user.as_bytes(), &password()?, body.salt());
                send(server, |out| frontend::password_message(hash.as_bytes(), out))?;
            }
            (Message::AuthenticationSasl(_), scram) => {
                let scram =
                    scram.insert(ScramSha256::new(&password()?, ChannelBinding::unsupported()));
                send(server, |out| {
                    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                })?;
            }
            (Message::AuthenticationSaslContinue(body), Some(scram)) => {
                scram.update(body.data())?;
                send(server, |out| frontend::sasl_response(scram.message(), out))?;
            }
            (Message::AuthenticationSaslFinal(body), Some(scram)) => scram.finish(body.data())?,
            _ => {
                return Err(Trouble::Lasting(
                    "it asks for a kind of login that berth lacks".into(),
                )
                .into());
            }
        }
    }
}

/// A connection of berth's own.
pub struct Session(Socket);

impl Session {
    /// `options` are settings for the session, as in `PGOPTIONS`.
    pub fn open(
        server: impl Into<Socket>,
        Login { user, database }: &Login,
        options: &str,
        password: impl FnMut() -> io::Result<Vec<u8>>,
    ) -> Result<Self, Failure> {
        let mut packet = BytesMut::new();
        let parameters = [
            ("user", user.as_str()),
            ("database", database),
            ("application_name", "berth"),
            ("client_encoding", "UTF8"),
            ("options", options),
        ];
        frontend::startup_message(parameters, &mut packet)?;
        let session = Self(server.into());
        log_in(&session.0, &packet, user, password)?;
        session.rows().map(|_| session)
    }

    /// The first value of each row, as text.
    pub fn query(&self, sql: &str) -> Result<Vec<String>, Failure> {
        send(&self.0, |out| frontend::query(sql, out))?;
        self.rows()
    }

    fn rows(&self) -> Result<Vec<String>, Failure> {
        let mut rows = Vec::new();
        loop {
            match read_message(&self.0)? {
                Message::ReadyForQuery(_) => return Ok(rows),
                Message::DataRow(row) => {
                    let value = row.ranges().next()?.flatten().and_then(|it| row.buffer().get(it));
                    rows.push(String::from_utf8_lossy(value.unwrap_or_default()).into());
                }
                _ => {}
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Without this the server would log a lost connection.
        let _ = send(&self.0, |out| {
            frontend::terminate(out);
            Ok(())
        });
    }
}
