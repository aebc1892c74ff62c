//! The hook entry points, fed what Claude Code feeds them.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use berth_tests::{Actor, Command, Machine, assert_contains, eventually, wait_for, write};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use serde_json::{Value, json};

const ENTRY_POINTS: [&str; 3] = ["context", "session-end", "tool-hook"];
const GAVE_UP: &str = "the hook gave up";

/// The least time that any hook gives the daemon.
const SHORTEST_DEADLINE: Duration = Duration::from_millis(170);

/// Waits until the machine is quiet enough for a hook, which gives up on a slow daemon.
pub fn wait_for_quiet(actor: &Actor) {
    let is_prompt = || {
        let started = Instant::now();
        actor.berth("/".as_ref(), "daemon status").run();
        started.elapsed() < SHORTEST_DEADLINE
    };
    eventually("the daemon to answer promptly", || is_prompt() && is_prompt());
}

/// What a hook prints in its one run. One that gives up prints nothing, which must not pass for its
/// answer.
pub fn finished(actor: &Actor, hook: Command) -> String {
    wait_for_quiet(actor);
    let outcome = hook.env("BERTH_LOG", "info").run().expect(0);
    assert!(!outcome.stderr.contains(GAVE_UP), "{}", outcome.stderr);
    outcome.stdout
}

/// What a hook gives back, which is never a decision. It runs elsewhere than the agent is.
fn hook(agent: &Actor, entry_point: &str, cwd: &Path, input: &Value) -> Option<Value> {
    let mut input = input.clone();
    input["cwd"] = json!(cwd);
    let stdout = finished(agent, agent.berth("/".as_ref(), entry_point).stdin(input.to_string()));
    let mut reply: Value = (!stdout.is_empty()).then(|| serde_json::from_str(&stdout).unwrap())?;
    assert_eq!(reply.as_object().unwrap().len(), 1);
    let reply = reply["hookSpecificOutput"].take();
    assert_eq!(
        (reply.as_object().unwrap().len(), &reply["hookEventName"]),
        (2, &input["hook_event_name"])
    );
    Some(reply)
}

fn context(agent: &Actor, entry_point: &str, cwd: &Path, input: &Value) -> String {
    let reply = hook(agent, entry_point, cwd, input).expect("the hook said nothing");
    reply["additionalContext"].as_str().unwrap().into()
}

fn session_start() -> Value {
    json!({ "hook_event_name": "SessionStart", "source": "startup" })
}

pub fn start_session(agent: &Actor, cwd: &Path) -> String {
    context(agent, "context", cwd, &session_start())
}

pub fn start_subagent(agent: &Actor, cwd: &Path) -> String {
    context(agent, "tool-hook", cwd, &json!({ "hook_event_name": "SubagentStart" }))
}

pub fn after_failure(agent: &Actor, cwd: &Path, command: &str, output: &str) -> String {
    context(agent, "tool-hook", cwd, &failure(command, output))
}

fn failure(command: &str, output: &str) -> Value {
    json!({
        "hook_event_name": "PostToolUseFailure", "tool_name": "Bash",
        "tool_input": { "command": command }, "error": format!("Exit code 1\n{output}"),
    })
}

fn piped(output: &str) -> Value {
    json!({
        "hook_event_name": "PostToolUse", "tool_name": "Bash",
        "tool_input": { "command": "npm start 2>&1 | tail" },
        "tool_response": { "stdout": output, "stderr": "", "interrupted": false },
    })
}

fn in_use(port: u16) -> String {
    format!("Error: listen EADDRINUSE: address already in use :::{port}")
}

pub fn fail_to_bind(agent: &Actor, cwd: &Path, port: u16) -> String {
    context(agent, "tool-hook", cwd, &failure("npm start", &in_use(port)))
}

#[test]
fn a_session_starts_with_its_ports_and_exports() {
    let machine = Machine::new();
    let (shop, web) = (machine.project("shop"), machine.port(1, 1, 0));
    machine.configure("projects.shop", r#"env = { GREETING = "it's $(id) {api}" }"#);
    let (feature, file) = (machine.worktree(&shop, "feature"), machine.scratch("env"));
    write(&file, "export THEIRS=kept");
    let agent = machine.agent("a").with("CLAUDE_ENV_FILE", file.display());
    let agent = agent.with("BERTH_EXPORTS", "PORT DB_PORT").with("PORT", 1).with("DB_PORT", 2);
    assert_contains(
        start_session(&agent, &feature),
        format!("(shop, worktree 1) has its own ports: web {web},"),
    );

    let script = r#". "$0"; echo "$THEIRS $PORT ${DB_PORT-unset} $GREETING""#;
    let exported = agent.sh(&feature, script).arg(&file).ok();
    assert_eq!(exported, format!("kept {web} unset it's $(id) {}\n", web + 1));
}

#[test]
fn a_crowded_checkout_is_described_briefly_with_its_conflict_first() {
    let machine = Machine::new();
    let (agent, other, shop) = (machine.agent("a"), machine.agent("b"), machine.project("shop"));
    let extras: Vec<_> = (10..99).map(|r| format!("{}-{r} = {r}", "long".repeat(12))).collect();
    machine.configure("projects.shop", &format!("extras = {{ {} }}", extras.join(", ")));
    agent.berth(&shop, "claim --dynamic 40").ok();
    let docs = agent.berth(&shop, "claim --role docs").port();
    let server = other.serve(&shop, docs);

    let text = start_session(&agent, &shop);
    let conflict = format!(
        "{docs} docs: conflict, not yours: server (pid {}) of claude-code session b",
        server.pid
    );
    assert_contains(text.lines().nth(2).unwrap(), conflict);
    assert!(text.chars().count() < 1000 && text.ends_with("more: `berth ls`"), "{text}");
}

#[test]
fn an_unregistered_repository_gets_one_line_and_a_plain_directory_none() {
    let machine = Machine::new();
    let agent = machine.agent("a");
    let text = start_session(&agent, &machine.repo("new"));
    assert!(text.contains("`berth run -- COMMAND`") && !text.contains('\n'), "{text}");
    assert_eq!(hook(&agent, "context", &machine.home, &session_start()), None);
}

#[test]
fn a_session_ends_except_on_clear_and_its_server_lives() {
    let machine = Machine::new();
    let shop = machine.project("shop");
    // Only a session whose process is unknown depends on the hook.
    let agent = machine.actor("host").with("CLAUDECODE", 1).with("CLAUDE_CODE_SESSION_ID", "a");
    start_session(&agent, &shop);
    let api = agent.berth(&shop, "claim --role api").port();
    let server = agent.serve(&shop, machine.port(1, 0, 0));
    let state_after = |reason| {
        assert_eq!(hook(&agent, "session-end", &shop, &json!({ "reason": reason })), None);
        machine.human().who(&shop, api)["state"].take()
    };
    assert_eq!(state_after("clear"), "idle");
    assert_eq!(state_after("other"), "stale");
    assert!(server.is_running());
}

#[test]
fn a_bind_failure_brings_the_holder_and_a_way_forward() {
    let machine = Machine::new();
    let (agent, other, shop) = (machine.agent("a"), machine.agent("b"), machine.project("shop"));
    let (web, taken) = (machine.port(1, 0, 0), machine.spare_port(0));
    let theirs = other.serve(&machine.home, taken);
    let python = "OSError: [Errno 98] Address already in use";
    let inputs = [
        failure("npm start", &in_use(taken)),
        piped(&in_use(taken)),
        failure(&format!("python3 -m http.server {taken}"), python),
    ];
    for input in inputs {
        let text = context(&agent, "tool-hook", &shop, &input);
        assert_contains(
            &text,
            format!("Port {taken} is held by server (pid {}) of claude-code session b", theirs.pid),
        );
        assert_contains(&text, "not yours");
        assert_contains(&text, format!("web port, {web}, instead: `berth run --role web"));
    }
    let compose = failure("docker compose up", &in_use(taken));
    assert_contains(context(&agent, "tool-hook", &shop, &compose), "run -- docker compose");

    let own = agent.serve(&shop, web);
    assert_contains(fail_to_bind(&agent, &shop, web), format!("with `kill {}`", own.pid));
    assert_contains(
        fail_to_bind(&agent, &shop, taken),
        format!("already on this checkout's port, {web}"),
    );
    let unnamed = failure("python3 -m http.server $PORT", python);
    assert_contains(context(&agent, "tool-hook", &shop, &unnamed), "this session's own server");
    assert_contains(fail_to_bind(&other, &shop, taken), "`berth run --dynamic");
    assert_contains(fail_to_bind(&other, &shop, web), "`berth run --dynamic");

    let vacant = machine.spare_port(1);
    assert_contains(fail_to_bind(&agent, &shop, vacant), "nothing listens");
    assert_eq!(hook(&agent, "tool-hook", &shop, &piped(&in_use(vacant))), None);
    assert_eq!(hook(&agent, "tool-hook", &shop, &failure("make", "no rule")), None);
}

#[test]
fn a_bind_failure_is_explained_by_a_daemon_that_is_slow_to_answer() {
    let machine = Machine::new();
    let (agent, shop, taken) = (machine.agent("a"), machine.project("shop"), machine.spare_port(0));
    let (_server, daemon) = (agent.serve(&shop, taken), machine.daemon_pid().unwrap());
    wait_for_quiet(&agent);
    kill(daemon, Signal::SIGSTOP).unwrap();
    let input = failure("npm start", &in_use(taken)).to_string();
    let hook = agent.berth(&shop, "tool-hook").stdin(input).spawn();
    std::thread::sleep(SHORTEST_DEADLINE * 3);
    let has_waited = hook.is_running();
    kill(daemon, Signal::SIGCONT).unwrap();
    assert_contains(hook.wait().stdout, "is held by");
    assert!(has_waited);
}

#[test]
fn advice_fits_the_directory_and_knows_the_sessions_other_checkouts() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    machine.configure("projects.shop", r#"apps = { "services/api" = "api" }"#);
    let (feature, taken) = (machine.worktree(&shop, "feature"), machine.spare_port(0));
    write(feature.join("services/api/src/main.go"), "");
    let _server = agent.serve(&shop, taken);
    let read = |file: &str| {
        json!({
            "hook_event_name": "PostToolUse", "tool_name": "Read", "session_id": "a",
            "tool_input": { "file_path": file },
            "tool_response": { "file": { "content": in_use(taken) } },
        })
    };
    let directory = feature.join("services/api/src");
    let text = context(&agent, "tool-hook", &directory, &read("/tmp/tasks/b1.output"));
    assert_contains(&text, "has it for another checkout");
    assert_contains(&text, "`berth run -- COMMAND`, which moves it");
    machine.configure("projects.shop", "isolate = false");
    let text = context(&agent, "tool-hook", &directory, &read("/tmp/tasks/b1.output"));
    assert_contains(&text, format!("api port, {}, instead", machine.port(1, 1, 1)));
    assert_eq!(hook(&agent, "tool-hook", &directory, &read("/src/errors.md")), None);
}

#[test]
fn an_agent_is_followed_into_a_worktree() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let feature = machine.worktree(&shop, "feature");
    // Giving a checkout its slot waits for the disk, which these hooks have no time for.
    agent.berth(&feature, "env").ok();
    let entered = json!({ "hook_event_name": "PostToolUse", "tool_name": "EnterWorktree" });
    for text in [context(&agent, "tool-hook", &feature, &entered), start_subagent(&agent, &feature)]
    {
        assert_contains(&text, "may be another checkout's");
        assert_contains(&text, format!("worktree 1, web {}", machine.port(1, 1, 0)));
    }

    let update = |tool: &str, arguments: Value| {
        let input =
            json!({ "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": arguments });
        Some(hook(&agent, "tool-hook", &feature, &input)?["updatedInput"].take())
    };
    let claim = "mcp__plugin_berth_berth__berth_claim";
    let updated = |arguments: Value| update(claim, arguments).unwrap();
    assert_eq!(updated(json!({ "role": "web" })), json!({ "role": "web", "cwd": feature }));
    assert_eq!(updated(json!({ "cwd": "app" })), json!({ "cwd": feature.join("app") }));
    assert_eq!(update(claim, json!({ "cwd": shop })), None);
    assert_eq!(update("mcp__other__search", json!({})), None);
}

#[test]
fn an_unlisted_actor_is_told_nothing() {
    let machine = Machine::new();
    let (shop, file) = (machine.project("shop"), machine.scratch("env"));
    let bot =
        machine.agent("a").with("BERTH_ACTOR", "discord:1").with("CLAUDE_ENV_FILE", file.display());
    assert_eq!(hook(&bot, "context", &shop, &session_start()), None);
    for input in
        [failure("npm start", &in_use(3000)), json!({ "hook_event_name": "SubagentStart" })]
    {
        assert_eq!(hook(&bot, "tool-hook", &shop, &input), None);
    }
    assert!(!file.exists());
    machine.configure("actors", r#"system = ["discord:1"]"#);
    assert_contains(start_session(&bot, &shop), "has its own ports");
}

#[test]
fn hooks_exit_0_whatever_happens_and_only_context_starts_a_daemon() {
    let machine = Machine::new();
    let (agent, home) = (machine.agent("a"), &machine.home);
    let (event, deep) = (failure("npm start", &in_use(3000)).to_string(), "[".repeat(100_000));
    let inputs = [event.as_bytes(), b"", b"\xff{", b"null", br#"{"cwd":7}"#, deep.as_bytes()];
    let pipe = machine.scratch("pipe");
    nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    let _stalled = File::options().read(true).write(true).open(&pipe).unwrap();
    for entry_point in ENTRY_POINTS.into_iter().rev() {
        assert_eq!(machine.daemon_pid(), None);
        for input in inputs {
            assert_eq!(agent.berth(home, entry_point).stdin(input).ok(), "");
        }
        agent.berth(home, entry_point).arg("--nonsense").ok();
        agent.sh(home, r#"exec berth "$0" < "$1""#).arg(entry_point).arg(&pipe).ok();
    }

    // A hook that outwaited its own deadline would report the request's timeout.
    kill(wait_for("the daemon", || machine.daemon_pid()), Signal::SIGSTOP).unwrap();
    for entry_point in ENTRY_POINTS {
        let outcome = agent.berth(home, entry_point).stdin(event.clone()).run().expect(0);
        assert_eq!(outcome.stdout + &outcome.stderr, "");
        let logged = agent.berth(home, entry_point).env("BERTH_LOG", "info").stdin(event.clone());
        assert_contains(logged.run().expect(0).stderr, GAVE_UP);
    }
}

#[test]
fn a_bind_failure_against_a_server_left_behind_here_says_how_to_take_it_over() {
    let machine = Machine::new();
    let (gone, next, shop) = (machine.agent("a"), machine.agent("b"), machine.project("shop"));
    let web = machine.port(1, 0, 0);
    let _server = gone.serve(&shop, web);
    gone.die();
    eventually("the agent to be missed", || next.who(&shop, web)["leftBehind"] == true);
    assert_contains(fail_to_bind(&next, &shop, web), format!("`berth adopt {web}"));
}
