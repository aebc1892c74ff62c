//! The page in a real browser, on a small machine.

use berth_proto::rail::OVERRIDE;
use berth_tests::browser::Browser;
use berth_tests::engine::FakeEngine;
use berth_tests::{Machine, eventually, private_network, read, write};
use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::Dashboard;

/// The page shows every server that the daemon can see, which must not include other tests'.
fn quiet_machine() -> Machine {
    private_network();
    Machine::new()
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn the_page_shows_a_conflict_updates_live_and_keeps_markup_as_text() {
    const NOTE: &str = "<script>alert(1)</script><img src=x onerror=alert(2)>";
    const BRANCH: &str = "<svg/onload=alert(3)>";
    let machine = quiet_machine();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (lessee, rival) = (machine.agent("<script>a"), machine.agent("rival"));
    let web = lessee.berth(&shop, "claim --role web --note").arg(NOTE).port();
    let _intruder = rival.serve_as("<script>x", &shop, &web.to_string());
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &dashboard.url);

    browser.see(".flagged", "Taken by <script>x");
    browser.click("#tabs a[href^='#map']");
    browser.click(&format!(".cells [data-port='{web}'][data-state=conflict]"));
    browser.see("#drawer .evidence", "the server is not that of whoever claimed the port");
    browser.see("#drawer .facts", NOTE);
    browser.see("#drawer .timeline", "<script>x (pid");
    browser.click("#drawer [data-copy]");
    eventually("the command to be copied", || {
        browser.evaluate("navigator.clipboard.readText()") == format!("berth free {web} --force")
    });

    let api = web + 1;
    browser.see(".cells [data-state=free]", api);
    let server = human.serve(&shop, api);
    browser.see(".cells [data-state=ok]", api);
    server.stop();
    browser.see(".cells [data-state=free]", api);
    machine.git(&shop, &format!("switch --quiet --create '{BRANCH}'"));
    browser.see(".row .name", BRANCH);
    browser.click("#tabs a[href^='#checkouts']");
    browser.click(".checkout .name");
    browser.see("#drawer h2", BRANCH);

    browser.click("#tabs a[href^='#ports']");
    browser.click("#search");
    browser.step(json!(["type", "<script>"]));
    browser.see(".ports", NOTE);
    browser.click("#tabs a[href^='#sessions']");
    browser.see(".cards", "<script>a");
    browser.click("#tabs a[href^='#activity']");
    browser.see(".log", "<script>x");
    assert_eq!(browser.evaluate("document.querySelectorAll('script, img, svg').length"), 2);
    assert_eq!(browser.step(json!(["record"])), json!({"loads": 1, "mishaps": []}));
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn the_page_works_by_keyboard() {
    let machine = quiet_machine();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let web = human.berth(&shop, "claim --role web").port();
    human.berth(&machine.worktree(&shop, "feature"), "env").ok();
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &format!("{}#map?q=shop", dashboard.url));
    browser.see(".cells", web);

    for key in ["/", "ArrowDown", "ArrowRight", "ArrowRight", "ArrowDown", "Enter"] {
        browser.press(key);
    }
    browser.see("#drawer:focus h2", web + 101);
    browser.press("Escape");
    browser.see(".cells :focus", web + 101);

    browser.press("Escape");
    browser.press("6");
    browser.see(".facts", machine.base);
    browser.press("3");
    browser.press("/");
    browser.step(json!(["type", "shop web"]));
    browser.see(".ports tbody tr:only-child", web);
    browser.press("Escape");
    browser.step(json!(["type", format!("localhost:{}\n", machine.spare_port(0))]));
    browser.see("#drawer .badge", "free");

    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.evaluate(background);
    browser.press("t");
    let dark = browser.evaluate(background);
    assert_ne!(dark, light);

    browser.press("?");
    browser.click("#shortcuts");
    browser.press("t");
    assert_eq!(browser.evaluate(background), dark);
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn the_page_says_when_it_is_empty_or_disconnected_and_recovers() {
    let machine = quiet_machine();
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
    browser.see(".card h2", "shop");
    browser.see(".steps li:first-child", "berth run");

    dashboard.process.stop();
    browser.see(".notice", "server has stopped");
    let _next = Dashboard::start(&machine, &human, "");
    browser.see(".notice", "This link has expired");
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn more_tabs_than_connections_stay_live_and_outlive_the_first() {
    let machine = quiet_machine();
    let human = machine.human();
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &dashboard.url);
    for _ in 0..7 {
        browser.step(json!(["openTab"]));
        browser.see("#link", "Live");
    }
    machine.project("shop");
    browser.see(".card h2", "shop");
    browser.step(json!(["closeFirstTab"]));
    machine.project("blog");
    browser.see(".card h2", "blog");
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn the_page_shows_the_focus_and_a_containers_health() {
    let machine = quiet_machine();
    let engine = FakeEngine::listen(&machine.engine_socket());
    let (human, shop, usual) = (machine.human(), machine.project("shop"), machine.spare_port(0));
    machine.configure("projects.shop", &format!("usual = {{ {usual} = 'web' }}"));
    let cart = machine.worktree(&shop, "cart");
    for checkout in [&shop, &cart] {
        human.serve_as("vite", checkout, &format!("{usual} --moved"));
        human.berth(checkout, &format!("wait {usual}")).ok();
    }
    human.berth(&shop, "focus").env(OVERRIDE, 1).ok();
    engine.start(&cart, "db", machine.port(1, 1, 2));
    engine.set_status("Up 1 minute (unhealthy)");
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &dashboard.url);
    browser.see(".focus", "leads to main");
    browser.see(".checkout:has([data-tag=unhealthy]) .name", "cart");

    browser.click(".checkout .name:text-is('cart')");
    let command = "berth focus ~/cart";
    browser.see("#drawer .command", command);
    human.sh(&machine.home, command).env(OVERRIDE, 1).ok();
    browser.see(".focus", "leads to cart");
    browser.see(".checkout:has([data-tag='in focus']) .name", "cart");
    browser.click(".focus .port");
    browser.see("#drawer .route:has([data-tag='in focus'])", machine.port(1, 1, 0));
    assert_eq!(browser.step(json!(["violations"])), json!([]));
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn health_follows_the_policy_and_a_long_silence_stays_the_daemons() {
    let machine = quiet_machine();
    let dashboard = Dashboard::start(&machine, &machine.human(), "");
    let mut browser = Browser::open(&machine, &format!("{}#policy", dashboard.url));
    // The page's minute never ends, and it gives a read up after 3 s in place of 20.
    browser.evaluate(
        "{ performance.now = () => 0;
           const timeout = AbortSignal.timeout.bind(AbortSignal);
           window.reads = 0;
           AbortSignal.timeout = (ms) => timeout(ms > 10000 ? (reads++, 3000) : ms); 0 }",
    );
    let checkups = "performance.getEntries().filter((it) => it.name.endsWith('checkup')).length";
    browser.until(&format!("{checkups} == 1"));
    write(machine.policy(), read(machine.policy()) + "\n# No setting changes.\n");
    browser.until(&format!("{checkups} > 1"));

    browser.evaluate(
        "{ const outage = document.getElementById('outage');
           window.said = [];
           new MutationObserver(() => said.push(outage.textContent))
               .observe(outage, { subtree: true, childList: true, characterData: true }) }",
    );
    let daemon = machine.daemon_pid().unwrap();
    kill(daemon, Signal::SIGSTOP).unwrap();
    browser.see("#outage", "The daemon is not answering");
    browser.evaluate("reads = 0");
    browser.until("reads > 0");
    kill(daemon, Signal::SIGCONT).unwrap();
    assert_eq!(browser.evaluate("said.filter((it) => it.includes('berth ui'))"), json!([]));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs root, chromium, node, tests/node's packages and .ci/programs/data"]
fn the_page_says_whose_data_a_checkout_has_and_how_large_it_is() {
    berth_tests::databases::seclude();
    let machine = Machine::new();
    let _redis = berth_tests::databases::start_redis(&machine, "");
    let (human, shop, blog) =
        (machine.human(), machine.project("shop"), machine.project_without_isolation("blog"));
    let cart = machine.worktree(&shop, "cart");
    human.berth(&machine.worktree(&blog, "post"), "env").ok();
    human.berth(&cart, "run -- redis-cli set item 1").ok();
    human.berth(&cart, "run -- redis-cli save").ok();
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut browser = Browser::open(&machine, &dashboard.url);

    browser.see(".checkout:has([data-tag='shared data']) .name", "post");
    browser.click(".checkout:has([data-tag='own data']) .name:text-is('cart')");
    browser.see("#drawer .facts", "Redis6379 · its own copyOn disk1 MB");
}
