//! `kill -9` of the daemon while clients claim and release.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_tests::{Actor, Machine, Outcome, SetOnDrop, eventually, read, wait_for, write};
use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use super::{length, rng};

const CLIENTS: usize = 16;

/// What the clients have been told. Each claim has a note of its own.
#[derive(Default)]
struct Ledger {
    held: BTreeMap<u64, String>,
    /// Requests that ended in an error may or may not have taken effect.
    uncertain: BTreeSet<String>,
    answered: usize,
}

/// The reply, or none after a clear error.
fn reply(outcome: Outcome) -> Option<Value> {
    assert_eq!(outcome.stderr, "", "a kill is nothing to warn of");
    let code = outcome.json()["error"]["code"].clone();
    let is_clear_error = outcome.code == 1 && (code == "unavailable" || code == "timeout");
    (!is_clear_error).then(|| outcome.expect(0).json())
}

/// It asserts nothing while it holds the ledger, so that a failure is not buried in poisoned locks.
fn client(
    agent: &Actor,
    machine: &Machine,
    name: usize,
    ledger: &Mutex<Ledger>,
    done: &AtomicBool,
) {
    let ask = |line: String| reply(agent.berth(&machine.home, &line).arg("--json").run());
    let books = || ledger.lock().unwrap();
    let mut own = VecDeque::new();
    for serial in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
        let note = format!("{name}-{serial}");
        let Some(claim) = ask(format!("claim --dynamic 1 --note {note}")) else {
            books().uncertain.insert(note);
            continue;
        };
        let port = claim["claimed"][0]["port"].as_u64().unwrap();
        let earlier = books().held.insert(port, note.clone());
        assert_eq!(earlier, None, "{port} was leased twice");
        books().answered += 1;
        own.push_back((port, note));
        if own.len() > 3 {
            let (port, note) = own.pop_front().unwrap();
            books().held.remove(&port);
            match ask(format!("release --port {port}")) {
                Some(release) => assert_eq!(release["released"][0], port, "a lease was lost"),
                None => drop(books().uncertain.insert(note)),
            }
        }
    }
}

#[test]
fn no_acknowledged_lease_is_lost_or_doubled() {
    let machine = Machine::new();
    let agents: Vec<_> = (0..CLIENTS).map(|name| machine.agent(&name.to_string())).collect();
    let (ledger, done, mut rng) = (Mutex::new(Ledger::default()), AtomicBool::new(false), rng());
    std::thread::scope(|scope| {
        let (machine, ledger, done) = (&machine, &ledger, &done);
        let spawn = |(name, agent)| scope.spawn(move || client(agent, machine, name, ledger, done));
        let clients: Vec<_> = agents.iter().enumerate().map(spawn).collect();
        let (_done, mut last) = (SetOnDrop(done), None);
        let has_failed = || clients.iter().any(|it| it.is_finished());
        for _ in (0..length(12, 200)).take_while(|_| !has_failed()) {
            // The lock is taken before the store is opened, so some kills land in its recovery.
            let daemon =
                wait_for("a new daemon", || machine.daemon_pid().filter(|it| Some(*it) != last));
            std::thread::sleep(Duration::from_millis(rng.u64(0..400)));
            kill(daemon, Signal::SIGKILL).unwrap();
            last = Some(daemon);
        }
        eventually("the last daemon's answers", || {
            has_failed() || ledger.lock().unwrap().answered >= CLIENTS
        });
    });

    let Ledger { held, uncertain, answered } = ledger.into_inner().unwrap();
    let report = agents[0].berth(&machine.home, "check").json();
    assert_eq!(report["warnings"], serde_json::json!([]));
    let leases =
        report["ports"].as_array().unwrap().iter().filter_map(|it| {
            Some((it["port"].as_u64()?, it["lease"]["note"].as_str()?.to_owned()))
        });
    let (doubtful, certain): (BTreeMap<_, _>, _) =
        leases.partition(|(_, note)| uncertain.contains(note));
    assert_eq!(certain, held);
    assert_eq!(
        doubtful.values().collect::<BTreeSet<_>>().len(),
        doubtful.len(),
        "a retry claimed twice"
    );
    println!("{answered} claims answered, {} requests ended in an error", uncertain.len());
}

/// Random kills land in these moments too seldom for a quick run to find them.
#[test]
fn a_kill_while_the_store_opens_loses_nothing() {
    let machine = Machine::new();
    let human = machine.human();
    write(machine.state().join("store.next/conf"), "segment_size: 524288\nuse_compres");
    let mut ports = Vec::new();
    for half_written in ["", "part of a snapshot, without its checksum"] {
        ports.push(human.berth(&machine.home, "claim --dynamic 1").port());
        human.berth(&machine.home, "daemon stop").ok();
        write(machine.state().join("store/snap.00000000000FFFFF.generating"), half_written);

        let listed = reply(human.berth(&machine.home, "ls --json").run()).unwrap();
        let leased = listed.as_array().unwrap().iter().filter(|it| it["lease"].is_object());
        assert_eq!(leased.map(|it| &it["port"]).cloned().collect::<Vec<_>>(), ports);
    }
}

#[test]
fn slots_that_a_kill_left_uncopied_are_copied_at_the_next_start() {
    let machine = Machine::new();
    let (human, shop, copy) =
        (machine.human(), machine.project("shop"), machine.state().join("slots.json"));
    let outdated = read(&copy);
    human.berth(&machine.worktree(&shop, "a"), "env").ok();
    let current = read(&copy);
    assert_ne!(current, outdated);
    human.berth(&shop, "daemon stop").ok();
    write(&copy, outdated);

    human.berth(&machine.home, "ls").ok();
    assert_eq!(read(&copy), current);
}
