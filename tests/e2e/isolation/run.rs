//! What `project add` proposes, and what `run` sets, leases and says in an isolated project.

use berth_tests::{assert_contains, fill, package, read, servers, write};
use serde_json::Value;

use super::*;

/// The `PORT` that a command gets, whose program only prints that.
fn port_variable(machine: &Machine, repo: &Path, line: &str) -> Option<u16> {
    let program = line.split_once("-- ").unwrap().1.split(' ').next().unwrap();
    machine.install(program, "echo $PORT");
    machine.human().berth(repo, &format!("run {line}")).ok().trim().parse().ok()
}

#[test]
fn each_case_gets_the_ports_that_it_serves_from_its_first_run() {
    for (case, usual) in [
        ("turbo", json!({"3000": "web", "3001": "docs", "3002": "api"})),
        ("procfile", json!({"5000": "web", "5100": "api", "5200": "docs"})),
    ] {
        let machine = Machine::new();
        let (human, shop) = (machine.human(), servers::copy_case(&machine, case));
        let said = human.berth(&machine.worktree(&shop, "linked"), "run -- true").run().stderr;
        assert_eq!(
            said,
            "berth: registered shop, so each of its checkouts has its own localhost\n"
        );
        let project = human.berth(&shop, "project list").json()[0].take();
        assert_eq!([&project["isolate"], &project["usual"]], [&json!(true), &usual], "{case}");
        let policy = read(machine.policy());
        human.berth(&shop, "project add").ok();
        assert_eq!(read(machine.policy()), policy);
    }
}

#[test]
fn project_add_shows_each_usual_port_and_leaves_out_those_that_the_repository_only_dials() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.repo("shop"));
    let [web, elsewhere] = [0, 1].map(|index| machine.spare_port(index));
    package(&shop, json!({"dev": format!("vite --port {web}")}));
    write(shop.join(".env"), format!("DATABASE_URL=postgres://localhost:{elsewhere}/shop"));
    let said = human.berth(&shop, "project add").ok();
    assert_contains(&said, web.to_string());
    assert!(!said.contains(&elsewhere.to_string()), "{said}");
    let usual = human.berth(&shop, "project list").json()[0]["usual"].take();
    assert_eq!(usual, json!({ web.to_string(): "web" }));
}

#[test]
fn a_monorepo_with_120_ports_gets_roles_for_those_that_fit() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.repo("shop"));
    for index in 0..120 {
        let script = json!({"dev": format!("vite --port {}", 7100 + index)});
        package(&shop.join(format!("apps/app{index}")), script);
    }
    human.berth(&shop, "project add").ok();
    let project = human.berth(&shop, "project list").json()[0].take();
    let roles = project["usual"].as_object().unwrap().len();
    assert!((60..100).contains(&roles), "{project}");
    // An app for which no role was left still runs, and a person can still add an extra.
    human.berth(&shop.join("apps/app99"), "run -- true").ok();
    human.berth(&shop, "claim --extra mine").ok();
}

#[test]
fn a_project_from_an_earlier_release_keeps_its_ports_and_is_isolated_at_its_next_run() {
    let machine = Machine::new();
    let (human, shop, number) = (machine.human(), machine.repo("shop"), machine.spare_port(0));
    package(&shop, json!({"dev": format!("vite --port {number}")}));
    machine.commit(&shop);
    let table = format!("P = 2 # mine\npath = '~/shop'\ndeclared = [{number}]");
    machine.configure("projects.shop", &table);
    let linked = machine.worktree(&shop, "linked");
    let before = human.berth(&linked, "env").json()["ports"].take();

    let said = human.berth(&linked, "run -- true").run().expect(0).stderr;
    assert_eq!(said, "berth: each checkout of shop now has its own localhost\n");
    assert_contains(read(machine.policy()), table);
    assert_eq!(human.berth(&linked, "env").json()["ports"], before);
    assert_eq!(human.who(&linked, number)["movedTo"], machine.port(2, 1, 0));
}

#[test]
fn port_is_set_only_where_it_is_asked_for_or_needed() {
    let shop = Shop::new();
    let (machine, repo) = (&shop.machine, &shop.linked);
    let [web, api] = [0, 1].map(|role| Some(machine.port(1, 1, role)));
    package(repo, json!({"bare": "serve -p $PORT", "both": "api -p ${PORT:-3100} & vite"}));
    for (line, expected) in [
        ("-- node api.js", None),
        ("--no-claim -- node api.js", None),
        ("-- npm run both", None),
        ("-- npm run bare", web),
        ("-- anything --port '$PORT'", web),
        ("--role api -- node api.js", api),
        ("--dynamic -- node api.js", Some(machine.base)),
    ] {
        assert_eq!(port_variable(machine, repo, line), expected, "{line}");
    }
    assert!(!machine.human().hooked(repo).environment.contains_key("PORT"));
}

#[test]
fn a_command_that_never_listens_leases_nothing_and_hears_nothing_from_berth() {
    let shop = Shop::new();
    let (machine, first) = (&shop.machine, shop.machine.agent("a"));
    machine.install("rq", "echo working; exec sleep 600");
    let worker = first.berth(&shop.linked, "run -- rq worker").spawn();
    worker.wait_for_output("working");
    assert_eq!((first.leased(&shop.linked), worker.stderr()), (Vec::<Value>::new(), String::new()));

    first.die();
    machine.install("alembic", "echo migrated");
    let migration = machine.agent("b").berth(&shop.linked, "run -- alembic upgrade head").run();
    assert_eq!((migration.code, &*migration.stdout, &*migration.stderr), (0, "migrated\n", ""));
}

#[test]
fn the_advice_for_an_unmoved_server_never_names_the_command_that_started_it() {
    let shop = Shop::new();
    let (machine, human, web) = (&shop.machine, shop.machine.human(), shop.web);
    let advice = |server: Child| {
        server.wait_for_output("listening");
        let record = human.who(&shop.main, web);
        assert_eq!(record["state"], "drift");
        let text = record["advisory"]["text"].as_str().unwrap().to_owned();
        assert_contains(human.berth(&shop.main, "wait --role web").fails(1), &text);
        server.stop();
        text
    };
    assert_contains(advice(human.serve(&shop.main, web)), "again with `berth run -- COMMAND`");
    let cleared = format!("run -- env -i {} serve {web}", machine.program_named("api").display());
    let text = advice(human.berth(&shop.main, &cleared).spawn());
    assert_contains(&text, format!("make it listen on {}", machine.port(1, 0, 0)));
    assert!(!text.contains("berth run --"), "{text}");
}

#[test]
fn a_server_that_only_its_flag_moves_has_its_number_routed() {
    let machine = Machine::new();
    let (human, number) = (machine.human().with("BERTH_MOVER", "preloads"), machine.spare_port(0));
    let main = machine.repo("shop");
    fill(&main, &[("index.php", "")]);
    machine.install("php", r#"exec berth-puppet serve "${2#*:}""#);
    let checkouts = [main.clone(), machine.worktree(&main, "linked")];
    let start = |it| human.berth(it, &format!("run -- php -S localhost:{number}")).spawn();
    let servers = checkouts.each_ref().map(|checkout| {
        let server = start(checkout);
        human.berth(checkout, &format!("wait {number}")).ok();
        server
    });
    for (checkout, server) in checkouts.iter().zip(&servers) {
        assert_eq!(
            human.sh(checkout, &format!("berth-puppet dial {number}")).ok().trim(),
            pid(server)
        );
    }
}
