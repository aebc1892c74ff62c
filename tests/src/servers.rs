//! The real servers that `.ci/programs/servers` installs, and the repositories that use them.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Actor, Child, Machine, wait_for, workspace, write};

fn prefix() -> PathBuf {
    let prefix = workspace().join("target/tools/servers");
    assert!(prefix.join("node/installed").exists(), "run .ci/programs/servers first");
    prefix
}

/// A person who has the servers on `PATH`, with all of their reporting home turned off.
pub fn human(machine: &Machine) -> Actor<'_> {
    write(machine.home.join(".npmrc"), "update-notifier=false");
    let directories = ["conda/bin", "python/bin", "node/node_modules/.bin"];
    let path = directories.map(|it| prefix().join(it).display().to_string()).join(":");
    let human = machine.human().with("PATH", format!("{path}:{}", machine.environment()["PATH"]));
    let quiet = [
        "DO_NOT_TRACK",
        "NO_UPDATE_CHECK",
        "ASTRO_TELEMETRY_DISABLED",
        "NEXT_TELEMETRY_DISABLED",
        "STORYBOOK_DISABLE_TELEMETRY",
        "TURBO_TELEMETRY_DISABLED",
        "TURBO_NO_UPDATE_NOTIFIER",
    ];
    let off = ["WRANGLER_SEND_METRICS", "CLOUDFLARE_CF_FETCH_ENABLED"];
    off.iter().fold(quiet.iter().fold(human, |it, name| it.with(name, 1)), |it, name| {
        it.with(name, false)
    })
}

pub fn node_modules() -> PathBuf {
    prefix().join("node/node_modules")
}

/// A copy of the npm packages that no server loads, so that a new hard link restarts none.
pub fn linkable_node_modules() -> PathBuf {
    prefix().join("linkable/node_modules")
}

/// Lets every checkout on the machine import the installed npm packages.
pub fn link_packages(machine: &Machine) {
    symlink(node_modules(), machine.home.join("node_modules")).unwrap();
}

/// A repository with a copy of one of `tests/fixtures/cases`.
pub fn copy_case(machine: &Machine, name: &str) -> PathBuf {
    let (case, main) = (workspace().join("tests/fixtures/cases").join(name), machine.repo("shop"));
    assert!(
        Command::new("cp").arg("-R").arg(case.join(".")).arg(&main).status().unwrap().success()
    );
    machine.commit(&main);
    main
}

/// A registered copy of a case, and a worktree of it.
pub fn case(machine: &Machine, name: &str) -> [PathBuf; 2] {
    let main = copy_case(machine, name);
    machine.human().berth(&main, "project add").ok();
    let linked = machine.worktree(&main, "linked");
    machine.human().berth(&linked, "env").ok();
    [main, linked]
}

/// Waits until a process of `checkout` listens on `port`, and returns the address that it bound.
#[track_caller]
pub fn bound_address(actor: &Actor, checkout: &Path, server: &Child, port: u16) -> String {
    wait_for(&format!("a server on {port}"), || {
        let record = actor.who(checkout, port);
        let address = record["live"]["addresses"][0].as_str();
        assert!(address.is_some() || server.is_running(), "{}{}", server.stdout(), server.stderr());
        address.filter(|_| record["state"] == "ok").map(Into::into)
    })
}
