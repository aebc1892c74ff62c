//! On numbers that are not usual ports, programs work as they do without the preloads.

use berth_tests::{assert_contains, eventually};

use super::*;

/// Copies an installed suite to an isolated checkout, and runs it there without and with the
/// preloads. `results` picks the lines that name a test and its outcome.
fn same_results(suite: &str, line: &str, least: usize, results: impl Fn(&str) -> Option<String>) {
    let machine = machine();
    let human = servers::human(&machine);
    let shop = super::super::isolated(&machine, "shop", "5173 = 'web'");
    human.command(&shop, "cp").arg("-R").arg(installed(suite)).arg(".").ok();

    let outcomes = |command: Command| {
        let outcome = command.run();
        let said = outcome.stdout + &outcome.stderr;
        assert!(!said.contains("berth: "), "{said}");
        let mut lines: Vec<String> = said.lines().filter_map(&results).collect();
        assert!(lines.len() >= least, "{said}");
        lines.sort();
        (outcome.code, lines)
    };
    // Some of these tests wait only a moment, and fail by chance on a busy machine. So one attempt in
    // three must agree in full, although harm that is itself rare could slip by.
    let mut attempts = Vec::new();
    for _ in 0..3 {
        let (code, without) = outcomes(human.sh(&shop, line));
        let (preloaded_code, with) = outcomes(command(&human, &shop, Way::Shell, line));
        if with == without && code == preloaded_code {
            return println!("{} results, exit code {code}", with.len());
        }
        attempts.push(Vec::from_iter(with.into_iter().filter(|it| !without.contains(it))));
    }
    panic!("only with the preloads, in each attempt: {attempts:#?}");
}

#[test]
#[ignore = "needs root, .ci/programs/servers and .ci/programs/isolation"]
fn fastifys_tests_of_listening_and_closing_give_the_same_results() {
    let line = "cd node_modules/fastify && node --test --test-concurrency=1 --test-reporter=tap \
        test/listen.*.js test/close*.js test/server.test.js test/*-timeout.test.js test/upgrade.test.js";
    let results = |line: &str| {
        let (outcome, name) = line.trim().split_once(" - ")?;
        let outcome = outcome.trim_end_matches(|c: char| c.is_ascii_digit());
        outcome.ends_with("ok ").then(|| format!("{outcome}{name}"))
    };
    same_results("node_modules", line, 80, results);
}

#[test]
#[ignore = "needs root, .ci/programs/servers and .ci/programs/isolation"]
fn tornados_tests_of_its_sockets_give_the_same_results() {
    let modules = [
        "tcpserver",
        "tcpclient",
        "iostream",
        "httpserver",
        "simple_httpclient",
        "websocket",
        "asyncio",
    ];
    let modules = modules.map(|name| format!("tornado.test.{name}_test")).join(" ");
    // One test is left out. It gives a TLS handshake a tenth of a second, so on a busy machine it
    // fails more often than not, with no preload too.
    let runner = "import unittest, tornado.test.simple_httpclient_test as suite; \
        suite.SimpleHTTPSClientTestCase.test_request_timeout = None; unittest.main(None)";
    let line = format!("ASYNC_TEST_TIMEOUT=60 python -c '{runner}' --verbose --buffer {modules}");
    same_results("python/tornado", &line, 400, |line| line.contains(" ... ").then(|| line.into()));
}

#[test]
#[ignore = "needs root and .ci/programs/isolation"]
fn nio4rs_specs_give_the_same_results() {
    let line = "rspec --format json | python3 -c 'import json, sys\n\
        for it in json.load(sys.stdin)[\"examples\"]: print(\"spec\", it[\"id\"], it[\"status\"])'";
    // The suite calls an example pending when, by chance, it could not fill a socket's buffer.
    let results = |line: &str| Some(line.strip_prefix("spec ")?.replace("pending", "passed"));
    same_results("nio4r/spec", line, 80, results);
}

#[test]
#[ignore = "needs root, Postgres and .ci/programs/isolation"]
fn the_machines_own_postgres_and_a_login_callback_still_work() {
    let machine = machine();
    let human = servers::human(&machine);
    let data = tempfile::tempdir_in("/tmp").unwrap();
    let script = format!(
        "chown postgres {0} && PATH=$(echo /usr/lib/postgresql/*/bin):$PATH && \
         as='setpriv --reuid postgres --regid postgres --clear-groups' && \
         $as initdb --no-sync --auth trust {0} >/dev/null && exec $as postgres -D {0} -k {0}",
        data.path().display()
    );
    let postgres = human.sh(Path::new("/"), &script).spawn();
    postgres.wait_for_output("ready to accept connections");

    let shop = machine.repo("shop");
    fill(
        &shop,
        &[
            ("package.json", r#"{"scripts": {"dev": "vite"}}"#),
            (".env", "DATABASE_URL=postgres://localhost:5432/shop"),
            ("compose.yaml", "services: {db: {image: postgres, ports: ['5432:5432']}}"),
        ],
    );
    let said = as_person(&human, &shop, "project add --isolate").ok();
    assert_contains(&said, "held outside any checkout");
    assert_eq!(
        human.berth(&shop, "project list").json()[0]["usual"],
        serde_json::json!({"5173": "web"})
    );
    let query = format!(
        "psql -h localhost -U postgres -Atc 'select 41' && python -c 'import sys; sys.path += [{:?}]; \
         import pg8000.native; print(pg8000.native.Connection(\"postgres\").run(\"select 42\"))'",
        installed("python")
    );
    assert_eq!(command(&human, &shop, Way::Shell, &query).ok(), "41\n[[42]]\n");

    // The browser that ends a login is outside the checkout, and dials the port that was asked for.
    let login = "node -e 'require(\"http\").createServer((q, r) => r.end(q.url, process.exit)).listen(8976, \"localhost\")'";
    for way in [Way::Shell, Way::Run] {
        let tool = command(&human, &shop, way, login).spawn();
        eventually("the callback", || {
            curl(&human, &machine.home, "localhost:8976/?code=1").run().stdout == "/?code=1"
        });
        tool.wait().expect(0);
    }
}
