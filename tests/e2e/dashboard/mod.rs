//! `berth ui`: its server, and its page in a real browser.

mod crowd;
mod moving;
mod namesakes;
mod overview;
mod page;

use std::net::TcpStream;

use berth_tests::http::{self, Response};
use berth_tests::{Actor, Child, Machine, assert_contains, workspace};
use nix::sys::signal::{Signal, kill};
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
        for file in ["", "main.js", "overview", "history", "checkup", "events", "nothing"] {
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
    for directory in ["", "model/", "views/"] {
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
    for route in ["overview", "history", "events"] {
        assert_eq!(dashboard.get(route).refusal(), (503, "unavailable".into()));
    }
    assert_eq!(dashboard.get("checkup").json()["ok"], false);
    assert_eq!(machine.daemon_pid(), None);
    human.berth(&machine.home, "daemon restart").ok();
    assert_eq!(
        dashboard.get("overview").json()["machine"]["settings"]["policy"]["base"],
        machine.base
    );
}

#[test]
fn open_hands_the_url_over_and_survives_a_failure() {
    let machine = Machine::new();
    for opener in ["open", "xdg-open"] {
        machine.install(opener, r#"cat "${1#file://}" > ~/opened; exit 3"#);
    }
    let dashboard = Dashboard::start(&machine, &machine.human(), "--open");
    dashboard.process.wait_for_output("cannot open a browser");
    assert!(berth_tests::read(machine.home.join("opened")).contains(&dashboard.url));
    assert_eq!(dashboard.get("").status, 200);
}

#[test]
fn restart_and_stop_cope_with_a_suspended_daemon() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (web, first) = (human.berth(&shop, "claim --role web").port(), machine.daemon_pid());
    kill(first.unwrap(), Signal::SIGSTOP).unwrap();
    human.berth(&shop, "daemon restart").ok();
    assert_ne!(machine.daemon_pid(), first);
    assert_eq!(human.who(&shop, web)["state"], "idle");

    kill(machine.daemon_pid().unwrap(), Signal::SIGSTOP).unwrap();
    human.berth(&shop, "daemon stop").ok();
    assert_eq!(machine.daemon_pid(), None);
}
