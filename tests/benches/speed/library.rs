//! What the library adds to a program's start and to a connection, and what `run` adds to a
//! command.

use std::io::Write;
use std::net::TcpListener;

use berth_tests::write;

use crate::measures::{Bench, time};
use crate::runs::Runs;

const USUAL: u16 = 9102;
/// The api port of the first project's main checkout.
const REAL: u16 = 11001;
/// Enough that the client's own start does not count.
const CONNECTIONS: usize = 1000;

pub fn run(bench: &Bench) {
    bench.machine.configure("projects.shop", &format!("usual = {{ {USUAL} = 'api' }}"));
    let library = stdout(bench, "berth run -- printenv LD_PRELOAD");
    let with_and_without = |rounds, with: &str, without: &str, expected: &str| {
        Runs::of(rounds, |_| {
            let moved = time(bench.command(with).env("LD_PRELOAD", &library), expected);
            [moved, time(&mut bench.command(without), expected)]
        })
    };

    let script = bench.machine.home.join("script");
    // A version manager's shim would add its own start to both sides, and flatter the ratio.
    write(&script, "import sys; print(sys.executable)");
    let python = stdout(bench, &format!("python3 {}", script.display()));
    write(&script, "");
    let starts = [("node", "node", 1.02), ("python3", &python, 1.02), ("true", "true", 1.25)];
    for (name, program, target) in starts {
        let line = format!("{program} {}", script.display());
        let [with, without] = with_and_without(100, &line, &line, "");
        with.at_most(
            &format!("`{name}` starting with the library"),
            ("its usual time", without),
            target,
        );
    }

    let server = TcpListener::bind(("127.0.0.1", REAL)).unwrap();
    std::thread::spawn(move || {
        server.incoming().flatten().for_each(|mut client| drop(client.write_all(b"hello\n")));
    });
    time(&mut bench.command(&format!("berth wait {USUAL}")), "is up");
    let dial = |port| format!("berth-puppet dial {port} --times {CONNECTIONS}");
    let [moved, direct] = with_and_without(3, &dial(USUAL), &dial(REAL), "hello");
    moved.at_most("1,000 connections through the library", ("direct ones", direct), 1.3);

    let [run, env] = Runs::of(40, |_| {
        [("berth run -- true", ""), ("berth env", "PORT")]
            .map(|(line, expected)| time(&mut bench.command(line), expected))
    });
    run.at_most("`berth run -- true`", ("`berth env`", env), 2.0);
}

fn stdout(bench: &Bench, line: &str) -> String {
    let output = bench.command(line).output().unwrap();
    assert!(output.status.success(), "{line} gave {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}
