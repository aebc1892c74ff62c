//! A daemon and a client in different network namespaces, as when a container shares the home.

use std::net::TcpListener;

use berth_tests::{Machine, assert_contains, private_network};

#[test]
#[ignore = "needs root, to make a network namespace"]
fn a_caller_in_another_network_is_answered_for_its_own_sockets() {
    private_network();
    let machine = Machine::new();
    let shop = machine.project("shop");
    private_network();
    let (inside, first) = (machine.human(), machine.base);
    let server = inside.serve(&shop, first);
    assert_eq!(inside.who(&shop, first)["live"]["pid"], server.pid);
    assert_eq!(inside.berth(&shop, "claim --dynamic 1").port(), first + 1);

    let doctor = inside.berth(&shop, "doctor").ok();
    assert_contains(doctor, "berthd runs in another network namespace");
    let refusal = inside.berth(&shop, &format!("free {first}")).at_terminal().fails(1);
    assert_contains(refusal, "another network namespace");
    assert!(server.is_running());
}

#[test]
#[ignore = "needs root and unshare, to make network and pid namespaces"]
fn a_caller_whose_sockets_cannot_be_seen_is_refused_with_the_cause() {
    private_network();
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    let contained = human
        .command(home, "unshare")
        .args("--net --pid --fork --kill-child --mount-proc berthd")
        .spawn();
    contained.wait_for_output("listens on");
    let _server = TcpListener::bind(("127.0.0.1", machine.base)).unwrap();

    for command in [&format!("who {}", machine.base), "claim --dynamic 1", "check"] {
        assert_contains(human.berth(home, command).fails(1), "another network namespace");
    }
    assert_contains(
        human.berth(home, "doctor").run().expect(1).stdout,
        "another network namespace",
    );
    // Its lock holds a pid of its own namespace, which the machine must not signal when it ends.
    human.berth(home, "daemon stop").ok();
}
