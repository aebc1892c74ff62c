//! The event stream and the history.

use std::path::Path;

use berth_tests::{Actor, Child, Machine, assert_contains, eventually, wait_for};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

/// The events in what `berth watch --json` or a bare `GET /v1/events` has printed so far.
fn events(subscriber: &Child) -> Vec<Value> {
    let output = subscriber.stdout();
    let lines = output.lines().map(|line| line.trim_start_matches("data: "));
    lines.filter_map(|line| serde_json::from_str(line).ok()).filter(Value::is_object).collect()
}

#[track_caller]
fn next(subscriber: &Child, kind: &str, port: u16) -> Value {
    wait_for(&format!("{kind} on {port}"), || {
        events(subscriber).into_iter().find(|it| it["kind"] == kind && it["port"] == port)
    })
}

fn history(actor: &Actor, cwd: &Path, port: u16) -> Vec<Value> {
    serde_json::from_value(actor.berth(cwd, &format!("history {port}")).json()).unwrap()
}

fn kinds(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["kind"].as_str().unwrap()).collect()
}

#[test]
fn the_stream_and_watch_show_a_claim_a_listener_and_its_end() {
    let machine = Machine::new();
    let (human, agent, shop) = (machine.human(), machine.agent("a"), machine.project("shop"));
    let subscribers = [
        human.request(&shop, "GET /v1/events", &Value::Null).spawn(),
        human.berth(&shop, "watch --json").spawn(),
    ];
    let plain = human.berth(&shop, "watch").spawn();
    plain.wait_for_output("watching");
    assert_contains(subscribers[0].wait_for_output("resync"), "text/event-stream");
    subscribers[1].wait_for_output("resync");

    let port = agent.berth(&shop, "claim --role web").port();
    let server = agent.serve(&shop, port);
    let pid = server.pid;
    for subscriber in &subscribers {
        assert_eq!(events(subscriber)[0]["kind"], "resync");
        assert_eq!(next(subscriber, "claimed", port)["owner"]["session_id"], "a");
        let came = next(subscriber, "listening", port);
        assert_eq!([&came["project"], &came["role"], &came["state"]], ["shop", "web", "ok"]);
        assert_eq!(came["holder"]["pid"], pid);
    }
    server.stop();
    for subscriber in &subscribers {
        assert_eq!(next(subscriber, "closed", port)["holder"]["pid"], pid);
    }
    plain.wait_for_output(&format!("{port}  closed     server (pid {pid})"));
}

#[test]
fn a_new_checkout_and_a_policy_edit_are_announced() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let watch = human.berth(&shop, "watch --json").spawn();
    watch.wait_for_output("resync");

    human.berth(&machine.worktree(&shop, "one"), "env").ok();
    watch.wait_for_output("the checkouts changed");
    machine.configure("pools", "ttl_hours = 2");
    watch.wait_for_output("the policy changed");
}

#[test]
fn watch_waits_for_a_stopped_daemon_without_starting_it() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let watch = human.berth(&shop, "watch --json").spawn();
    watch.wait_for_output("resync");

    human.berth(&shop, "daemon stop").ok();
    watch.wait_for_output("the daemon has gone");
    assert_eq!(machine.daemon_pid(), None);
    human.berth(&shop, "daemon restart").ok();
    watch.wait_for_output("watching again");
    next(&watch, "claimed", human.berth(&shop, "claim --role api").port());
}

#[test]
fn a_subscriber_that_stops_reading_delays_nobody_and_is_resynced() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let stalled = human.request(&shop, "GET /v1/events", &Value::Null).spawn();
    stalled.wait_for_output("resync");
    stalled.signal(Signal::SIGSTOP);

    // More events than the backlog and the socket's buffers hold together.
    for _ in 0..20 {
        assert_eq!(human.http(&shop, "POST /v1/claim", &json!({"dynamic": 100})).status, 200);
        assert_eq!(human.http(&shop, "POST /v1/release", &json!({"all": true})).status, 200);
    }
    let reading = human.berth(&shop, "watch --json").spawn();
    reading.wait_for_output("resync");
    next(&reading, "claimed", human.berth(&shop, "claim --role web").port());

    stalled.signal(Signal::SIGCONT);
    eventually("a second resync", || {
        events(&stalled).iter().filter(|it| it["kind"] == "resync").count() > 1
    });
    next(&stalled, "claimed", human.berth(&shop, "claim --role api").port());
}

#[test]
fn history_says_when_my_server_died_and_who_took_its_port() {
    let machine = Machine::new();
    let (me, rival, shop) = (machine.agent("me"), machine.agent("rival"), machine.project("shop"));
    let elsewhere = machine.worktree(&shop, "elsewhere");
    let port = me.berth(&shop, "claim --role web").port();
    let mine = me.serve(&shop, port);
    let my_pid = mine.pid;
    assert_eq!(kinds(&history(&me, &shop, port)), ["claimed", "listening"]);
    mine.stop();
    let theirs = rival.serve_as("intruder", &elsewhere, &port.to_string());

    let past = history(&me, &shop, port);
    assert_eq!(kinds(&past), ["claimed", "listening", "closed", "listening"]);
    let [_, started, died, taken] = &past[..] else { unreachable!() };
    assert_eq!(died["holder"]["pid"], my_pid);
    assert_ne!(died["time"], started["time"]);
    assert_eq!([&taken["holder"]["sessionId"], &taken["state"]], ["rival", "conflict"]);
    assert_contains(
        me.berth(&shop, &format!("history :{port} --limit 1")).ok(),
        format!("intruder (pid {}), started by claude-code session rival in ~/else", theirs.pid),
    );

    machine.human().berth(&shop, &format!("free {port} --force")).at_terminal().ok();
    me.berth(&shop, "release --all").ok();
    let past = history(&me, &shop, port);
    let mut ending = kinds(&past[4..]);
    // The watcher may see the socket close before `free` reports.
    ending.sort_unstable();
    assert_eq!(ending, ["closed", "freed", "released"]);
}

#[test]
fn history_survives_restarts_without_repeats() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (web, api) = (machine.port(1, 0, 0), machine.port(1, 0, 1));
    let (_staying, leaving) = (human.serve(&shop, web), human.serve(&shop, api));
    let before = history(&human, &shop, web);
    assert_eq!(kinds(&before), ["listening"]);

    human.berth(&shop, "daemon stop").ok();
    leaving.stop();
    for _ in 0..2 {
        human.berth(&shop, "daemon restart").ok();
        assert_eq!(history(&human, &shop, web), before);
        let past = history(&human, &shop, api);
        assert_eq!(kinds(&past), ["listening", "closed"]);
        assert_contains(past[1]["text"].as_str().unwrap(), "while berthd was not running");
    }
}
