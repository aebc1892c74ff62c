//! An engine that hangs, stops or restarts holds up no command, and is named.

use berth_tests::engine::{Docker, private_machine};
use berth_tests::{assert_contains, eventually};
use nix::sys::signal::Signal;

use super::shop::{checkouts, compose};

const UNKNOWN: &str = "its containers are unknown";

#[test]
#[ignore = "needs root and Docker"]
fn every_command_answers_and_says_that_containers_are_unknown() {
    let machine = private_machine();
    let mut docker = Docker::on(&machine);
    let (human, [main, _]) = (machine.human(), checkouts(&machine));
    let web = machine.port(1, 0, 0);
    // A command that waited for the engine would run into the client's timeout, and fail.
    let all_answer = || {
        assert_eq!(human.berth(&main, "check").json()["containers"], "unavailable");
        for line in ["check", "ls", &format!("who {web}"), "claim --dynamic 1"] {
            assert_contains(human.berth(&main, line).run().expect(0).stderr, UNKNOWN);
        }
        assert_contains(human.berth(&main, "wait --role web --timeout 0").fails(1), UNKNOWN);
        for line in ["env", "run --no-claim -- true", "compose", "tidy --dry-run", "project add"] {
            human.berth(&main, line).ok();
        }
    };
    let is_known = || human.who(&main, web)["live"]["container"] == "store-web-1";
    compose(&human, &main, "up -d web");
    assert!(is_known());

    docker.signal(Signal::SIGSTOP);
    all_answer();
    assert_ne!(human.who(&main, web)["state"], "free");
    human.berth(&main, &format!("free {web} --force")).at_terminal().fails(1);
    docker.signal(Signal::SIGCONT);
    eventually("the engine's return", is_known);
    assert_eq!(human.who(&main, web)["mine"], true);

    docker.stop();
    all_answer();
    docker.start();
    compose(&human, &main, "up -d web");
    assert!(is_known());
    assert!(!human.berth(&main, "check").run().expect(0).stderr.contains(UNKNOWN));
}
