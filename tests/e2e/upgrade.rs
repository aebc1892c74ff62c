//! The first release's home and programs, with today's daemon.

use std::path::{Path, PathBuf};

use berth_tests::{Actor, Machine, assert_contains, bin_dir, eventually, read, workspace};
use serde_json::{Value, json};

use crate::mcp::Bridge;

fn released() -> PathBuf {
    let directory = workspace().join("target/tools/release-4f164e6/bin");
    assert!(directory.is_dir(), "run .ci/programs/release first");
    directory
}

/// The actor, with the release's programs first on its `PATH`.
fn on_release(actor: Actor) -> Actor {
    let path = format!("{}:{}", released().display(), actor.environment["PATH"]);
    actor.with("PATH", path)
}

fn old(actor: &Actor, cwd: &Path, line: &str) -> Value {
    actor.command(cwd, released().join("berth")).args(line).json()
}

#[test]
#[ignore = "needs the first release, which .ci/programs/release builds"]
fn a_home_of_the_first_release_opens_whole_and_its_client_is_still_served() {
    let machine = Machine::new();
    let (human, agent) = (on_release(machine.human()), on_release(machine.agent("a")));
    let shop = machine.repo("shop");
    let trees =
        ["tree", "gone", "shop/.claude/worktrees/agent-1"].map(|it| machine.worktree(&shop, it));
    old(&human, &shop, "project add");
    old(&human, &shop, "claim --extra admin --note kept");
    for tree in &trees {
        old(&agent, tree, "claim --role web");
    }
    old(&agent, &shop, "claim --dynamic 2");
    machine.git(&shop, "worktree remove ../gone");
    agent.command(&shop, released().join("berth")).arg("tidy").fails(1);
    let web = machine.port(1, 1, 0);
    let _survivor = agent.serve(&trees[0], web);
    let questions = ["ls --all", "worktrees list", "project list", "audit", "env"];
    let answers = || questions.map(|line| old(&human, &trees[0], line));
    let (before, policy) = (answers(), read(machine.policy()));
    assert_eq!(
        before[0].as_array().unwrap().iter().filter(|it| it["lease"].is_object()).count(),
        6
    );

    // The release's daemon is still running, and any command of today's replaces it.
    let running = || human.http(&shop, "GET /v1/hello", &Value::Null).json()["version"].clone();
    assert_eq!(running(), "0.1.0");
    let first = machine.human().berth(&shop, "project list").run().expect(0);
    assert_eq!((first.stderr.as_str(), running()), ("", json!(berth_proto::wire::version())));
    let daemon = machine.daemon_pid();
    // Other tests' servers come and go in the list, evidence may be worded anew, and variables
    // may be added.
    let stored = |mut answers: [Value; 5]| {
        let leased = answers[0].as_array().unwrap().iter().filter(|it| it["lease"].is_object());
        answers[0] = leased.map(|it| json!([it["lease"], it["state"], it["role"]])).collect();
        answers[4]["variables"].take();
        answers
    };
    assert_eq!(stored(answers()), stored(before));
    assert_eq!(read(machine.policy()), policy);
    assert_eq!(agent.who(&trees[0], web)["mine"], true);

    let api = old(&agent, &trees[0], "claim --role api")["claimed"][0]["port"].clone();
    let _server = agent.serve(&trees[0], machine.port(1, 1, 1));
    assert_eq!(old(&agent, &trees[0], &format!("who {api}"))["mine"], true);
    assert!(old(&agent, &shop, "check")["summary"]["liveSessions"].as_u64() >= Some(1));
    assert_contains(
        agent.sh(&trees[0], "berth run --role docs -- printenv PORT").ok(),
        machine.port(1, 1, 6).to_string(),
    );
    assert_eq!(old(&human, &shop, "doctor")["ok"], true);

    let mut bridge = Bridge::start(&machine, &agent, &trees[0]);
    for (tool, arguments) in [
        ("berth_env", json!({})),
        ("berth_who", json!({"port": api})),
        ("berth_ls", json!({})),
        ("berth_check", json!({})),
        ("berth_claim", json!({"role": "db"})),
        ("berth_release", json!({"all": true})),
    ] {
        let reply = bridge.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], false, "{reply}");
    }
    assert_eq!(human.who(&shop, machine.port(1, 1, 2))["state"], "free");
    assert_eq!(machine.daemon_pid(), daemon);
}

#[test]
#[ignore = "needs the first release, which .ci/programs/release builds"]
fn a_shell_and_a_hook_of_the_first_release_go_on_working_after_the_programs_are_replaced() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.repo("shop"));
    let put = |from: &Path| format!("install {from:?}/berth {from:?}/berthd {:?}", machine.bin());
    human.sh(&shop, &format!("{} && berth project add", put(&released()))).ok();

    let script = format!(
        "eval \"$(berth shell-init bash)\"; cd shop; echo $PORT
         {}; berth check >/dev/null
         cd ~; echo ${{PORT-none}}; cd shop; echo $PORT",
        put(bin_dir())
    );
    let shell = human.command(&machine.home, "bash").arg("-c").arg(script).run().expect(0);
    let web = machine.port(1, 0, 0);
    assert_eq!((shell.stdout, shell.stderr), (format!("{web}\nnone\n{web}\n"), String::new()));
    // The hook gives up on a slow machine, and says nothing.
    let agent = machine.agent("a");
    let hook = || agent.sh(&shop, "berth context 2>/dev/null || true").stdin("{}").ok();
    eventually("a briefing", || hook().contains(&web.to_string()));
}
