//! Paths, notes and names stay text.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use berth_tests::{Machine, assert_contains};

const NASTY: &str = "a 'b' \"c\"\n$(touch pwned)`touch pwned`\x1b[31m\\é";

#[test]
fn odd_text_reaches_neither_a_shell_nor_a_terminal() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project(NASTY));
    let name = human.berth(&shop, "env").json()["project"].as_str().unwrap().to_owned();
    machine.configure(
        &format!("projects.{name}"),
        &format!("env = {{ ODD = {} }}", serde_json::json!(NASTY)),
    );
    let agent = machine.agent(NASTY);
    let web = agent.berth(&shop, "claim --role web --note").arg(NASTY).port();
    let _server = machine.agent("rival").serve_as("\x1b[2J$(id)\n", &shop, &web.to_string());
    agent.berth(&shop, "project add --note").arg(NASTY).ok();
    agent.berth(&shop, "claim --role api --force --note").arg(NASTY).fails(1);

    let record = agent.who(&shop, web);
    assert_eq!([&record["lease"]["note"], &record["lease"]["owner"]["session_id"]], [NASTY; 2]);
    assert_eq!(record["live"]["cwd"], shop.to_str().unwrap());
    assert_eq!(machine.audit()[0]["argv"][6], NASTY);
    assert_eq!(human.sh(&shop, "eval \"$(berth env)\"; printf %s \"$ODD\"").ok(), NASTY);
    let unregistered = machine.repo(format!("new {NASTY}"));
    human.sh(&unregistered, "eval \"$(berth env)\"; eval $(berth env)").ok();
    assert!(!shop.join("pwned").exists() && !unregistered.join("pwned").exists());

    let who = format!("who {web}");
    for line in [
        "check",
        "ls",
        &who,
        "project list",
        "worktrees list",
        "history",
        "audit",
        "tidy --dry-run",
        "claim --role web",
    ] {
        // With colour forced, only berth's own escape codes may appear.
        let shown = human.berth(&shop, line).env_remove("NO_COLOR").env("CLICOLOR_FORCE", 1).run();
        let shown = shown.stdout + &shown.stderr;
        // A table may leave out the middle of a long cell.
        assert_contains(&shown, if line.ends_with(" list") { r"\u{1b}" } else { r"\n$(" });
        assert!(
            !shown.contains("\x1b[2J") && !shown.contains("pwned`\x1b[31m"),
            "{line}: {shown:?}"
        );
    }
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "its file systems refuse such names")]
fn a_checkout_whose_path_is_not_utf8_keeps_its_ports() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let [one, two] =
        [b"caf\xe8", b"caf\xe9"].map(|name| machine.home.join(OsStr::from_bytes(name)));
    for (index, worktree) in (1..).zip([&one, &two]) {
        agent.command(&shop, "git").args("worktree add --detach").arg(worktree).ok();
        assert_eq!(agent.berth(worktree, "claim --role web").port(), machine.port(1, index, 0));
    }
    agent.berth(&shop, "daemon restart").ok();
    let _server = agent.serve_as("server", &two, &machine.port(1, 2, 0).to_string());
    let record = agent.who(&two, machine.port(1, 2, 0));
    assert_eq!((record["state"].as_str(), record["mine"].as_bool()), (Some("ok"), Some(true)));

    let repository = machine.repo(OsStr::from_bytes(b"\xff"));
    assert_contains(agent.berth(&repository, "project add").fails(1), "not UTF-8");
    agent.berth(&repository, "claim --role web").ok();
}
