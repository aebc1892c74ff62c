//! Many checkouts and short-lived clients, while everything between them is killed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_tests::SetOnDrop;
use nix::sys::signal::{Signal, kill};

use super::*;

const REQUESTS_PER_CLIENT: usize = 10;

#[test]
fn no_request_is_answered_by_the_wrong_checkout() {
    let is_long = std::env::var("BERTH_FAULTS").is_ok_and(|it| it == "long");
    let (checkouts, requests) = if is_long { (20, 100_000) } else { (12, 2_400) };
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let checkouts: Vec<_> =
        (0..checkouts).map(|it| machine.worktree(&shop.main, &format!("w{it}"))).collect();
    let mut servers: Vec<_> =
        checkouts.iter().map(|it| Some(shop.serve(&human, it, shop.web))).collect();
    let mut own: Vec<HashSet<String>> =
        servers.iter().flatten().map(|it| [pid(it)].into()).collect();
    let (answers, is_done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let mut faults = BTreeMap::<&str, usize>::new();

    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _done = SetOnDrop(&is_done);
            let times = format!("dial {} --times {REQUESTS_PER_CLIENT}", shop.web);
            for _ in 0..(requests / REQUESTS_PER_CLIENT).div_ceil(checkouts.len()) {
                let clients = checkouts
                    .iter()
                    .map(|it| human.command(it, "berth-puppet").args(&times).spawn());
                let round: Vec<_> = clients.collect();
                let round = round.into_iter().map(|it| it.wait().expect(0).stdout).enumerate();
                answers.lock().unwrap().extend(round);
            }
        });
        let mut random = fastrand::Rng::with_seed(12);
        for fault in ["server", "switchboard", "server", "daemon"].into_iter().cycle() {
            std::thread::sleep(Duration::from_millis(random.u64(50..400)));
            match fault {
                "switchboard" => {
                    eventually("a switchboard", || {
                        human.who(&shop.main, shop.web)["switchboard"] == true
                    });
                    kill(shop.switchboard(&human), Signal::SIGKILL).unwrap();
                }
                "daemon" => {
                    kill(machine.daemon_pid().unwrap(), Signal::SIGKILL).unwrap();
                    std::thread::sleep(Duration::from_millis(random.u64(..100)));
                    human.berth(&shop.main, "ls").ok();
                }
                _ => {
                    let index = random.usize(..checkouts.len());
                    servers[index].take().unwrap().stop();
                    let server = shop.serve(&human, &checkouts[index], shop.web);
                    own[index].insert(pid(&server));
                    servers[index] = Some(server);
                }
            }
            *faults.entry(fault).or_default() += 1;
            if is_done.load(Ordering::Relaxed) && faults.len() == 3 {
                break;
            }
        }
    });

    let mut tally = BTreeMap::<&str, usize>::new();
    let answers = answers.into_inner().unwrap();
    for (index, answer) in
        answers.iter().flat_map(|(index, it)| it.lines().map(move |line| (*index, line)))
    {
        let is_failure = ["reset", "refused", "closed"].contains(&answer);
        assert!(is_failure || own[index].contains(answer), "w{index} was answered by {answer}");
        *tally.entry(if is_failure { answer } else { "answered" }).or_default() += 1;
    }
    println!("requests: {tally:?}; kills: {faults:?}");
    assert!(
        tally.values().sum::<usize>() >= requests && tally["answered"] > requests / 4,
        "{tally:?}"
    );
}
