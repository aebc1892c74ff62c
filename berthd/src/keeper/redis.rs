//! A private Redis or Valkey. It starts empty, because a copied queue would run each job twice.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use super::client::Client;
use super::telling::RunsStderr;
use super::{Engine, Keeper, Trouble, programs, server};
use crate::domain::data::Stage;

/// What drivers send before they log in, or instead of it.
const GREETINGS: [&str; 7] = ["AUTH", "HELLO", "CLIENT", "COMMAND", "INFO", "PING", "SELECT"];
/// No greeting has more words than this, or a longer one.
const MOST_WORDS: usize = 16;
const LONGEST_WORD: usize = 4 << 10;

pub struct Redis;

impl Engine for Redis {
    fn command(&self, keeper: &Keeper) -> Result<Command, Trouble> {
        let last = keeper.copy().program.clone();
        let known = [last, keeper.original().ok().and_then(|it| it.program)].into_iter().flatten();
        let known = Vec::from_iter(known);
        // One cannot always read the other's files, so a copy stays with the kind that made it.
        let mut names = ["redis-server", "valkey-server"];
        if known.first().is_some_and(|it| it.to_string_lossy().contains("valkey")) {
            names.reverse();
        }
        let mut candidates =
            programs::directories(known).flat_map(|it| names.map(|name| it.join(name)));
        let program = candidates.find(|program| program.is_file());
        let program =
            program.ok_or_else(|| Trouble::Lasting("redis-server is not installed".into()))?;
        std::fs::create_dir_all(keeper.home.server_directory())?;
        let mut command = programs::command(&program);
        command.current_dir(keeper.home.server_directory());
        command.args(["--port", "0", "--unixsocket", keeper.home.socket_name()]);
        command.args(["--pidfile", server::PID, "--loglevel", "warning"]);
        // The original's setting cannot be read without its password.
        command.args(["--appendonly", "yes", "--save", "", "--databases", "256"]);
        keeper.copy().program = Some(program);
        Ok(command)
    }

    fn is_ready(&self, mut server: UnixStream) -> bool {
        let mut reply = [0; 5];
        let asked = server.write_all(b"PING\r\n").and_then(|()| server.read_exact(&mut reply));
        // One that is still reading its data says -LOADING, and any other error is the client's.
        asked.is_ok() && reply != *b"-LOAD"
    }

    fn serve(&self, keeper: &Keeper, client: Client) -> io::Result<()> {
        let tell = |line: &str| {
            RunsStderr::of(&client, &keeper.scanner.host).inspect(|stderr| stderr.tell(line));
        };
        let making = keeper.making.lock();
        let connection = (!keeper.is_shared()).then(|| connect(keeper, tell));
        let sharing = connection.as_ref().and_then(|it| keeper.give_up(it.as_ref().err()?));
        drop(making);
        sharing.iter().for_each(|line| tell(line));
        match connection.filter(|_| sharing.is_none()) {
            None => keeper.pass_on(client, &[]),
            Some(Ok(server)) => client.relay_after(server, |from, to| forward_greetings(from, to)),
            Some(Err(trouble)) => {
                let line = format!("this worktree's Redis is not available: {}", trouble.cause());
                tell(&line);
                (&client.socket).write_all(format!("-ERR berth: {line}\r\n").as_bytes())?;
                // Closing with its command unread could reset the connection before it has the
                // error.
                client.socket.set_read_timeout(Some(std::time::Duration::from_secs(1)))?;
                (&client.socket).read(&mut [0; LONGEST_WORD]).map(drop)
            }
        }
    }
}

fn connect(keeper: &Keeper, tell: impl Fn(&str)) -> Result<UnixStream, Trouble> {
    let server = keeper.dial()?;
    if !keeper.copy().is_made() {
        keeper.record(|copy| copy.stage = Stage::Made { at: berth_proto::now() })?;
        tell("started an empty Redis for this worktree; main's is untouched");
    }
    Ok(server)
}

/// Passes on a client's first commands, with any login turned into one that the private server
/// takes: its default user accepts every password. Returns at the first other command.
fn forward_greetings(from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut from = BufReader::new(from);
    loop {
        let mut said = Vec::new();
        let Some(mut words) = read_greeting(&mut from, &mut said) else {
            return to.write_all(&[&said, from.buffer()].concat());
        };
        // `AUTH [user] password`, or `HELLO version AUTH user password`.
        let login = [b"default".to_vec(), b"berth".to_vec()];
        let is = |index: usize, name: &[u8]| {
            words.get(index).is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        let in_hello =
            (2..words.len().saturating_sub(2)).find(|at| is(0, b"HELLO") && is(*at, b"AUTH"));
        if is(0, b"AUTH") && words.len() > 1 {
            words.splice(1.., login);
        } else if let Some(at) = in_hello {
            words.splice(at + 1..at + 3, login);
        }
        let mut command = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            command.extend([format!("${}\r\n", word.len()).as_bytes(), &word, b"\r\n"].concat());
        }
        to.write_all(&command)?;
    }
}

/// Reads one command, if it is a greeting. Every byte that is read is also added to `said`.
fn read_greeting(from: &mut impl BufRead, said: &mut Vec<u8>) -> Option<Vec<Vec<u8>>> {
    let count = read_length(from, said, b'*').filter(|count| (1..=MOST_WORDS).contains(count))?;
    let mut words: Vec<Vec<u8>> = Vec::new();
    for _ in 0..count {
        let length = read_length(from, said, b'$').filter(|length| *length <= LONGEST_WORD)?;
        let start = said.len();
        from.by_ref().take(length as u64 + 2).read_to_end(said).ok()?;
        words.push(said.get(start..start + length)?.into());
        GREETINGS.iter().find(|name| words[0].eq_ignore_ascii_case(name.as_bytes()))?;
    }
    Some(words)
}

fn read_length(from: &mut impl BufRead, said: &mut Vec<u8>, kind: u8) -> Option<usize> {
    let start = said.len();
    from.by_ref().take(24).read_until(b'\n', said).ok()?;
    let digits = said.get(start..)?.strip_prefix(&[kind])?.strip_suffix(b"\r\n")?;
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> String {
        let words = line.split(' ').map(|word| format!("${}\r\n{word}\r\n", word.len()));
        format!("*{}\r\n{}", line.split(' ').count(), words.collect::<String>())
    }

    fn forwarded(said: &str) -> String {
        let mut out = Vec::new();
        forward_greetings(said.as_bytes(), &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn every_form_of_login_becomes_the_default_users() {
        for (sent, expected) in [
            ("AUTH secret", "AUTH default berth"),
            ("auth app secret", "auth default berth"),
            ("HELLO 3 AUTH app secret SETNAME x", "HELLO 3 AUTH default berth SETNAME x"),
        ] {
            let first = command("CLIENT SETINFO lib-name x");
            assert_eq!(forwarded(&(first.clone() + &command(sent))), first + &command(expected));
        }
    }

    #[test]
    fn anything_else_passes_byte_for_byte() {
        let after_work = command("SET AUTH secret") + &command("AUTH secret");
        for said in [after_work.as_str(), "PING\r\n", "*2\r\n$4\r\nAUTH\r\n$9\r\nhalf", "*-1\r\n"] {
            assert_eq!(forwarded(said), said);
        }
    }
}
