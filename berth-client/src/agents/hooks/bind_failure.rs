//! Finding, in a command's output, that a server could not have its port.

use berth_programs::{bind_messages, resolve};
use berth_proto::Port;

use crate::pattern::regex;
use crate::repo::words::commands;

const LINE_BYTES: usize = 1000;
/// Each port costs a request.
const MOST_PORTS: usize = 3;

#[derive(Debug, PartialEq)]
pub enum BindFailure {
    /// The output names these ports.
    Named(Vec<Port>),
    /// The output names no port, as Python's does not. These ports are likely, best first.
    Unnamed(Vec<Port>),
}

impl BindFailure {
    pub fn find(command: &str, output: &str) -> Option<Self> {
        let output = output.to_ascii_lowercase();
        if !output.contains("port: ") && !bind_messages().any(|phrase| output.contains(phrase)) {
            return None;
        }
        let lines = output.lines().filter(|line| line.len() <= LINE_BYTES);
        let lines: Vec<_> = lines.map(|it| anstream::adapter::strip_str(it).to_string()).collect();
        let complaints = || lines.iter().enumerate().filter(|(_, line)| is_complaint(line));
        let named = complaints().filter_map(|(_, line)| port_in(line));
        let named = distinct(named.chain(ports_in_node_errors(&lines)));
        if !named.is_empty() {
            return Some(Self::Named(named));
        }
        let sounds_real = |line: &str| regex!("err|exception|fail|bind").is_match(line);
        let (at, _) = complaints().find(|(_, line)| sounds_real(line))?;
        let nearby = lines[at.saturating_sub(3)..].iter().take(8).filter_map(|it| port_in(it));
        let mut likely = distinct(nearby.chain(numbers_in(command)));
        if likely.is_empty() && !command.contains("PORT") {
            likely = distinct(default_ports(command));
        }
        Some(Self::Unnamed(likely))
    }
}

/// Whether a line is about a TCP port, since names, files and Unix sockets can be in use too.
fn is_complaint(line: &str) -> bool {
    bind_messages().any(|phrase| line.contains(phrase))
        && regex!(r"addr|\bports?\b|connection in use|://").is_match(line)
        && !regex!(r"\.sock\b|\budp[46]?\b").is_match(line)
}

/// Node ends with the error's fields, a line each, and `tail` often leaves nothing else. The port
/// comes last, and the fields before it say whether listening failed.
fn ports_in_node_errors(lines: &[String]) -> impl Iterator<Item = Port> {
    lines.iter().enumerate().filter_map(|(at, line)| {
        let port = regex!(r"\bport: (\d+),?\s*$").captures(line)?[1].parse().ok()?;
        let fields = lines[at.saturating_sub(4)..at].join("\n");
        let is_failure = match regex!(r"\b(code|errno): (\S+),").captures(&fields) {
            Some(cause) => ["'eaddrinuse'", "-98", "-48"].contains(&&cause[2]),
            None => regex!(r"syscall: 'listen',|address: '(::|0\.0\.0\.0)',").is_match(&fields),
        };
        is_failure.then_some(port)
    })
}

/// Returns the first number that follows `port` or a host, so that no time or line number counts.
fn port_in(line: &str) -> Option<Port> {
    let pattern = regex!(
        r#"(?:\bport\b[ :='"]+|(?:\d\.\d+\.\d+\.\d+|localhost|[\]* ]|::1?|//[\w.-]+):|\(['"][\w.:]*['"], ?)(\d{2,5})\b(\.\d)?"#
    );
    let whole_numbers = pattern.captures_iter(line).filter(|found| found.get(2).is_none());
    whole_numbers.filter_map(|found| found[1].parse().ok()).next()
}

/// Returns the ports that the command's servers take unless they are told otherwise.
fn default_ports(command: &str) -> impl Iterator<Item = Port> {
    commands(command)
        .into_iter()
        .filter_map(|command| Port::new(resolve(&command.words())?.tool?.server()?.default_port?))
}

fn numbers_in(command: &str) -> impl Iterator<Item = Port> {
    let words = command.split(|c: char| !c.is_alphanumeric() && c != '.');
    words.filter_map(|word| Port::new(word.parse().ok().filter(|number| *number > 1023)?))
}

fn distinct(ports: impl Iterator<Item = Port>) -> Vec<Port> {
    let mut seen = std::collections::BTreeSet::new();
    ports.filter(|port| seen.insert(*port)).take(MOST_PORTS).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Each message complains about port 4321.
    const MESSAGES: [&str; 24] = [
        "Error: listen EADDRINUSE: address already in use :::4321",
        "Error: listen EADDRINUSE: address already in use ::1:4321",
        "Error: listen EADDRINUSE: address already in use 127.0.0.1:4321",
        "Port 4321 is in use, trying another one...",
        "\x1b[31mError: Port \x1b[1m4321\x1b[22m is already in use\x1b[39m",
        " ⚠ Port 4321 is in use by process 8812, using available port 4322 instead.",
        "Something is already running on port 4321.",
        "error: Failed to start server. Is port 4321 in use?",
        "Error: http://localhost:4321 is already used, make sure that nothing is running",
        "[Errno 98] error while attempting to bind on address ('::1', 4321, 0, 0): address already in use",
        "[2026-01-02 10:11:12 +0000] [77] [ERROR] Connection in use: ('0.0.0.0', 4321)",
        "Address already in use\nPort 4321 is in use by another program.",
        "2026/01/02 10:11:12 listen tcp :4321: bind: address already in use",
        "listen tcp [::1]:4321: bind: address already in use",
        "/gems/puma-6.4.2/binder.rb:334:in `initialize': Address already in use - bind(2) for \"127.0.0.1\" port 4321 (Errno::EADDRINUSE)",
        "Error response from daemon: Bind for 0.0.0.0:4321 failed: port is already allocated",
        "failed to bind host port 0.0.0.0:4321:172.18.0.2:5432/tcp: address already in use",
        "Ports are not available: exposing port TCP 0.0.0.0:4321 -> 0.0.0.0:0",
        "Web server failed to start. Port 4321 was already in use.",
        "Failed to bind to address http://127.0.0.1:4321: address already in use.",
        "nginx: [emerg] bind() to 0.0.0.0:4321 failed (98: Address already in use)",
        "61:M 02 Jan 2026 10:11:12.131 # Could not create server TCP listening socket *:4321: bind: Address already in use",
        "⚠  firestore: Port 4321 is not open on localhost (127.0.0.1,::1), could not start Firestore Emulator.\nError: Could not start Firestore Emulator, port taken.",
        "Failed to listen on localhost:4321 (reason: Address already in use)",
    ];

    fn ports(numbers: &[u16]) -> Vec<Port> {
        numbers.iter().map(|number| Port::new(*number).unwrap()).collect()
    }

    #[test]
    fn the_port_is_read_from_each_message() {
        for message in MESSAGES {
            let found = BindFailure::find("serve 9999", message);
            assert_eq!(found, Some(BindFailure::Named(ports(&[4321]))), "{message}");
        }
    }

    #[test]
    fn the_tail_of_a_node_error_names_its_port_only_if_listening_failed() {
        let tail = |fields: [&str; 3], lines: usize| {
            let [code, errno, call] = fields;
            let all = format!(
                "code: '{code}',|errno: {errno},|syscall: '{call}',|address: '::1',|port: 4321"
            );
            let kept = all.split('|').skip(5 - lines).map(|line| format!("[api]   {line}\n"));
            BindFailure::find(
                "npm run dev | tail",
                &(kept.collect::<String>() + "}\n\nNode.js v24"),
            )
        };
        for lines in 3..=5 {
            let found = tail(["EADDRINUSE", "-98", "listen"], lines);
            assert_eq!(found, Some(BindFailure::Named(ports(&[4321]))), "{lines}");
            assert_eq!(tail(["ECONNREFUSED", "-111", "connect"], lines), None);
        }
        assert_eq!(tail(["EACCES", "-13", "listen"], 5), None);
    }

    #[test]
    fn an_unnamed_port_is_guessed() {
        let python =
            "  File \"socketserver.py\", line 4720\nOSError: [Errno 98] Address already in use";
        let postgres = "could not bind IPv4 address \"127.0.0.1\": Address already in use\n\
                        HINT: Is another postmaster already running on port 5433?";
        let guesses = |command, output| match BindFailure::find(command, output) {
            Some(BindFailure::Unnamed(ports) | BindFailure::Named(ports)) => ports,
            None => panic!("nothing found in {output}"),
        };
        assert_eq!(
            guesses("python3.12 -m http.server 9000 2>&1 | tail -20", python),
            ports(&[9000])
        );
        assert_eq!(guesses("python3 -m http.server", python), ports(&[8000]));
        assert_eq!(guesses("python3 -m http.server $PORT", python), []);
        assert_eq!(guesses("cd docs && uv run mkdocs serve 2>&1 | tail", python), ports(&[8000]));
        assert_eq!(guesses("bundle exec puma", python), ports(&[9292]));
        let django = "Error: That port is already in use.";
        assert_eq!(guesses("./manage.py runserver 0.0.0.0:8001", django), ports(&[8001]));
        assert_eq!(guesses("postgres", postgres), ports(&[5433]));
    }

    #[test]
    fn other_things_in_use_are_no_bind_failure() {
        for output in [
            "listening on port 3000",
            "Error: the container name \"/db\" is already in use by container \"ab12\"",
            "Error: that email is already in use",
            "Error: listen EADDRINUSE: address already in use /tmp/app.sock",
            "listen udp :5353: bind: address already in use",
            "If the address is already in use, pick another.",
        ] {
            assert_eq!(BindFailure::find("cmd", output), None, "{output}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_port_is_found_amid_any_text(
            message in prop::sample::select(&MESSAGES[..]),
            port in 10..=u16::MAX,
            (command, before, after) in any::<(String, String, String)>(),
        ) {
            let output = format!("{before}\r\n{}\r\n{after}", message.replace("4321", &port.to_string()));
            prop_assert_eq!(BindFailure::find(&command, &output), Some(BindFailure::Named(ports(&[port]))));
        }
    }
}
