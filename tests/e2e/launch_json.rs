//! `.claude/launch.json` gets this checkout's ports, and keeps everything else.

use berth_tests::{Machine, assert_contains, package, read, write};
use serde_json::{Value, json};

const FILE: &str = ".claude/launch.json";

#[test]
fn each_app_gets_an_entry_that_git_does_not_see() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    machine.configure("projects.shop", r#"apps = { 'a\"pi' = "api", site = "web" }"#);
    package(&shop.join("site"), json!({"dev": "vite"}));
    write(shop.join("yarn.lock"), "");
    write(shop.join(".git/info/exclude"), "*.log");
    machine.commit(&shop);
    let linked = machine.worktree(&shop, "linked");

    let printed = agent.berth(&linked, "launch-json").ok();
    assert!(!linked.join(FILE).exists());
    assert_contains(agent.berth(&linked, "launch-json --write").run().stderr, "what starts api");
    assert_contains(agent.berth(&linked, "launch-json --write").ok(), "up to date");
    assert_eq!(read(linked.join(FILE)), printed);

    let entries = serde_json::from_str::<Value>(&printed).unwrap()["configurations"].take();
    assert_eq!(entries[0]["cwd"], r#"a\"pi"#);
    let web = json!({
        "name": "berth-web",
        "runtimeExecutable": "berth",
        "runtimeArgs": ["run", "--role", "web", "--", "yarn", "run", "dev"],
        "port": machine.port(1, 1, 0),
        "autoPort": false,
        "cwd": "site",
    });
    assert_eq!(entries[1], web);
    assert_eq!(machine.git(&linked, "status --porcelain"), "");
    assert_eq!(read(shop.join(".git/info/exclude")), format!("*.log\n/{FILE}\n"));
}

#[test]
fn only_the_port_of_berths_own_entry_changes() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let file = |port: u16| {
        format!(
            "\u{feff}// café\r\n{{\"configurations\": [\r\n  {{\"name\": \"\\ud83d\\ude80\", \"port\": 1}}, /* x */\r\n  \
             {{\"name\": \"berth-web\", \"program\": \"a.js\", \"port\": {port}, \
             \"url\": \"http://localhost:{port}/a\"}},\r\n]}}\r\n"
        )
    };
    write(shop.join(FILE), file(3000));
    machine.commit(&shop);
    let outcome = human.berth(&shop, "launch-json --write").run().expect(0);
    assert_eq!(read(shop.join(FILE)), file(machine.port(1, 0, 0)));
    assert_contains(outcome.stderr, "git rm --cached");

    write(shop.join(FILE), "{\"configurations\": [{\"name\": \"mine\"} // kept\n]}");
    let entries = human.berth(&shop, "launch-json --write").json()["configurations"].take();
    assert_eq!([&entries[0]["name"], &entries[1]["name"]], ["mine", "berth-web"]);
    assert_contains(read(shop.join(FILE)), "// kept");
}

#[test]
fn a_broken_file_and_another_projects_file_are_left_alone() {
    let machine = Machine::new();
    let (agent, shop, blog) =
        (machine.agent("a"), machine.project("shop"), machine.project("blog"));
    for (broken, cause) in
        [("{\n\"a\": }", "launch.json:2"), ("[]", "object"), (r#"{"configurations": 1}"#, "list")]
    {
        write(shop.join(FILE), broken);
        assert_contains(agent.berth(&shop, "launch-json --write").fails(1), cause);
        assert_eq!(read(shop.join(FILE)), broken);
    }
    let refusal = agent.berth(&shop, "launch-json --write --cwd ../blog").error();
    assert_eq!(refusal["code"], "human_only");
    assert!(!blog.join(FILE).exists());
}
