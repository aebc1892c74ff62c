//! `berth doctor` finds what is wrong, says how to mend it, and fails only if berth would.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use berth_tests::{Actor, Machine, assert_contains, bin_dir, read, write};
use serde_json::{Value, json};

/// A person with no optional tool on `PATH`.
fn person(machine: &Machine) -> Actor<'_> {
    machine.human().with("PATH", machine.bin().display())
}

/// The warnings and failures, each as `status check: message | fix`.
#[track_caller]
fn problems(machine: &Machine, actor: &Actor, exit: i32) -> Vec<String> {
    let checkup = actor.berth(&machine.home, "doctor --json").run().expect(exit).json();
    assert_eq!(checkup["ok"], exit == 0);
    let describe = |finding: &Value| {
        let [status, check, message, fix] =
            ["status", "check", "message", "fix"].map(|key| finding[key].as_str().unwrap());
        format!("{status} {check}: {message} | {fix}")
    };
    let findings = checkup["findings"].as_array().unwrap().iter();
    findings.filter(|it| it["status"] == "warn" || it["status"] == "fail").map(describe).collect()
}

/// Each problem starts with the first text of its pair, and has the second in it.
#[track_caller]
fn assert_problems(found: Vec<String>, expected: &[(&str, &str)]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (problem, (start, detail)) in found.iter().zip(expected) {
        assert!(problem.starts_with(start) && problem.contains(detail), "{found:#?}");
    }
}

#[test]
fn a_new_machine_without_optional_tools_is_in_order() {
    let machine = Machine::new();
    assert_problems(problems(&machine, &person(&machine), 0), &[]);
    assert_eq!(person(&machine).berth(&machine.home, "doctor").ok(), "berth is in order.\n");
    let all = person(&machine).berth(&machine.home, "doctor --all").ok();
    assert_contains(all, "berthd.sock, private");
}

#[test]
fn what_only_hinders_is_a_warning_with_its_fix() {
    let machine = Machine::new();
    drop(UnixListener::bind(machine.engine_socket()).unwrap());
    fs::remove_dir_all(machine.project("shop")).unwrap();
    let pool = format!("{}-{}", machine.base, machine.base + 199);
    write(machine.policy(), read(machine.policy()).replace(&pool, "50000-50099"));
    machine.configure("pools", "tll_hours = 1");
    fs::set_permissions(machine.socket(), Permissions::from_mode(0o666)).unwrap();
    machine.install("docker-compose", "echo 1.29.2");
    let stray = format!("/elsewhere/compose.yaml:{}/compose/x.yaml", machine.state().display());
    let careless = person(&machine).with("BERTH_ALLOW_DESTRUCTIVE", 1).with("COMPOSE_FILE", stray);
    machine.git(&machine.home, "init --quiet");

    assert_problems(
        problems(&machine, &careless, 0),
        &[
            ("warn socket", "chmod 600"),
            ("warn policy", "tll_hours"),
            ("warn projects", "[projects.shop]"),
            ("warn ephemeral", "sudo sysctl -w"),
            ("warn containers", "engine.sock"),
            ("warn compose", "2.24.4"),
            ("warn override", "unset BERTH_ALLOW_DESTRUCTIVE"),
            ("warn compose", "unset COMPOSE_FILE"),
        ],
    );
}

#[test]
fn a_daemon_that_cannot_start_hides_nothing_else_and_its_store_is_untouched() {
    let machine = Machine::new();
    write(machine.state().join("store.head"), "format 99 commit 1\n");
    fs::set_permissions(machine.state(), Permissions::from_mode(0o700)).unwrap();
    write(machine.policy(), "[scheme]\nbase = \n");
    assert_problems(
        problems(&machine, &person(&machine), 1),
        &[("fail daemon", "cannot start"), ("fail store", "Upgrade"), ("fail policy", "line 2")],
    );
    assert_eq!(read(machine.state().join("store.head")), "format 99 commit 1\n");
}

#[test]
fn a_broken_policy_is_told_once() {
    let machine = Machine::new();
    write(machine.policy(), "[scheme]\nbase = \n");
    assert_problems(problems(&machine, &person(&machine), 1), &[("fail policy", "line 2")]);
}

#[test]
fn a_missing_daemon_an_unusable_directory_and_a_sandbox_are_named() {
    let machine = Machine::new();
    let sandboxed = person(&machine).with("SANDBOX_RUNTIME", 1);
    let expected = [("fail daemon", "sandbox"), ("fail sandbox", "MCP")];
    assert_problems(problems(&machine, &sandboxed, 1), &expected);

    let misled = person(&machine).with("BERTH_STATE_DIR", machine.policy().display());
    let expected = [("fail daemon", ""), ("fail state", "not a directory")];
    assert_problems(problems(&machine, &misled, 1), &expected);

    let alone = machine.bin().join("berth");
    machine.human().command(&machine.home, "cp").arg(bin_dir().join("berth")).arg(&alone).ok();
    let said = person(&machine).command(&machine.home, alone).arg("doctor").run().expect(1);
    assert_contains(said.stdout, "Install berthd beside berth");
}

#[test]
fn the_plugin_and_the_hooks_are_each_fine_but_not_both() {
    let machine = Machine::new();
    let (person, file) = (person(&machine), machine.home.join(".claude/settings.json"));
    person.berth(&machine.home, "hooks install").at_terminal().ok();
    assert_contains(person.berth(&machine.home, "doctor --all").ok(), "installed in ~/.claude");

    let mut settings: Value = serde_json::from_str(&read(&file)).unwrap();
    settings["enabledPlugins"] = json!({ "berth@berth": true });
    write(&file, format!("\u{feff}{settings}\r\n"));
    assert_problems(problems(&machine, &person, 0), &[("warn hooks", "berth hooks uninstall")]);

    person.berth(&machine.home, "hooks uninstall").at_terminal().ok();
    assert_contains(person.berth(&machine.home, "doctor --all").ok(), "plugin is enabled");

    write(&file, "{");
    assert_problems(problems(&machine, &person, 0), &[("warn hooks", "line 1")]);
}

#[test]
fn each_installed_agent_is_told_what_it_lacks_until_it_has_everything() {
    let machine = Machine::new();
    let (person, home) = (person(&machine), &machine.home);
    let doctor = || person.berth(home, "doctor --all").ok();
    assert_contains(doctor(), "no coding agent was found");
    machine.install("gemini", "");
    write(home.join(".cursor/mcp.json"), "\u{feff}{\"mcpServers\": {\"berth\": {}}}\r\n");
    for agent in ["gemini", "cursor"] {
        assert_contains(doctor(), format!("`berth hooks install --agent {agent}`"));
        person.berth(home, "hooks install --agent").arg(agent).at_terminal().ok();
    }
    let said = doctor();
    assert_contains(&said, "MCP tools were not found in Gemini CLI's settings");
    assert_contains(&said, "`gemini mcp add");
    assert!(!said.contains("in Cursor's") && !said.contains("Codex"), "{said}");

    let file = home.join(".gemini/settings.json");
    let more = r#"{ "mcpServers": {"berth": {}}, /* off */ "hooksConfig": {"enabled": false},"#;
    write(&file, read(&file).replacen('{', more, 1));
    assert_problems(problems(&machine, &person, 0), &[("warn hooks", "hooksConfig.enabled")]);
    assert!(!doctor().contains("MCP tools"));
}

#[test]
fn diagnosing_writes_nothing_and_an_unlisted_actor_gets_no_checkup() {
    let machine = Machine::new();
    fs::create_dir_all(machine.state()).unwrap();
    let facts = machine.human().command(&machine.home, "berthd").arg("--diagnose").run().json();
    assert_eq!(facts["policy"]["Ok"]["exists"], true);
    assert_eq!(fs::read_dir(machine.state()).unwrap().count(), 0);

    let bot = machine.agent("bot").with("BERTH_ACTOR", "discord:1");
    assert_eq!(bot.berth(&machine.home, "doctor").error()["code"], "not_permitted");
}
