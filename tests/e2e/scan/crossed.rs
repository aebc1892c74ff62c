//! `run` warns of settings that name another checkout's port, or one that has moved.

use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, fill, write};

use super::case;

/// What berth says before the tests start.
fn warnings(actor: &Actor, directory: &Path) -> String {
    actor.berth(directory, "run --no-claim -- true").run().expect(0).stderr
}

#[test]
fn a_worktree_s_tests_are_told_which_ports_are_the_main_checkout_s() {
    let machine = Machine::new();
    // The case's own numbers may be in use on a contributor's machine.
    let [web, api] = [0, 1].map(|index| machine.spare_port(index));
    let renumber = |text: String| text.replace("3001", "API").replace("5173", &web.to_string());
    let main = case(&machine, "concurrently", |it| renumber(it).replace("API", &api.to_string()));
    let (human, linked) = (machine.human(), machine.worktree(&main, "linked"));
    human.berth(&main, "project add").ok();
    machine.install("npm", "true");
    let e2e = |directory| human.berth(directory, "run --no-claim -- npm run e2e").run().expect(0);
    assert_eq!(e2e(&linked).stderr, "");

    let _servers = [web, api].map(|port| human.serve(&main, port));
    let said = e2e(&linked).stderr;
    let mains = "is the main checkout's (~/shop), and it is written in";
    assert_contains(
        &said,
        format!("{web} {mains} playwright.config.js:4 and playwright.config.js:5"),
    );
    assert_contains(&said, format!("{api} {mains} vite.config.js:2"));
    assert_contains(&said, "API_URL = \"http://localhost:{api}\"");
    assert_eq!(e2e(&main).stderr, "");
}

#[test]
fn following_the_advice_ends_the_warning_about_a_port_that_has_moved() {
    let machine = Machine::new();
    let (human, shop, old) = (machine.human(), machine.project("shop"), machine.spare_port(0));
    let package = format!(r#"{{"scripts": {{"dev": "vite --port {old}"}}}}"#);
    let setting = format!("SITE=http://localhost:{old}");
    fill(&shop, &[("package.json", &package), (".env", &setting), (".env.example", &setting)]);
    assert_eq!(warnings(&human, &shop), "");

    let new = machine.port(1, 0, 0);
    human.serve(&shop, new);
    let said = warnings(&human, &shop);
    assert_contains(
        &said,
        format!("{old} is written in .env:1, but this checkout's web listens on {new}"),
    );
    let advice = "SITE = \"http://localhost:{web}\"";
    assert_contains(&said, advice);
    machine.configure("projects.shop", &format!("env = {{ {advice} }}"));
    assert_eq!(warnings(&human, &shop), "");
}

#[test]
fn a_copied_env_file_that_names_another_checkout_s_own_port_is_warned_of() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (linked, api) = (machine.worktree(&shop, "linked"), machine.port(1, 0, 1));
    human.berth(&shop, "env").ok();
    for checkout in [&shop, &linked] {
        write(checkout.join(".env"), format!("API=http://localhost:{api}"));
    }
    assert_contains(warnings(&human, &linked), format!("{api} is the main checkout's"));
    assert_eq!(warnings(&human, &shop), "");
    assert_eq!(warnings(&human.with("API", "https://example.com"), &linked), "");
}

#[test]
fn another_project_s_server_is_the_one_meant_unless_this_one_serves_that_port_too() {
    let machine = Machine::new();
    let (shop, auth) = (machine.project("shop"), machine.project("auth"));
    let (human, port) = (machine.human(), machine.spare_port(0));
    human.serve(&auth, port);
    write(shop.join(".env"), format!("LOGIN=http://localhost:{port}"));
    assert_eq!(warnings(&human, &shop), "");

    write(shop.join("server.js"), format!("app.listen({port})"));
    assert_contains(warnings(&human, &shop), format!("{port} is another project's (~/auth)"));
}

#[test]
fn in_a_big_repository_the_settings_near_the_command_are_read() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (linked, port) = (machine.worktree(&shop, "linked"), machine.spare_port(0));
    human.serve(&shop, port);
    for index in 0..400 {
        std::fs::create_dir_all(linked.join(format!("packages/{index}"))).unwrap();
    }
    write(linked.join("packages/web/app/.env"), format!("API=http://localhost:{port}"));
    assert_contains(warnings(&human, &linked.join("packages/web")), "packages/web/app/.env:1");
}

#[test]
fn a_command_that_moves_a_server_names_the_settings_that_keep_its_old_port() {
    let machine = Machine::new();
    let (human, shop, old) = (machine.human(), machine.project("shop"), machine.spare_port(0));
    write(shop.join("vite.config.js"), format!("export default {{ server: {{ port: {old} }} }}"));
    write(
        shop.join("src-tauri/tauri.conf.json"),
        format!(r#"{{"devUrl": "http://localhost:{old}"}}"#),
    );
    machine.install("vite", "true");
    let said = human.berth(&shop, "run -- vite").run().expect(0).stderr;
    let new = machine.port(1, 0, 0);
    let moved =
        format!("{old} moves to {new}, but it is still written in src-tauri/tauri.conf.json:1");
    assert_contains(said, moved);
}
