//! A Jujutsu workspace is a checkout of its own.

use berth_tests::{Machine, write};
use serde_json::{Value, json};

use super::{provide, session};

fn workspaces_have_their_own_ports(init: &str) {
    let machine = Machine::new();
    provide(&machine, "jj");
    let human = machine.human().with("JJ_USER", "test").with("JJ_EMAIL", "test@example.invalid");
    let (home, shop) = (&machine.home, machine.home.join("shop"));
    human.sh(home, &format!("jj git init {init} shop")).ok();
    human.sh(&shop, "jj workspace add inner && jj workspace add ../outer").ok();
    human.berth(&shop.join("inner"), "project add").ok();
    let place = |directory: &str| {
        let env = human.berth(&home.join(directory), "env").json();
        json!([env["project"], env["W"]])
    };
    let places = ["shop", "shop/inner", "outer"].map(place);
    assert_eq!(places, [0, 1, 2].map(|slot| json!(["shop", slot])));

    let shown = session(&machine, "bash", "cd shop; show; cd inner; show");
    assert_eq!(shown, [0, 1].map(|slot| format!("{} none", machine.port(1, slot, 0))));

    write(shop.join("inner/.env"), "PORT=3000");
    assert_eq!(human.berth(&shop, "scan").json()["found"], json!([]));

    human.sh(home, "mv outer moved && cp -R moved copied").ok();
    assert_eq!(["moved", "copied"].map(place), [2, 3].map(|slot| json!(["shop", slot])));

    human.sh(&shop, "jj workspace forget inner && rm -r inner").ok();
    let worktrees = human.berth(&shop, "worktrees list").json();
    let statuses: Value =
        worktrees.as_array().unwrap().iter().map(|it| it["status"].clone()).collect();
    assert_eq!(statuses, json!(["active", "tombstone", "active", "active"]));
}

#[test]
#[ignore = "needs jj"]
fn workspaces_of_a_repository_that_git_shares_have_their_own_ports() {
    workspaces_have_their_own_ports("--colocate");
}

#[test]
#[ignore = "needs jj"]
fn workspaces_of_a_repository_with_no_dot_git_have_their_own_ports() {
    workspaces_have_their_own_ports("--no-colocate");
}

#[test]
#[ignore = "needs jj"]
fn workspaces_in_directories_of_one_name_have_different_names() {
    let machine = Machine::without_policy();
    provide(&machine, "jj");
    let add = "jj git init shop && mkdir feat fix && cd shop && \
               jj workspace add --name one ../feat/auth && jj workspace add --name two ../fix/auth";
    machine.human().sh(&machine.home, add).ok();
    let name = |path| berth_disk::git::GitCheckout::at(&machine.home.join(path)).unwrap().name();
    assert_eq!(["feat/auth", "fix/auth"].map(name), ["one", "two"]);
}
