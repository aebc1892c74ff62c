//! The socket as an editor or `curl` uses it.

use berth_proto::limits::MESSAGE_BYTES;
use berth_tests::http::{self, Response};
use berth_tests::{Machine, assert_contains, wait_for};
use serde_json::{Value, json};

fn tag(response: &Response) -> &str {
    response.header("etag").unwrap()
}

fn timeless(response: &Response) -> Value {
    let mut report = response.json();
    report["generatedAt"].take();
    report
}

#[test]
fn the_get_routes_answer_as_the_commands_do() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let checkout = machine.worktree(&shop, "café");
    let port = agent.berth(&shop, "claim --role web").port();
    let get = |path: &str| agent.http(&shop, &format!("GET {path}"), &Value::Null).json();

    let pid = machine.daemon_pid().unwrap().as_raw();
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(get("/v1/hello"), json!({"version": version, "protocol": 1, "pid": pid}));

    let record = get(&format!("/v1/ports/{port}"));
    assert_eq!(record, agent.who(&shop, port));
    assert_eq!(record["mine"], true);
    assert!(get("/v1/report")["ports"].as_array().unwrap().contains(&record));
    assert_eq!(get(&format!("/v1/ports/{}", machine.spare_port(0)))["state"], "free");

    assert_eq!(get("/v1/env")["block"], port);
    let env = get(&format!("/v1/env?cwd={}/caf%C3%A9", machine.home.display()));
    assert_eq!(env["W"], 1);
    assert_eq!(env["ports"], agent.berth(&checkout, "env").json()["ports"]);
}

#[test]
fn every_error_has_one_shape() {
    let machine = Machine::new();
    let (agent, rival, shop) = (machine.agent("a"), machine.agent("b"), machine.project("shop"));
    let port = rival.berth(&shop, "claim --role web").port();
    let cases = [
        ("GET /v1/ports/http", Value::Null, 400, "invalid"),
        ("GET /v1/ports/65536", Value::Null, 400, "invalid"),
        ("POST /v1/claim", json!({"dynamic": 101}), 400, "invalid"),
        ("POST /v1/free", json!({"port": port}), 403, "human_only"),
        ("GET /v1/nothing", Value::Null, 404, "not_found"),
        ("GET /v1/env?cwd=/", Value::Null, 404, "no_ports"),
        ("GET /v1/claim", Value::Null, 405, "invalid"),
        ("POST /v1/claim", json!({"role": "web"}), 409, "conflict"),
    ];
    for (request, body, status, code) in cases {
        let response = agent.http(&shop, request, &body);
        assert_eq!(response.refusal(), (status, code.into()), "{request} {body}");
        let error = response.json()["error"].take();
        assert!(error.as_object().unwrap().keys().eq(["code", "message", "hint"]), "{error}");
    }

    let socket = std::os::unix::net::UnixStream::connect(machine.socket()).unwrap();
    let response = http::exchange(socket, "POST /v1/claim", &vec![b' '; MESSAGE_BYTES + 1]);
    assert_eq!(response.refusal(), (413, "too_large".into()));
    assert_contains(response.body, "1 MiB");
}

#[test]
fn the_tag_changes_exactly_when_the_report_does() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let report = || human.http(&shop, "GET /v1/report", &Value::Null);
    let unless = |tag: &str| {
        human.http(&shop, &format!("GET /v1/report\nIf-None-Match: {tag}"), &Value::Null)
    };

    // Other tests' listeners come and go in this report too. So each pair of answers must obey
    // the rule, and pairs are asked for until one spans a quiet moment.
    let before = wait_for("a quiet moment", || {
        let (first, second) = (report(), report());
        assert_ne!(first.json()["generatedAt"], second.json()["generatedAt"]);
        assert_eq!(tag(&first) == tag(&second), timeless(&first) == timeless(&second));
        let polled = unless(tag(&second));
        assert_eq!(polled.status == 304, tag(&polled) == tag(&second));
        assert_eq!(polled.status == 304, polled.body.is_empty());
        (polled.status == 304 && tag(&first) == tag(&second)).then_some(second)
    });
    assert!(tag(&before).starts_with("W/\""));

    let port = human.berth(&shop, "claim --role web").port();
    let state = |response: &Response| {
        let ports = response.json()["ports"].take();
        ports.as_array().unwrap().iter().find(|it| it["port"] == port).unwrap()["state"].clone()
    };
    let claimed = unless(tag(&before));
    assert_eq!((claimed.status, state(&claimed)), (200, "idle".into()));
    assert_ne!(tag(&claimed), tag(&before));

    let _server = human.serve(&shop, port);
    assert_eq!(state(&report()), "ok");
    let bound = unless(tag(&claimed));
    assert_eq!((bound.status, state(&bound)), (200, "ok".into()));
}
