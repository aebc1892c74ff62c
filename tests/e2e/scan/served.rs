//! The ports that a repository serves without berth.

use berth_tests::Machine;
use serde_json::{Value, json};

use super::{case, rows, scan_of};

fn served(scan: &Value) -> Vec<String> {
    rows(&scan["served"], &["port", "role", "origin", "runtime", "directory"])
}

#[track_caller]
fn check_case(name: &str, expected: &[&str]) {
    let machine = Machine::without_policy();
    let scan = machine.human().berth(&case(&machine, name, |text| text), "scan").json();
    assert_eq!(served(&scan), expected);
    assert_eq!([&scan["portReads"], &scan["warnings"]], [&json!([]); 2]);
}

#[test]
fn each_app_of_a_workspace_serves_its_own_role() {
    let expected = [
        "3000 web config node apps/web apps/web/package.json:1",
        "3001 docs config node apps/docs apps/docs/package.json:1",
        "3002 api source node apps/api apps/api/src/index.ts:2",
    ];
    check_case("turbo", &expected);
}

#[test]
fn one_package_serves_its_front_end_its_api_and_its_side_tools() {
    let expected = [
        "3001 api source node . server.js:2",
        "5173 web default node . package.json:7",
        "6006 storybook config node . package.json:11",
        "8787 worker default native . package.json:10",
        "9229 inspector second native . package.json:9",
        "51204 test-ui default node . package.json:12",
    ];
    check_case("concurrently", &expected);
}

#[test]
fn a_procfile_s_processes_serve_in_steps_of_a_hundred() {
    let expected = [
        "5000 web procfile python . Procfile:1",
        "5100 api procfile python . Procfile:2",
        "5200 docs procfile python . Procfile:3",
    ];
    check_case("procfile", &expected);

    let scan = scan_of(&[
        ("Procfile", "web: gunicorn app"),
        (
            "Procfile.dev",
            "css: tailwindcss --watch\n# a\nweb: bin/rails server\njs: vite --port 3036",
        ),
        (
            "bin/dev",
            "#!/usr/bin/env sh\nexport PORT=\"${PORT:-4000}\"\nexec foreman start -f Procfile.dev",
        ),
    ]);
    assert!(served(&scan).contains(&"4100 web procfile ruby . Procfile.dev:3".into()), "{scan:#}");
}

#[test]
fn compose_serves_its_tcp_ports_under_the_override_s_roles() {
    let expected =
        ["5432 db compose native . compose.yaml:13", "8080 web compose native . compose.yaml:7"];
    check_case("compose", &expected);
}

#[test]
fn a_default_counts_only_where_nothing_names_another_port() {
    let scan = scan_of(&[
        ("apps/site/package.json", r#"{"scripts": {"dev": "vite", "build": "vite build"}}"#),
        ("apps/site/vite.config.ts", "export default { server: { port: 3100 } }"),
        ("apps/admin/package.json", r#"{"scripts": {"dev": "astro dev --port $PORT"}}"#),
        ("apps/api/manage.py", ""),
        ("apps/feed/config.ru", ""),
        ("Makefile", "cache:\n\tredis-server\n"),
        (".env", "DATABASE_URL=postgres://localhost:5432/shop"),
    ]);
    let expected = [
        "3100 web config node apps/site apps/site/vite.config.ts:1",
        "6379 cache default native . Makefile:2",
        "8000 api default python apps/api apps/api/manage.py:1",
        "9292 feed default ruby apps/feed apps/feed/config.ru:1",
    ];
    assert_eq!(served(&scan), expected);
    assert_eq!(rows(&scan["portReads"], &[]), ["apps/admin/package.json:1"]);
}

#[test]
fn a_lone_back_end_serves_web() {
    let scan = scan_of(&[("manage.py", ""), ("mkdocs.yml", "dev_addr: localhost:8001")]);
    assert_eq!(
        rows(&scan["served"], &["port", "role"]),
        ["8000 web manage.py:1", "8001 docs mkdocs.yml:1"]
    );
}

#[test]
fn numbers_in_servers_source_are_served_but_those_in_tests_and_clients_are_not() {
    let scan = scan_of(&[
        ("a.js", "// app.listen(1000)\napp.listen(3001)\nadmin.listen({ port: 3002 })"),
        ("config.ts", "export const port = parseInt(process.env.PORT ?? '3003', 10)"),
        ("b.py", "s.listen(128)\napp.run(host='::1', port=3004)\nconnect(port=5432)"),
        ("c.py", "port = int(os.environ.get('PORT', 3005))"),
        ("d.rb", "set :port, 3006\nport = ENV.fetch('PORT') { 3007 }"),
        ("main.go", "r.Run(\":3008\")\nnet.Dial(\"tcp\", \":5432\")"),
        ("e.js", "Bun.serve({ port: 3009 })"),
        ("bare.js", "app.listen(process.env.PORT)\nconst p = parseInt(process.env.PORT, 10)"),
        ("bare.py", "port = int(os.environ['PORT'])"),
        ("a.test.js", "app.listen(1001)"),
        ("tests/server.py", "app.run(port=1002)"),
        ("main_test.go", "r.Run(\":1003\")"),
    ]);
    let expected = [
        "3001 node a.js:2",
        "3002 node a.js:3",
        "3003 node config.ts:1",
        "3004 python b.py:2",
        "3005 python c.py:1",
        "3006 ruby d.rb:1",
        "3007 ruby d.rb:2",
        "3008 native main.go:1",
        "3009 bun e.js:1",
    ];
    assert_eq!(rows(&scan["served"], &["port", "runtime"]), expected);
    assert_eq!(rows(&scan["portReads"], &[]), ["bare.js:1", "bare.js:2", "bare.py:1"]);
    assert_eq!(scan["found"], json!([]));
}

#[test]
fn a_reflex_app_serves_its_two_halves_and_its_lock_directory_serves_nothing() {
    let scan = scan_of(&[
        ("rxconfig.py", "config = rx.Config(app_name='shop')"),
        ("reflex.lock/package.json", r#"{"scripts": {"dev": "react-router dev --host"}}"#),
    ]);
    let expected =
        ["3000 web default python . rxconfig.py:1", "8000 api default python . rxconfig.py:1"];
    assert_eq!(served(&scan), expected);
}
