//! What Chromium sees: the focus, profiles, and hot reloading.

use std::time::Duration;

use berth_tests::browser::Browser;
use berth_tests::{assert_contains, eventually, read, wait_for, write};
use serde_json::{Value, json};

use super::*;

/// The API has no CORS headers, but it names its directory in a cookie, which ignores ports.
const PAGE: &str = r#"<!doctype html><h1>PAGE</h1><p></p>
<script>
async function ask() {
  await fetch("http://localhost:3001/api/login", { mode: "no-cors", credentials: "include" });
  const page = await (await fetch("/where")).text();
  return (document.querySelector("p").textContent = `${page} ${decodeURIComponent(document.cookie)};`);
}
ask();
</script>"#;

/// A reload that is on its way arrives within this time.
const QUIET: Duration = Duration::from_secs(2);

fn both_from(checkout: &Path) -> String {
    format!("{0} sid={0};", mark(checkout))
}

fn serving(machine: &Machine) -> (Actor<'_>, [PathBuf; 2]) {
    let (human, checkouts) = (servers::human(machine), case::<2>(machine, "concurrently"));
    servers::link_packages(machine);
    for checkout in &checkouts {
        write(checkout.join("index.html"), PAGE.replace("PAGE", &mark(checkout)));
        write(checkout.join("public/where"), mark(checkout));
        std::fs::remove_file(checkout.join("where")).unwrap();
    }
    (human, checkouts)
}

/// Waits until the page is connected to Vite and has stopped reloading, and counts its loads. An
/// edit that comes while it is not connected reloads nothing.
fn settled_loads(browser: &mut Browser) -> Value {
    wait_for("the page to settle", || {
        let before = browser.step(json!(["record"]))["loads"].take();
        let is_connected = browser.step(json!(["hasLogged", "[vite] connected."])) == true;
        std::thread::sleep(QUIET);
        (is_connected && browser.step(json!(["record"]))["loads"] == before).then_some(before)
    })
}

fn start(actor: &Actor, checkout: &Path) {
    let server = command(actor, checkout, Way::Run, "npm run dev").spawn();
    first_answer(actor, checkout, &server, "localhost:5173/api/where");
}

#[test]
#[ignore = "needs root, Chromium and .ci/programs/servers"]
fn a_page_and_its_fetches_follow_the_focus_together_and_no_agent_moves_it() {
    let machine = machine();
    let (human, [main, linked]) = serving(&machine);
    start(&human, &main);
    let mut browser = Browser::open(&machine, "http://localhost:5173/");
    browser.see("p", both_from(&main));

    let agent = machine.agent("a").with("PATH", &human.environment["PATH"]);
    start(&agent, &linked);
    assert_eq!(browser.evaluate("ask()"), both_from(&main));

    for checkout in [&linked, &main] {
        as_person(&human, checkout, "focus").ok();
        // Vite reloads the page by itself when its connection is closed.
        browser.see("h1", mark(checkout));
        browser.see("p", both_from(checkout));
    }
}

#[test]
#[ignore = "needs root, Chromium and .ci/programs/servers"]
fn an_edit_reloads_only_its_own_checkouts_page() {
    let machine = machine();
    let (human, [main, linked]) = serving(&machine);
    [&main, &linked].iter().for_each(|checkout| start(&human, checkout));
    let mut focused = Browser::open(&machine, "http://localhost:5173/");
    let mut other = Browser::open(&machine, human.berth(&linked, "url").ok().trim());

    let edit = |checkout: &Path, shown: &mut Browser, spared: &mut Browser| {
        settled_loads(shown);
        let (loads, text) = (settled_loads(spared), format!("edit of {}", mark(checkout)));
        write(checkout.join("index.html"), format!("<h1>{text}</h1>"));
        shown.see("h1", text);
        assert_eq!(settled_loads(spared), loads);
    };
    edit(&linked, &mut other, &mut focused);
    edit(&main, &mut focused, &mut other);
    other.see("h1", mark(&linked));
}

#[test]
#[ignore = "needs root, Chromium and .ci/programs/servers"]
fn two_profiles_show_two_checkouts_at_once() {
    let machine = machine();
    let (human, checkouts) = serving(&machine);
    checkouts.iter().for_each(|checkout| start(&human, checkout));
    // It starts outside every checkout, so that only its profile can place it.
    let flags = "--headless --disable-gpu --disable-background-networking --disable-component-update \
        --dump-dom --virtual-time-budget=20000";
    machine.install(
        "show",
        &format!("out=$PWD/shown; cd /; chromium {flags} \"$@\" > $out.part; mv $out.part $out"),
    );
    for checkout in &checkouts {
        let directory = checkout.with_extension("window");
        std::fs::create_dir(&directory).unwrap();
        let opened =
            human.berth(&directory, "open --profile --cwd").arg(checkout).env("BROWSER", "show");
        assert_contains(opened.ok(), "http://localhost:5173");
    }
    for checkout in &checkouts {
        let shown = checkout.with_extension("window").join("shown");
        eventually("the page", || shown.exists());
        assert_contains(read(shown), both_from(checkout));
    }
}

/// It allows only the page's usual origin, and lets browsers keep `/cached` for an hour.
const STRICT_API: &str = r#"require("http").createServer((request, response) => {
  if (request.headers.origin === "http://localhost:5173") response.setHeader("Access-Control-Allow-Origin", "http://localhost:5173");
  if (request.url === "/cached") response.setHeader("Cache-Control", "max-age=3600");
  if (request.url === "/login") response.writeHead(302, { Location: "http://localhost:5173/?welcome" });
  response.end(process.cwd());
}).listen(3001);"#;

const CALLING_PAGE: &str = r#"<!doctype html><h1>PAGE</h1><p></p><a href="http://localhost:3001/login">Log in</a>
<script>
const ask = (path) => fetch(`http://localhost:3001${path}`).then((it) => it.text());
Promise.all([ask("/fresh"), ask("/cached")]).then((all) => {
  document.querySelector("p").textContent = `${location.search} ${all.join(" ")};`;
});
</script>"#;

#[test]
#[ignore = "needs root, Chromium and .ci/programs/servers"]
fn two_tabs_of_one_profile_each_talk_to_their_own_checkout() {
    let machine = machine();
    let files = [
        ("api.cjs", STRICT_API),
        // Its hot reloads come by the usual port, and so through the switchboard.
        ("vite.config.js", "export default { server: { port: 5173, hmr: { clientPort: 5173 } } }"),
    ];
    let (human, checkouts) = (servers::human(&machine), repository::<2>(&machine, &files));
    servers::link_packages(&machine);
    let urls = checkouts.each_ref().map(|checkout| {
        write(checkout.join("index.html"), CALLING_PAGE.replace("PAGE", &mark(checkout)));
        let server = command(&human, checkout, Way::Run, "sh -c 'node api.cjs & vite'").spawn();
        for address in ["localhost:3001", "localhost:5173"] {
            first_answer(&human, checkout, &server, address);
        }
        human.berth(checkout, "wait 5173").json()["url"].as_str().unwrap().to_owned()
    });
    let own_data = |checkout: &Path| format!("{0} {0};", mark(checkout));
    let mut browser = Browser::open(&machine, &urls[0]);
    browser.see("p", own_data(&checkouts[0]));
    browser.step(json!(["openTab", urls[1]]));
    browser.see("p", own_data(&checkouts[1]));

    browser.click("a");
    browser.see("p", format!("?welcome {}", own_data(&checkouts[1])));
    assert_eq!(browser.evaluate("location.origin"), urls[1]);

    for (tab, checkout) in checkouts.iter().enumerate().rev() {
        browser.step(json!(["showTab", tab]));
        // An edit that comes before the page is connected to Vite reloads nothing.
        std::thread::sleep(QUIET);
        write(checkout.join("index.html"), format!("<h1>edit of {}</h1>", mark(checkout)));
        browser.see("h1", format!("edit of {}", mark(checkout)));
    }
}
