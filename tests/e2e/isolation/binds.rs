//! Which port a bind gets, and where a preload sends a connection.

use berth_tests::{assert_contains, read};

use super::*;

fn ask(actor: &Actor, cwd: &Path, verb: &str, port: u16) -> u16 {
    let answer = actor.http(cwd, &format!("POST /v1/{verb}"), &json!({ "port": port })).json();
    answer["port"].as_u64().unwrap_or_else(|| panic!("{answer}")) as u16
}

fn port_of(server: &Child) -> u16 {
    let said = server.wait_for_output("listening on ");
    said.split("listening on ").nth(1).unwrap().lines().next().unwrap().parse().unwrap()
}

/// Starts a script under `berth run`, in which `serve N` starts a server that asks for N.
fn run(shop: &Shop, actor: &Actor, checkout: &Path, flags: &str, script: &str) -> Child {
    let socket = shop.machine.socket();
    let script =
        format!("serve() {{ berth-puppet serve $1 --ask {}; }}; {script}", socket.display());
    actor.berth(checkout, &format!("run {flags} -- sh -c")).arg(script).spawn()
}

#[test]
fn a_usual_port_becomes_the_checkouts_own_wherever_in_it_the_process_is() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    assert_eq!(ask(&human, &shop.main, "bind", shop.api), machine.port(1, 0, 1));
    // The worktree has never asked for a slot.
    assert_eq!(ask(&human, &shop.linked, "bind", shop.web), machine.port(1, 1, 0));
    let nested = machine.repo("linked/vendor/library");
    assert_eq!(ask(&human, &nested, "bind", shop.web), machine.port(1, 1, 0));
}

#[test]
fn a_process_that_left_its_checkout_is_placed_by_its_ancestors_unless_it_is_in_another_repository()
{
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let from = |directory: &Path| {
        let script = format!(
            "(cd {} && berth-puppet serve {}); :",
            directory.display(),
            shop.asking(shop.web)
        );
        let server = human.sh(&shop.main, &script).spawn();
        let port = port_of(&server);
        server.stop();
        port
    };
    assert_eq!(from(&machine.repo("unrelated")), shop.web);
    assert_eq!(from(&machine.project("blog")), shop.web);
    assert_eq!(from(Path::new("/")), machine.port(1, 0, 0));
}

#[test]
fn other_ports_stay_where_they_are() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let shared = machine.spare_port(7);
    machine.configure("shared.stack", &format!("ports = {{ grafana = {shared} }}"));
    let leased = human.berth(&shop.main, "claim --dynamic 1").port();
    for port in [
        machine.spare_port(5),
        shared,
        leased,
        machine.port(1, 0, 1),
        machine.port(1, 0, 50),
        50_000,
    ] {
        assert_eq!(ask(&human, &shop.main, "bind", port), port);
        assert_eq!(ask(&human, &shop.main, "connect", port), port);
    }
    assert_eq!(ask(&human, &machine.home, "bind", shop.web), shop.web);
}

#[test]
fn a_neighbours_real_port_is_never_bound_and_only_the_mover_is_redirected() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    human.berth(&shop.linked, "env").ok();
    let theirs = machine.port(1, 1, 0);
    let server = shop.serve(&human, &shop.main, theirs);
    let moved = port_of(&server);
    assert_eq!(human.who(&shop.main, moved)["kind"], "dynamic");
    assert_eq!(ask(&human, &shop.main, "connect", theirs), moved);
    assert_eq!(ask(&human, &shop.linked, "connect", theirs), theirs);
    assert_eq!(shop.dial(&human, &shop.main, theirs), "refused");
}

#[test]
fn a_number_that_a_neighbour_holds_gets_a_dynamic_port_for_as_long_as_it_is_served() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let (number, before) = (machine.spare_port(5), read(machine.policy()));
    let _first = shop.serve(&human, &shop.main, number);
    let second = shop.serve(&human, &shop.linked, number);
    let moved = port_of(&second);
    assert_eq!(human.who(&shop.linked, moved)["movedFrom"], number);
    assert_eq!(ask(&human, &shop.linked, "connect", number), moved);
    assert_eq!(ask(&human, &shop.main, "connect", number), number);

    second.stop();
    eventually("the move to end", || human.who(&shop.linked, moved)["state"] == "free");
    assert_eq!(read(machine.policy()), before);
}

#[test]
fn a_connection_is_redirected_only_while_it_has_a_server_or_could_reach_a_neighbour() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    human.berth(&shop.linked, "env").ok();
    let own = human.serve(&machine.home, shop.api);
    assert_eq!(ask(&human, &shop.linked, "connect", shop.api), shop.api);
    own.stop();

    let _server = shop.serve(&human, &shop.main, shop.api);
    assert_eq!(ask(&human, &shop.main, "connect", shop.api), machine.port(1, 0, 1));
    assert_eq!(ask(&human, &shop.linked, "connect", shop.api), machine.port(1, 1, 1));
}

#[test]
fn a_one_server_repository_learns_its_web_port() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let (blog, number) = (isolated(machine, "blog", ""), machine.spare_port(5));
    // An earlier claim outlives the command, and must not keep it from being recognised.
    human.berth(&blog, "claim --role web").ok();
    let server = run(&shop, &human, &blog, "", &format!("serve {number}"));
    assert_eq!(port_of(&server), machine.port(2, 0, 0));
    eventually("the policy to learn", || {
        read(machine.policy()).contains(&format!("{number} = \"web\""))
    });
    assert_eq!(human.who(&blog, number)["routes"][0]["port"], machine.port(2, 0, 0));
}

#[test]
fn the_claimed_port_goes_to_one_number_and_a_command_with_two_teaches_nothing() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let blog = isolated(machine, "blog", "");
    let [first, second, third] = [5, 6, 7].map(|index| machine.spare_port(index));
    let _command = run(&shop, &human, &blog, "", &format!("serve {first} & serve {second}"));
    let kinds = [first, second].map(|number| {
        eventually("the route", || human.who(&blog, number)["routes"][0].is_object());
        human.berth(&blog, &format!("wait {number}")).json()["kind"].to_string()
    });
    assert!(
        kinds.contains(&"\"block\"".into()) && kinds.contains(&"\"dynamic\"".into()),
        "{kinds:?}"
    );

    // A later command's lesson shows that there has been time to learn.
    let _later = run(&shop, &human, &blog, "--role docs", &format!("serve {third}"));
    eventually("the later lesson", || read(machine.policy()).contains("\"docs\""));
    let projects = human.berth(&blog, "project list").json();
    assert_eq!(projects[1]["usual"], json!({ third.to_string(): "docs" }));
}

#[test]
fn under_run_another_number_does_not_take_a_role_that_has_a_usual_port() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let number = shop.machine.spare_port(5);
    let server = run(&shop, &human, &shop.main, "", &format!("serve {number}"));
    let moved = port_of(&server);
    assert_eq!(human.who(&shop.main, moved)["kind"], "dynamic");
    human.berth(&shop.main, &format!("wait {number}")).ok();
    assert_contains(human.berth(&shop.main, "ls").ok(), format!("moved from {number}"));
    assert!(shop.dial(&human, &shop.main, number).parse::<u32>().is_ok());
}

#[test]
fn ls_lists_declared_ports_after_the_usual_ones_whatever_their_numbers() {
    let shop = Shop::new();
    let human = shop.machine.human();
    shop.machine.configure("projects.shop", &format!("declared = [{}]", shop.web));
    let _servers = [shop.web, shop.api].map(|number| shop.serve(&human, &shop.main, number));
    let listed = human.berth(&shop.main, "ls").ok();
    let headings = listed.lines().map(str::trim).filter(|it| ["usual", "declared"].contains(it));
    assert_eq!(Vec::from_iter(headings), ["usual", "declared"], "{listed}");
}
