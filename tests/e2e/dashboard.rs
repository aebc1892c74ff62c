//! `berth ui`: its server, and its page in a real browser.

use std::net::TcpStream;

use berth_tests::browser::Browser;
use berth_tests::http::{self, Response};
use berth_tests::{Actor, Child, Machine, assert_contains, eventually, workspace};
use serde_json::{Value, json};

struct Dashboard {
    process: Child,
    url: String,
    port: u16,
}

impl Dashboard {
    fn start(machine: &Machine, actor: &Actor, flags: &str) -> Self {
        let process = actor.berth(&machine.home, &format!("ui --json {flags}")).spawn();
        process.wait_for_output("serving");
        let serving: Value = serde_json::from_str(&process.stdout()).unwrap();
        let port = serving["port"].as_u64().unwrap().try_into().unwrap();
        Self { url: serving["url"].as_str().unwrap().into(), port, process }
    }

    fn token(&self) -> &str {
        self.url.split('/').nth(3).unwrap()
    }

    fn send(&self, method: &str, path: &str, host: &str) -> Response {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        http::exchange(stream, &format!("{method} {path}\nHost: {host}"), b"")
    }

    fn get(&self, file: &str) -> Response {
        self.send("GET", &format!("/{}/{file}", self.token()), &format!("127.0.0.1:{}", self.port))
    }

    fn assert_refusals(&self) {
        let (token, port) = (self.token(), self.port);
        let (own, wrong) = (format!("localhost:{port}"), "0".repeat(token.len()));
        for file in ["", "main.js", "snapshot", "events", "ports/80", "nothing"] {
            let path = format!("/{token}/{file}");
            let refusals = [
                (self.send("GET", &path, &format!("example.invalid:{port}")), 403),
                (self.send("GET", &path, &format!("localhost.example.invalid:{port}")), 403),
                (self.send("GET", &path, "localhost:1"), 403),
                (self.send("GET", &format!("/{file}"), &own), 403),
                (self.send("GET", &format!("/{wrong}/{file}"), &own), 403),
                (self.send("POST", &path, &own), 405),
                (self.send("DELETE", &path, &own), 405),
            ];
            for (response, status) in refusals {
                assert_eq!(response.status, status, "{file}: {response:?}");
                assert!(!format!("{response:?}").contains(token));
            }
        }
        assert_eq!(self.send("GET", &format!("/{token}/"), &own).status, 200);
    }
}

#[test]
fn a_foreign_host_a_missing_token_and_a_post_are_refused() {
    let machine = Machine::new();
    let dashboard = Dashboard::start(&machine, &machine.human(), "");
    dashboard.assert_refusals();

    let page = dashboard.get("");
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(page.header("referrer-policy"), Some("no-referrer"));
}

#[test]
fn every_file_of_the_page_is_embedded() {
    let machine = Machine::new();
    let dashboard = Dashboard::start(&machine, &machine.human(), "");
    let page = workspace().join("berth-client/src/dashboard/page");
    for directory in ["", "views/"] {
        for entry in page.join(directory).read_dir().unwrap() {
            let name = format!("{directory}{}", entry.unwrap().file_name().display());
            if [".js", ".css", ".svg"].iter().any(|extension| name.ends_with(extension)) {
                assert_eq!(dashboard.get(&name).status, 200, "{name}");
            }
        }
    }
}

#[test]
fn it_listens_on_loopback_at_the_base_and_is_ok_there() {
    let machine = Machine::new();
    let agent = machine.agent("a");
    let first = Dashboard::start(&machine, &agent, "");
    let record = agent.who(&machine.home, machine.base);
    assert_eq!(record["state"], "ok");
    assert_eq!(record["live"]["addresses"], json!([format!("127.0.0.1:{}", machine.base)]));

    let second = Dashboard::start(&machine, &agent, &format!("--port {}", machine.spare_port(0)));
    assert_eq!(second.port, machine.spare_port(0));
    assert_ne!(first.token(), second.token());
}

#[test]
fn a_busy_port_is_refused_by_its_holders_name() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    // A bind to 127.0.0.1 would succeed beside this one.
    let address = if cfg!(target_os = "linux") { "127.0.0.2" } else { "::1" };
    let arguments = format!("{} --address {address}", machine.base);
    let server = machine.agent("a").serve_as("vite", home, &arguments);
    let error = human.berth(home, "ui").error();
    assert_eq!(error["code"], "conflict");
    let holder = format!("vite (pid {}), started by claude-code session a", server.pid);
    assert_contains(error["message"].as_str().unwrap(), holder);

    server.stop();
    let _dashboard = Dashboard::start(&machine, &human, "");
    assert_contains(human.berth(home, "ui").fails(1), "That is a dashboard");
}

#[test]
fn it_does_not_restart_a_stopped_daemon() {
    let machine = Machine::new();
    let human = machine.human();
    let dashboard = Dashboard::start(&machine, &human, "");
    human.berth(&machine.home, "daemon stop").ok();
    for route in ["snapshot", "events", "ports/80"] {
        assert_eq!(dashboard.get(route).refusal(), (503, "unavailable".into()));
    }
    assert_eq!(machine.daemon_pid(), None);
    human.berth(&machine.home, "daemon restart").ok();
    assert_eq!(dashboard.get("snapshot").json()["policy"]["base"], machine.base);
}

#[test]
fn open_hands_the_url_over_and_survives_a_failure() {
    let machine = Machine::new();
    for opener in ["open", "xdg-open"] {
        machine.install(opener, r#"printf %s "$1" > ~/opened; exit 3"#);
    }
    let dashboard = Dashboard::start(&machine, &machine.human(), "--open");
    dashboard.process.wait_for_output("cannot open a browser");
    assert_eq!(berth_tests::read(machine.home.join("opened")), dashboard.url);
    assert_eq!(dashboard.get("").status, 200);
}

#[test]
#[ignore = "needs chromium, node and tests/node's packages"]
fn the_page_shows_a_conflict_updates_live_and_keeps_markup_as_text() {
    const NOTE: &str = "<script>alert(1)</script><img src=x onerror=alert(2)>";
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (lessee, rival) = (machine.agent("<script>a"), machine.agent("rival"));
    let web = lessee.berth(&shop, "claim --role web --note").arg(NOTE).port();
    let _intruder = rival.serve_as("<script>x", &shop, &web.to_string());
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &dashboard.url);

    browser.see(".flagged", "Taken by <script>x");
    browser.step(json!(["click", format!(".cells [data-port='{web}'][data-state=conflict]")]));
    browser.see("#drawer .evidence", "the listener is not the lessee's");
    browser.see("#drawer .facts", NOTE);
    browser.see("#drawer .timeline", "<script>x (pid");
    browser.step(json!(["click", "#drawer [data-copy]"]));
    eventually("the command to be copied", || {
        browser.evaluate("navigator.clipboard.readText()") == format!("berth free {web} --force")
    });

    let api = web + 1;
    browser.see(".cells [data-state=free]", api);
    let server = human.serve(&shop, api);
    browser.see(".cells [data-state=ok]", api);
    server.stop();
    browser.see(".cells [data-state=free]", api);
    human.berth(&machine.worktree(&shop, "feature"), "env").ok();
    browser.see(".checkout", "feature");

    browser.step(json!(["click", "#tabs a[href^='#ports']"]));
    browser.step(json!(["click", "#search"]));
    browser.step(json!(["type", "<script>"]));
    browser.see(".ports", NOTE);
    browser.step(json!(["click", "#tabs a[href^='#sessions']"]));
    browser.see(".cards", "<script>a");
    browser.step(json!(["click", "#tabs a[href^='#activity']"]));
    browser.see(".log", "<script>x");
    assert_eq!(browser.evaluate("document.scripts.length"), 1);
    assert_eq!(browser.step(json!(["record"])), json!({"loads": 1, "mishaps": []}));
}

#[test]
#[ignore = "needs chromium, node and tests/node's packages"]
fn the_page_works_by_keyboard() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let web = human.berth(&shop, "claim --role web").port();
    human.berth(&machine.worktree(&shop, "feature"), "env").ok();
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &format!("{}#map?q=shop", dashboard.url));
    browser.see(".cells", web);

    for key in ["/", "ArrowDown", "Escape", "ArrowRight", "ArrowDown", "Enter"] {
        browser.press(key);
    }
    browser.see("#drawer:focus h2", web + 101);
    browser.press("Escape");
    browser.see(".cells :focus", web + 101);

    browser.press("5");
    browser.see(".formula", machine.base);
    browser.press("2");
    browser.press("/");
    browser.step(json!(["type", "shop web"]));
    browser.see(".ports tbody tr:only-child", web);
    browser.press("Escape");
    browser.step(json!(["type", format!("localhost:{}\n", machine.spare_port(0))]));
    browser.see("#drawer .badge", "free");

    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.evaluate(background);
    browser.press("t");
    assert_ne!(browser.evaluate(background), light);
}

#[test]
#[ignore = "needs chromium, node and tests/node's packages"]
fn the_page_says_when_it_is_empty_or_disconnected_and_recovers() {
    let machine = Machine::new();
    let human = machine.human();
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &dashboard.url);
    browser.see(".empty", "berth project add");

    human.berth(&machine.home, "daemon stop").ok();
    browser.see("#link", "Disconnected");
    browser.see(".notice", "The daemon is not running");
    assert_eq!(machine.daemon_pid(), None);
    machine.project("shop");
    browser.see("#link", "Live");
    browser.see(".map h2", "shop");

    dashboard.process.stop();
    browser.see(".notice", "server has stopped");
    let _next = Dashboard::start(&machine, &human, "");
    browser.see(".notice", "This link has expired");
}

#[test]
#[ignore = "needs chromium, node and tests/node's packages"]
fn more_tabs_than_connections_stay_live_and_outlive_the_first() {
    let machine = Machine::new();
    let human = machine.human();
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &dashboard.url);
    for _ in 0..7 {
        browser.step(json!(["openTab"]));
        browser.see("#link", "Live");
    }
    machine.project("shop");
    browser.see(".map h2", "shop");
    browser.step(json!(["closeFirstTab"]));
    machine.project("blog");
    browser.see(".map h2", "blog");
}
