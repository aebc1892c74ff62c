//! Clients that send nonsense, too much, or nothing.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use berth_tests::{Machine, http, raise_descriptor_limit, resident_bytes};

use super::{length, rng};

fn started() -> Machine {
    let machine = Machine::new();
    machine.human().berth(&machine.home, "who 1").ok();
    machine
}

fn connect(machine: &Machine) -> UnixStream {
    UnixStream::connect(machine.socket()).unwrap()
}

#[test]
fn bad_bodies_get_errors_of_the_usual_shape() {
    let machine = started();
    let nested = |open: &str| format!("{{\"dynamic\":1,\"evidence\":{}", open.repeat(100_000));
    for (body, status, code) in [
        ("{".into(), 400, "invalid"),
        ("[1]".into(), 400, "invalid"),
        (r#"{"dynamic":101}"#.into(), 400, "invalid"),
        (r#"{"dynamic":"one"}"#.into(), 400, "invalid"),
        (r#"{"dynamic":1,"port":70000}"#.into(), 400, "invalid"),
        (r#"{"dynamic":1,"evidence":7}"#.into(), 400, "invalid"),
        (nested("["), 400, "invalid"),
        (nested("{\"a\":"), 400, "invalid"),
    ] {
        let response = http::exchange(connect(&machine), "POST /v1/claim", body.as_bytes());
        assert_eq!(response.refusal(), (status, code.into()), "{:.40}", body);
    }
}

#[test]
fn garbage_leaves_the_daemon_answering() {
    let (machine, mut rng) = (started(), rng());
    let daemon = machine.daemon_pid();
    let mut valid = Vec::new();
    http::send(
        &mut valid,
        "POST /v1/who",
        br#"{"port":1,"cwd":"/","evidence":{"argv":["a"],"markers":{"A":"1"}}}"#,
    )
    .unwrap();
    for _ in 0..length(300, 50_000) {
        let mut request = valid.clone();
        for _ in 0..rng.usize(1..6) {
            let at = rng.usize(..request.len());
            request[at] = rng.u8(..);
        }
        let mut stream = connect(&machine);
        let mut answer = Vec::new();
        // The daemon may hang up at any point.
        let _ =
            stream.write_all(&request).and_then(|()| stream.shutdown(std::net::Shutdown::Write));
        let _ = stream.read_to_end(&mut answer);
        assert!(!answer.starts_with(b"HTTP/1.1 5"), "{}", request.escape_ascii());
    }
    machine.human().berth(&machine.home, "claim --dynamic 1").ok();
    assert_eq!(machine.daemon_pid(), daemon);
}

#[test]
fn idle_and_stalled_connections_cost_little_and_hold_nobody_up() {
    raise_descriptor_limit();
    let machine = started();
    let daemon = machine.daemon_pid().unwrap();
    let before = resident_bytes(daemon);

    let idle: Vec<_> = (0..1000).map(|_| connect(&machine)).collect();
    let head = "POST /v1/claim HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n";
    let stalls =
        ["GET /v1/hel".to_owned(), format!("{head}{{"), format!("{head}{}", " ".repeat(900_000))];
    let mut senders = Vec::new();
    for stall in stalls.iter().cycle().take(300) {
        let stream = connect(&machine);
        stream.set_nonblocking(true).unwrap();
        senders.push((stream, stall.as_bytes()));
    }
    // Each request gives the daemon time to take in more, until it takes no more.
    let mut is_taking = true;
    while std::mem::take(&mut is_taking) {
        for (stream, rest) in &mut senders {
            while let Ok(sent @ 1..) = stream.write(rest) {
                (*rest, is_taking) = (&rest[sent..], true);
            }
        }
        machine.human().berth(&machine.home, "who 1").ok();
    }
    machine.human().berth(&machine.home, "claim --dynamic 1").ok();
    let grown = resident_bytes(daemon).saturating_sub(before);
    println!("{} connections took {grown} bytes", idle.len() + senders.len());
    assert!(grown < 40 << 20);
}
