//! Commands that start several servers: what `run` says of them is what the real runners do.

use std::net::TcpStream;
use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, eventually, package, write};
use nix::sys::signal::Signal;
use serde_json::json;

use berth_tests::servers::{self, case};

/// What `run` says about a command whose program is replaced by one that does nothing.
fn said(machine: &Machine, checkout: &Path, stand_in: &str, command: &str) -> String {
    machine.install(stand_in, "");
    machine.human().berth(checkout, &format!("run -- {command}")).run().expect(0).stderr
}

/// The commands that `run` has advised, without `berth`.
fn advised(said: &str) -> Vec<&str> {
    said.lines().filter_map(|line| line.strip_prefix("berth:   berth ")).collect()
}

/// Runs each advised command, and checks that its server ends up on its role's port.
fn follow(human: &Actor, checkout: &Path, said: &str) {
    for line in advised(said) {
        let role = line.split("--role ").nth(1).unwrap().split(' ').next().unwrap();
        let server = human.berth(checkout, line).spawn();
        human.berth(checkout, &format!("wait --role {role}")).ok();
        assert_contains(server.stderr(), "is moved there");
    }
}

#[test]
fn a_procfiles_runner_is_said_to_take_other_checkouts_ports() {
    let machine = Machine::new();
    let [main, linked] = case(&machine, "procfile");
    let port = |slot| machine.port(1, slot, 0);
    for (runner, command) in
        [("foreman", "foreman start"), ("foreman", "bin/dev"), ("honcho", "honcho start")]
    {
        let said = said(&machine, &main, runner, command);
        assert_contains(&said, "http.server (Procfile:1) is moved there");
        assert_contains(
            &said,
            format!("(Procfile:2) will not move to a port of its own: {runner} adds 100"),
        );
        assert_contains(
            &said,
            format!("{}, which is the web port of {}", port(1), linked.display()),
        );
        assert_contains(&said, format!("{}, which is kept for worktree 2 of shop", port(2)));
        assert_eq!(advised(&said)[1], "run --role api -- sh -c 'python3 -m http.server $PORT'");
    }
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn foreman_and_honcho_take_the_ports_that_were_named_and_the_advice_mends_it() {
    let machine = Machine::new();
    let (human, [main, linked]) = (servers::human(&machine), case(&machine, "procfile"));
    let mut said = String::new();
    for command in ["bin/dev", "honcho start"] {
        let runner = human.berth(&main, &format!("run -- {command}")).spawn();
        let ports = [0, 1, 2].map(|slot| machine.port(1, slot, 0));
        for port in ports {
            eventually("a server", || human.who(&main, port)["live"]["checkout"] == json!(main));
            assert_contains(runner.stderr(), port.to_string());
        }
        said = runner.stderr();
        // honcho's processes are in groups of their own, so it must end them itself.
        runner.signal(Signal::SIGTERM);
        runner.wait();
        eventually("their end", || ports.iter().all(|it| human.who(&main, *it)["live"].is_null()));
    }
    [main, linked].iter().for_each(|checkout| follow(&human, checkout, &said));
}

#[test]
fn an_api_that_would_take_the_web_port_is_named() {
    let machine = Machine::new();
    let [main, _] = case(&machine, "concurrently");
    let said = said(&machine, &main, "npm", "npm run dev");
    assert_contains(
        &said,
        "vite (package.json:7) will not move to a port of its own: it stays on 5173",
    );
    let web = machine.port(1, 0, 0);
    assert_contains(&said, format!("server.js:2 reads PORT, so it takes {web}, the web port"));
    assert!(!said.contains("is moved"), "{said}");
    assert_eq!(
        advised(&said),
        ["run --role web -- npm run dev:web", "run --role api -- npm run dev:api"]
    );
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn the_advice_for_concurrently_gives_each_server_its_port() {
    let machine = Machine::new();
    let [_, linked] = case(&machine, "concurrently");
    servers::link_packages(&machine);
    follow(&servers::human(&machine), &linked, &said(&machine, &linked, "npm", "npm run dev"));
}

#[test]
fn turbo_is_said_to_drop_port_and_each_app_gets_its_command() {
    let machine = Machine::new();
    let [main, _] = case(&machine, "turbo");
    let said = said(&machine, &main, "pnpm", "pnpm dev");
    assert_contains(&said, "turbo drops PORT, so it stays on 3002");
    assert_contains(&said, "it stays on 3000, which is written at apps/web/package.json:1");
    assert!(!said.contains("${PORT") && !said.contains("is moved"), "{said}");
    let expected =
        ["api", "docs", "web"].map(|it| format!("run --cwd apps/{it} --role {it} -- pnpm run dev"));
    assert_eq!(advised(&said), expected);
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn turbo_passes_port_on_only_if_it_is_listed() {
    let machine = Machine::new();
    let (human, [main, _]) = (servers::human(&machine), case(&machine, "turbo"));
    let (usual, web) = (machine.spare_port(0), machine.port(1, 0, 0));
    // The server ends with its first connection, and then so does turbo.
    let source = format!(
        "require('net').createServer(() => process.exit()).listen(process.env.PORT ?? {usual})"
    );
    let api = main.join("apps/api");
    package(&api, json!({"dev": "node api.js"}));
    write(api.join("api.js"), source);
    write(main.join("pnpm-lock.yaml"), "lockfileVersion: '9.0'");

    let dropped = format!("turbo drops PORT, so it stays on {usual}");
    for (listed, port, expected) in [("OTHER", usual, &*dropped), ("PORT", web, "is moved there")] {
        let config = json!({"tasks": {"dev": {"cache": false}}, "globalPassThroughEnv": [listed]});
        write(main.join("turbo.json"), config.to_string());
        let turbo = human.berth(&main, "run -- turbo dev --filter api").spawn();
        eventually("the server", || TcpStream::connect(("localhost", port)).is_ok());
        assert_contains(turbo.wait().stderr, expected);
    }
}
