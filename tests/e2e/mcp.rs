//! `berth mcp`, driven over stdio.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use berth_tests::{
    Actor, Child, Machine, assert_contains, eventually, node_modules, wait_for, workspace, write,
};
use nix::sys::stat::Mode;
use serde_json::{Value, json};

use crate::agents::hooks::start_session;

const TOOLS: [&str; 6] =
    ["berth_check", "berth_who", "berth_ls", "berth_claim", "berth_release", "berth_env"];

pub struct Bridge {
    child: Child,
    stdin: File,
    replies: usize,
    pub greeting: Value,
}

impl Bridge {
    /// Starts it as Claude Code does: as its own child, without `CLAUDE_PID`.
    pub fn start(machine: &Machine, host: &Actor, cwd: &Path) -> Self {
        let pipe = machine.scratch("pipe");
        nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
        let command = host.sh(cwd, r#"exec berth mcp < "$0""#).arg(&pipe);
        let child = command.env_remove("CLAUDE_PID").spawn();
        let stdin = File::options().write(true).open(pipe).unwrap();
        let mut bridge = Self { child, stdin, replies: 0, greeting: Value::Null };
        let client = json!({ "name": "test", "version": "0" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        bridge.greeting = bridge.request("initialize", hello)["result"].take();
        bridge.send(br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        bridge
    }

    fn send(&mut self, line: &[u8]) {
        self.stdin.write_all(&[line, b"\n"].concat()).unwrap();
    }

    fn exchange(&mut self, line: impl AsRef<[u8]>) -> Value {
        self.send(line.as_ref());
        let reply = wait_for("a reply", || {
            assert!(self.child.is_running(), "the bridge ended: {}", self.child.stderr());
            serde_json::from_str(self.child.stdout().lines().nth(self.replies)?).ok()
        });
        self.replies += 1;
        reply
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let request =
            json!({ "method": method, "params": params, "jsonrpc": "2.0", "id": self.replies });
        let reply = self.exchange(request.to_string());
        assert_eq!(reply["id"], request["id"]);
        reply
    }

    pub fn tools(&mut self) -> Value {
        self.request("tools/list", json!({}))["result"]["tools"].take()
    }

    #[track_caller]
    fn outcome(&mut self, params: Value, failed: bool) -> Value {
        let mut result = self.request("tools/call", params)["result"].take();
        assert_eq!(result["isError"], failed, "{result}");
        result["structuredContent"].take()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.outcome(json!({ "name": tool, "arguments": arguments }), false)
    }

    #[track_caller]
    pub fn fail(&mut self, tool: &str, arguments: Value) -> Value {
        self.outcome(json!({ "name": tool, "arguments": arguments }), true)
    }
}

fn names(tools: &Value) -> Vec<&str> {
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[test]
fn each_tool_answers_for_the_checkout_at_cwd_and_outlives_a_restart() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let feature = machine.worktree(&shop, "feature");
    write(feature.join("src/app.js"), "");
    let (web, api) = (machine.port(1, 0, 0), machine.port(1, 1, 1));
    let mut bridge = Bridge::start(&machine, &agent, &shop);
    assert_eq!(names(&bridge.tools()), TOOLS);

    let env = bridge.call("berth_env", json!({}));
    assert_eq!(
        (&env["variables"]["PORT"], &env["forCheckout"]),
        (&json!(web.to_string()), &json!(shop))
    );
    let claim = bridge.call("berth_claim", json!({ "role": "api", "cwd": "../feature/src" }));
    assert_eq!(
        (&claim["claimed"][0]["port"], &claim["forCheckout"]),
        (&json!(api), &json!(feature))
    );

    machine.human().berth(&shop, "daemon restart").ok();
    let _squatter = machine.agent("b").serve(&feature, web);
    let who = bridge.call("berth_who", json!({ "port": web }));
    assert_eq!((&who["live"]["sessionId"], &who["mine"]), (&json!("b"), &json!(false)));
    let flagged = bridge.call("berth_check", json!({}))["attention"].take();
    let flagged = flagged.as_array().unwrap().iter().find(|it| it["port"] == web);
    assert_eq!(flagged.unwrap()["state"], "squatter");
    assert_eq!(bridge.fail("berth_claim", json!({ "role": "web" }))["error"]["code"], "conflict");

    machine.human().berth(&shop, "daemon stop").ok();
    let listed = bridge.call("berth_ls", json!({ "project": "shop" }));
    assert_eq!(listed["ports"][1]["leasedBy"], "claude-code session a");
    let released = bridge.call("berth_release", json!({ "all": true, "cwd": feature }));
    assert_eq!(released["released"], json!([api]));

    let theirs = machine.human().berth(&shop, "claim --role db").port();
    assert_eq!(bridge.fail("berth_release", json!({ "port": theirs }))["refused"], json!([theirs]));
    drop(bridge.stdin);
    assert_eq!(bridge.child.wait().expect(0).stderr, "");
}

#[test]
fn a_long_list_is_cut_and_says_so() {
    let machine = Machine::new();
    machine.human().berth(&machine.home, "claim --dynamic 100").ok();
    let mut bridge = Bridge::start(&machine, &machine.agent("a"), &machine.home);
    let own = bridge.call("berth_claim", json!({ "dynamic": 1 }))["claimed"][0]["port"].take();
    let listed = bridge.call("berth_ls", json!({}));
    let ports = listed["ports"].as_array().unwrap();
    assert!(ports.len() == 100 && listed["omitted"].as_u64() >= Some(1));
    assert!(ports.iter().any(|row| row["port"] == own));
}

#[test]
fn a_lease_is_the_shells_too_after_clear_and_continue() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("first"), machine.project("shop"));
    start_session(&agent, &shop);
    let mut bridge = Bridge::start(&machine, &agent, &shop);
    let before = bridge.call("berth_claim", json!({ "role": "web" }))["claimed"][0]["port"].take();

    let cleared = agent.with("CLAUDE_CODE_SESSION_ID", "second");
    start_session(&cleared, &shop);
    let after = bridge.call("berth_claim", json!({ "role": "api" }))["claimed"][0].take();
    assert_eq!(after["owner"]["session_id"], "second");
    assert_eq!(machine.agent("other").berth(&shop, "release --all").json()["released"], json!([]));
    cleared.berth(&shop, &format!("release --port {before}")).ok();

    cleared.die();
    let continued = machine.agent("second");
    start_session(&continued, &shop);
    let host = continued.with("CLAUDE_CODE_SESSION_ID", "unrelated");
    let mut bridge = Bridge::start(&machine, &host, &shop);
    let db = bridge.call("berth_claim", json!({ "role": "db" }))["claimed"][0]["port"].take();
    let shell = host.with("CLAUDE_CODE_SESSION_ID", "second");
    assert_eq!(shell.berth(&shop, "release --all").json()["released"], json!([after["port"], db]));
}

#[test]
fn under_codex_each_thread_owns_what_it_claims() {
    let machine = Machine::new();
    let (codex, shop) = (machine.actor("codex"), machine.project("shop"));
    let mut bridge = Bridge::start(&machine, &codex, &shop);
    for (thread, role) in [("one", "web"), ("two", "api")] {
        let meta = json!({ "threadId": thread });
        bridge.outcome(
            json!({ "name": "berth_claim", "arguments": { "role": role }, "_meta": meta }),
            false,
        );
    }
    let shell = codex.with("CODEX_CI", 1).with("CODEX_THREAD_ID", "two");
    assert_eq!(
        shell.berth(&shop, "release --all").json()["released"],
        json!([machine.port(1, 0, 1)])
    );
}

#[test]
fn bad_arguments_never_reach_the_daemon() {
    let machine = Machine::new();
    let mut bridge = Bridge::start(&machine, &machine.agent("a"), &machine.home);
    for (tool, arguments, cause) in [
        ("berth_claim", json!({ "dynamic": 1, "force": true }), "unknown field `force`"),
        ("berth_release", json!({ "all": true, "session": "b" }), "unknown field `session`"),
        ("berth_env", json!({ "x": 1 }), "unknown field `x`"),
        ("berth_who", json!({}), "missing field `port`"),
        ("berth_who", json!({ "port": "3000" }), "berth_who.port"),
        ("berth_who", json!({ "port": 70000 }), "65535"),
        ("berth_claim", json!({ "role": "$(id)" }), "not a valid name"),
        ("berth_claim", json!({ "dynamic": 1, "note": "n".repeat(1001) }), "1000"),
        ("berth_ls", json!({ "all": "yes" }), "berth_ls.all"),
        ("berth_check", json!({ "cwd": 1 }), "cwd"),
        ("berth_check", json!({ "cwd": "missing" }), "not a directory"),
    ] {
        assert_contains(bridge.fail(tool, arguments)["error"]["message"].to_string(), cause);
    }
    assert_eq!(
        bridge.request("tools/call", json!({ "name": "berth_free" }))["error"]["code"],
        -32602
    );
    assert_eq!(machine.daemon_pid(), None);
}

#[test]
fn bad_messages_are_refused_and_the_next_is_served() {
    let machine = Machine::new();
    let mut bridge = Bridge::start(&machine, &machine.agent("a"), &machine.home);
    for garbage in [&b"\xff\x00{"[..], b"7", b"[]", b"{}", br#"{"id":{},"method":"ping"}"#] {
        assert!(bridge.exchange(garbage)["error"]["code"].is_i64());
    }
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":"deep","method":"ping","params":{}"#,
        "[".repeat(500_000)
    );
    assert_eq!(bridge.exchange(deep)["id"], "deep");
    let unreadable = bridge.exchange("{not json");
    assert_eq!((unreadable.get("id"), &unreadable["error"]["code"]), (None, &json!(-32700)));
    let huge = bridge.request("ping", json!({ "padding": "x".repeat(3 << 20) }));
    assert_contains(huge["error"]["message"].to_string(), "1 MiB");
    assert_eq!(bridge.request("nonsense", json!({}))["error"]["code"], -32601);

    bridge.send(b"\r\n{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n{\"method\":\"nonsense\"}");
    let batch = bridge.exchange(r#"[{"jsonrpc":"2.0","id":"a","method":"ping"},{"method":"n"}]"#);
    assert_eq!(batch, json!([{ "jsonrpc": "2.0", "id": "a", "result": {} }]));
    assert_eq!(names(&bridge.tools()), TOOLS);
}

#[cfg(target_os = "linux")]
#[test]
fn an_endless_line_takes_no_memory() {
    let machine = Machine::new();
    let mut bridge = Bridge::start(&machine, &machine.agent("a"), &machine.home);
    let peak = |pid| berth_tests::status_bytes(pid, "VmHWM");
    let before = peak(bridge.child.pid);
    assert_eq!(bridge.exchange(vec![b'x'; 64 << 20])["error"]["code"], -32600);
    assert!(peak(bridge.child.pid) - before < 16 << 20);
}

#[test]
fn an_actor_has_tools_only_while_listed() {
    let machine = Machine::new();
    let bot = machine.agent("a").with("BERTH_ACTOR", "discord:1");
    let mut bridge = Bridge::start(&machine, &bot, &machine.home);
    assert_eq!((bridge.tools(), machine.daemon_pid()), (json!([]), None));
    assert_eq!(bridge.greeting["instructions"], Value::Null);

    machine.human().berth(&machine.home, "ls").ok();
    assert_eq!(bridge.tools(), json!([]));
    let unlisted = berth_tests::read(machine.policy());
    machine.configure("actors", r#"system = ["discord:1"]"#);
    eventually("the tools to be listed", || names(&bridge.tools()) == TOOLS);
    bridge.call("berth_check", json!({}));

    write(machine.policy(), unlisted);
    let audited = machine.audit().len();
    assert_eq!(bridge.fail("berth_check", json!({}))["error"]["code"], "not_permitted");
    assert_eq!(machine.audit().len(), audited + 1);
    assert_eq!(bridge.tools(), json!([]));
}

#[test]
fn a_daemon_that_cannot_start_is_explained_by_a_call() {
    let machine = Machine::new();
    write(machine.state(), "a file, where a directory belongs");
    let mut bridge = Bridge::start(&machine, &machine.agent("a"), &machine.home);
    assert_eq!(names(&bridge.tools()), TOOLS);
    assert_contains(
        bridge.fail("berth_ls", json!({}))["error"]["message"].to_string(),
        "state/berth",
    );
}

#[test]
#[ignore = "needs node and the MCP TypeScript SDK"]
fn the_official_client_lists_and_calls_every_tool() {
    node_modules();
    let machine = Machine::new();
    let (shop, web) = (machine.project("shop"), machine.port(1, 0, 0));
    let calls = json!([
        ["berth_env", {}],
        ["berth_claim", { "role": "web", "note": "é \"$(id)\"\n" }],
        ["berth_who", { "port": web }],
        ["berth_ls", { "project": "shop", "all": true }],
        ["berth_check", {}],
        ["berth_release", { "port": web }],
        ["berth_claim", { "role": "web", "force": true }],
        ["berth_claim", { "role": "web", "dynamic": 1 }],
        ["berth_claim", { "dynamic": 101 }],
        ["berth_who", { "port": "web" }],
        ["berth_release", {}],
        ["berth_free", { "port": web }],
        ["berth_claim", { "dynamic": 1, "note": "n".repeat(2 << 20) }],
    ]);
    let (host, script) = (machine.human(), workspace().join("tests/node/mcp-client.mjs"));
    let seen =
        host.command(&shop, "node").arg(script).stdin(calls.to_string()).run().expect(0).json();
    assert_eq!(names(&seen["tools"]), TOOLS);

    let results = seen["results"].as_array().unwrap();
    let answer = |index: usize| &results[index]["structuredContent"];
    assert!((0..6).all(|index| answer(index)["forCheckout"] == json!(shop)), "{seen}");
    assert_eq!([&answer(0)["block"], &answer(1)["claimed"][0]["port"]], [web, web]);
    assert_eq!(answer(2)["lease"]["note"], calls[1][1]["note"]);
    assert_eq!(answer(3)["ports"][0]["mine"], true);
    assert_eq!(answer(4)["summary"]["byState"]["idle"], 1);
    assert_eq!(answer(5)["released"], json!([web]));
    assert!(results[6..11].iter().all(|result| result["isError"] == true), "{seen}");
    assert_contains(results[11]["thrown"].to_string(), "no tool is named");
    assert_contains(results[12]["thrown"].to_string(), "1 MiB");
}
