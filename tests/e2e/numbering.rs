//! Every checkout gets its own ports, and keeps them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use berth_tests::{Actor, Machine, assert_contains, read, write};
use serde_json::{Value, json};

fn block(actor: &Actor, checkout: &Path) -> Value {
    actor.berth(checkout, "env").json()["block"].take()
}

fn ports(actor: &Actor, checkout: &Path) -> Vec<u64> {
    let env = actor.berth(checkout, "env").json();
    env["ports"].as_array().unwrap().iter().map(|it| it["port"].as_u64().unwrap()).collect()
}

#[test]
fn blocks_survive_a_restart_a_rename_and_moves() {
    let machine = Machine::without_policy();
    let (human, agent) = (machine.human(), machine.agent("a"));
    let (shop, blog) = (machine.project("shop"), machine.project("blog"));
    let (one, two) = (machine.worktree(&shop, "one"), machine.worktree(&shop, "two"));
    let blocks = [&shop, &blog, &one, &two].map(|checkout| block(&agent, checkout));
    assert_eq!(blocks, [11000, 12000, 11100, 11200]);

    human.berth(&shop, "daemon restart").ok();
    machine.git(&two, "branch --move renamed");
    machine.git(&shop, "worktree move ../two ../elsewhere");
    let two = machine.home.join("elsewhere");
    assert_eq!([block(&human, &two), block(&human, &one)], [11200, 11100]);

    let store = machine.home.join("store");
    fs::rename(&shop, &store).unwrap();
    machine.git(&store, "worktree repair");
    assert_eq!([&two, &store, &one].map(|checkout| block(&human, checkout)), [11200, 11000, 11100]);
    assert_contains(read(machine.policy()), "path = \"~/store\"");
}

#[test]
fn env_names_every_role_and_steps_around_forbidden_ports() {
    let machine = Machine::without_policy();
    let (human, shop) = (machine.human(), machine.project("shop"));
    machine.configure("projects.shop", "extras = { admin = 10, search = 11 }");
    machine.configure("shared.metrics", "ports = { otlp-grpc = 4317 }");
    block(&human, &machine.worktree(&shop, "one"));
    let two = machine.worktree(&shop, "two");

    let env = human.berth(&two, "env").json();
    assert_eq!([&env["project"], &env["P"], &env["W"]], [&json!("shop"), &json!(1), &json!(2)]);
    assert_eq!(env["worktree"], two.to_str().unwrap());
    assert_eq!(
        env["ports"][5],
        json!({"role": "mail-ui", "R": 5, "port": 11205, "env": "MAIL_UI_PORT"})
    );
    // 11211 is memcached's.
    let search = &env["ports"][11]["port"];
    assert!(search.as_u64().unwrap() >= 42000);

    let script = "eval \"$(berth env)\"; echo $PORT $SEARCH_PORT $BERTH_BLOCK $BERTH_SHARED_METRICS_OTLP_GRPC
        eval \"$(berth env --unset)\"; echo \"[$PORT]\"";
    assert_eq!(human.sh(&two, script).ok(), format!("11200 {search} 11200 4317\n[]\n"));
}

#[test]
fn outside_a_project_only_the_shell_form_of_env_succeeds() {
    let machine = Machine::new();
    let (human, repo) = (machine.human(), machine.repo("new"));
    machine.configure("shared.mail", "ports = { smtp = 1025 }");
    let shell = human.berth(&repo, "env").ok();
    assert_contains(
        &shell,
        "export BERTH_SHARED_MAIL_SMTP=1025\n# no ports here: ~/new is not registered",
    );
    for form in ["env --strict", "env --dotenv"] {
        assert_contains(human.berth(&repo, form).fails(1), "berth project add");
    }
    assert_eq!(human.berth(&repo, "env").error()["code"], "no_ports");
    assert!(!repo.join(".git/berth-id").exists());
}

#[test]
fn two_hundred_worktrees_get_disjoint_stable_ports() {
    let machine = Machine::without_policy();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let worktrees: Vec<_> = (0..200).map(|n| machine.worktree(&shop, &format!("w{n}"))).collect();
    let first: Vec<_> = worktrees.iter().map(|worktree| ports(&agent, worktree)).collect();
    assert_eq!(first.iter().flatten().collect::<BTreeSet<_>>().len(), 2000);

    agent.berth(&shop, "compact").ok();
    agent.berth(&shop, "daemon restart").ok();
    assert_eq!(worktrees.iter().map(|worktree| ports(&agent, worktree)).collect::<Vec<_>>(), first);
}

#[test]
fn a_removed_worktree_leaves_a_tombstone_until_a_human_prunes_it() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    assert_eq!(block(&human, &machine.worktree(&shop, "fix")), machine.port(1, 1, 0));
    machine.git(&shop, "worktree remove ../fix");

    // git reuses the name, and the file system perhaps the inode.
    let again = machine.worktree(&shop, "fix");
    assert_eq!(block(&human, &again), machine.port(1, 2, 0));
    human.berth(&shop, "compact").ok();
    let listed = human.berth(&shop, "worktrees list").json();
    assert_eq!(
        [0, 1, 2].map(|slot| listed[slot]["status"].clone()),
        ["active", "tombstone", "active"]
    );

    assert_contains(
        human.berth(&shop, "worktrees prune --w 2").at_terminal().fails(1),
        "was not removed",
    );
    assert_contains(
        human.berth(&shop, "worktrees prune").at_terminal().ok(),
        "Freed the ports of shop worktree 1",
    );
    assert_eq!(block(&human, &machine.worktree(&shop, "next")), machine.port(1, 1, 0));
}

#[test]
fn overflow_ports_return_once_the_checkout_is_gone_and_silent() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let throwaway = machine.worktree(&shop, "shop/.claude/worktrees/agent-1");
    assert_eq!(block(&agent, &throwaway), Value::Null);
    let sticky = ports(&agent, &throwaway);
    let server = agent.serve(&throwaway, sticky[0] as u16);
    machine.git(&shop, "worktree remove .claude/worktrees/agent-1");
    assert_eq!(agent.berth(&shop, "compact").json()["returnedPorts"], 0);

    server.stop();
    assert_eq!(agent.berth(&shop, "compact").json()["returnedPorts"], 10);
    assert_eq!(ports(&agent, &machine.worktree(&shop, "shop/.claude/worktrees/agent-2")), sticky);
}

#[test]
fn repositories_without_a_number_get_overflow_ports() {
    let machine = Machine::new();
    let agent = machine.agent("a");
    let [_, _, third] = ["one", "two", "three"].map(|name| machine.project(name));
    let env = agent.berth(&third, "env").json();
    assert_eq!([&env["P"], &env["W"], &env["block"]], [&Value::Null; 3]);

    let unregistered = machine.repo("new");
    let web = agent.berth(&unregistered, "claim --role web").port();
    assert_eq!(ports(&agent, &unregistered)[0], u64::from(web));
    assert_eq!(agent.who(&unregistered, web)["kind"], "overflow");
    assert_eq!(ports(&agent, &machine.worktree(&unregistered, "fix"))[0], u64::from(web) + 10);
}

#[test]
fn a_full_overflow_pool_spills_into_the_dynamic_one() {
    let machine = Machine::new();
    let base = machine.base;
    write(
        machine.policy(),
        format!(
            "pools = {{ dynamic = '{base}-{}', overflow = '{}-{}' }}\nreserved.lint = []\nscheme.base = 50000",
            base + 9,
            base + 10,
            base + 13
        ),
    );
    let agent = machine.agent("a");
    agent.berth(&machine.repo("one"), "claim --role web").ok();
    let expected = [10, 11, 12, 13, 0, 1, 2, 3, 4, 5].map(|offset| u64::from(base + offset));
    assert_eq!(ports(&agent, &machine.home.join("one")), expected);
    assert_eq!(agent.berth(&machine.repo("two"), "claim --role web").error()["code"], "exhausted");
}

#[test]
fn lookalike_repositories_are_told_apart() {
    let machine = Machine::without_policy();
    let human = machine.human();
    let (first, second) = (machine.project("a/app"), machine.project("b/app"));
    assert_eq!([block(&human, &first), block(&human, &second)], [11000, 12000]);

    std::os::unix::fs::symlink(&first, machine.home.join("link")).unwrap();
    assert_eq!(human.berth(&second, "env --cwd ../../link").json()["block"], 11000);
    assert_eq!(
        human.berth(&first, "env").env("GIT_DIR", second.join(".git").display()).json()["block"],
        11000
    );

    human.sh(&machine.home, "cp -R a/app copy").ok();
    let copy = machine.home.join("copy");
    assert_eq!(human.berth(&copy, "env").error()["code"], "no_ports");
    assert_eq!(human.berth(&copy, "project add").json()["block"], 13000);
    assert_eq!([block(&human, &first), block(&human, &copy)], [11000, 13000]);

    machine.git(&first, "-c protocol.file.allow=always submodule --quiet add ../../b/app vendor");
    assert_eq!(human.berth(&first.join("vendor"), "env").error()["code"], "no_ports");
}

#[test]
fn in_a_bare_layout_the_first_checkout_takes_slot_0() {
    let machine = Machine::without_policy();
    let human = machine.human();
    machine.repo("origin");
    for (name, base) in [("shop", 11000), ("blog", 12000)] {
        machine.git(&machine.home, &format!("clone --quiet --bare origin {name}/.bare"));
        let root = machine.home.join(name);
        write(root.join(".git"), "gitdir: ./.bare\n");
        let [first, second] = ["x", "y"].map(|it| machine.worktree(&root, &format!("{name}/{it}")));
        assert_eq!(human.berth(&second, "project add").json()["name"], name);
        assert_eq!([block(&human, &second), block(&human, &first)], [base, base + 100]);
    }
}

#[test]
fn a_fresh_clone_at_a_projects_path_takes_its_place() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    human.berth(&shop, "claim --role web").ok();
    fs::remove_dir_all(&shop).unwrap();
    machine.repo("shop");
    assert_eq!(machine.agent("a").berth(&shop, "claim --role web").port(), machine.port(1, 0, 0));
}

#[test]
fn project_add_is_additive_and_never_renumbers() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let policy = read(machine.policy());
    let inner = machine.worktree(&shop, "fix").join("src");
    fs::create_dir(&inner).unwrap();
    assert_contains(human.berth(&inner, "project add").ok(), "already registered");
    assert_contains(human.berth(&shop, "project add --number 2").fails(1), "no command changes");
    assert_contains(
        human.berth(&machine.repo("blog"), "project add --number 1").fails(1),
        "belongs to shop",
    );
    assert_eq!(read(machine.policy()), policy);

    let plain = machine.home.join("plain");
    write(plain.join("src/main.c"), "");
    assert_contains(human.berth(&plain, "project add").fails(1), "--allow-non-git");
    human.berth(&plain, "project add --allow-non-git").ok();
    assert_eq!(block(&human, &plain.join("src")), machine.port(2, 0, 0));
}

#[test]
fn an_unregistered_repositorys_compose_ports_move_to_overflow() {
    let machine = Machine::new();
    let (agent, repo) = (machine.agent("a"), machine.repo("new"));
    write(
        repo.join("compose.yaml"),
        "services:\n  search:\n    image: solr\n    ports: ['8983:8983']\n",
    );
    agent.berth(&repo, "claim --role web").ok();
    agent.berth(&repo, "env --compose-override").ok();
    let search = agent.berth(&repo, "env").json()["ports"][10].take();
    assert_eq!(
        [&search["env"], &search["port"]],
        [&json!("SEARCH_PORT"), &json!(machine.base + 210)]
    );
}

#[test]
fn tidy_spares_a_repository_that_was_moved_and_not_yet_seen() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    block(&human, &machine.worktree(&shop, "shop/nested"));
    let store = machine.home.join("store");
    fs::rename(&shop, &store).unwrap();
    assert_eq!(human.berth(&machine.home, "tidy").at_terminal().json()["pruned"], json!([]));
    machine.git(&store, "worktree repair nested");
    assert_eq!(block(&human, &store.join("nested")), machine.port(1, 1, 0));
}

#[test]
fn a_separate_git_directory_is_still_one_repository() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.repo("shop"));
    machine.git(&shop, "init --quiet --separate-git-dir ../shop.git");
    human.berth(&shop, "project add").ok();
    let blocks = ["a", "b"].map(|name| block(&human, &machine.worktree(&shop, name)));
    assert_eq!(blocks, [machine.port(1, 1, 0), machine.port(1, 2, 0)]);
}
