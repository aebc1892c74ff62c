//! The plugin's files, and everything that berth says to a model.

use std::fs;

use berth_programs::agents::AGENTS;
use berth_tests::{Machine, assert_current, read, workspace};
use serde_json::{Value, json};

use super::hooks::{fail_to_bind, start_session, start_subagent};
use crate::mcp::Bridge;

const HUMAN_ONLY: [&str; 10] = [
    "berth free",
    "--force",
    "berth tidy",
    "worktrees prune",
    "--owner human",
    "hooks install",
    "hooks uninstall",
    "service install",
    "service uninstall",
    "BERTH_ALLOW_DESTRUCTIVE",
];

fn plugin_json(path: &str) -> Value {
    serde_json::from_str(&read(workspace().join("plugin").join(path))).unwrap()
}

#[test]
fn the_plugin_is_this_releases() {
    let machine = Machine::new();
    for agent in AGENTS {
        let integration = agent.profile().integration.as_ref();
        let Some(plugin) = integration.and_then(|it| it.plugin.as_ref()) else { continue };
        let print = format!("hooks print --agent {}", agent.tool);
        assert_current(plugin.hooks_file, &machine.human().berth(&machine.home, &print).ok());
    }
    // Installed copies update only when the version changes.
    let manifests = [
        ".claude-plugin/plugin.json",
        ".codex-plugin/plugin.json",
        ".plugin/plugin.json",
        "gemini/gemini-extension.json",
    ];
    for manifest in manifests {
        assert_eq!(plugin_json(manifest)["version"], env!("CARGO_PKG_VERSION"), "{manifest}");
    }
}

#[test]
fn without_berth_the_hooks_are_silent() {
    let machine = Machine::new();
    let agent = machine.agent("a").with("PATH", machine.bin().display());
    for groups in plugin_json("hooks/hooks.json")["hooks"].as_object().unwrap().values() {
        let command = groups[0]["hooks"][0]["command"].as_str().unwrap();
        let outcome = agent.sh(&machine.home, command).stdin("{}").run().expect(0);
        assert_eq!(outcome.stdout + &outcome.stderr, "");
    }
}

#[test]
fn nothing_that_a_model_reads_names_a_human_only_command() {
    let skills = fs::read_dir(workspace().join("plugin/skills")).unwrap();
    let mut texts: Vec<_> = skills.map(|it| read(it.unwrap().path().join("SKILL.md"))).collect();
    assert_eq!(texts.len(), 2);

    let machine = Machine::new();
    let (agent, other, shop) = (machine.agent("a"), machine.agent("b"), machine.project("shop"));
    let (feature, doomed) = (machine.worktree(&shop, "feature"), machine.worktree(&shop, "doomed"));
    let conflict = agent.berth(&shop, "claim --role web").port();
    let orphan = other.berth(&doomed, "claim --role web").port();
    let (squatted, own) = (machine.port(1, 0, 1), machine.port(1, 0, 2));
    let _servers = [
        other.serve(&shop, conflict),
        other.serve(&doomed, orphan),
        other.serve(&feature, squatted),
        agent.serve(&shop, own),
    ];
    machine.git(&shop, "worktree remove ../doomed");

    let mut bridge = Bridge::start(&machine, &agent, &shop);
    let check = bridge.call("berth_check", json!({}));
    assert!(check["attention"].as_array().unwrap().len() >= 3, "{check}");
    let answers = [
        check,
        bridge.greeting.clone(),
        bridge.tools(),
        bridge.fail("berth_claim", json!({ "role": "api" })),
        bridge.fail("berth_release", json!({ "port": orphan })),
    ];
    texts.extend(answers.iter().map(Value::to_string));
    texts.extend([&shop, &machine.repo("new")].map(|cwd| start_session(&agent, cwd)));
    texts.push(start_subagent(&agent, &feature));
    let ports = [conflict, orphan, squatted, own, machine.spare_port(0)];
    texts.extend(ports.map(|port| fail_to_bind(&agent, &shop, port)));

    for text in texts {
        let open = text.replace("berth tidy --dry-run", "");
        assert_eq!(HUMAN_ONLY.iter().find(|words| open.contains(*words)), None, "in {text}");
    }
}
