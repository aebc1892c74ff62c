//! `berth hooks` edits a settings file that belongs to someone else.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use berth_tests::{Machine, assert_contains, read, write};
use serde_json::Value;

const SETTINGS: &str = r#"{
    "theme": "d\u00e4rk \ud83d\ude80 é",
    "hooks": {
        "Stop": [{ "hooks": [{ "type": "command", "command": "notify-send done" }] }],
        "SessionStart": [
            { "matcher": "startup", "hooks": [{ "type": "command", "command": "echo berth context" }] }
        ]
    },
    "cleanupPeriodDays": 1.50e2
}"#;

#[test]
fn installing_twice_and_uninstalling_leaves_a_symlinked_file_as_it_was() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    let hooks = |action| human.berth(home, "hooks").arg(action).at_terminal().ok();
    let (link, real) = (home.join(".claude/settings.json"), home.join("dotfiles/claude.json"));
    fs::create_dir(home.join(".claude")).unwrap();
    symlink("../hop.json", &link).unwrap();
    symlink("dotfiles/claude.json", home.join("hop.json")).unwrap();

    for original in [SETTINGS.into(), format!("\u{feff}{}\r\n", SETTINGS.replace('\n', "\r\n"))] {
        write(&real, &original);
        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        assert_contains(hooks("install"), "Added");
        let once = read(&real);
        let parsed: Value = serde_json::from_str(once.trim_start_matches('\u{feff}')).unwrap();
        let command = &parsed["hooks"]["SessionStart"][1]["hooks"][0]["command"];
        assert_contains(command.as_str().unwrap(), "berth context");
        assert!([0, once.matches('\n').count()].contains(&once.matches("\r\n").count()));

        assert_contains(hooks("install"), "already");
        assert_eq!(read(&real), once);
        assert_contains(hooks("uninstall"), "Removed");
        assert_eq!(read(&real), original);
        assert!(link.is_symlink() && home.join("hop.json").is_symlink());
        assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn a_missing_file_gets_what_print_shows_and_only_from_a_human() {
    let machine = Machine::new();
    let (human, agent, home) = (machine.human(), machine.agent("a"), &machine.home);
    let install = "hooks install --settings 'new dir/settings.json'";
    assert_eq!(agent.berth(home, install).error()["code"], "human_only");
    human.berth(home, &install.replace("install", "uninstall")).at_terminal().ok();
    assert!(!home.join("new dir").exists());

    human.berth(home, install).at_terminal().ok();
    assert_eq!(read(home.join("new dir/settings.json")), agent.berth(home, "hooks print").ok());
}

#[test]
fn a_file_that_cannot_be_edited_stays_as_it_was() {
    let machine = Machine::new();
    let (human, file) = (machine.human(), machine.home.join(".claude/settings.json"));
    let deep = "[".repeat(100_000);
    let cases: [(&[u8], u32, &str); 7] = [
        (b"{\n\"a\": 1,\n}", 0o600, "line 3"),
        (b"[]", 0o600, "not a JSON object"),
        (br#"{"hooks": []}"#, 0o600, "`hooks` is not an object"),
        (br#"{"hooks": {"PostToolUse": 1}}"#, 0o600, "`hooks.PostToolUse` is not a list"),
        (b"{\"a\": \"\xe9\"}", 0o600, "not UTF-8"),
        (deep.as_bytes(), 0o600, "not valid JSON"),
        (b"{}", 0o400, "read-only"),
    ];
    for (contents, mode, cause) in cases {
        write(&file, contents);
        fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
        assert_contains(human.berth(&machine.home, "hooks install").at_terminal().fails(1), cause);
        assert_eq!(fs::read(&file).unwrap(), contents);
    }
}

#[test]
fn each_agents_own_file_gets_its_hooks_and_is_left_as_it_was() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    let commented =
        "// Mine.\r\n{\r\n  \"hooks\": { /* none yet */ },\r\n  \"theme\": \"a//b\" // dark\r\n}";
    let cursors = r#"{"version": 1, "hooks": {"sessionStart": [{"command": "./mine.sh"}]}}"#;
    let files = [
        ("codex", ".codex/hooks.json", Some(SETTINGS)),
        ("gemini", ".gemini/settings.json", Some(commented)),
        ("cursor", ".cursor/hooks.json", Some(cursors)),
        ("copilot", ".copilot/hooks/berth.json", None),
        ("opencode", ".config/opencode/plugins/berth.js", None),
    ];
    for (agent, file, original) in files {
        let file = home.join(file);
        original.iter().for_each(|text| write(&file, text));
        let hooks = |action| {
            human.berth(home, &format!("hooks {action} --agent {agent}")).at_terminal().ok()
        };
        assert_contains(hooks("install"), "Added");
        assert_contains(read(&file), format!("--agent {agent}"));
        assert_contains(hooks("install"), "already");
        assert_contains(hooks("uninstall"), "Removed");
        assert_eq!(fs::read_to_string(&file).ok().as_deref(), original);
    }
}

#[test]
fn a_script_of_someone_elses_is_neither_replaced_nor_removed() {
    let machine = Machine::new();
    let (human, file) = (machine.human(), machine.home.join(".config/opencode/plugins/berth.js"));
    write(&file, "export const Mine = 1;");
    let hooks =
        |action| human.berth(&machine.home, "hooks --agent opencode").arg(action).at_terminal();
    assert_contains(hooks("install").fails(1), "not the file that berth writes");
    assert_contains(hooks("uninstall").ok(), "no hooks");
    assert_eq!(read(&file), "export const Mine = 1;");
}

#[test]
fn the_first_releases_hooks_are_replaced_and_not_doubled() {
    let machine = Machine::new();
    let (human, file) = (machine.human(), machine.home.join(".claude/settings.json"));
    let handler = r#"{"type": "command", "command": "berth context 2>/dev/null || true"}"#;
    write(&file, format!(r#"{{"hooks": {{"SessionStart": [{{"hooks": [{handler}]}}]}}}}"#));
    assert_contains(human.berth(&machine.home, "doctor").ok(), "an earlier release's");
    human.berth(&machine.home, "hooks install").at_terminal().ok();
    assert_eq!(read(&file).matches("berth context").count(), 1);
    assert_contains(human.berth(&machine.home, "doctor --all").ok(), "Claude Code: installed");
}
