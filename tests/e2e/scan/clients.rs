//! The settings that tell a client where its server is.

use berth_tests::{Machine, assert_contains};
use serde_json::json;

use super::{case, rows, scan_of};

#[test]
fn a_proxy_s_target_and_a_test_s_base_url_are_listed_but_not_declared() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), case(&machine, "concurrently", |text| text));
    let scan = human.berth(&shop, "scan").json();
    let expected =
        ["3001 vite.config.js:2", "5173 playwright.config.js:4", "5173 playwright.config.js:5"];
    assert_eq!(rows(&scan["clients"], &["port", "variable"]), expected);
    assert_eq!(human.berth(&shop, "project add").json()["declared"], json!([6006]));

    let shown = human.berth(&shop, "scan").ok();
    assert_contains(&shown, "connect to a fixed port:\n3001  vite.config.js:2");
    assert_contains(&shown, "server.js:2      the default for PORT in the source");
}

#[test]
fn pages_desktop_shells_tests_and_scripts_are_told_ports_in_many_ways() {
    let playwright = "const PORT = process.env.PORT || 4003\nexport default {\n\
                      use: { baseURL: `http://localhost:${PORT}` },\nwebServer: { port: 4004 } }";
    let package = "{\"proxy\": \"http://localhost:4006\",\n\"scripts\": {\n\
                   \"e2e\": \"cypress run --config baseUrl=http://127.0.0.1:4007\",\n\
                   \"say\": \"echo http://localhost:1\"}}";
    let scan = scan_of(&[
        (".env", "VITE_API=http://localhost:4001/v1\nDB=postgres://a:secret@localhost:4002/b"),
        ("playwright.config.ts", playwright),
        ("vite.config.js", "export default { server: { hmr: { clientPort: 4005 } } }"),
        ("package.json", package),
        ("src-tauri/tauri.conf.json", "{\"build\": {\n\"devUrl\": \"http://localhost:4008\"}}"),
        ("electron/main.js", "// http://localhost:1\nwin.loadURL('http://localhost:4009')"),
        ("src/App.tsx", "<p>it's</p>\nfetch(import.meta.env.VITE_WS ?? 'ws://[::1]:4010')"),
        ("proxy.conf.json", r#"{"/api": {"target": "http://localhost:4011"}}"#),
        ("pytest.ini", "[pytest]\nbase_url = http://localhost:4012"),
        ("netlify.toml", "[dev]\ntargetPort = 4013"),
        ("e2e/a.spec.ts", "page.goto('http://localhost:4014')"),
        ("src/a.test.ts", "mock('http://localhost:1')"),
        ("src/log.js", "console.log('see http://localhost:1')"),
        ("src/remote.js", "fetch('https://example.com:8443')"),
        ("examples/a/.env", "URL=http://localhost:1"),
    ]);
    let expected = [
        "4001 VITE_API .env:1",
        "4002 DB .env:2",
        "4003 PORT playwright.config.ts:3",
        "4004 playwright.config.ts:4",
        "4005 vite.config.js:1",
        "4006 package.json:1",
        "4007 package.json:3",
        "4008 src-tauri/tauri.conf.json:2",
        "4009 electron/main.js:2",
        "4010 VITE_WS src/App.tsx:2",
        "4011 proxy.conf.json:1",
        "4012 pytest.ini:2",
        "4013 netlify.toml:2",
        "4014 e2e/a.spec.ts:1",
    ];
    assert_eq!(rows(&scan["clients"], &["port", "variable"]), expected);
    assert_eq!([&scan["found"], &scan["warnings"]], [&json!([]); 2]);
    assert!(!scan.to_string().contains("secret"));
}

#[test]
fn a_wait_for_a_local_port_is_a_probe() {
    let script = "#!/bin/sh\nuntil nc -z -w 2 localhost 3000; do sleep 1; done\nnc -z db 5432\n\
                  ./wait-for-it.sh 127.0.0.1:3001 -t 30 -- node a.js --port 9\n\
                  pg_isready -h db -p 5432";
    let scan = scan_of(&[
        ("scripts/e2e.sh", script),
        ("package.json", r#"{"scripts": {"a": "npx wait-on tcp:3002 && cypress run"}}"#),
    ]);
    let expected = [
        "3000 nc scripts/e2e.sh:2",
        "3001 wait-for-it.sh scripts/e2e.sh:4",
        "3002 wait-on package.json:1",
    ];
    assert_eq!(rows(&scan["probes"], &["port", "program"]), expected);
    assert_eq!(scan["served"], json!([]));
}
