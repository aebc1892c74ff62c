//! The date jumps, and housekeeping follows the days.

use berth_tests::{Machine, write};

#[test]
#[ignore = "needs faketime"]
fn a_jump_of_a_week_drops_only_what_was_abandoned() {
    let machine = Machine::new();
    let (human, offset) = (machine.human(), machine.home.join("offset"));
    write(&offset, "+0");
    let daemon = human
        .command(&machine.home, "faketime")
        .args("-m --exclude-monotonic now env -u FAKETIME berthd");
    let daemon =
        daemon.env("FAKETIME_TIMESTAMP_FILE", offset.display()).env("FAKETIME_NO_CACHE", 1).spawn();
    daemon.wait_for_output("listens on");

    let shop = machine.project("shop");
    let (living, dead) = (machine.agent("living"), machine.agent("dead"));
    let claim = |actor: &berth_tests::Actor| actor.berth(&shop, "claim --dynamic 1").port();
    let ports = [claim(&living), claim(&dead), claim(&dead), claim(&human)];
    let _server = dead.serve(&shop, ports[2]);
    let web = human.berth(&shop, "claim --role web").port();
    dead.die();

    let states_at = |jump: &str| {
        write(&offset, jump);
        human.berth(&shop, "compact").ok();
        assert_eq!(human.who(&shop, web)["state"], "idle");
        ports.map(|port| human.who(&shop, port)["state"].take())
    };
    assert_eq!(states_at("-7d"), ["idle", "stale", "ok", "idle"]);
    assert_eq!(states_at("+9h"), ["idle", "stale", "overstay", "stale"]);
    assert_eq!(states_at("+7d"), ["idle", "free", "overstay", "free"]);
}
