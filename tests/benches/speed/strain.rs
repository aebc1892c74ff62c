//! A daemon under strain: after a day of many sessions, and beside its own slowest work.

use std::fmt::Write;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use berth_tests::{SetOnDrop, http, write};

use crate::load::Load;
use crate::measures::{Bench, medians, time};
use crate::runs::Runs;

const SESSIONS: usize = 20_000;
const WORKTREES: usize = 50;
const SERVICES: u16 = 52_000;
const ROUNDS: usize = 40;
const USUAL: &str = "its usual time";

/// Starts each session from an agent process of its own, which then ends.
fn live_through_a_day(bench: &Bench) {
    let script = r#"
        for id in $(seq "$1"); do
            CLAUDE_CODE_SESSION_ID=$$-$id sh -c 'CLAUDE_PID=$$ exec berth-puppet request "$0" "POST /v1/session-start" ""' "$0"
        done | grep -c '200 OK'
    "#;
    let half = (SESSIONS / 2).to_string();
    let start_half = || {
        let mut shell = bench.command("sh -c");
        time(shell.arg(script).arg(bench.machine.socket()).arg(&half).env("CLAUDECODE", "1"), &half)
    };
    thread::scope(|scope| {
        scope.spawn(start_half);
        start_half();
    });
}

pub fn sessions(bench: &Bench, load: &Load) {
    let (fresh, worn) = (bench.beside(), bench.beside());
    live_through_a_day(&worn);
    let [usual, after] = Runs::of(ROUNDS, |_| [fresh.check(), worn.check()]);
    after.at_most("`check` after 20,000 sessions", ("its time on a fresh store", usual), 2.0);

    let repository = worn.machine.project("many");
    for index in 0..WORKTREES {
        let tree = worn.machine.worktree(&repository, &format!("w{index}"));
        time(worn.command("berth env").current_dir(tree), "PORT");
    }
    let [who, claim, strained_who, strained_claim] = Runs::each(|_| {
        let [who, claim] = medians(ROUNDS, |_| worn.who_and_claim(load));
        let done = AtomicBool::new(false);
        let [strained_who, strained_claim] = thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    let socket = UnixStream::connect(worn.machine.socket()).unwrap();
                    assert_eq!(http::exchange(socket, "POST /v1/compact", b"").status, 200);
                }
            });
            let _done = SetOnDrop(&done);
            medians(ROUNDS, |_| worn.who_and_claim(load))
        });
        [who, claim, strained_who, strained_claim]
    });
    strained_who.at_most("`who` during housekeeping", (USUAL, who), 2.0);
    strained_claim.at_most("`claim` during housekeeping", (USUAL, claim), 2.0);
}

pub fn huge_file(bench: &Bench, load: &Load) {
    let mut compose = String::from("services:\n");
    for port in 2000..2000 + SERVICES {
        writeln!(compose, "  s{port}: {{ image: a, ports: ['{port}:80'] }}").unwrap();
    }
    let [who, claim, strained_who, strained_claim] = Runs::each(|_| {
        let bench = bench.beside();
        let huge = bench.machine.repo("huge");
        write(huge.join("compose.yaml"), &compose);
        let [who, claim] = medians(ROUNDS, |_| bench.who_and_claim(load));

        let mut add = bench.command("berth project add");
        let mut add =
            add.current_dir(huge).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut rounds = vec![bench.who_and_claim(load)];
        while add.try_wait().unwrap().is_none() {
            rounds.push(bench.who_and_claim(load));
        }
        assert!(add.wait().unwrap().success());
        let [strained_who, strained_claim] = medians(rounds.len(), |round| rounds[round]);
        [who, claim, strained_who, strained_claim]
    });
    strained_who.at_most("`who` during `project add` of 52,000 services", (USUAL, who), 2.0);
    strained_claim.at_most("`claim` during the same", (USUAL, claim), 2.0);
}
