//! Codex's terminals, which share one background process.

use std::time::Duration;

use berth_tests::agents::{CodexTerminals, Program, person};
use berth_tests::assert_contains;

use super::*;

/// Stops the background processes that Codex started on the test's machine.
struct AppServer<'a>(&'a Actor<'a>, &'a Machine);

impl Drop for AppServer<'_> {
    fn drop(&mut self) {
        self.0.command(&self.1.home, "codex").args("app-server daemon stop").run();
    }
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn two_terminals_on_one_app_server_are_two_owners_until_each_ends() {
    let machine = machine();
    let (person, shop) = (person(&machine), machine.project("shop"));
    let [api, db] = [1, 2].map(|role| machine.port(1, 0, role));
    Program::Codex.add_hooks(&person);
    let (terminals, _server) =
        (CodexTerminals::prepare(&person, &shop), AppServer(&person, &machine));
    assert_contains(person.berth(&shop, "doctor").ok(), "Codex runs no hook until it is trusted");

    let mut first = terminals.open(&person, &shop);
    first.process.wait_for_output("Trust");
    // Codex throws away keys that come before its menu is ready.
    eventually("the hooks to be trusted", || {
        // These choose the second entry, which trusts all.
        first.process.type_text("\x1b[B\r");
        std::thread::sleep(Duration::from_secs(1));
        !person.berth(&shop, "doctor").ok().contains("trusted")
    });
    assert_contains(first.context(), "has its own ports");
    first.shell("berth claim --role api");
    let mut second = terminals.open(&person, &shop);
    ask(&mut second, "berth_claim", json!({ "role": "db" }));

    let sessions = live_sessions(&person);
    assert_eq!(sessions.len(), 2, "{sessions:#?}");
    assert!(sessions[0]["pid"].is_number() && sessions[0]["pid"] == sessions[1]["pid"]);
    let state = |port| person.who(&shop, port)["state"].take();
    assert_eq!([state(api), state(db)], ["idle", "idle"]);
    assert_contains(second.shell("berth claim --role api"), "is claimed by codex");
    assert_contains(second.shell("berth release --all"), format!("Released {db}."));
    second.shell("berth claim --role db");

    first.finish_turn();
    first.process.stop();
    eventually("the first terminal's lease to go stale", || state(api) == "stale");
    assert_eq!((state(db), live_sessions(&person).len()), (json!("idle"), 1));
    assert_contains(second.shell("berth claim --role api"), api.to_string());
}
