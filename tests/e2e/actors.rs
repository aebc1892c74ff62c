//! Chat-driven agents get tier one only if the operator lists them.

use berth_proto::rail::OVERRIDE;
use berth_tests::{Actor, Command, Machine, read, write};
use serde_json::{Value, json};

fn chat<'a>(machine: &'a Machine, actor: &str) -> Actor<'a> {
    machine.agent("chat").with("BERTH_ACTOR", actor)
}

/// Whether the command was let through. A refusal must be audited, once.
#[track_caller]
fn admitted(machine: &Machine, command: Command) -> bool {
    let before = machine.audit().len();
    let outcome = command.run();
    assert!(outcome.code == 0 || outcome.stderr.contains("not permitted"), "{outcome:?}");
    assert_eq!(machine.audit().len() - before, usize::from(outcome.code != 0));
    outcome.code == 0
}

#[test]
fn the_lists_are_read_on_every_request() {
    let machine = Machine::new();
    let (shop, ada) = (machine.project("shop"), chat(&machine, "discord:1"));
    let nobody_listed = read(machine.policy());
    for line in ["ls", "who 1", "claim --dynamic 1", "env", "scan", "version", "daemon status"] {
        assert!(!admitted(&machine, ada.berth(&shop, line)), "{line}");
    }
    let sound = ["GET /v1/hello", "GET /v1/report", "GET /v1/ports/1", "POST /v1/stop"];
    let malformed = ["GET /v1/ports/x", "POST /v1/who", "GET /v1/claim", "GET /v1/nothing"];
    for route in [sound, malformed].concat() {
        let before = machine.audit().len();
        assert_eq!(ada.http(&shop, route, &Value::Null).refusal(), (403, "not_permitted".into()));
        assert_eq!(machine.audit().len(), before + 1, "{route}");
    }

    machine.configure("actors", "system = ['discord:1']");
    assert!(admitted(&machine, ada.berth(&shop, "claim --dynamic 1")));
    assert!(!admitted(&machine, chat(&machine, "discord:12").berth(&shop, "ls")));
    write(machine.policy(), read(machine.policy()) + "[broken");
    assert!(!admitted(&machine, ada.berth(&shop, "ls")));
    write(machine.policy(), nobody_listed);
    assert!(!admitted(&machine, ada.berth(&shop, "ls")));
    assert!(admitted(&machine, machine.agent("console").berth(&shop, "ls")));
}

#[test]
fn in_a_room_only_the_room_counts() {
    let machine = Machine::new();
    let shop = machine.project("shop");
    machine.configure("actors", "system = ['discord:1']\ntrusted_rooms = ['discord:900']");
    let ls = |actor, room| {
        admitted(&machine, chat(&machine, actor).berth(&shop, "ls").env("BERTH_ROOM", room))
    };
    assert!(!ls("discord:1", "discord:901"));
    assert!(ls("discord:2", "discord:900"));
}

#[test]
fn the_daemons_variable_wins_and_survives_a_restart() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    machine.configure("actors", "system = ['discord:1']");
    human.berth(home, "ls").env("BERTH_SYSTEM_ACTORS", "discord:2, discord:3").ok();
    for _ in 0..2 {
        let ls = |actor| {
            admitted(
                &machine,
                chat(&machine, actor).berth(home, "ls").env("BERTH_SYSTEM_ACTORS", actor),
            )
        };
        assert_eq!(["discord:1", "discord:3", "discord:4"].map(ls), [false, true, false]);
        human.berth(home, "daemon restart").ok();
    }
}

#[test]
fn a_mark_on_an_ancestor_counts() {
    let machine = Machine::new();
    let stranger = chat(&machine, "discord:2");
    machine.configure("actors", "system = ['discord:1']");
    let hidden =
        ["env -u BERTH_ACTOR berth ls; exit $?", "BERTH_ACTOR=discord:1 berth ls; exit $?"];
    for script in hidden {
        assert!(!admitted(&machine, stranger.sh_under_marks(&machine.home, script)));
        assert_eq!(machine.daemon_pid(), None);
    }
    machine.human().berth(&machine.home, "ls").ok();
    for script in hidden {
        assert!(!admitted(&machine, stranger.sh_under_marks(&machine.home, script)));
    }
}

#[test]
fn being_listed_grants_nothing_beyond_tier_one() {
    let machine = Machine::new();
    machine.configure("actors", "system = ['discord:1']");
    let (ada, home, port) = (chat(&machine, "discord:1"), &machine.home, machine.spare_port(0));
    assert!(!admitted(&machine, ada.berth(home, "ls")), "it may not start the daemon");

    let server = machine.human().serve(&machine.project("shop"), port);
    let daemon = machine.daemon_pid();
    for line in ["audit", "history", "watch", "ui", "daemon stop", "daemon restart"] {
        assert!(!admitted(&machine, ada.berth(home, line)), "{line}");
    }
    assert_eq!(ada.http(home, "GET /v1/events", &Value::Null).status, 403);
    let free = ada.berth(home, &format!("free {port}")).env(OVERRIDE, 1).at_terminal();
    assert_eq!(free.error()["code"], "not_permitted");
    let body = json!({"port": port, "evidence": {"override": true}});
    assert!(
        ada.request(home, "POST /v1/free", &body).env(OVERRIDE, 1).ok().starts_with("HTTP/1.1 403")
    );
    assert!(server.is_running() && machine.daemon_pid() == daemon);
}

#[test]
fn actors_without_a_session_are_still_different_owners() {
    let machine = Machine::new();
    let shop = machine.project("shop");
    machine.configure("actors", "system = ['discord:1', 'discord:2']");
    let [one, two] =
        ["discord:1", "discord:2"].map(|id| machine.actor("bot").with("BERTH_ACTOR", id));
    one.berth(&shop, "claim --role web").ok();
    assert_eq!(two.berth(&shop, "claim --role web").error()["code"], "conflict");
}
