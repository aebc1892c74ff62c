//! Programs work under the library as they do without it.

use berth_tests::{assert_contains, compile_sockets, eventually, write};

use super::*;

/// Copies an installed suite to an isolated checkout, and runs it there without and with the
/// library. `results` picks the lines that name a test and its outcome.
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
    let (code, without) = outcomes(human.sh(&shop, line));
    let (code_with, with) = outcomes(command(&human, &shop, Way::Shell, line));
    let only_in =
        |a: &[String], b: &[String]| Vec::from_iter(a.iter().filter(|it| !b.contains(it)).cloned());
    assert_eq!((code_with, only_in(&with, &without)), (code, only_in(&without, &with)));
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
    // fails more often than not, without berth too.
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
    human.berth(&shop, "project add").ok();
    let query = format!(
        "psql -h localhost -U postgres -Atc 'select 41' && python -c 'import sys; sys.path += [{:?}]; \
         import pg8000.native; print(pg8000.native.Connection(\"postgres\").run(\"select 42\"))'",
        installed("python")
    );
    assert_eq!(command(&human, &shop, Way::Shell, &query).ok(), "41\n[[42]]\n");
    // A repository that does not serve the number itself meets the error that it always met.
    let blog = machine.repo("blog");
    assert_contains(
        command(&human, &blog, Way::Run, "berth-puppet serve 5432").fails(1),
        "AddrInUse",
    );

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

#[test]
#[ignore = "needs root and .ci/programs/runtimes"]
fn a_musl_program_and_one_with_address_sanitizer_are_moved_and_unharmed() {
    let machine = machine();
    let (human, [shop]) = (machine.human(), repository(&machine, &[]));
    for (compiler, number) in [("musl-gcc", 7001), ("cc -fsanitize=address", 7002)] {
        let program = compile_sockets(&machine, compiler).display().to_string();
        for scene in ["names", "traces", "races"] {
            let line = format!("{program} {scene} {number}");
            let outcome = command(&human, &shop, Way::Run, &line).run().expect(0);
            assert_eq!(outcome.stdout, "ok\n");
            assert!(outcome.stderr.lines().all(|it| it.starts_with("berth: port")), "{outcome:?}");
            assert_contains(outcome.stderr, format!("port {number} of this checkout is at"));
        }
    }
}

#[test]
#[ignore = "needs root, to make a setuid program"]
fn a_setuid_program_keeps_its_user() {
    let machine = machine();
    let (human, [shop]) = (machine.human(), repository(&machine, &[]));
    // The temporary directory may be mounted `nosuid`.
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (built, program) = (compile_sockets(&machine, "cc"), directory.path().join("sockets"));
    human.sh(&shop, &format!("install --owner 65534 --mode 4755 {built:?} {program:?}")).ok();
    for way in [Way::Run, Way::Shell] {
        let outcome = command(&human, &shop, way, &format!("{program:?} user 7001")).run();
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("65534\n", ""));
    }
}

#[test]
#[ignore = "needs root and Chromium"]
fn chromium_git_and_a_compile_give_the_same_results() {
    let machine = machine();
    let (human, [shop]) =
        (servers::human(&machine), repository(&machine, &[("a.html", "<p>page")]));
    let server = command(&human, &shop, Way::Run, "python -m http.server 7001").spawn();
    first_answer(&human, &shop, &server, "localhost:7001");
    machine.git(&shop, "update-server-info");
    let source = workspace().join("tests/programs/sockets.c");
    let chromium = "chromium --headless --no-sandbox --disable-gpu --no-first-run \
        --disable-background-networking --disable-component-update --dump-dom";
    for (line, expected) in [
        (format!("{chromium} http://localhost:7001/a.html 2>/dev/null"), "<p>page"),
        (
            "git clone -q http://localhost:7001/.git copy && cat copy/a.html && rm -rf copy".into(),
            "page",
        ),
        (format!("cc -O2 -pthread -o built {source:?} && sha256sum built && rm built"), "built"),
    ] {
        let without = human.sh(&shop, &line).run().expect(0);
        let with = command(&human, &shop, Way::Run, "sh -c").arg(&line).run().expect(0);
        assert_contains(&with.stdout, expected);
        assert_eq!((with.stdout, with.stderr), (without.stdout, without.stderr), "{line}");
    }
}

#[test]
#[ignore = "needs root and .ci/programs/runtimes"]
fn ssh_logs_in_and_its_tunnel_serves_every_checkout_on_the_number_itself() {
    let machine = machine();
    let (human, home) = (machine.human(), &machine.home);
    let checkouts = repository::<2>(&machine, &[]);
    let keys = "mkdir -p /run/sshd && for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done";
    human.sh(home, keys).ok();
    let at = |name: &str| home.join(name).display().to_string();
    let server_settings = format!(
        "ListenAddress 127.0.0.1:2222\nHostKey {}\nAuthorizedKeysFile {}\nPidFile none\nStrictModes no",
        at("host"),
        at("user.pub")
    );
    write(at("sshd_config"), server_settings);
    write(at("known"), format!("[127.0.0.1]:2222 {}", berth_tests::read(at("host.pub"))));
    let sshd =
        human.command(home, "/usr/sbin/sshd").args("-D -e -f").arg(at("sshd_config")).spawn();
    sshd.wait_for_output("listening");
    let far_end = human.serve(home, 7002);

    let ssh =
        format!("ssh -F none -p 2222 -i {} -o UserKnownHostsFile={}", at("user"), at("known"));
    let line = format!(
        "{ssh} -o ExitOnForwardFailure=yes -L 7001:127.0.0.1:7002 127.0.0.1 'echo in; exec sleep 20'"
    );
    let tunnel = command(&human, &checkouts[1], Way::Run, &line).spawn();
    tunnel.wait_for_output("in\n");
    assert!(!tunnel.stderr().contains("berth"), "{}", tunnel.stderr());
    let record = human.who(home, 7001);
    assert_eq!([&record["live"]["pid"], &record["attention"]], [&json!(tunnel.pid), &json!(false)]);
    for checkout in &checkouts {
        let answer = command(&human, checkout, Way::Run, "berth-puppet dial 7001").ok();
        assert_eq!(answer.trim(), far_end.pid.to_string());
    }
}
