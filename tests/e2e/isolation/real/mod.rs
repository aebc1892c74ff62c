//! Isolation with real runtimes, servers and browsers. Each test has a network of its own, so that
//! it may use ports such as 3000.

mod browsers;
mod cases;
#[cfg(target_os = "linux")]
mod filter;
mod harm;
mod languages;
#[cfg(target_os = "linux")]
mod network;
mod passing;
mod preloads;

use std::path::{Path, PathBuf};
use std::process::Command as Process;

use berth_tests::{
    Actor, Child, Command, Machine, fill, private_network, servers, wait_for, workspace,
};
use serde_json::json;

use super::as_person;

/// The two ways in which a command gets the movers.
#[derive(Clone, Copy)]
enum Way {
    Run,
    Shell,
}

fn machine() -> Machine {
    private_network();
    Machine::new()
}

/// What `.ci/programs/isolation` installed.
fn installed(name: &str) -> PathBuf {
    let prefix = workspace().join("target/tools/isolation");
    assert!(prefix.join("installed").exists(), "run .ci/programs/isolation first");
    prefix.join(name)
}

/// What `.ci/programs/runtimes` installed.
fn runtime(name: &str) -> PathBuf {
    let prefix = workspace().join("target/tools/runtimes");
    assert!(prefix.join("installed").exists(), "run .ci/programs/runtimes first");
    prefix.join(name)
}

/// A person who has the servers, Bun and Deno on `PATH`.
fn runtimes(machine: &Machine) -> Actor<'_> {
    let human = servers::human(machine).with("DENO_NO_UPDATE_CHECK", 1);
    let path = format!("{}:{}", runtime("bin").display(), human.environment["PATH"]);
    human.with("PATH", path)
}

/// Like [`unregistered`], and registers the repository with the ports that berth proposes.
fn checkouts<const N: usize>(machine: &Machine, main: &Path) -> [PathBuf; N] {
    machine.human().berth(main, "project add").ok();
    unregistered(machine, main)
}

/// Commits what is in `main`, and adds worktrees. Each checkout has a file `where` with its path.
fn unregistered<const N: usize>(machine: &Machine, main: &Path) -> [PathBuf; N] {
    machine.commit(main);
    std::array::from_fn(|index| {
        let checkout = if index == 0 {
            main.into()
        } else {
            machine.worktree(main, &format!("linked-{index}"))
        };
        berth_tests::write(checkout.join("where"), mark(&checkout));
        checkout
    })
}

fn repository<const N: usize>(machine: &Machine, files: &[(&str, &str)]) -> [PathBuf; N] {
    let main = machine.repo("shop");
    fill(&main, files);
    checkouts(machine, &main)
}

/// Checkouts of one of `tests/fixtures/cases`, unedited.
fn case<const N: usize>(machine: &Machine, name: &str) -> [PathBuf; N] {
    checkouts(machine, &servers::copy_case(machine, name))
}

/// Gives a checkout its own copy of the npm packages, for tools that refuse a symlink.
fn install_packages(checkout: &Path) {
    let packages = servers::linkable_node_modules();
    let copy = |flags| Process::new("cp").arg(flags).arg(&packages).arg(checkout).output();
    assert!(["-al", "-a"].into_iter().any(|flags| copy(flags).unwrap().status.success()));
}

/// The text by which a server's answer shows its checkout.
fn mark(checkout: &Path) -> String {
    checkout.display().to_string()
}

fn command<'a>(human: &'a Actor, checkout: &Path, way: Way, line: &str) -> Command<'a> {
    match way {
        Way::Run => human.berth(checkout, &format!("run -- {line}")),
        Way::Shell => {
            let script = format!("eval \"$(berth shell-init bash)\"; {line}");
            human.command(checkout, "bash").arg("-c").arg(script)
        }
    }
}

/// curl, with no wrapper and no mover.
fn curl<'a>(human: &'a Actor, cwd: &Path, address: &str) -> Command<'a> {
    human.command(cwd, "curl").args("--silent --show-error --fail --max-time 120").arg(address)
}

/// The first answer that a starting server gives to curl.
#[track_caller]
fn first_answer(human: &Actor, cwd: &Path, server: &Child, address: &str) -> String {
    wait_for(address, || {
        assert!(server.is_running(), "{}{}", server.stdout(), server.stderr());
        Some(curl(human, cwd, address).run()).filter(|it| it.code == 0).map(|it| it.stdout)
    })
}
