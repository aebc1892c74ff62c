//! `berth run` becomes its command, on this checkout's port and with its variables.

mod real;

use std::collections::BTreeMap;
use std::fs;

use berth_tests::{Command, Machine, assert_contains, package, read, write};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

/// The variables that a command which ends in `env` prints.
fn variables(command: Command) -> BTreeMap<String, String> {
    let listing = command.ok();
    let pairs = listing.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn the_lease_lasts_as_long_as_the_command_and_an_earlier_claim_stays() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let web = machine.port(1, 0, 0);
    let server = agent.berth(&shop, "run -- berth-puppet serve").spawn();
    server.wait_for_output("listening");
    let record = agent.who(&shop, web);
    assert_eq!((&record["state"], &record["live"]["pid"]), (&json!("ok"), &json!(server.pid)));
    assert_eq!(record["lease"]["role"], "web");

    server.signal(Signal::SIGTERM);
    server.wait().expect(128 + 15);
    assert_eq!(agent.who(&shop, web)["lease"], Value::Null);

    agent.berth(&shop, "claim --role web").ok();
    agent.berth(&shop, "run -- true").ok();
    assert_eq!(agent.who(&shop, web)["state"], "idle");
}

#[test]
fn arguments_input_and_the_exit_code_are_the_commands_own() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    machine.install("show", r#"printf '[%s]' "$@"; cat; exit 7"#);
    for line in ["run -- show --force -- --json '$(a b)'", "run show --force -- --json '$(a b)'"] {
        let outcome = agent.berth(&shop, line).stdin("typed").run().expect(7);
        assert_eq!(outcome.stdout, "[--force][--][--json][$(a b)]typed");
    }
    assert!(machine.audit().is_empty());

    let latin1 = r#"word=$(printf 'caf\351'); [ "$(berth run -- printf %s "$word")" = "$word" ]"#;
    agent.sh(&shop, latin1).ok();
}

#[test]
fn a_command_that_cannot_start_exits_as_in_a_shell_and_leaves_no_lease() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    write(shop.join("notes"), "");
    assert_contains(
        human.berth(&shop, "run -- no-such-tool").env("PATH", machine.bin().display()).fails(127),
        "command not found",
    );
    assert_contains(human.berth(&shop, "run -- ./notes").fails(126), "cannot run ./notes");
    assert_eq!(human.who(&shop, machine.port(1, 0, 0))["lease"], Value::Null);
    human.berth(&shop, "run").fails(2);
    human.berth(&shop, "run --dynamic --no-claim -- true").fails(2);
}

#[test]
fn a_server_that_is_up_is_named_and_not_started_twice() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let web = machine.port(1, 0, 0);
    let server = human.berth(&shop, "run -- berth-puppet serve").spawn();
    server.wait_for_output("listening");
    for line in ["run -- berth-puppet serve", "run --role web -- touch started"] {
        let refusal = human.berth(&shop, line).fails(1);
        assert_contains(&refusal, format!("already up at http://localhost:{web}"));
    }
    assert!(!shop.join("started").exists());
    human.berth(&shop, "run -- true").ok();

    assert_eq!(variables(human.berth(&shop, "run --no-claim -- env"))["PORT"], web.to_string());
    let dynamic = variables(human.berth(&shop, "run --dynamic -- env"));
    assert_eq!(dynamic["PORT"], machine.base.to_string());
}

#[test]
fn apps_choose_the_role_and_templates_name_this_checkouts_ports() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    machine.configure(
        "projects.shop",
        "apps = { \"services/api\" = \"api\" }\n\
         env = { DATABASE_URL = \"postgres://localhost:{db}/it's $HOME\" }",
    );
    let linked = machine.worktree(&shop, "linked");
    let inside = linked.join("services/api/src");
    fs::create_dir_all(&inside).unwrap();
    let port = |role| machine.port(1, 1, role).to_string();
    let url = format!("postgres://localhost:{}/it's $HOME", port(2));

    let set = variables(human.berth(&inside, "run -- env"));
    assert_eq!([&set["PORT"], &set["API_PORT"], &set["DB_PORT"]], [&port(1), &port(1), &port(2)]);
    assert_eq!(set["DATABASE_URL"], url);
    assert!(!set.contains_key("CACHE_PORT"));
    assert_eq!(variables(human.berth(&linked, "run -- env"))["PORT"], port(0));
    assert_eq!(variables(human.berth(&inside, "run --role docs -- env"))["PORT"], port(6));

    let moved = human.berth(&linked, "run --cwd services/api -- sh -c 'echo $PORT; pwd -P'").ok();
    assert_eq!(moved, format!("{}\n{}\n", port(1), linked.join("services/api").display()));
    let explicit = variables(human.sh(&linked, r#"eval "$(berth env)"; env"#));
    assert_eq!([&explicit["DATABASE_URL"], &explicit["CACHE_PORT"]], [&url, &port(3)]);
}

#[test]
fn another_checkouts_variables_are_dropped_and_the_users_own_stay() {
    let machine = Machine::new();
    let (shop, blog) = (machine.project("shop"), machine.project("blog"));
    machine.configure("projects.shop", "env = { SHOP_URL = \"http://localhost:{web}\" }");
    write(shop.join("compose.yaml"), "services: {db: {image: postgres, ports: ['5432:5432']}}");
    let human = machine.human().with("REDIS_PORT", 6379);
    for load in ["berth env", "berth env --dotenv"] {
        let script = format!(
            r#"set -a; eval "$({load})"; eval "$(berth env --compose-override)"
               cd ../blog; berth run -- env"#
        );
        let set = variables(human.sh(&shop, &script));
        for name in ["DB_PORT", "API_PORT", "SHOP_URL", "COMPOSE_FILE", "COMPOSE_PROJECT_NAME"] {
            assert!(!set.contains_key(name), "{name} survives `{load}`");
        }
        assert_eq!([&set["BERTH_PROJECT"], &set["REDIS_PORT"]], ["blog", "6379"]);
    }
    let own = human.berth(&blog, "run -- env").env("DB_PORT", 5432).env("COMPOSE_FILE", "my.yaml");
    let own = variables(own);
    assert_eq!([&own["DB_PORT"], &own["COMPOSE_FILE"]], ["5432", "my.yaml"]);
    let here = human.sh(&shop, r#"eval "$(berth env --compose-override)"; berth run -- env"#);
    assert_contains(&variables(here)["COMPOSE_FILE"], ".berth.yaml");
}

#[test]
fn without_isolation_a_known_server_gets_its_flag_unless_one_was_typed() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project_without_isolation("shop"));
    package(&shop, json!({"dev": "tsc && vite", "piped": "vite | tee log", "all": "turbo dev"}));
    for program in ["vite", "npm", "pnpm"] {
        machine.install(program, r#"echo "$@$LD_PRELOAD""#);
    }
    let flag = format!("--port {} --strictPort", machine.port(1, 0, 0));
    for (line, expected) in [
        ("-- vite", flag.clone()),
        ("-- npm run dev", format!("run dev -- {flag}")),
        ("-- pnpm dev --open", format!("dev --open {flag}")),
        ("-- pnpm piped", "piped".into()),
        ("-- pnpm all", "all".into()),
        ("-- vite build", "build".into()),
        ("-- vite --port 3000", "--port 3000".into()),
        ("--no-claim -- vite", String::new()),
    ] {
        let outcome = human.berth(&shop, &format!("run {line}")).run().expect(0);
        assert_eq!((outcome.stdout.trim(), &*outcome.stderr), (&*expected, ""), "{line}");
    }
}

#[test]
fn compose_gets_the_override_and_no_lease() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let services = "services: {db: {image: postgres, ports: ['5432:5432']}}";
    write(shop.join("compose.yaml"), services);
    write(shop.join("ops/dev.yaml"), services);
    write(shop.join("named.env"), "COMPOSE_PROJECT_NAME=chosen");
    machine.install("docker", r#"echo "ARGUMENTS=$*"; env"#);
    let _web_server = human.serve(&shop, machine.port(1, 0, 0));
    let db = machine.port(1, 0, 2).to_string();

    let set = variables(human.berth(&shop, "run -- docker compose logs -f db"));
    assert_eq!([&set["ARGUMENTS"], &set["DB_PORT"]], ["compose logs -f db", &db]);
    assert_contains(read(set["COMPOSE_FILE"].rsplit(':').next().unwrap()), &db);

    let set = variables(human.berth(&shop, "run -- docker compose -f ops/dev.yaml -p mine up"));
    let added = set["ARGUMENTS"].strip_prefix("compose -f ops/dev.yaml -p mine -f ").unwrap();
    assert!(read(added.strip_suffix(" up").unwrap()).contains("!override"));

    let set = variables(human.berth(&shop, "run -- docker compose --env-file named.env up"));
    assert_eq!(set["COMPOSE_PROJECT_NAME"], "chosen");
    assert_contains(human.berth(&shop, "run -- docker compose -f - up").fails(1), "stdin");
}

#[test]
fn the_users_own_compose_variables_come_back_in_another_checkout() {
    let machine = Machine::new();
    let (shop, blog) = (machine.project("shop"), machine.project("blog"));
    write(shop.join("dev.yaml"), "services: {db: {image: postgres, ports: ['5432:5432']}}");
    let before = machine.human().with("COMPOSE_FILE", "dev.yaml");
    let set = before.berth(&shop, "env --compose-override").json();
    let names = ["COMPOSE_FILE", "COMPOSE_PROJECT_NAME"];
    let after = names.iter().fold(before, |it, name| it.with(name, set[name].as_str().unwrap()));

    let given = variables(after.berth(&blog, "run --no-claim -- env"));
    assert_eq!(names.map(|name| given.get(name).map(String::as_str)), [Some("dev.yaml"), None]);
}

#[test]
#[ignore = "needs docker-compose"]
fn real_compose_publishes_each_worktrees_own_port() {
    let machine = Machine::new();
    berth_tests::engine::provide_compose(&machine);
    let (human, shop) = (machine.human(), machine.project("shop"));
    write(shop.join("compose.yaml"), "services: {db: {image: postgres, ports: ['5432:5432']}}");
    machine.commit(&shop);
    let linked = machine.worktree(&shop, "linked");
    for flags in ["", "-f compose.yaml", "--file=compose.yaml -p mine", "--project-directory ."] {
        for (slot, checkout) in (0..).zip([&shop, &linked]) {
            let line = format!("run -- docker-compose {flags} config --format json");
            let config = human.berth(checkout, &line).run().expect(0).json();
            let ports = config["services"]["db"]["ports"].as_array().unwrap();
            let published: Vec<_> = ports.iter().map(|it| &it["published"]).collect();
            assert_eq!(published, [&json!(machine.port(1, slot, 2).to_string())], "{flags}");
        }
    }
}
