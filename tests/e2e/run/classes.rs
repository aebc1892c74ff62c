//! `run` says of every command whether it is moved, will not move, or is unknown.

use berth_tests::{Machine, assert_contains, fill, package, write};
use serde_json::json;

#[test]
fn no_known_server_stays_put_in_silence() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let web = machine.port(1, 0, 0);
    fill(
        &shop,
        &[
            ("Makefile", "dev:\n\thugo server"),
            ("supabase/config.toml", "[api]\nport = 54321"),
            ("server.js", "require('http').createServer().listen(3000)"),
        ],
    );
    for (command, expected) in [
        ("mkdocs serve", format!("is moved there by adding `--dev-addr 127.0.0.1:{web}`")),
        ("php artisan serve", format!("is moved there by adding `--port {web}`")),
        ("sudo hugo server", format!("is moved there by adding `--port {web}`")),
        ("sudo mystery", "it is unknown whether mystery listens there, and sudo drops PORT".into()),
        ("mystery", "it is unknown whether mystery listens there: `berth wait --role web`".into()),
        (
            "make dev",
            format!("warning: hugo (Makefile:2) will not move to {web}: it stays on 1313"),
        ),
        ("supabase start", "it stays on 54321, which is written at supabase/config.toml:2".into()),
        ("node server.js", "written at server.js:1; listen on `process.env.PORT` there".into()),
    ] {
        machine.install(command.split(' ').next().unwrap(), "");
        let said = human.berth(&shop, &format!("run -- {command}")).run().expect(0).stderr;
        assert_contains(&said, expected);
        assert_eq!(said.lines().filter(|it| !it.contains("--isolate")).count(), 1, "{said}");
    }
}

#[test]
fn a_clients_port_draws_no_advice() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    package(&shop, json!({"dev": "psql -p 5432 -f seed.sql && node server.js"}));
    machine.install("npm", "");
    let said = human.berth(&shop, "run -- npm run dev").run().expect(0).stderr;
    assert!(said.contains("unknown whether") && !said.contains("5432"), "{said}");
}

#[test]
fn a_variable_that_depends_on_the_order_of_starting_is_named_with_its_edit() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let proxy = "export default {\n server: { proxy: { '/api': `http://localhost:${process.env.API_PORT}` } } }";
    write(shop.join("vite.config.js"), proxy);
    machine.install("vite", "echo $API_PORT");
    let said = human.berth(&shop, "run -- vite").run().expect(0).stderr;
    assert_contains(&said, "vite.config.js:2 reads API_PORT, which is not set");

    machine
        .configure("projects.shop", said.split("put `").nth(1).unwrap().split('`').next().unwrap());
    let outcome = human.berth(&shop, "run -- vite").run().expect(0);
    assert_eq!(outcome.stdout.trim(), machine.port(1, 0, 1).to_string());
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
}

#[test]
fn an_inspector_gets_a_port_of_its_own_beside_the_users_options() {
    let machine = Machine::new();
    let (human, shop) =
        (machine.human().with("NODE_OPTIONS", "--no-warnings"), machine.project("shop"));
    machine.install("node", "echo $NODE_OPTIONS");
    let moved = human.berth(&shop, "run -- node --inspect a.js").ok();
    assert_eq!(moved.trim(), format!("--no-warnings --inspect-port={}", machine.base));
    assert!(human.leased(&shop).is_empty());

    for line in ["run -- node --inspect=0 a.js", "run --no-claim -- node --inspect a.js"] {
        assert_eq!(human.berth(&shop, line).ok().trim(), "--no-warnings");
    }
    for (command, edit) in [
        (
            "node --inspect=9230 a.js",
            "stays on 9230, which other checkouts use too; leave the number out",
        ),
        ("env NODE_OPTIONS=--inspect node a.js", "keep $NODE_OPTIONS in the value"),
    ] {
        assert_contains(human.berth(&shop, &format!("run -- {command}")).run().stderr, edit);
    }
}
