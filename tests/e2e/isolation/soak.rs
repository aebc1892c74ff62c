//! Many checkouts and short-lived clients, while everything between them is killed and suspended.

#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_tests::SetOnDrop;
use nix::sys::signal::{Signal, kill};

use super::*;
use crate::faults::length;

const REQUESTS_PER_CLIENT: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Daemon(Signal),
    Switchboard(Signal),
    Restart,
}

const DAEMONS: [Fault; 3] =
    [Fault::Daemon(Signal::SIGKILL), Fault::Daemon(Signal::SIGSTOP), Fault::Restart];
const SWITCHBOARDS: [Fault; 2] =
    [Fault::Switchboard(Signal::SIGKILL), Fault::Switchboard(Signal::SIGSTOP)];

/// How many requests were answered, and how many failed.
#[derive(Debug, Default)]
struct Tally {
    answered: usize,
    failed: usize,
}

/// Returns the tallies of the clients with a mover and of those without. No request may cross.
fn soak(faults: &[Fault]) -> [Tally; 2] {
    let (checkouts, requests) = (length(8, 20), length(2_400, 100_000));
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let checkouts =
        Vec::from_iter((0..checkouts).map(|it| machine.worktree(&shop.main, &format!("w{it}"))));
    let servers = Vec::from_iter(checkouts.iter().map(|it| shop.serve_web(it, shop.web, "")));
    let library = human.berth(&shop.main, "run -- sh -c 'echo $LD_PRELOAD'").ok();
    let (is_done, mut tallies) = (AtomicBool::new(false), <[Tally; 2]>::default());
    let (has_had_each, mut counts) = (AtomicBool::new(false), BTreeMap::<String, usize>::new());

    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _done = SetOnDrop(&is_done);
            // The second command exits without waiting for a reply.
            let script = format!(
                "berth-puppet web burst {REQUESTS_PER_CLIENT} {0}; berth-puppet web send {0}",
                shop.web
            );
            let mut sent = 0;
            while sent < requests || !has_had_each.load(Ordering::Relaxed) {
                for (tally, preload) in tallies.iter_mut().zip([library.trim(), ""]) {
                    let start =
                        |it: &PathBuf| human.sh(it, &script).env("LD_PRELOAD", preload).spawn();
                    for (checkout, client) in
                        checkouts.iter().zip(Vec::from_iter(checkouts.iter().map(start)))
                    {
                        for line in client.wait().expect(0).stdout.lines().skip(1) {
                            let (count, from) = line.split_once(' ').unwrap();
                            assert!(
                                from == "reset" || Path::new(from) == checkout,
                                "{checkout:?} was answered by {from}"
                            );
                            let total = if from == "reset" {
                                &mut tally.failed
                            } else {
                                &mut tally.answered
                            };
                            *total += count.parse::<usize>().unwrap();
                        }
                        sent += REQUESTS_PER_CLIENT;
                    }
                }
            }
        });
        let _ended = SetOnDrop(&has_had_each);
        let mut random = fastrand::Rng::with_seed(12);
        for fault in faults.iter().cycle().take_while(|_| !is_done.load(Ordering::Relaxed)) {
            std::thread::sleep(Duration::from_millis(random.u64(50..400)));
            eventually("both processes", || human.who(&shop.main, shop.web)["switchboard"] == true);
            let (target, signal) = match *fault {
                Fault::Daemon(signal) => (machine.daemon_pid().unwrap(), Some(signal)),
                Fault::Switchboard(signal) => (shop.switchboard(&human), Some(signal)),
                Fault::Restart => (machine.daemon_pid().unwrap(), None),
            };
            match signal {
                Some(signal) => kill(target, signal).unwrap(),
                None => drop(human.berth(&shop.main, "daemon restart").ok()),
            }
            std::thread::sleep(Duration::from_millis(random.u64(100..500)));
            if signal == Some(Signal::SIGSTOP) {
                kill(target, Signal::SIGCONT).unwrap();
            }
            *counts.entry(format!("{fault:?}")).or_default() += 1;
            has_had_each.store(counts.len() == faults.len(), Ordering::Relaxed);
        }
    });

    for (checkout, server) in checkouts.iter().zip(&servers) {
        for sender in server.stdout().lines().filter_map(|line| line.strip_prefix("SENT ")) {
            assert_eq!(Path::new(sender), checkout);
        }
    }
    println!("with a mover, and without: {tallies:?}; faults: {counts:?}");
    tallies
}

#[test]
fn every_request_is_answered_by_its_own_checkout_while_the_daemon_is_disturbed() {
    let [moved, routed] = soak(&DAEMONS);
    assert_eq!(moved.failed, 0, "{moved:?}");
    assert!(routed.failed * 99 <= routed.answered, "{routed:?}");
}

#[test]
fn no_request_crosses_and_none_with_a_mover_fails_while_the_switchboard_is_disturbed_too() {
    let [moved, routed] = soak(&[&DAEMONS[..], &SWITCHBOARDS].concat());
    assert_eq!(moved.failed, 0, "{moved:?}");
    assert!(routed.answered > routed.failed, "{routed:?}");
}
