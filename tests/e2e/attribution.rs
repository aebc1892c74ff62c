//! Who holds a port, with no claim and no wrapper.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use berth_tests::{Machine, assert_contains};
use serde_json::{Value, json};

#[test]
fn with_no_policy_check_lists_listeners_and_their_owners() {
    let machine = Machine::without_policy();
    let (human, port) = (machine.human(), machine.spare_port(0));
    let server = machine.agent("s1").serve(&machine.repo("shop"), port);
    let text = human.berth(&machine.home, "check").ok();
    let line = text.lines().find(|line| line.contains(&format!(" {port} "))).unwrap();
    for expected in
        ["unmanaged", &format!("server (pid {})", server.pid), "claude-code s1", "~/shop"]
    {
        assert_contains(line, expected);
    }
    assert!(!machine.policy().exists());
}

#[test]
fn a_fake_agents_server_is_its_own_and_nobody_elses() {
    let machine = Machine::new();
    let shop = machine.project("shop");
    let nested = machine.worktree(&shop, "shop/.claude/worktrees/fix");
    let (owner, other, human) = (
        machine.agent("unwrapped").with("API_TOKEN", "secret"),
        machine.agent("other"),
        machine.human(),
    );
    let port = machine.spare_port(0);
    let server = owner.serve(&nested, port);

    let live = human.who(&shop, port)["live"].take();
    let expected = json!({
        "holder": "server", "pid": server.pid, "addresses": [format!("127.0.0.1:{port}")],
        "cwd": nested, "project": "shop", "checkout": nested,
        "checkoutId": live["checkoutId"].as_str().unwrap(),
        "sessionId": "unwrapped", "tool": "claude-code", "container": null,
        "leftBehind": false, "adopted": false,
    });
    assert_eq!(live, expected);
    assert_eq!(
        [&owner, &other, &human].map(|it| it.who(&nested, port)["mine"].take()),
        [true, false, false]
    );

    let report = human.berth(&shop, "check").json();
    let session =
        report["sessions"].as_array().unwrap().iter().find(|it| it["id"] == "unwrapped").unwrap();
    assert_eq!([&session["alive"], &session["pid"]], [&json!(true), &json!(owner.pid)]);
    assert!(!report.to_string().contains("secret"));
}

#[test]
fn each_agents_markers_name_its_tool_and_session() {
    let machine = Machine::new();
    let human = machine.human();
    let agents = [
        ("CODEX_CI=1 CODEX_THREAD_ID=t1", "codex", json!("t1")),
        ("GEMINI_CLI=1", "gemini", Value::Null),
        ("CLAUDECODE=1 AGENT=amp AMP_CURRENT_THREAD_ID=t2", "amp", json!("t2")),
        ("GOOSE_TERMINAL=1 AGENT_SESSION_ID=t3", "goose", json!("t3")),
        ("AGENT_SESSION_ID=t4 CURSOR_TRACE_ID=1", "human", Value::Null),
    ];
    for (index, (markers, tool, session)) in (0..).zip(agents) {
        let port = machine.spare_port(index);
        let server =
            human.sh(&machine.home, &format!("{markers} exec berth-puppet serve {port}")).spawn();
        server.wait_for_output("listening");
        let live = human.who(&machine.home, port)["live"].take();
        assert_eq!([&live["tool"], &live["sessionId"]], [&json!(tool), &session]);
    }
}

#[test]
fn a_server_without_an_environment_is_attributed_by_its_ancestors() {
    let machine = Machine::new();
    let (agent, port) = (machine.agent("a"), machine.spare_port(0));
    let puppet = machine.program_named("redis-server");
    let shell = agent
        .sh_under_marks(&machine.home, &format!("env -i {} serve {port}; true", puppet.display()))
        .spawn();
    shell.wait_for_output("listening");
    let record = agent.who(&machine.home, port);
    assert_eq!([&record["live"]["sessionId"], &record["mine"]], [&json!("a"), &json!(true)]);
}

#[test]
fn workers_are_one_listener_shown_as_their_parent() {
    let machine = Machine::new();
    let human = machine.human();
    for (index, shape) in (0..).zip(["--workers 4", "--workers 4 --reuse-port"]) {
        let port = machine.spare_port(index);
        let server = human.serve_as("gunicorn", &machine.home, &format!("{port} {shape}"));
        let record = human.who(&machine.home, port);
        assert_eq!([&record["live"]["pid"], &record["others"]], [&json!(server.pid), &json!([])]);
    }
}

#[test]
fn a_listener_on_either_loopback_alone_is_seen() {
    let machine = Machine::new();
    let (human, base) = (machine.human(), machine.base);
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    let loopbacks = [("127.0.0.1", "127.0.0.1"), ("::1", "[::1]")];
    let loopbacks = &loopbacks[..if has_ipv6 { 2 } else { 1 }];
    for (port, (ip, shown)) in (base..).zip(loopbacks) {
        let _server = human.serve_as("server", &machine.home, &format!("{port} --address {ip}"));
        let addresses = human.who(&machine.home, port)["live"]["addresses"].take();
        assert_eq!(addresses, json!([format!("{shown}:{port}")]));
    }
    assert_eq!(
        human.berth(&machine.home, "claim --dynamic 1").port(),
        base + loopbacks.len() as u16
    );
}

#[test]
fn every_answer_is_as_of_its_request() {
    let machine = Machine::new();
    let (human, port) = (machine.human(), machine.spare_port(0));
    for _ in 0..5 {
        let server = human.serve(&machine.home, port);
        let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
        client.read_exact(&mut [0]).unwrap();
        assert_eq!(human.who(&machine.home, port)["live"]["pid"], server.pid);
        // The client, and the connection that lingers after the server, hold nothing.
        server.stop();
        assert_eq!(human.who(&machine.home, port)["state"], "free");
    }
}

#[test]
fn a_port_may_be_typed_as_an_address_or_a_url() {
    let machine = Machine::new();
    let (human, port) = (machine.human(), machine.spare_port(0));
    for typed in
        [format!(":{port}"), format!("localhost:{port}"), format!("http://[::1]:{port}/a?b")]
    {
        assert_eq!(human.berth(&machine.home, "who").arg(typed).json()["port"], port);
    }
}

#[test]
fn ls_groups_by_project_and_hides_what_is_idle_or_ignored() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let [declared, ignored, shared] = [0, 1, 2].map(|index| machine.spare_port(index));
    machine.configure("projects.shop", &format!("declared = [{declared}]"));
    machine.configure("reserved", "ignore_processes = ['rapportd']");
    machine.configure("shared.mail", &format!("ports = {{ smtp = {shared} }}"));
    let _ignored = human.serve_as("rapportd", &machine.home, &ignored.to_string());
    let api = human.berth(&machine.worktree(&shop, "fix"), "claim --role api --note wip").port();
    let web = machine.port(1, 0, 0);
    let server = human.serve(&shop, web);

    let ports = |line| -> Vec<u64> {
        let records = human.berth(&shop, line).json();
        let ports = records.as_array().unwrap().iter().map(|it| it["port"].as_u64().unwrap());
        ports.filter(|port| (0..3000).contains(&port.wrapping_sub(machine.base.into()))).collect()
    };
    assert_eq!(ports("ls"), [web, api, shared].map(u64::from));
    assert_eq!(ports("ls --all"), [web, api, declared, shared, ignored].map(u64::from));
    assert_eq!(ports("ls --state ok"), [u64::from(web)]);

    let process = format!("server (pid {})", server.pid);
    let listed = human.berth(&shop, "ls --project shop").ok();
    let age = listed.split(&process).nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(age.trim_end_matches(['s', 'm']).parse::<u8>().is_ok(), "{listed}");
    let blank = " ".repeat(process.len() + 2 + age.len());
    let expected = format!(
        "shop\n  ~/shop  [main]\n    {web}  web  {process}  {age}  yours\n  \
         ~/fix  [fix]\n    {api}  api  {blank}  yours  idle  wip\n"
    );
    assert_eq!(listed, expected);
}

#[test]
fn colour_is_for_terminals_and_a_closed_pipe_is_no_error() {
    let machine = Machine::new();
    let human = machine.human();
    let who = || human.berth(&machine.home, "who 1");
    assert!(who().env_remove("NO_COLOR").at_terminal().ok().contains('\x1b'));
    assert!(!who().at_terminal().ok().contains('\x1b'));
    assert!(!who().env_remove("NO_COLOR").ok().contains('\x1b'));

    let script = "mkfifo pipe; true <pipe & exec 3>pipe; wait; berth check --json >&3";
    assert_eq!(human.sh(&machine.home, script).fails(0), "");
}
