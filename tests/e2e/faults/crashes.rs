//! `kill -9` of the daemon while clients claim and release.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_tests::{Actor, Machine, Outcome, wait_for};
use nix::sys::signal::{Signal, kill};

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

fn is_clear_error(outcome: &Outcome) -> bool {
    outcome.code == 1 && outcome.json()["error"]["code"] == "unavailable"
}

fn client(
    agent: &Actor,
    machine: &Machine,
    name: usize,
    ledger: &Mutex<Ledger>,
    done: &AtomicBool,
) {
    let mut own: Vec<u64> = Vec::new();
    for serial in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
        let note = format!("{name}-{serial}");
        let claim =
            agent.berth(&machine.home, &format!("claim --dynamic 1 --note {note} --json")).run();
        let mut books = ledger.lock().unwrap();
        if is_clear_error(&claim) {
            books.uncertain.insert(note);
            continue;
        }
        let port = claim.expect(0).json()["claimed"][0]["port"].as_u64().unwrap();
        assert_eq!(books.held.insert(port, note), None, "{port} was leased twice");
        books.answered += 1;
        own.push(port);
        if own.len() > 3 {
            let port = own.remove(0);
            let note = books.held.remove(&port).unwrap();
            drop(books);
            let release =
                agent.berth(&machine.home, &format!("release --port {port} --json")).run();
            if is_clear_error(&release) {
                ledger.lock().unwrap().uncertain.insert(note);
            } else {
                assert_eq!(release.expect(0).json()["released"][0], port, "a lease was lost");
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
        let mut last = None;
        for _ in (0..length(12, 200)).take_while(|_| !clients.iter().any(|it| it.is_finished())) {
            // The lock is taken before the store is opened, so some kills land in its recovery.
            let daemon =
                wait_for("a new daemon", || machine.daemon_pid().filter(|it| Some(*it) != last));
            std::thread::sleep(Duration::from_millis(rng.u64(0..400)));
            kill(daemon, Signal::SIGKILL).unwrap();
            last = Some(daemon);
        }
        done.store(true, Ordering::Relaxed);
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
    assert!(answered >= CLIENTS);
}
