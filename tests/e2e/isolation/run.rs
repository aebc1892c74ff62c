//! What `project add --isolate` proposes, and what `run` sets and says afterwards.

use berth_tests::{assert_contains, fill, package, read, servers};
use serde_json::Value;

use super::*;

fn isolate(machine: &Machine, repo: &Path) -> Value {
    as_person(&machine.human(), repo, "project add --isolate").json()
}

/// Runs a command whose programs only print their arguments and PORT. Returns that and stderr.
fn dry_run(machine: &Machine, repo: &Path, line: &str) -> (String, String) {
    let program =
        line.split(" -- ").last().unwrap().trim_start_matches("-- ").split(' ').next().unwrap();
    machine.install(program, "echo \"$* PORT=${PORT-none} ${NODE_OPTIONS:+preload}\"");
    let outcome = machine.human().berth(repo, &format!("run {line}")).run().expect(0);
    (outcome.stdout.trim().into(), outcome.stderr)
}

#[test]
fn each_case_gets_the_ports_that_it_serves_and_is_offered_isolation_first() {
    for (case, usual) in [
        ("turbo", json!({"3000": "web", "3001": "docs", "3002": "api"})),
        ("procfile", json!({"5000": "web", "5100": "api", "5200": "docs"})),
    ] {
        let machine = Machine::new();
        let (human, shop) = (machine.human(), servers::copy_case(&machine, case));
        assert_contains(human.berth(&shop, "project add").run().stderr, "project add --isolate");
        let answer = isolate(&machine, &shop);
        // A server of this machine's own may hold one of these numbers.
        let proposed = answer["proposed"].as_array().unwrap().iter();
        let proposed: Value =
            proposed.map(|it| (it["port"].to_string(), it["role"].clone())).collect();
        assert_eq!(proposed, usual, "{case}");
        let policy = read(machine.policy());
        assert_eq!(isolate(&machine, &shop)["usual"], answer["usual"]);
        assert_eq!(read(machine.policy()), policy);
        assert_eq!(human.berth(&shop, "project add").run().stderr, "");
    }
}

#[test]
fn isolation_is_not_offered_where_a_flag_or_port_moves_everything() {
    let machine = Machine::new();
    let shop = machine.repo("shop");
    package(&shop, json!({"dev": "vite"}));
    fill(
        &shop,
        &[
            ("server.js", "app.listen(process.env.PORT ?? 3001)"),
            (".env", "API=http://localhost:9999"),
        ],
    );
    assert_eq!(machine.human().berth(&shop, "project add").run().expect(0).stderr, "");
}

#[test]
fn it_explains_each_port_and_names_what_it_leaves_out_or_cannot_help() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.repo("shop"));
    let [web, held, elsewhere] = [0, 1, 2].map(|index| machine.spare_port(index));
    package(
        &shop,
        json!({"dev": format!("vite --port {web}"), "e2e": format!("nc -z localhost {web}")}),
    );
    fill(
        &shop,
        &[
            ("server.js", &format!("app.listen({held})\nother.listen(process.env.PORT)")),
            (".env", &format!("DATABASE_URL=postgres://localhost:{elsewhere}/shop")),
        ],
    );
    let _outsider = human.serve_as("postgres", &machine.home, &held.to_string());
    let said = human.berth(&shop, "project add --isolate").at_terminal().ok();
    for expected in [
        &format!("{web}  web"),
        "package.json:1",
        &format!("{held} is left out"),
        "by postgres",
        "server.js:2",
    ] {
        assert_contains(&said, expected);
    }
    assert_eq!(
        human.berth(&shop, "project list").json()[0]["usual"],
        json!({ web.to_string(): "web" })
    );
    assert_contains(&said, format!("`berth wait {web}`"));
    assert_contains(human.berth(&shop, "scan").run().stderr, format!("`berth wait {web}`"));
}

#[test]
fn run_leaves_a_preloaded_server_alone_and_sets_port_only_when_asked_or_needed() {
    let shop = Shop::new();
    let (machine, repo) = (&shop.machine, &shop.linked);
    let [web, api] = [0, 1].map(|role| machine.port(1, 1, role));
    machine.human().berth(&shop.main, "env").ok();
    fill(
        repo,
        &[
            ("api.js", &format!("app.listen(process.env.PORT ?? {})", shop.api)),
            ("bare.js", "app.listen(process.env.PORT)"),
        ],
    );
    let (seen, said) = dry_run(machine, repo, "-- node api.js");
    assert_eq!(seen, "api.js PORT=none preload");
    assert_contains(said, format!("api: api.js is moved from {} to {api}", shop.api));

    assert_eq!(dry_run(machine, repo, "--no-claim -- node api.js").0, "api.js PORT=none preload");
    assert_eq!(
        dry_run(machine, repo, "--role api -- node api.js").0,
        format!("api.js PORT={api} preload")
    );
    assert_eq!(dry_run(machine, repo, "-- node bare.js").0, format!("bare.js PORT={web} preload"));
    assert_eq!(dry_run(machine, repo, "-- some-binary").0, format!("PORT={web} preload"));
    assert_contains(dry_run(machine, repo, "-- hugo server").0, format!("--port {web}"));
}

#[test]
fn run_names_what_no_preload_reaches_and_never_calls_it_moved() {
    let shop = Shop::new();
    let (machine, repo, web) = (&shop.machine, &shop.main, shop.web);
    fill(
        repo,
        &[
            ("server.js", &format!("app.listen({web})")),
            ("server.py", &format!("app.run(port={web})")),
            (
                "main.go",
                &format!("package main\nfunc main() {{ http.ListenAndServe(\":{web}\", nil) }}"),
            ),
        ],
    );
    package(repo, json!({"dev": "NODE_OPTIONS=--no-warnings node server.js"}));
    for (line, cause) in [
        ("bun server.js", "Bun loads no preload"),
        ("deno run server.js", "Deno loads no preload"),
        ("python -I server.py", "`-I` keeps the preload out"),
        ("npm run dev", "package.json:1 overwrites NODE_OPTIONS"),
        ("go run main.go", "main.go:2"),
    ] {
        let said = dry_run(machine, repo, &format!("-- {line}")).1;
        assert_contains(&said, "is not isolated");
        assert_contains(&said, cause);
        assert!(!said.contains("is moved"), "{said}");
    }
}

#[test]
fn run_warns_by_name_of_a_stranger_on_the_number() {
    let shop = Shop::new();
    let machine = &shop.machine;
    fill(&shop.main, &[("server.js", &format!("app.listen({})", shop.web))]);
    let _stranger = machine.human().serve_as("grafana", &machine.home, &shop.web.to_string());
    assert_contains(
        dry_run(machine, &shop.main, "-- node server.js").1,
        format!("{} is held by grafana", shop.web),
    );
}

#[test]
fn a_run_elsewhere_gets_no_preload_and_takes_an_idle_number_from_the_switchboard() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let blog = machine.project("blog");
    fill(&blog, &[("server.js", &format!("app.listen({})", shop.web))]);
    let server = shop.serve(&human, &shop.main, shop.web);
    let (seen, said) = dry_run(machine, &blog, "-- node server.js");
    assert_eq!(seen, format!("server.js PORT={}", machine.port(2, 0, 0)));
    assert_contains(said, "held by berth's switchboard for the servers of shop");

    shop.stop(&human, server, &shop.main);
    dry_run(machine, &blog, "-- node server.js");
    assert_eq!(shop.dial(&human, &blog, shop.web), "refused");
}

#[test]
fn an_apps_second_server_is_moved_by_its_flag_unless_its_port_is_a_usual_one() {
    let machine = Machine::new();
    let shop = machine.project("shop");
    let (web, back_end) = (machine.port(1, 0, 0), machine.spare_port(0));
    let (both, _) = dry_run(&machine, &shop, "-- reflex run");
    assert_contains(both, format!("run --frontend-port {web} --backend-port "));
    let (half, _) = dry_run(&machine, &shop, "-- reflex run --backend-only");
    assert_eq!(half, format!("run --backend-only --backend-port {web} PORT={web}"));

    let usual = format!("usual = {{ 3000 = 'web', {back_end} = 'api' }}");
    machine.configure("projects.shop", &format!("isolate = true\n{usual}"));
    let line = format!("run --backend-port {back_end}");
    let (isolated, said) = dry_run(&machine, &shop, &format!("-- reflex {line}"));
    assert_eq!(isolated, format!("{line} PORT=none preload"));
    assert!(!said.contains("back end"), "{said}");
}
