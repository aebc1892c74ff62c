//! A damaged store, a bad disk, a long life, and other releases' stores.

use std::fs;
use std::os::unix::net::UnixStream;

use berth_tests::{
    Machine, assert_contains, files_under, http, read, resident_bytes, workspace, write,
};
use serde_json::{Value, json};

use super::{length, rng};

#[test]
fn a_damaged_store_is_set_aside_and_slots_come_back() {
    let machine = Machine::new();
    let (human, shop, mut rng) = (machine.human(), machine.project("shop"), rng());
    let worktrees =
        ["a", "b", "shop/.claude/worktrees/agent-1"].map(|name| machine.worktree(&shop, name));
    let envs = || worktrees.iter().rev().map(|it| human.berth(it, "env").ok()).collect::<Vec<_>>();
    worktrees.iter().for_each(|it| drop(human.berth(it, "env").ok()));
    let (expected, database) = (envs(), machine.state().join("store/db"));

    let mut set_aside = 0;
    for round in 0..length(10, 200) {
        let port = human.berth(&shop, "claim --dynamic 1").port();
        human.berth(&shop, "daemon stop").ok();
        let mut bytes = fs::read(&database).unwrap();
        let at = rng.usize(..bytes.iter().rposition(|byte| *byte != 0).unwrap());
        match round % 5 {
            0 => bytes.truncate(at),
            1 => bytes[at] ^= 1 << rng.u8(..8),
            2 => rng.fill(&mut bytes[at..]),
            3 => write(database.with_file_name("conf"), "garbage"),
            _ => bytes.clear(),
        }
        write(&database, bytes);

        let who = human.berth(&shop, &format!("who {port} --json")).run().expect(0);
        if who.stderr.contains("set aside") {
            set_aside += 1;
        } else {
            assert_eq!(
                who.json()["state"],
                "idle",
                "round {round} lost a lease and did not say so"
            );
        }
        assert_eq!(envs(), expected);
        human.berth(&shop, "release --all").ok();
    }
    let entries = fs::read_dir(machine.state()).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(
        entries.filter(|it| it.to_string_lossy().starts_with("store.damaged")).count(),
        set_aside
    );
    assert!(set_aside >= 4);
}

#[test]
fn a_daemon_that_is_short_of_descriptors_sets_no_store_aside() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    let port = human.berth(home, "claim --dynamic 1").port();
    human.berth(home, "daemon stop").ok();
    for limit in [11, 12, 13, 14, 15, 16, 20, 28, 32] {
        let started = human.sh(home, &format!("ulimit -n {limit}; berthd --detach")).run();
        assert!(started.code == 0 || started.stdout.contains("Too many open files"), "{started:?}");
        human.berth(home, "daemon stop").ok();
    }
    let who = human.berth(home, &format!("who {port} --json")).run().expect(0);
    assert_eq!((who.json()["state"].take(), &*who.stderr), (json!("idle"), ""));
}

#[test]
#[ignore = "needs unshare and user namespaces, to mount a small disk"]
fn a_full_or_read_only_disk_refuses_writes_and_loses_nothing() {
    let machine = Machine::new();
    fs::create_dir_all(machine.state()).unwrap();
    let _repositories = ["shop", "blog"].map(|name| machine.repo(name));
    let script = r#"
        state=$HOME/.local/state/berth
        leases() { berth ls --json | grep -c '"created"'; }
        mount -t tmpfs -o size=4m,mode=700 tmpfs "$state"
        trap 'berth daemon stop' EXIT
        (cd shop && berth project add)
        berth claim --dynamic 1
        cat /dev/zero > "$state/filler"
        granted=1
        while berth claim --dynamic 1 --note "$(printf %0900d 0)"; do granted=$((granted + 1)); done
        echo "full: $((granted - $(leases))) lost"
        berth claim --dynamic 1 || echo "still refused"
        cat /dev/zero >> "$state/filler"
        before=$(cat "$HOME/.config/berth/policy.toml")
        (cd shop && berth claim --extra admin) || echo "extra refused"
        (cd blog && berth project add) || echo "project refused"
        [ "$before" = "$(cat "$HOME/.config/berth/policy.toml")" ] && echo "policy as it was"
        berth daemon restart
        echo "restarted: $((granted - $(leases))) lost"
        rm "$state/filler"
        berth claim --dynamic 1 && berth daemon restart
        echo "mended: $((granted + 1 - $(leases))) lost"
        berth daemon stop
        for try in $(seq 300); do mount -o remount,ro "$state" && break; sleep 0.1; done
        berth claim --dynamic 1 || echo "read-only refused"
        mount -o remount,rw "$state"
        echo "writable: $((granted + 1 - $(leases))) lost"
    "#;
    let human = machine.human();
    let outcome = human
        .command(&machine.home, "unshare")
        .args("--mount --map-root-user sh -c")
        .arg(script)
        .run();
    assert!(!outcome.stderr.contains("Os {"), "{}", outcome.stderr);
    for line in [
        "full: 0 lost",
        "still refused",
        "extra refused",
        "project refused",
        "policy as it was",
        "restarted: 0 lost",
        "mended: 0 lost",
        "read-only refused",
        "writable: 0 lost",
    ] {
        assert!(outcome.stdout.contains(line), "no {line:?} in {outcome:?}");
    }
    assert_contains(&outcome.stderr, "No space left on device");
    assert_contains(&outcome.stderr, "Read-only file system");
    assert!(!outcome.stderr.contains("damaged"), "{outcome:?}");
}

/// Huge pages would round every allocation up, so they are left out.
#[cfg(target_os = "linux")]
#[test]
fn a_daemon_takes_little_memory_however_it_is_built_and_started() {
    let machine = Machine::new();
    let human = machine.human();
    human.command(&machine.home, "berthd").spawn().wait_for_output("listens on");
    for _ in 0..3 {
        for _ in 0..4 {
            human.berth(&machine.home, "claim --dynamic 100 --note").arg("n".repeat(1000)).ok();
            human.berth(&machine.home, "release --all").ok();
        }
        human.berth(&machine.home, "compact").ok();
    }
    let pages = read(format!("/proc/{}/smaps_rollup", machine.daemon_pid().unwrap()));
    let kilobytes = |field: &str| -> u64 {
        pages.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    assert!(kilobytes("Anonymous:") - kilobytes("AnonHugePages:") < 16 << 10, "{pages}");
}

#[test]
fn memory_and_disk_stay_bounded_over_many_claims() {
    let machine = Machine::new();
    machine.human().berth(&machine.home, "ls").ok();
    let post = |route: &str, body: Value| {
        let socket = UnixStream::connect(machine.socket()).unwrap();
        assert_eq!(http::exchange(socket, route, body.to_string().as_bytes()).status, 200);
    };
    let at_start = resident_bytes(machine.daemon_pid().unwrap());
    let (mut most_memory, mut most_disk) = (0, 0);
    // The quick run claims many at once, so that it too writes more than may be kept.
    let (rounds, ports) = (length(200, 100_000), length(50, 1));
    for round in 0..rounds {
        let id = round.to_string();
        post(
            "POST /v1/claim",
            json!({"dynamic": ports, "cwd": "/", "note": "n".repeat(1000), "requestId": id}),
        );
        post("POST /v1/release", json!({"all": true, "cwd": "/", "requestId": id}));
        if round % 100 == 99 {
            let sizes =
                files_under(&machine.state()).into_iter().filter_map(|it| it.metadata().ok());
            most_disk = most_disk.max(sizes.map(|file| file.len()).sum());
            most_memory = most_memory.max(resident_bytes(machine.daemon_pid().unwrap()));
        }
    }
    println!("from {at_start} to at most {most_memory} bytes resident, and {most_disk} on disk");
    assert!(most_memory.saturating_sub(at_start) < 32 << 20 && most_disk < 48 << 20);
    let compacted = machine.human().berth(&machine.home, "compact").json();
    let [before, after] = ["bytesBefore", "bytesAfter"].map(|key| compacted[key].as_u64().unwrap());
    assert!(after < before && after < 4 << 20, "{compacted}");
    let history = files_under(&machine.state())
        .into_iter()
        .filter(|it| it.file_prefix() == Some("history".as_ref()));
    assert!(history.map(|file| file.metadata().unwrap().len()).sum::<u64>() < 5 << 20);
}

/// The client gives up after ten seconds, which comparing each session with every other takes.
#[test]
fn a_day_of_twenty_thousand_sessions_leaves_a_short_report() {
    let machine = Machine::new();
    let (human, agent, home) = (machine.human(), machine.agent("live"), &machine.home);
    let port = machine.agent("7").berth(home, "claim --dynamic 1").port();
    agent.http(home, "POST /v1/session-start", &Value::Null);
    let now = human.berth(home, "check").json()["generatedAt"].take();
    human.berth(home, "daemon stop").ok();
    let head = read(machine.state().join("store.head"));
    let commit: u64 = head.split_whitespace().last().unwrap().parse().unwrap();
    let line = |index: u32| {
        let (id, started) = (format!("old-{index}"), json!({"boot": 2, "millis": index}));
        let process = json!({"pid": 5_000_000 + index, "started": started});
        let session = json!({"id": id, "tool": "codex", "group": id, "process": process, "seen": now, "ended": false});
        format!("{}\n", json!([commit, session]))
    };
    write(machine.state().join("sessions.jsonl"), (0..20_000).map(line).collect::<String>());

    let report = human.berth(home, "check").json();
    let sessions = report["sessions"].as_array().unwrap().iter();
    let ours = sessions
        .filter(|it| it["listening"] == json!([]))
        .map(|it| json!([it["id"], it["leases"]]));
    assert_eq!(ours.collect::<Vec<_>>(), [json!(["7", [port]]), json!(["live", []])]);
}

/// Each `tests/fixtures/format-N` is a state directory that a release left behind, with
/// its policy and the answers that it gave. Never change one: add another.
#[test]
fn what_every_release_stored_opens_whole() {
    let fixtures = fs::read_dir(workspace().join("tests/fixtures")).unwrap().map(Result::unwrap);
    let releases: Vec<_> =
        fixtures.filter(|it| it.file_name().to_string_lossy().starts_with("format-")).collect();
    assert!(!releases.is_empty());
    for release in releases.into_iter().map(|entry| entry.path()) {
        let machine = Machine::without_policy();
        for file in files_under(&release.join("state")) {
            write(
                machine.state().join(file.strip_prefix(release.join("state")).unwrap()),
                fs::read(&file).unwrap(),
            );
        }
        write(machine.policy(), read(release.join("policy.toml")));
        let expected: Value = serde_json::from_str(&read(release.join("answers.json"))).unwrap();
        let human = machine.human();
        for (command, answer) in expected.as_object().unwrap() {
            let outcome = human.berth(&machine.home, command).arg("--json").run().expect(0);
            assert_eq!(outcome.stderr, "");
            assert!(
                includes(&outcome.json(), answer),
                "{command} gave {}, not {answer}",
                outcome.stdout
            );
        }
    }
}

/// Later releases may add keys to an object, and items after those of a list.
pub(super) fn includes(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(keys) => keys.iter().all(|(key, value)| includes(&actual[key], value)),
        Value::Array(items) => {
            items.iter().enumerate().all(|(index, item)| includes(&actual[index], item))
        }
        _ => actual == expected,
    }
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    human.berth(&shop, "daemon stop").ok();
    let head = machine.state().join("store.head");
    write(&head, read(&head).replace("format 1", "format 999"));
    let contents =
        || files_under(&machine.state()).into_iter().map(|it| (fs::read(&it).unwrap(), it));
    let before: Vec<_> = contents().collect();
    assert_contains(human.berth(&shop, "env").fails(1), "format 999");
    assert!(contents().eq(before));
}
