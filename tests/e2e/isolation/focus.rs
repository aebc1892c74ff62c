//! The focus: who moves it, and what follows it.

use berth_tests::assert_contains;

use super::*;

fn focused(actor: &Actor, checkout: &Path) -> PathBuf {
    actor.berth(checkout, "focus --show").json()[0]["focus"].as_str().unwrap_or_default().into()
}

#[test]
fn moving_it_moves_every_port_and_closes_only_the_connections_that_followed_it() {
    let shop = Shop::new();
    let (home, human) = (&shop.machine.home, shop.machine.human());
    let _main = [shop.web, shop.api].map(|number| shop.serve(&human, &shop.main, number));
    let linked = [shop.web, shop.api].map(|number| shop.serve(&human, &shop.linked, number));
    let [browser, own] = [home, &shop.main].map(|cwd| {
        let client = shop.client(&human, "client", cwd, &format!("{} --stay", shop.web)).spawn();
        client.wait_for_output("\n");
        client
    });

    let said = human.berth(home, "focus linked").at_terminal().ok();
    assert_contains(said, "browsers reach ~/linked");
    assert_eq!(
        [shop.web, shop.api].map(|it| shop.dial(&human, home, it)),
        linked.each_ref().map(pid)
    );
    browser.wait_for_output("ended");
    assert!(own.is_running());

    human.berth(home, "daemon restart").ok();
    assert_eq!(shop.dial(&human, home, shop.web), pid(&linked[0]));
}

#[test]
fn a_person_takes_it_by_serving_while_it_is_idle_and_an_agent_never_does() {
    let shop = Shop::new();
    let (home, human, agent) = (&shop.machine.home, shop.machine.human(), shop.machine.agent("a"));
    let first = shop.serve(&human, &shop.main, shop.web);
    shop.stop(&human, first, &shop.main);

    let agents = shop.serve(&agent, &shop.linked, shop.web);
    assert_eq!(focused(&agent, &shop.linked), shop.main);
    assert_eq!(shop.dial(&human, home, shop.web), "reset");
    shop.stop(&human, agents, &shop.linked);

    let persons = shop.serve(&human, &shop.linked, shop.web);
    assert_eq!(shop.dial(&human, home, shop.web), pid(&persons));
    let _back = shop.serve(&human, &shop.main, shop.web);
    assert_eq!(focused(&human, &shop.main), shop.linked);
}

#[test]
fn a_removed_checkout_loses_it() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let main = shop.serve(&human, &shop.main, shop.web);
    as_person(&human, &shop.linked, "focus").ok();
    shop.machine.git(&shop.main, "worktree remove ../linked");
    eventually("the focus to return", || {
        shop.dial(&human, &shop.machine.home, shop.web) == pid(&main)
    });
}

#[test]
fn of_two_projects_on_one_number_the_one_that_a_person_chose_last_answers() {
    let shop = Shop::new();
    let (machine, human, agent) = (&shop.machine, shop.machine.human(), shop.machine.agent("a"));
    let blog = isolated(machine, "blog", &format!("{} = 'web'", shop.web));
    let shops = shop.serve(&human, &shop.main, shop.web);
    let blogs = shop.serve(&agent, &blog, shop.web);
    assert_eq!(shop.dial(&human, &machine.home, shop.web), pid(&shops));
    assert_eq!(shop.dial(&human, &blog, shop.web), pid(&blogs));

    as_person(&human, &blog, "focus").ok();
    assert_eq!(shop.dial(&human, &machine.home, shop.web), pid(&blogs));
    assert_eq!(shop.dial(&human, &shop.main, shop.web), pid(&shops));
}

#[test]
fn a_shared_number_is_reported_to_lead_where_it_does_while_one_project_restarts() {
    let shop = Shop::new();
    let (machine, human, agent) = (&shop.machine, shop.machine.human(), shop.machine.agent("a"));
    let blog = isolated(machine, "blog", &format!("{} = 'web'", shop.web));
    let shops = shop.serve(&human, &shop.main, shop.web);
    let _blogs = shop.serve(&agent, &blog, shop.web);
    shops.stop();
    let routing = human.berth(&blog, "focus --show").json();
    let leads_to = &routing[0]["numbers"][0]["leadsTo"];
    assert_eq!([&leads_to["project"], &leads_to["port"]], [&json!("shop"), &json!(null)]);
    assert_eq!(shop.dial(&human, &machine.home, shop.web), "reset");
    assert_eq!(human.who(&blog, shop.web)["state"], "drift");
}

#[test]
fn none_lets_the_numbers_go_until_a_person_focuses_again() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let main = shop.serve(&human, &shop.main, shop.web);
    as_person(&human, &shop.main, "focus --none").ok();
    assert_eq!(shop.dial(&human, &shop.main, shop.web), "refused");
    let _linked = shop.serve(&human, &shop.linked, shop.web);
    assert_eq!(shop.dial(&human, &shop.linked, shop.web), "refused");

    as_person(&human, &shop.main, "focus").ok();
    assert_eq!(shop.dial(&human, &shop.machine.home, shop.web), pid(&main));
}

#[test]
fn an_agent_may_look_but_neither_focus_nor_isolate() {
    let shop = Shop::new();
    let agent = shop.machine.agent("a");
    let lines = ["focus", "focus --none", "project add --isolate", "project add --no-isolate"];
    for line in lines {
        assert_eq!(agent.berth(&shop.main, line).error()["code"], "human_only", "{line}");
    }
    for route in ["POST /v1/focus", "POST /v1/project-isolate"] {
        assert_eq!(agent.http(&shop.main, route, &json!({})).refusal(), (403, "human_only".into()));
    }
    assert_eq!(shop.machine.audit().len(), lines.len() + 2);
    assert_contains(agent.berth(&shop.main, "focus --show").ok(), "no checkout is in focus");
}

#[test]
fn a_project_that_is_not_isolated_has_none() {
    let machine = Machine::new();
    let (human, blog) = (machine.human(), machine.project_without_isolation("blog"));
    assert_contains(as_person(&human, &blog, "focus").fails(1), "berth project add --isolate");
    assert_contains(human.berth(&blog, "focus --show").ok(), "nothing to focus yet");
}
