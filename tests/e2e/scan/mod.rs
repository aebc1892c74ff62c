//! `scan` finds what a repository hardcodes, and `project add` registers it.

mod clients;
mod served;

use std::path::PathBuf;

use berth_tests::{Machine, assert_contains, files_under, fill, read, workspace, write};
use serde_json::{Value, json};

const VITE_APP: &str = r#"{"scripts": {"dev": "vite"}}"#;

fn publishing(port: u16) -> String {
    format!("services:\n  db:\n    ports: ['{port}:5432']\n")
}

/// A repository with a copy of one of `tests/fixtures/cases`, in which `edit` has changed each
/// file.
fn case(machine: &Machine, name: &str, edit: impl Fn(String) -> String) -> PathBuf {
    let (case, repo) = (workspace().join("tests/fixtures/cases").join(name), machine.repo("shop"));
    for file in files_under(&case) {
        write(repo.join(file.strip_prefix(&case).unwrap()), edit(read(&file)));
    }
    machine.commit(&repo);
    repo
}

/// The scan of a directory that holds `files`.
fn scan_of(files: &[(&str, &str)]) -> Value {
    let machine = Machine::without_policy();
    let repo = machine.repo("shop");
    fill(&repo, files);
    machine.human().berth(&repo, "scan").json()
}

/// Each entry of a list as its `keys`, less those that are null, and then `FILE:LINE`.
fn rows(list: &Value, keys: &[&str]) -> Vec<String> {
    let row = |it: &Value| {
        let values = keys.iter().map(|key| &it[key]).filter(|value| !value.is_null());
        let values: String = values.map(|value| format!("{value} ")).collect();
        format!("{values}{}:{}", it["file"], it["line"]).replace('"', "")
    };
    list.as_array().unwrap().iter().map(row).collect()
}

/// Each find as `PORT/PROTOCOL SERVICE FILE:LINE`.
fn finds(scan: &Value) -> Vec<String> {
    let describe = |it: &Value| {
        let [port, protocol, service, file, line] =
            ["port", "protocol", "service", "file", "line"].map(|key| &it[key]);
        format!("{port}/{protocol} {service} {file}:{line}").replace('"', "")
    };
    scan["found"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn compose_files_are_read_as_compose_reads_them_with_no_daemon() {
    let machine = Machine::without_policy();
    let repo = machine.repo("shop");
    let compose = r#"include: [{path: infra/stack.yml}]
x-dns: &dns
  ports: ["53:53/udp"]
services:
  dns: {<<: *dns, profiles: [extra]}
  app:
    extends: {file: base/app.yml, service: base}
    expose: [9999]
    ports:
      - "${MYSQL:-127.0.0.1:13306}:3306"
      - "[::1]:7000-7001:80-81"
      - 4000
      - {target: 80, published: "${SITE:-1}"}
  cache: {ports: ["6379:6379"]}
"#;
    fill(
        &repo,
        &[
            ("compose.yaml", compose),
            ("compose.override.yaml", "services: {cache: {ports: !override ['6380:6379']}}"),
            (
                "base/app.yml",
                "services:\n  base: {ports: ['9229:9229']}\n  unused: {ports: ['2:2']}",
            ),
            ("infra/stack.yml", "services: {queue: {ports: ['${QUEUE:-3}:5672']}}"),
            ("infra/.env", "QUEUE=5673"),
            (".env", "SITE=8080"),
            (".gitignore", ".env\ncompose.override.yaml"),
        ],
    );
    let scan = machine.agent("a").berth(&repo.join("infra"), "scan").env("SITE", 5).json();
    let expected = [
        "53/udp dns compose.yaml:3",
        "5673/tcp queue infra/stack.yml:1",
        "6380/tcp cache compose.override.yaml:1",
        "7000/tcp app compose.yaml:11",
        "7001/tcp app compose.yaml:11",
        "8080/tcp app compose.yaml:13",
        "9229/tcp app base/app.yml:2",
        "13306/tcp app compose.yaml:10",
    ];
    assert_eq!(finds(&scan), expected);
    assert_eq!(scan["warnings"], json!([]));
    assert_contains(machine.human().berth(&repo, "scan").ok(), "7000-7001  app");
    assert!(!machine.state().exists());
}

#[test]
fn packages_are_scanned_but_not_dependencies_output_or_worktrees() {
    let machine = Machine::without_policy();
    let repo = machine.repo("shop");
    let ran = repo.join("ran");
    let config =
        format!("fs.writeFileSync({ran:?}, '')\nexport default {{server: {{port: 3001}}}}");
    fill(&repo, &[("apps/a/vite.config.js", &config), (".gitignore", "generated/")]);
    machine.commit(&repo);
    machine.worktree(&repo, "shop/trees/x");
    for directory in ["node_modules/x", "apps/a/dist", "generated", ".next", "vendor/x"] {
        write(repo.join(directory).join("compose.yaml"), publishing(1));
    }
    std::os::unix::fs::symlink(&repo, repo.join("loop")).unwrap();
    let scan = machine.human().berth(&repo, "scan").json();
    assert_eq!(finds(&scan), ["3001/tcp vite apps/a/vite.config.js:2"]);
    assert!(!ran.exists());
}

#[test]
fn a_bad_file_is_a_warning_with_its_line_and_the_rest_is_read() {
    let machine = Machine::without_policy();
    let repo = machine.repo("shop");
    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (0..30).map(level).collect::<String>());
    fill(
        &repo,
        &[
            ("bomb/compose.yaml", &bomb),
            ("extends/compose.yaml", "services:\n  a: {extends: a}"),
            ("huge/.env", &"#".repeat((4 << 20) + 1)),
            ("include/compose.yaml", "include:\n  - ../include/compose.yaml\n  - gone.yaml"),
            ("json/package.json", "{\n\"scripts\": {\n\"dev\" 1}}"),
            (
                "port/compose.yaml",
                "services:\n  a:\n    ports:\n    - 70000:80\n    - $P:80\n    - 81:80",
            ),
            ("yaml/compose.yaml", "services:\n  a: 1\n b: 2"),
        ],
    );
    let scan = machine.human().berth(&repo, "scan").json();
    assert_eq!(finds(&scan), ["81/tcp a port/compose.yaml:6"]);
    let expected = [
        "bomb/compose.yaml:8: its aliases expand past the 4 MiB limit",
        "extends/compose.yaml:2: this `extends` forms a cycle",
        "huge/.env: it is larger than the 4 MiB limit",
        "include/compose.yaml:2: this `include` forms a cycle",
        "include/compose.yaml:3: cannot read gone.yaml",
        "json/package.json:3: ",
        "port/compose.yaml:4: \"70000:80\" is not a port mapping",
        "port/compose.yaml:5: the port is unknown, because P is not set",
        "yaml/compose.yaml:3: ",
    ];
    let warnings = scan["warnings"].as_array().unwrap();
    assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
    warnings
        .iter()
        .zip(expected)
        .for_each(|(it, text)| assert_contains(it.as_str().unwrap(), text));
    assert_contains(machine.human().berth(&repo, "scan").run().expect(0).stderr, expected[0]);
}

#[test]
fn files_saved_by_other_editors_give_the_same_result() {
    let machine = Machine::without_policy();
    let files = [
        (".env", "PORT=3000\nNAME=café\nAPI_PORT=\"3001\"\n"),
        ("Procfile", "web: vite --port 3002\n"),
        ("application.properties", "server.port=3003\n"),
        ("compose.yaml", "services:\n  café:\n    ports:\n      - 3004:80\n"),
        ("package.json", "{\"name\": \"é\",\n\"scripts\": {\"a\": \"serve -l 3005\"}}\n"),
        ("puma.rb", "port 3006\n"),
        ("vite.config.ts", "// é\nexport default { server: { port: 3007 } }\n"),
        ("wrangler.toml", "[dev]\nport = 3008\n"),
    ];
    let scan = |name: &str, save: fn(&str) -> Vec<u8>| {
        let root = machine.home.join(name);
        files.iter().for_each(|(path, text)| write(root.join(path), save(text)));
        machine.human().berth(&root, "scan").json()
    };
    let clean = scan("clean", |text| text.into());
    assert_eq!(finds(&clean).len(), 9);
    assert_eq!(
        scan("crlf", |text| format!("\u{feff}{}", text.replace('\n', " \r\n")).into()),
        clean
    );
    let wide =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(scan("utf-16", wide), clean);
}

#[test]
fn write_declares_for_the_caller_s_own_repository_only() {
    let machine = Machine::new();
    let (shop, blog) = (machine.project("shop"), machine.project("blog"));
    let (human, agent) = (machine.human(), machine.agent("a"));
    write(shop.join("compose.yaml"), publishing(5432));
    assert_eq!(agent.berth(&blog, "scan --project shop").json()["found"][0]["declared"], false);

    for line in ["scan --project shop --write", "scan --cwd ../shop --write"] {
        assert_eq!(agent.berth(&blog, line).error()["code"], "human_only");
    }
    assert_eq!(machine.audit().len(), 2);
    assert!(!read(machine.policy()).contains("5432"));

    assert_contains(agent.berth(&shop, "scan --write").ok(), "1 port, 1 newly recorded.");
    assert_eq!(agent.berth(&shop, "scan").json()["found"][0]["declared"], true);
    write(shop.join("compose.yaml"), publishing(5433));
    human.berth(&blog, "scan --project shop --write").at_terminal().ok();
    assert_eq!(machine.audit().len(), 3);
    let projects = agent.berth(&shop, "project list").json();
    let shop = projects.as_array().unwrap().iter().find(|it| it["name"] == "shop").unwrap();
    assert_eq!(shop["declared"], json!([5432, 5433]));

    assert_eq!(agent.berth(&blog, "scan --project nope").error()["code"], "not_found");
    let unregistered = agent.berth(&machine.repo("new"), "scan --write").fails(1);
    assert_contains(unregistered, "berth project add");
}

#[test]
fn project_add_proposes_declared_ports_extras_and_apps() {
    let machine = Machine::new();
    let (shop, blog) = (machine.repo("shop"), machine.repo("blog"));
    let compose = "services: {postgres: {ports: ['5432:5432']}, search: {ports: ['7700:7700']}}";
    fill(
        &shop,
        &[
            ("compose.yaml", compose),
            ("package.json", r#"{"workspaces": ["*/*"], "scripts": {"dev": "turbo dev"}}"#),
            ("apps/admin/package.json", VITE_APP),
            ("apps/store/package.json", VITE_APP),
            ("services/orders/package.json", r#"{"scripts": {"dev": "node server.js"}}"#),
            ("packages/ui/package.json", r#"{"scripts": {"dev": "vite build --watch"}}"#),
            ("examples/demo/package.json", VITE_APP),
        ],
    );
    let project = machine.agent("a").berth(&shop, "project add").json();
    assert_eq!(project["declared"], json!([5432, 7700]));
    let apps = json!({"apps/admin": "admin", "apps/store": "web", "services/orders": "api"});
    assert_eq!(project["apps"], apps);
    assert_eq!(
        project["extras"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["admin", "search"]
    );

    write(blog.join("site/package.json"), VITE_APP);
    assert_eq!(machine.agent("a").berth(&blog, "project add").json()["apps"], json!({}));
}

#[test]
fn a_build_directory_is_read_if_git_tracks_it() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    write(shop.join("build/docker-compose.yml"), "services: {db: {ports: ['5432:5432']}}");
    machine.commit(&shop);
    write(shop.join("api/build/resources/application.properties"), "server.port=8080");
    let found = human.berth(&shop, "scan").json()["found"].take();
    let files: Vec<_> = found.as_array().unwrap().iter().map(|it| &it["file"]).collect();
    assert_eq!(files, ["build/docker-compose.yml"]);
}

#[test]
fn variables_for_the_inside_of_a_container_are_no_host_ports() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let services = "services:
      edge: {ports: ['8080:${EDGE_PORT}', '${WEB_PORT}:${WEB_PORT}']}
      jail: {environment: ['JAIL_PORT=${JAIL_PORT:-1}', 'API=http://host:${API_PORT}']}";
    write(shop.join("compose.yaml"), services);
    write(shop.join(".env"), "EDGE_PORT=81\nWEB_PORT=3000\nJAIL_PORT=82\nAPI_PORT=3001");
    write(shop.join("app/.env"), "JAIL_PORT=3002");
    let found = human.berth(&shop, "scan").json()["found"].take();
    let ports: Vec<_> = found.as_array().unwrap().iter().map(|it| &it["port"]).collect();
    assert_eq!(ports, [3000, 3000, 3002, 8080]);
}

#[test]
fn a_variable_beside_a_compose_file_counts_if_it_is_published_or_read_on_the_host() {
    let scan = scan_of(&[
        ("compose.yaml", "services: {app: {env_file: .env, ports: ['${SITE_PORT}:80']}}"),
        (".env", "SITE_PORT=8080\nMETRICS_PORT=9100\nADMIN_PORT=3005\nPORT=3000"),
        ("package.json", r#"{"scripts": {"admin": "vite --port $ADMIN_PORT"}}"#),
        ("stack/compose.yaml", "services: {app: {env_file: .env}}"),
        ("stack/.env", "PORT=3001"),
    ]);
    let expected = ["3000 .env:4", "3005 .env:3", "8080 .env:1", "8080 compose.yaml:1"];
    assert_eq!(rows(&scan["found"], &["port"]), expected);
}

#[test]
fn makefiles_and_the_configs_in_the_table_of_tools_are_read() {
    let makefile = "DOCS := 8001\nPORT ?= 8002\n\ndocs: deps\n\t@mkdocs serve \\\n\t  -a localhost:$(DOCS)\n\
                    db:\n\tpsql -p 5432 -f seed.sql\n\tdocker run -p $${PG:-5433}:5432 postgres\n";
    let firebase = "{\"emulators\": {\n\"auth\": {\"port\": 9099},\n\"ui\": {\"port\": 4000}}}";
    let scan = scan_of(&[
        ("Makefile", makefile),
        (
            "mkdocs.yml",
            "site_name: a\ndev_addr: '127.0.0.1:8003'\nx: !!python/name:a.b\ny: !ENV [A, b]",
        ),
        ("gunicorn.conf.py", "# bind = ':1'\nworkers = 4\nbind = \"127.0.0.1:8004\""),
        ("redis.conf", "# port 6379\nport 6380\ntcp-backlog 511"),
        ("firebase.json", firebase),
        ("odd/firebase.json", r#"{"emulators": {"auth": {"port": "soon"}}}"#),
        ("broken/firebase.json", "{\n\"emulators\" 1}"),
    ]);
    let expected = [
        "4000 firebase firebase.json:3",
        "5433 db Makefile:9",
        "6380 redis-server redis.conf:2",
        "8001 docs Makefile:5",
        "8002 PORT Makefile:2",
        "8003 mkdocs mkdocs.yml:2",
        "8004 gunicorn gunicorn.conf.py:3",
        "9099 firebase firebase.json:2",
    ];
    assert_eq!(rows(&scan["found"], &["port", "service"]), expected);
    assert_eq!(rows(&scan["clients"], &["port"]), ["5432 Makefile:8"]);
    assert_eq!(scan["warnings"].as_array().unwrap().len(), 2, "{}", scan["warnings"]);
    assert_contains(scan["warnings"][0].as_str().unwrap(), "broken/firebase.json:2");
    assert_eq!(scan["warnings"][1], "odd/firebase.json:1: berth cannot read firebase's port here");
}
