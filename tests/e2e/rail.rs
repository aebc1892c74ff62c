//! Human-only commands are refused to everyone else, twice, and on record.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use berth_proto::rail::OVERRIDE;
use berth_tests::http::Response;
use berth_tests::{Actor, Machine, assert_contains, bin_dir, files_under};
use serde_json::{Value, json};

/// Every file under `directory`, apart from the daemon's logs.
fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    // The daemon writes these by itself, whatever the command does.
    let is_log = |path: &Path| {
        let name = path.file_name().unwrap().to_string_lossy();
        // The table of moves follows other tests' servers, and is written under the last name.
        ["audit.", "history.", "moves", ".berth-"].iter().any(|start| name.starts_with(start))
    };
    let files = files_under(directory).into_iter().filter(|path| !is_log(path));
    files.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

/// Runs `line` under marker or none × stdin × stdout × override. Refusals come first, while
/// there is still something to lose.
fn matrix(line: &str) {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (victim, port) = (machine.agent("victim"), machine.port(1, 0, 0));
    victim.berth(&shop, "claim --role api").ok();
    let server = human.serve(&shop, port);
    human.berth(&machine.worktree(&shop, "gone"), "env").ok();
    machine.git(&shop, "worktree remove ../gone");
    machine.repo("blog");
    // This waits until the server's focus is on record, which would otherwise change the store
    // later.
    human.berth(&shop, "focus --show").ok();
    human.berth(&shop, "compact").ok();
    for manager in ["systemctl", "launchctl"] {
        machine.install(manager, "exit 1");
    }
    let line = line.replace("WEB", &port.to_string()).replace("API", &(port + 1).to_string());

    let mut cases = Vec::new();
    for bits in 0..8 {
        let [marked, stdin, stdout] = [1, 2, 4].map(|bit| bits & bit != 0);
        for allow in [None, Some("0"), Some("true"), Some("1")] {
            cases.push((
                allow == Some("1") || (!marked && stdin && stdout),
                marked,
                stdin,
                stdout,
                allow,
            ));
        }
    }
    cases.sort();
    let before = files(&machine.home);
    for (index, (allowed, marked, stdin, stdout, allow)) in cases.into_iter().enumerate() {
        let mut command = human.berth(&shop, &line).terminal(stdin, stdout);
        if marked {
            command = command.env("CLAUDECODE", 1).env("CLAUDE_CODE_SESSION_ID", "s1");
        }
        let outcome = allow.into_iter().fold(command, |it, value| it.env(OVERRIDE, value)).run();
        let audit = machine.audit();
        assert_eq!(audit.len(), index + 1, "{outcome:?}");
        let entry = &audit[index];
        let facts = ["decision", "by", "agent", "session", "stdinTty", "stdoutTty", "override"];
        let expected = json!([
            if allowed { "allowed" } else { "refused" },
            if allowed { "daemon" } else { "client" },
            marked.then_some("CLAUDECODE"),
            marked.then_some("s1"),
            stdin,
            stdout,
            allow == Some("1"),
        ]);
        assert_eq!(json!(facts.map(|key| &entry[key])), expected, "{entry}");
        assert_eq!(entry["argv"][1], line.split(' ').next().unwrap());
        assert_eq!(entry["cwd"], json!(shop));
        assert_eq!(outcome.stderr.contains("human-only"), !allowed, "{outcome:?}");
        if !allowed {
            let refusal = outcome.expect(1).stderr;
            assert_contains(
                &refusal,
                if marked { "s1 (CLAUDECODE is set)" } else { "no terminal" },
            );
            assert_contains(&refusal, "an agent must ask");
            let after = files(&machine.home);
            let mut paths = before.keys().chain(after.keys());
            assert_eq!(paths.find(|path| before.get(*path) != after.get(*path)), None);
            assert!(server.is_running());
        }
    }
}

macro_rules! matrices {
    ($($name:ident: $line:literal,)*) => {$(
        #[test]
        fn $name() {
            matrix($line);
        }
    )*};
}

mod matrix {
    use super::matrix;

    matrices! {
        free: "free WEB",
        free_force: "free WEB --force",
        claim_force: "claim --role api --force",
        release_force: "release --port API --force",
        init_force: "init --force",
        adopt_for_human: "adopt WEB --owner human",
        prune: "worktrees prune",
        tidy: "tidy",
        add_another_project: "project add ../blog",
        scan_into_another_project: "scan --write --cwd ../blog",
        launch_json_of_another_project: "launch-json --write --cwd ../blog",
        hooks_install: "hooks install",
        hooks_uninstall: "hooks uninstall",
        service_install: "service install",
        service_uninstall: "service uninstall",
    }
}

#[test]
fn tier_one_is_open_to_agents_and_leaves_no_record() {
    let machine = Machine::without_policy();
    let (agent, shop) = (machine.agent("a"), machine.repo("shop"));
    for line in [
        "version",
        "init",
        "project add",
        "project list",
        "env",
        "check",
        "ls",
        "who 1",
        "scan",
        "scan --write",
        "claim --extra admin",
        "release --all",
        "worktrees list",
        "compact",
        "tidy --dry-run",
        "hooks print",
        "history",
        "audit",
        "daemon restart",
    ] {
        agent.berth(&shop, line).ok();
    }
    assert_eq!(agent.berth(&shop, "run --no-claim -- echo --force").ok(), "--force\n");
    assert_eq!(machine.audit(), [] as [Value; 0]);
}

#[test]
fn the_client_refuses_without_a_daemon() {
    let machine = Machine::new();
    let error = machine.agent("a").berth(&machine.home, "free 1").error();
    assert_eq!(error["code"], "human_only");
    assert_eq!((machine.audit().len(), machine.daemon_pid()), (1, None));
    let shown = machine.human().berth(&machine.home, "audit").ok();
    assert_contains(
        shown,
        "refused   berth free 1 --json  this is an agent session: claude-code a",
    );
}

#[test]
fn another_projects_table_is_closed_but_its_existing_ports_are_not() {
    let machine = Machine::new();
    let (agent, shop, blog) =
        (machine.agent("a"), machine.project("shop"), machine.project("blog"));
    let claim = "claim --extra admin --cwd ../blog";
    assert_eq!(agent.berth(&shop, claim).error()["code"], "human_only");
    let forged = json!({"cwd": blog, "note": "x", "evidence": {"cwd": blog}});
    assert_eq!(agent.http(&shop, "POST /v1/project-add", &forged).status, 403);
    assert_eq!(machine.audit().len(), 2);

    agent.berth(&blog, "claim --extra admin").ok();
    assert_eq!(agent.berth(&shop, claim).port(), machine.port(2, 0, 10));
}

/// Requests that skip the client's check, each with who sends it and why it must fail.
fn bypass(send: impl for<'a> Fn(&'a Machine, &'a Actor<'a>, &Value) -> berth_tests::Command<'a>) {
    let machine = Machine::new();
    let (human, agent, port) = (machine.human(), machine.agent("a"), machine.spare_port(0));
    let server = human.serve(&machine.project("shop"), port);
    let innocent = json!({"argv": ["berth", "free"], "stdinTty": true, "stdoutTty": true, "markers": {}, "override": false});
    let mut overriding = innocent.clone();
    overriding["override"] = true.into();

    let cases = [
        (&human, true, Value::Null, "no valid evidence"),
        (&human, true, json!("trust me"), "no valid evidence"),
        (&human, false, innocent.clone(), "no terminal"),
        (&agent, true, innocent, "CLAUDECODE is set"),
        (&agent, true, overriding.clone(), "environment lacks"),
        (&human, true, overriding, "environment lacks"),
    ];
    for (index, (sender, terminal, evidence, why)) in cases.into_iter().enumerate() {
        let body = json!({"port": port, "evidence": evidence});
        let response =
            Response::parse(&send(&machine, sender, &body).terminal(terminal, terminal).ok());
        assert_eq!(response.refusal(), (403, "human_only".into()));
        let audit = machine.audit();
        assert_eq!(audit.len(), index + 1);
        assert_eq!([&audit[index]["decision"], &audit[index]["by"]], ["refused", "daemon"]);
        assert_contains(audit[index]["reason"].as_str().unwrap(), why);
    }
    assert!(server.is_running());
}

#[test]
fn the_daemon_checks_evidence_against_the_peer() {
    bypass(|machine, sender, body| sender.request(&machine.home, "POST /v1/free", body));
}

#[test]
#[ignore = "needs curl"]
fn the_daemon_refuses_curl() {
    bypass(|machine, sender, body| {
        let curl =
            sender.command(&machine.home, "curl").args("-si --no-styled-output --unix-socket");
        curl.arg(machine.socket()).arg("--data").arg(body.to_string()).arg("http://berthd/v1/free")
    });
}

/// `wrapper` runs `berth free` with every marker unset, under an agent whose own environment
/// has none either.
fn unmarked_under_an_agent(wrapper: &str, at_terminal: bool) {
    let machine = Machine::new();
    let (shop, port) = (machine.project("shop"), machine.spare_port(0));
    let server = machine.human().serve(&shop, port);
    let unmarked = format!(
        "env -u CLAUDECODE -u CLAUDE_CODE_SESSION_ID -u CLAUDE_PID {wrapper} 'berth free {port}'"
    );

    let known_program = machine.agent("a");
    let recorded = machine.actor("unheard-of").with("CLAUDE_CODE_SESSION_ID", "b");
    let pid = recorded.pid;
    let recorded = recorded.with("CLAUDE_PID", pid);
    recorded.http(&shop, "POST /v1/session-start", &Value::Null);
    let marked_shell = machine.actor("unheard-of").with("CLAUDECODE", 1);
    let cases =
        [(known_program, "exec", ""), (recorded, "exec", ""), (marked_shell, "", "; exit $?")];
    for (index, (agent, before, after)) in cases.iter().enumerate() {
        let shell = if after.is_empty() { Actor::sh } else { Actor::sh_under_marks };
        let shell = shell(agent, &shop, &format!("{before} {unmarked}{after}"));
        let outcome = shell.terminal(at_terminal, at_terminal).run().expect(1);
        assert_contains(outcome.stdout + &outcome.stderr, "this is an agent session");
        let entry = machine.audit().swap_remove(index);
        assert_eq!(
            json!([entry["by"], entry["stdinTty"], entry["stdoutTty"]]),
            json!(["daemon", true, true])
        );
    }
    assert!(server.is_running());
}

#[test]
fn an_agent_ancestor_gives_away_an_unmarked_terminal() {
    unmarked_under_an_agent("sh -c", true);
}

#[test]
#[ignore = "needs util-linux's script"]
fn script_does_not_make_an_agent_a_person() {
    unmarked_under_an_agent("script /dev/null -qec", false);
}

#[test]
fn an_action_that_cannot_be_recorded_does_not_run() {
    let machine = Machine::new();
    let (human, shop, port) = (machine.human(), machine.project("shop"), machine.spare_port(0));
    let server = human.serve(&shop, port);
    std::fs::create_dir(machine.state().join("audit.log")).unwrap();
    let free = || human.berth(&shop, &format!("free {port}"));
    assert_contains(free().at_terminal().fails(1), "cannot write the audit log");
    let refusal = free().fails(1);
    assert_contains(&refusal, "human-only");
    assert_contains(&refusal, "not on record");
    assert!(server.is_running());
}

#[test]
#[ignore = "needs root, to act as a second user"]
fn other_users_get_no_answer_and_are_never_signalled() {
    use std::os::unix::process::CommandExt;

    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let programs = tempfile::Builder::new().tempdir_in("/tmp").unwrap();
    human
        .sh(
            programs.path(),
            &format!(
                "cp {0}/berth {0}/berthd {0}/berth-puppet .; chmod 755 *; chmod 777 .",
                bin_dir().display()
            ),
        )
        .ok();
    let as_nobody = |program: &str| {
        let mut command = std::process::Command::new(programs.path().join(program));
        command.uid(65534).gid(65534).env_clear().env("HOME", programs.path()).current_dir("/");
        command.env("DOCKER_HOST", format!("unix://{}", machine.engine_socket().display()));
        command
    };

    // Even with every permission in its way removed.
    human.sh(&machine.home, "chmod a+rx .. . .local .local/state .local/state/berth; chmod a+rw .local/state/berth/berthd.sock").ok();
    let hello = as_nobody("berth-puppet")
        .arg("request")
        .arg(machine.socket())
        .args(["GET /v1/hello", ""])
        .output()
        .unwrap();
    let complaint = String::from_utf8_lossy(&hello.stderr);
    let was_hung_up_on = ["ConnectionReset", "BrokenPipe"].iter().any(|it| complaint.contains(it));
    assert!(hello.stdout.is_empty() && (hello.status.success() || was_hung_up_on), "{hello:?}");

    let [theirs, ours] = [0, 1].map(|index| machine.spare_port(index));
    let mut server =
        as_nobody("berth-puppet").args(["serve", &theirs.to_string()]).spawn().unwrap();
    berth_tests::eventually("their server", || human.who(&shop, theirs)["live"].is_object());
    let refusal = human.berth(&shop, &format!("free {theirs} --force")).at_terminal().run();
    let survived = server.try_wait().unwrap().is_none();
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_contains(refusal.expect(1).stderr, "another user");
    assert!(survived);

    let _server = human.serve(&shop, ours);
    let who = as_nobody("berth").args(["who", &ours.to_string()]).output().unwrap();
    as_nobody("berth").args(["daemon", "stop"]).output().unwrap();
    assert_contains(String::from_utf8_lossy(&who.stdout), "owner unknown");
}
