//! `url`, `open` and `{checkout}`, which need no isolation.

use berth_tests::{assert_contains, read};

use super::*;

fn variables(actor: &Actor, checkout: &Path) -> serde_json::Value {
    actor.berth(checkout, "env").json()["variables"].take()
}

#[test]
fn a_checkouts_name_is_safe_in_sql_survives_a_move_and_is_never_reused() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    machine.configure("projects.shop", "env = { DB = 'shop_{checkout}' }");
    assert_eq!(variables(&human, &shop)["DB"], "shop_main");

    let first = variables(&human, &machine.worktree(&shop, "42-Fix.the-very-long-name"));
    let name = first["BERTH_CHECKOUT"].as_str().unwrap();
    assert!(name.starts_with("w42_fix_the_very_") && name.len() == 23, "{name}");
    assert_eq!(first["DB"], format!("shop_{name}"));

    machine.git(&shop, "worktree move ../42-Fix.the-very-long-name ../moved");
    assert_eq!(variables(&human, &machine.home.join("moved"))["BERTH_CHECKOUT"], name);
    machine.git(&shop, "worktree remove ../moved");
    let second = variables(&human, &machine.worktree(&shop, "42-Fix.the-very-long-name"));
    assert_ne!(second["BERTH_CHECKOUT"], name);
}

#[test]
fn an_extra_named_checkout_keeps_its_port_in_a_template() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    machine.configure("projects.shop", "extras = { checkout = 10 }\nenv = { PAY = ':{checkout}' }");
    assert_eq!(variables(&human, &shop)["PAY"], format!(":{}", machine.port(1, 0, 10)));
}

#[test]
fn url_gives_the_role_of_the_directory_or_the_one_asked_for() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("My_Shop"));
    machine.configure("projects.My_Shop", "apps = { api = 'api' }");
    std::fs::create_dir(shop.join("api")).unwrap();
    let [web, api] = [0, 1].map(|role| machine.port(1, 0, role));
    assert_eq!(human.berth(&shop, "url").ok(), format!("http://localhost:{web}\n"));
    assert_eq!(human.berth(&shop.join("api"), "url").json()["port"], api);
    assert_eq!(
        human.berth(&shop, "url api --named").ok(),
        format!("http://main.my-shop.localhost:{api}\n")
    );
    assert_contains(human.berth(&shop, "url nothing").fails(1), "has no role nothing");
}

#[test]
fn url_warns_that_a_database_is_no_web_server() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let warning = format!("db is no web server; its port is {}", machine.port(1, 0, 2));
    assert_contains(human.berth(&shop, "url db").run().stderr, warning);
    assert_eq!(human.berth(&shop, "url api").run().stderr, "");
}

#[test]
fn open_gives_the_real_port_and_a_profile_the_usual_one() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let asked = machine.home.join("asked");
    machine.install("a-browser", &format!("echo \"$@\" > {}", asked.display()));
    let open = |line: &str| {
        let _ = std::fs::remove_file(&asked);
        let outcome = human.berth(&shop.main, line).env("BROWSER", "a-browser").run().expect(0);
        eventually("the browser", || asked.exists() && read(&asked).ends_with('\n'));
        (read(&asked), outcome.stderr)
    };
    let (arguments, warning) = open("open");
    assert_eq!(arguments, format!("http://localhost:{}\n", machine.port(1, 0, 0)));
    assert_contains(warning, "nothing listens");

    let _server = shop.serve(&human, &shop.main, shop.web);
    assert_contains(
        open("open --profile").0,
        format!("profiles/shop-main http://localhost:{}", shop.web),
    );
    let failure = human.berth(&shop.main, "open").env("BROWSER", "no-such-browser").fails(1);
    assert_contains(failure, "cannot open a browser");
}
