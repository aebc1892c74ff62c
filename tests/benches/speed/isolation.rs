//! The switchboard against `socat`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use berth_tests::{eventually, resident_bytes};
use nix::unistd::Pid;

use crate::measures::{Bench, at_most, medians, row, time};

const USUAL: u16 = 9100;
const SOCAT: u16 = 9101;
/// The web port of the first project's main checkout.
const REAL: u16 = 11000;
const BULK_BYTES: usize = 1 << 30;
const IDLE_CONNECTIONS: usize = 1000;

struct Socat(Child);

impl Drop for Socat {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Answers `GET /` briefly and `GET /bulk` with a gigabyte, and keeps any other connection open.
fn serve() {
    let server = TcpListener::bind(("127.0.0.1", REAL)).unwrap();
    std::thread::spawn(move || {
        let mut idle = Vec::new();
        for mut client in server.incoming().flatten() {
            let mut request = [0; 1024];
            let length = client.read(&mut request).unwrap_or(0);
            match &request[..length] {
                it if it.starts_with(b"GET /bulk") => {
                    let megabyte = vec![0; 1 << 20];
                    (0..BULK_BYTES >> 20).for_each(|_| client.write_all(&megabyte).unwrap());
                }
                it if it.starts_with(b"GET") => {
                    client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok").unwrap();
                }
                _ => idle.extend(client.write_all(b"ok").map(|()| client)),
            }
        }
    });
}

/// Milliseconds for a new connection, one request and its whole answer.
fn fetch(port: u16, path: &str, least: usize) -> f64 {
    let (mut buffer, mut received) = (vec![0; 256 << 10], 0);
    let started = Instant::now();
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    while received < least {
        let read = stream.read(&mut buffer).unwrap();
        assert!(read > 0, "the answer from {port} ended early");
        received += read;
    }
    let elapsed = started.elapsed().as_secs_f64() * 1e3;
    // The forwarder's clean-up must not run into the next measure.
    drop(stream);
    std::thread::sleep(Duration::from_millis(2));
    elapsed
}

pub fn run(bench: &Bench) {
    bench
        .machine
        .configure("projects.shop", &format!("isolate = true\nusual = {{ {USUAL} = 'web' }}"));
    serve();
    time(&mut bench.command(&format!("berth wait {USUAL}")), "is up");
    let line =
        format!("socat TCP-LISTEN:{SOCAT},fork,reuseaddr,bind=127.0.0.1 TCP:127.0.0.1:{REAL}");
    let _socat = Socat(bench.command(&line).stderr(Stdio::null()).spawn().unwrap());
    eventually("socat", || TcpStream::connect(("127.0.0.1", SOCAT)).is_ok());

    let [ours, socat] = medians(1000, |_| [USUAL, SOCAT].map(|port| fetch(port, "/", 40)));
    at_most(
        "a connection and a request, from a process seen before",
        ours,
        ("`socat`", socat),
        1.0,
    );
    let curl = |port| time(&mut bench.command(&format!("curl -s 127.0.0.1:{port}")), "ok");
    let [ours, socat] = medians(200, |_| [USUAL, SOCAT].map(curl));
    at_most("the same from `curl`", ours, ("`curl` through `socat`", socat), 1.5);
    let [ours, socat] = medians(5, |_| [USUAL, SOCAT].map(|port| fetch(port, "/bulk", BULK_BYTES)));
    at_most("a gigabyte", ours, ("`socat`", socat), 1.0);
    idle(bench);
}

fn idle(bench: &Bench) {
    let open = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", USUAL)).unwrap();
        stream.write_all(b"idle").unwrap();
        stream.read_exact(&mut [0; 2]).unwrap();
        stream
    };
    let _connections: Vec<TcpStream> = (0..IDLE_CONNECTIONS).map(open).collect();
    let record = bench.command(&format!("berth who {USUAL} --json")).output().unwrap().stdout;
    let record: serde_json::Value = serde_json::from_slice(&record).unwrap();
    let pid = Pid::from_raw(record["live"]["pid"].as_i64().unwrap() as i32);
    let clock = nix::time::clock_getcpuclockid(pid).unwrap();
    let busy = || Duration::from(clock.now().unwrap());
    std::thread::sleep(Duration::from_secs(5));
    let before = busy();
    std::thread::sleep(Duration::from_secs(10));
    let (used, megabytes) = (busy() - before, resident_bytes(pid) as f64 / 1e6);
    let result = format!("{} µs in 10 s, and {megabytes:.1} MB", used.as_micros());
    let is_met = used.is_zero() && megabytes <= 20.0;
    row(
        "the switchboard with 1,000 idle connections",
        result,
        "no time, and at most 20 MB".into(),
        is_met,
    );
}
