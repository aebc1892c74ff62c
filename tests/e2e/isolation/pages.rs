//! A browser's HTTP through the switchboard, which is routed request by request.

use berth_tests::assert_contains;

use super::*;

/// Both checkouts serve their page and their API, and main has the focus.
fn serving() -> Shop {
    let shop = Shop::new();
    for checkout in [&shop.main, &shop.linked] {
        [shop.web, shop.api]
            .into_iter()
            .for_each(|number| drop(shop.serve_web(checkout, number, "")));
    }
    shop
}

impl Shop {
    /// Starts the puppet's HTTP server under `berth run`, and waits until it is routed.
    pub(super) fn serve_web(&self, checkout: &Path, number: u16, flags: &str) -> Child {
        let human = self.machine.human();
        let line = format!("run -- berth-puppet web serve {number} {flags}");
        let server = human.berth(checkout, &line).spawn();
        human.berth(checkout, &format!("wait {number}")).ok();
        server
    }

    /// A browser that sends these requests to the API's number, on one connection.
    fn browser<'a>(
        &self,
        actor: &'a Actor,
        cwd: &Path,
        flags: &str,
        requests: String,
    ) -> Command<'a> {
        let chrome = actor.command(cwd, self.machine.program_named("chrome"));
        chrome.args(&format!("web talk {} -- {flags}", self.api)).stdin(requests)
    }

    fn browse(&self, headers: &str) -> String {
        let request = get("/", &format!("{headers}\nConnection: close"));
        self.browser(&self.machine.human(), &self.machine.home, "", request).ok()
    }

    /// The origin of the worktree's page.
    fn linked_origin(&self) -> String {
        format!("http://localhost:{}", self.machine.port(1, 1, 0))
    }
}

fn get(path: &str, headers: &str) -> String {
    let headers: String =
        headers.lines().filter(|it| !it.is_empty()).map(|it| format!("{it}\r\n")).collect();
    format!("GET {path} HTTP/1.1\r\n{headers}\r\n")
}

/// The checkouts that answered, in order.
fn answerers(responses: &str) -> Vec<&Path> {
    responses.lines().filter(|line| line.starts_with('/')).map(Path::new).collect()
}

#[test]
fn each_request_on_one_connection_reaches_the_checkout_that_it_names() {
    let shop = serving();
    let (human, origin) = (shop.machine.human(), shop.linked_origin());
    let named = human.berth(&shop.linked, "url --named").ok();
    let host = named.trim_start_matches("http://").split(':').next().unwrap();
    let requests = [
        get("/", &format!("Origin: {origin}")),
        get("/", ""),
        get("/", &format!("Referer: {origin}/cart?x=1")),
        get("/", &format!("Origin: http://evil.test:{}", shop.machine.port(1, 1, 0))),
        get("/", &format!("Host: {host}:{}\nConnection: close", shop.api)),
    ];
    let responses = shop.browser(&human, &shop.linked, "", requests.concat()).ok();
    let (main, linked) = (&shop.main, &shop.linked);
    assert_eq!(answerers(&responses), [linked, main, linked, main, linked], "{responses}");
    assert_eq!(responses.to_lowercase().matches("vary: origin, referer").count(), 5);
}

#[test]
fn a_checkouts_own_origin_is_translated_both_ways_and_a_foreign_one_never() {
    let shop = serving();
    let own = shop.browse(&format!("Origin: {}\nX-odd-CASE: kept", shop.linked_origin()));
    assert_contains(&own, format!("\r\nOrigin: http://localhost:{}\r\nX-odd-CASE: kept", shop.web));
    assert_contains(&own, format!("Access-Control-Allow-Origin: {}\r\n", shop.linked_origin()));

    let foreign = format!("Origin: http://evil.test:{}", shop.machine.port(1, 1, 0));
    let answer = shop.browse(&format!("{foreign}\nReferer: {}/", shop.linked_origin()));
    assert_contains(&answer, format!("\r\n{foreign}\r\n"));
    assert_contains(&answer, format!("Allow-{foreign}\r\n"));
}

#[test]
fn a_navigation_that_only_its_referer_routes_is_sent_to_the_real_port() {
    let shop = serving();
    let answer =
        shop.browse(&format!("Referer: {}/login\nSec-Fetch-Mode: navigate", shop.linked_origin()));
    assert_contains(&answer, "HTTP/1.1 307");
    assert_contains(&answer, format!("http://localhost:{}/\r\n", shop.machine.port(1, 1, 1)));
}

#[test]
fn streams_and_upgraded_connections_pass_as_they_come() {
    let shop = serving();
    let (human, origin) = (shop.machine.human(), format!("Origin: {}", shop.linked_origin()));
    let linked = shop.linked.display().to_string();
    // The server never ends this response.
    shop.browser(&human, &shop.main, "", get("/stream", &origin)).spawn().wait_for_output(&linked);

    let upgrade = get("/socket", &format!("{origin}\nConnection: Upgrade\nUpgrade: echo"));
    let socket = shop.browser(&human, &shop.main, "", upgrade + "no HTTP at all\n").spawn();
    assert_contains(socket.wait_for_output("no HTTP at all"), linked);
}

#[test]
fn a_browser_that_reaches_nothing_is_told_who_serves_the_number() {
    let shop = Shop::new();
    let _servers =
        [(&shop.main, shop.web), (&shop.linked, shop.api)].map(|it| shop.serve_web(it.0, it.1, ""));
    let page = shop.browse("");
    assert_contains(&page, "HTTP/1.1 502");
    assert_contains(&page, "<b>~/shop</b>, which is in focus");
    assert_contains(
        &page,
        format!("http://localhost:{}</a> is ~/linked", shop.machine.port(1, 1, 1)),
    );
    assert_contains(&page, "berth focus");
}

#[test]
fn a_browser_follows_the_focus_unless_it_is_automated_or_has_a_profile() {
    let shop = serving();
    let human = shop.machine.human();
    let name = human.berth(&shop.linked, "env").json()["variables"]["BERTH_CHECKOUT"].take();
    let profiles = shop.machine.home.join(".local/share/berth/profiles");
    let profile =
        |name: &str| format!("--headless --user-data-dir={}/shop-{name}", profiles.display());
    for (cwd, flags, expected) in [
        (&shop.linked, String::new(), vec![&shop.main]),
        (&shop.linked, "--remote-debugging-pipe".into(), vec![&shop.linked]),
        (&shop.machine.home, "--headless".into(), vec![&shop.main]),
        (&shop.main, profile(name.as_str().unwrap()), vec![&shop.linked]),
        (&shop.main, profile("gone_000000"), vec![]),
    ] {
        let answer = shop.browser(&human, cwd, &flags, get("/", "Connection: close")).ok();
        assert_eq!(answerers(&answer), expected, "{flags} in {}", cwd.display());
    }
}

#[test]
fn an_agents_browser_follows_the_checkout_that_the_agent_works_in() {
    let shop = serving();
    let agent = shop.machine.agent("a");
    agent.berth(&shop.main, "context").stdin("{}").ok();
    for checkout in [&shop.linked, &shop.main] {
        agent.berth(checkout, "run -- true").ok();
        let answer =
            shop.browser(&agent, &shop.main, "--headless", get("/", "Connection: close")).ok();
        assert_eq!(answerers(&answer), [checkout]);
    }
}

#[test]
fn an_answer_that_comes_before_the_whole_request_is_never_lost() {
    let shop = serving();
    let human = shop.machine.human();
    let size = 1 << 20;
    let request =
        format!("POST /large HTTP/1.1\r\nContent-Length: {size}\r\n\r\n{}", "x".repeat(size));
    for program in ["chrome", "client"].map(|name| shop.machine.program_named(name)) {
        for _ in 0..50 {
            let client =
                human.command(&shop.main, &program).args(&format!("web talk {}", shop.api));
            assert_contains(client.stdin(request.as_str()).ok(), "HTTP/1.1 413");
        }
    }
}
