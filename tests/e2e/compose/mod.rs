//! The Compose override gives each checkout its own host ports and project name.

mod in_checkout;
mod model;
mod separation;
mod shims;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use berth_tests::engine::provide_compose;
use berth_tests::{Actor, Command, Machine, assert_contains, fill, read, write};
use serde_json::Value;

const DATABASE: &str = "services:\n  postgres:\n    image: postgres\n    ports: ['5432:5432']\n";

/// A registered repository with these files committed.
fn shop(machine: &Machine, files: &[(&str, &str)]) -> PathBuf {
    let repo = machine.repo("shop");
    fill(&repo, files);
    machine.commit(&repo);
    machine.human().berth(&repo, "project add").ok();
    repo
}

#[derive(Debug, PartialEq)]
struct Applied {
    files: String,
    name: String,
}

impl Applied {
    fn by(command: Command) -> Self {
        let variables = command.json();
        let text = |name: &str| variables[name].as_str().unwrap().to_owned();
        Self { files: text("COMPOSE_FILE"), name: text("COMPOSE_PROJECT_NAME") }
    }

    fn export<'a>(&self, command: Command<'a>) -> Command<'a> {
        command.env("COMPOSE_FILE", &self.files).env("COMPOSE_PROJECT_NAME", &self.name)
    }

    /// The files before the override, relative to `checkout`.
    fn own_files(&self, checkout: &Path) -> String {
        self.files.rsplit_once(':').unwrap().0.replace(&format!("{}/", checkout.display()), "")
    }

    fn text(&self) -> String {
        read(self.files.rsplit(':').next().unwrap())
    }
}

fn overriding<'a>(actor: &'a Actor, directory: &Path) -> Command<'a> {
    actor.berth(directory, "env --compose-override")
}

#[test]
fn each_checkout_gets_its_own_ports_and_only_the_main_one_keeps_the_name() {
    let machine = Machine::new();
    let agent = machine.agent("a");
    let compose = format!("name: store\n{DATABASE}");
    let repo = shop(&machine, &[("compose.yaml", &compose), ("src/a", "")]);
    let tree = machine.worktree(&repo, "shop/trees/Fix.1");
    write(repo.join("compose.override.yaml"), "services: {minio: {ports: ['9000:9000']}}");

    let main = Applied::by(overriding(&agent, &repo.join("src")));
    assert_eq!(main.name, "store");
    assert_eq!(main.own_files(&repo), "compose.yaml:compose.override.yaml");
    assert_contains(&main.files, machine.state().to_str().unwrap());
    assert_contains(main.text(), format!("\"{}:5432/tcp\" # db", machine.port(1, 0, 2)));
    assert_contains(main.text(), format!("\"{}:9000/tcp\" # minio", machine.port(1, 0, 10)));

    let linked = Applied::by(overriding(&agent, &tree));
    assert!(linked.name.starts_with("store-fix1-"), "{linked:?}");
    assert_contains(linked.text(), format!("\"{}:5432/tcp\"", machine.port(1, 1, 2)));
    assert_eq!(machine.git(&tree, "status --porcelain"), "");
    machine.git(&repo, "worktree move trees/Fix.1 ../moved");
    assert_eq!(Applied::by(overriding(&agent, &machine.home.join("moved"))).name, linked.name);
}

#[test]
fn berth_s_own_variables_are_replaced_and_the_user_s_are_kept() {
    let machine = Machine::new();
    let human = machine.human();
    let repo = shop(&machine, &[("compose.yaml", DATABASE), ("dev.yaml", "services: {}")]);
    let tree = machine.worktree(&repo, "tree");
    let own = Applied { files: "compose.yaml:dev.yaml".into(), name: "mine".into() };
    let unset = Applied { files: String::new(), name: String::new() };
    for (start, files, name) in
        [(unset, "compose.yaml", "shop"), (own, "compose.yaml:dev.yaml", "mine")]
    {
        let after =
            |earlier: &Applied, at: &Path| Applied::by(earlier.export(overriding(&human, at)));
        let (main, linked) = (after(&start, &repo), after(&start, &tree));
        assert_eq!((&*main.own_files(&repo), &*main.name), (files, name));
        assert_eq!(linked.own_files(&tree), files);
        assert!(linked.name.starts_with(&format!("{name}-tree-")), "{linked:?}");
        for earlier in [&main, &linked] {
            assert_eq!(after(earlier, &repo), main);
            assert_eq!(after(earlier, &tree), linked);
        }
        let name_alone = overriding(&human, &repo).env("COMPOSE_PROJECT_NAME", &linked.name);
        assert_eq!(Applied::by(name_alone).name, name);
    }

    let main = Applied::by(overriding(&human, &repo));
    let extended = Applied { files: format!("{}:dev.yaml", main.files), ..main };
    let again = Applied::by(extended.export(overriding(&human, &repo)));
    assert_eq!(again.own_files(&repo), "compose.yaml:dev.yaml");

    write(repo.join(".env"), "COMPOSE_FILE=dev.yaml:compose.yaml\nCOMPOSE_PROJECT_NAME=dotenv\n");
    let from_file = Applied::by(overriding(&human, &repo));
    assert_eq!(
        (&*from_file.own_files(&repo), &*from_file.name),
        ("dev.yaml:compose.yaml", "dotenv")
    );
}

#[test]
fn two_compose_projects_in_one_checkout_share_no_port() {
    let machine = Machine::new();
    let other = DATABASE.replace("'5432:", "'5433:");
    let repo = shop(&machine, &[("compose.yaml", DATABASE), ("billing/compose.yaml", &other)]);
    let billing = Applied::by(overriding(&machine.human(), &repo.join("billing")));
    assert_eq!(billing.name, "billing");
    assert_contains(billing.text(), format!("\"{}:5432/tcp\" # postgres", machine.port(1, 0, 10)));

    let in_use = || machine.human().berth(&repo, "worktrees list").json()[0]["inUse"].to_string();
    assert_eq!(in_use(), r#"["postgres"]"#);
    overriding(&machine.human(), &repo).ok();
    assert_eq!(in_use(), r#"["db","postgres"]"#);
    write(repo.join("billing/compose.yaml"), "services: {}");
    overriding(&machine.human(), &repo).ok();
    assert_eq!(in_use(), r#"["db"]"#);
}

#[test]
fn a_shared_stack_stays_where_its_owner_put_it() {
    let machine = Machine::new();
    let compose =
        "services: {grafana: {ports: ['3000:3000', '3001:3001']}, web: {ports: ['80:80']}}";
    let repo = shop(&machine, &[("compose.yaml", compose)]);
    machine.configure("shared.metrics", "owner = 'shop'\nports = { grafana = 3000 }");
    machine.configure("shared.proxy", "owner = 'blog'\nports = { http = 80 }");
    let text = Applied::by(overriding(&machine.human(), &repo)).text();
    assert_contains(&text, "\"3000:3000/tcp\"");
    assert_contains(&text, format!("\"{}:80/tcp\"", machine.port(1, 0, 0)));
    assert!(!text.contains("3001:3001"), "{text}");
}

#[test]
fn a_usual_port_of_an_isolated_project_may_stay_in_the_repositorys_settings() {
    let machine = Machine::new();
    let (db, cache) = (machine.spare_port(0), machine.spare_port(1));
    let compose = format!(
        "services:\n  postgres: {{ports: ['{db}:5432']}}\n  redis: {{ports: ['{cache}:6379']}}\n"
    );
    let dotenv =
        format!("DATABASE_URL=postgres://localhost:{db}/shop\nCACHE_URL=redis://localhost:{cache}");
    let repo = shop(&machine, &[("compose.yaml", &compose), (".env", &dotenv)]);
    machine.configure("projects.shop", &format!("isolate = true\nusual = {{ {db} = 'db' }}"));
    let warnings = overriding(&machine.human(), &repo).run().expect(0).stderr;
    assert_contains(&warnings, format!("CACHE_URL still names {cache}"));
    assert!(!warnings.contains("DATABASE_URL"), "{warnings}");
}

#[test]
fn what_still_names_a_moved_port_is_a_warning_until_its_template_is_added() {
    let machine = Machine::new();
    let human = machine.human();
    let compose = format!(
        "{DATABASE}    network_mode: host\n  api:\n    ports: ['8080:80']\n    \
         environment: [DB=postgres://postgres:5432, 'SELF=${{SELF:-http://localhost:8080}}']\n"
    );
    let dotenv = "DATABASE_URL=postgres://localhost:5432/shop\nPGPORT=5432\nDB_PORT=5432\n\
                  REMOTE=postgres://db.example.com:5432\nOTHER=http://localhost:54321\nSIZE=5432\n";
    let vite = "export default { server: { proxy: { '/api': 'http://127.0.0.1:8080' } } }";
    let repo =
        shop(&machine, &[("compose.yaml", &compose), (".env", dotenv), ("vite.config.js", vite)]);
    machine.configure("projects.shop", "isolate = false");

    let warnings = overriding(&human, &repo).run().expect(0).stderr;
    assert_contains(&warnings, "compose.yaml:5: postgres is on the host's network");
    assert_contains(&warnings, ".env:1: DATABASE_URL still names 5432");
    let templates: Vec<_> =
        warnings.lines().filter_map(|it| Some(it.split_once(" env: ")?.1)).collect();
    let expected = [
        r#"SELF = "http://localhost:{api}""#,
        r#"DATABASE_URL = "postgres://localhost:{db}/shop""#,
        r#"PGPORT = "{db}""#,
        r#"API_URL = "http://127.0.0.1:{api}""#,
    ];
    assert_eq!(templates, expected);

    machine.configure("projects.shop", &format!("env = {{ {} }}", templates.join(", ")));
    write(repo.join("vite.config.js"), vite.replace("'http", "process.env.API_URL ?? 'http"));
    let warnings = overriding(&human, &repo).run().expect(0).stderr;
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
}

#[test]
fn no_override_is_written_for_a_missing_or_broken_file() {
    let machine = Machine::new();
    let human = machine.human();
    let repo = shop(&machine, &[("docker/dev.yml", DATABASE)]);
    let nested = machine.worktree(&repo, "shop/nested");
    write(repo.join("compose.yaml"), "services:\n  a: 1\n b: 2\n");
    assert_contains(overriding(&human, &repo).fails(1), "compose.yaml:3: ");
    assert_contains(overriding(&human, &nested).fails(1), "export COMPOSE_FILE=docker/dev.yml");
    assert_contains(overriding(&human, &nested).env("COMPOSE_FILE", "x.yml").fails(1), "x.yml");
    assert!(!machine.state().join("compose").exists());
}

/// What the real Compose makes of `checkout` after `prelude`.
fn config(actor: &Actor, checkout: &Path, prelude: &str) -> Value {
    let script = format!("{prelude} && docker-compose --profile '*' config --format json");
    actor.sh(checkout, &script).run().expect(0).json()
}

/// Takes each published port out of `config`.
fn take_published(config: &mut Value) -> Vec<String> {
    let services = config["services"].as_object_mut().unwrap().values_mut();
    let ports = services.filter_map(|service| service.get_mut("ports")?.as_array_mut()).flatten();
    ports.filter_map(|it| Some(it.as_object_mut()?.remove("published")?.as_str()?.into())).collect()
}

#[test]
#[ignore = "needs docker-compose"]
fn real_compose_sees_no_shared_host_port_and_no_other_change() {
    let machine = Machine::new();
    provide_compose(&machine);
    let human = machine.human();
    let compose = r#"include: [infra/mail.yml]
x-base: &base {image: example}
services:
  db:
    extends: {file: infra/db.yml, service: base}
    ports: ["127.0.0.1:5432:5432"]
  dns:
    <<: *base
    profiles: [extra]
    ports: ["53:53/udp", "53:53", "[::1]:7000-7001:80-81", "8000-8002:90", "4000", "127.0.0.1::82"]
  web:
    <<: *base
    ports:
      - "${WEB:-127.0.0.1:3000}:80"
      - {name: "a $$b: #c", target: 443, published: 8443, host_ip: "::1", protocol: udp, mode: host}
  plain: *base
"#;
    let repo = shop(
        &machine,
        &[
            ("compose.yaml", compose),
            (
                "compose.override.yaml",
                "services: {web: {ports: ['9229:9229', '127.0.0.1:3000:80']}}",
            ),
            ("infra/db.yml", "services: {base: {image: postgres, ports: ['::1:5432:5432']}}"),
            ("infra/mail.yml", "services: {mail: {image: mailpit, ports: ['1025:${INSIDE}']}}"),
            ("infra/.env", "INSIDE=1025"),
        ],
    );
    let trees = ["it's-a-$tree", "two"].map(|name| machine.worktree(&repo, name));
    let (mut hosts, mut names) = (BTreeSet::new(), BTreeSet::new());
    for (slot, checkout) in (0..).zip([&repo, &trees[0], &trees[1]]) {
        let mut before = config(&human, checkout, "true");
        let mut after = config(&human, checkout, "eval \"$(berth env --compose-override)\"");
        let old: BTreeSet<_> = take_published(&mut before).into_iter().collect();
        let new: BTreeSet<u16> =
            take_published(&mut after).iter().map(|it| it.parse().unwrap()).collect();
        let block = machine.port(1, slot, 0)..machine.port(1, slot, 100);
        assert!(new.len() == old.len() && new.iter().all(|port| block.contains(port)), "{new:?}");
        assert!(new.into_iter().all(|port| hosts.insert(port)));
        assert_eq!(after["services"], before["services"]);
        assert!(slot > 0 || after["name"] == before["name"]);
        assert!(names.insert(after["name"].to_string()));
    }
}

#[test]
#[ignore = "needs docker-compose"]
fn real_compose_follows_variables_on_the_container_s_side() {
    let machine = Machine::new();
    provide_compose(&machine);
    let compose = "services:
      web: {image: example, ports: ['${PORT:-3000}:${PORT:-3000}'], environment: [PORT]}
      db: {image: postgres, ports: ['${DB_PORT:?}:5432']}";
    let repo = shop(&machine, &[("compose.yaml", compose)]);
    let prelude = "eval \"$(berth env --compose-override)\" && eval \"$(berth env)\"";
    let services = config(&machine.human(), &repo, prelude)["services"].take();
    let (web, db) = (machine.port(1, 0, 0), machine.port(1, 0, 2));
    assert_eq!(services["web"]["ports"][0]["published"], web.to_string());
    assert_eq!(services["web"]["ports"][0]["target"], web);
    assert_eq!(services["db"]["ports"][0]["published"], db.to_string());
}

#[test]
fn a_variable_that_berth_exports_does_not_move_the_inside_of_a_container_unseen() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let services = "services:
      web: {ports: ['${PORT}:${PORT}'], environment: {PGPORT: '${DB_PORT:-5432}'},
            env_file: .env, command: 'serve $$PORT'}
      api: {ports: ['${API_PORT}:${API_PORT}'], environment: [API_PORT]}
      db: {ports: ['5432:5432']}";
    write(shop.join("compose.yaml"), services);
    write(shop.join(".env"), "PORT=3000\nAPI_PORT=3001");
    let outcome = human.berth(&shop, "env --compose-override").run().expect(0);
    assert_contains(outcome.stderr, "compose.yaml:2: PGPORT takes $DB_PORT");

    let set = human.berth(&shop, "env --compose-override").json();
    let written = read(set["COMPOSE_FILE"].as_str().unwrap().rsplit(':').next().unwrap());
    assert_contains(&written, format!("{}:3000/tcp", machine.port(1, 0, 0)));
    assert_contains(&written, format!("{}:${{API_PORT:-3001}}/tcp", machine.port(1, 0, 1)));
}
