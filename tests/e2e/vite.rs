//! Unedited projects with the real Vite and npm.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, eventually, node_modules, package, write};
use serde_json::{Value, json};

const API: &str = "require('http').createServer((_, reply) => reply.end(process.cwd()))
    .listen(process.env.PORT, 'localhost')";

fn machine_with_vite() -> Machine {
    let machine = Machine::new();
    symlink(node_modules().join(".bin/vite"), machine.bin().join("vite")).unwrap();
    write(machine.home.join(".npmrc"), "update-notifier=false");
    machine
}

fn page(port: u16) -> String {
    let mut stream = TcpStream::connect(("localhost", port)).unwrap();
    write!(stream, "GET / HTTP/1.0\r\nHost: localhost\r\nAccept: text/html\r\n\r\n").unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    page
}

fn leased_states(actor: &Actor, checkout: &Path) -> Vec<Value> {
    actor.leased(checkout).iter().map(|it| it["state"].clone()).collect()
}

#[test]
#[ignore = "needs node, npm and vite"]
fn three_worktrees_serve_side_by_side_and_ctrl_c_leaves_no_lease() {
    let machine = machine_with_vite();
    let (human, shop) = (machine.human(), machine.project("shop"));
    package(&shop, json!({"dev": "vite"}));
    machine.commit(&shop);
    let checkouts = [shop.clone(), machine.worktree(&shop, "one"), machine.worktree(&shop, "two")];

    let mut servers = Vec::new();
    for (slot, checkout) in (0..).zip(&checkouts) {
        write(checkout.join("index.html"), format!("<p>slot {slot}</p>"));
        servers.push(human.berth(checkout, "run -- npm run dev").at_terminal().spawn());
        human.berth(checkout, "wait --role web").ok();
        assert_contains(page(machine.port(1, slot, 0)), format!("slot {slot}"));
    }
    assert_eq!(leased_states(&human, &shop), ["ok"; 3]);

    for server in servers {
        server.type_text("\x03");
        server.wait();
    }
    eventually("the leases to end", || leased_states(&human, &shop).is_empty());
}

#[test]
#[ignore = "needs node, npm and vite"]
fn each_front_end_of_a_monorepo_is_given_its_own_api() {
    let machine = machine_with_vite();
    let (human, shop) = (machine.human(), machine.repo("shop"));
    write(shop.join("package.json"), r#"{"workspaces": ["apps/*", "services/*"]}"#);
    package(&shop.join("apps/web"), json!({"dev": "echo pre && FOO=1 vite --port 5173"}));
    package(&shop.join("apps/admin"), json!({"dev": "npm run serve", "serve": "vite"}));
    package(&shop.join("services/api"), json!({"dev": "node api.js"}));
    write(shop.join("services/api/api.js"), API);
    for app in ["apps/web", "apps/admin"] {
        write(shop.join(app).join("index.html"), format!("<p>{app} asks %VITE_API_URL%</p>"));
    }
    machine.commit(&shop);
    human.berth(&shop, "project add").ok();
    machine.configure("projects.shop", "env = { VITE_API_URL = \"http://localhost:{api}\" }");

    let mut servers = Vec::new();
    for checkout in [shop.clone(), machine.worktree(&shop, "linked")] {
        servers.extend([
            human.berth(&checkout.join("apps/web"), "run -- npm run dev").spawn(),
            human.berth(&checkout, "run -- npm run dev -w admin").spawn(),
            human.berth(&checkout, "run -- npm --prefix services/api run dev").spawn(),
        ]);
        let [web, admin, api] = ["web", "admin", "api"].map(|role| {
            let record = human.berth(&checkout, &format!("wait --role {role}")).json();
            record["port"].as_u64().unwrap() as u16
        });
        assert_contains(page(web), format!("apps/web asks http://localhost:{api}"));
        assert_contains(page(admin), format!("apps/admin asks http://localhost:{api}"));
        assert_contains(page(api), checkout.join("services/api").to_str().unwrap());
    }
    assert_eq!(leased_states(&human, &shop), ["ok"; 6]);
}

#[test]
#[ignore = "needs node and vite"]
fn a_bare_vite_after_a_claim_is_drift() {
    let machine = machine_with_vite();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let claimed = agent.berth(&shop, "claim --role web").port();
    let vite = agent.command(&shop, "vite").spawn();
    // 5173, unless the person who runs the tests has a Vite of their own there.
    let banner = vite.wait_for_output("http://localhost:");
    let actual = banner.split("http://localhost:").nth(1).unwrap().split('/').next().unwrap();

    let record = agent.who(&shop, claimed);
    assert_eq!(record["state"], "drift");
    let advice = agent.berth(&shop, "check").ok();
    assert_contains(&advice, claimed.to_string());
    assert_contains(&advice, actual);
    assert_contains(agent.berth(&shop, "wait --role web --timeout 0").fails(1), actual);
}
