//! Hooks, shells, shims and the daemon, when the programs move or go.

use std::fs;
use std::path::{Path, PathBuf};

use berth_tests::{Actor, Machine, assert_contains, bin_dir, read, write};

use super::HOOK;

/// A machine on which `PATH` has berth only as a launcher, which notes each of its runs in
/// `~/launches`. The native programs are in `~/v1`.
fn machine() -> Machine {
    let machine = Machine::new();
    let copy = format!("mkdir v1 && cp {0:?}/berth {0:?}/berthd v1", bin_dir());
    machine.human().sh(&machine.home, &copy).ok();
    machine.install("berth", r#"echo "$1" >> ~/launches; exec ~/v?/berth "$@""#);
    machine
}

/// The actor, without the programs under test on its `PATH`.
fn plain<'a>(machine: &Machine, actor: Actor<'a>) -> Actor<'a> {
    let inherited = std::env::var_os("PATH").unwrap();
    let others = std::env::split_paths(&inherited).filter(|it| !it.join("berth").exists());
    let path = std::env::join_paths([machine.bin()].into_iter().chain(others)).unwrap();
    actor.with("PATH", path.display())
}

/// Registers `~/shop`, and forgets the launch that this took.
fn shop(machine: &Machine) -> PathBuf {
    let shop = machine.repo("shop");
    plain(machine, machine.human()).sh(&shop, "berth project add && : > ~/launches").ok();
    shop
}

fn links(machine: &Machine) -> [PathBuf; 2] {
    ["berth", "berthd"].map(|name| fs::read_link(machine.state().join("bin").join(name)).unwrap())
}

fn programs_in(directory: &Path) -> [PathBuf; 2] {
    ["berth", "berthd"].map(|name| directory.join(name))
}

#[test]
fn a_hook_passes_the_launcher_by_except_once_after_a_move_and_is_silent_after_an_uninstall() {
    let machine = machine();
    let (agent, shop, home) = (plain(&machine, machine.agent("a")), shop(&machine), &machine.home);
    let hook = || agent.sh(&shop, HOOK).stdin("{}").run().expect(0);
    let briefed = || assert_contains(hook().stdout, machine.port(1, 0, 0).to_string());
    briefed();
    assert_eq!(read(home.join("launches")), "");

    fs::rename(home.join("v1"), home.join("v2")).unwrap();
    briefed();
    briefed();
    assert_eq!(read(home.join("launches")), "context\n");
    assert_eq!(links(&machine), programs_in(&home.join("v2")));

    agent.sh(home, r#"rm -r v2 "$(command -v berth)""#).ok();
    let gone = hook();
    assert_eq!((&*gone.stdout, &*gone.stderr), ("", ""));
}

fn an_open_shell_outlives_a_move_and_an_uninstall(shell: &str, load: &str) {
    let machine = machine();
    shop(&machine);
    machine.install("show", r#"echo "${PORT-none} ${BERTH_PROJECT-none} ${_BERTH_APPLIED:+on}""#);
    machine.install("docker", r#"echo "docker $*""#);
    let launcher = machine.bin().join("berth");
    let script = machine.scratch("script");
    let lines = format!(
        "{load}
         cd shop; show; cd ~
         mv v1 v2
         cd shop; show; cd ~; cd shop; docker compose ls
         rm -r ~/v2 {launcher:?}
         docker compose ls; cd ~; show; cd shop; show"
    );
    write(&script, lines);
    let human = plain(&machine, machine.human()).with("PORT", 3000);
    let outcome = human.command(&machine.home, "env").args(shell).arg(script).run().expect(0);

    let (inside, docker) = (format!("{} shop on", machine.port(1, 0, 0)), "docker compose ls");
    let expected = [&*inside, &inside, docker, docker, "3000 none ", "3000 none "];
    assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), expected);
    assert_eq!(outcome.stderr, "warning: berth is gone, so Compose runs as it would without it\n");
    assert_eq!(read(machine.home.join("launches")), "shell-init\nshell-init\n");
}

#[test]
fn an_open_bash_outlives_a_move_and_an_uninstall() {
    an_open_shell_outlives_a_move_and_an_uninstall("bash -u", r#"eval "$(berth shell-init bash)""#);
}

#[test]
#[ignore = "needs zsh"]
fn an_open_zsh_outlives_a_move_and_an_uninstall() {
    an_open_shell_outlives_a_move_and_an_uninstall("zsh -u", r#"eval "$(berth shell-init zsh)""#);
}

#[test]
#[ignore = "needs fish"]
fn an_open_fish_outlives_a_move_and_an_uninstall() {
    let load = "berth shell-init fish | source";
    an_open_shell_outlives_a_move_and_an_uninstall("fish --no-config", load);
}

#[test]
fn a_second_installation_of_one_release_takes_the_links_only_for_its_service() {
    let machine = machine();
    let (human, home) = (machine.human(), &machine.home);
    shop(&machine);
    human.berth(home, "daemon restart").ok();
    human.berth(home, "shell-init bash").ok();
    assert_eq!(links(&machine), programs_in(&home.join("v1")));

    machine.install("systemctl", "");
    human.berth(home, "service install --manager systemd").at_terminal().ok();
    assert_eq!(links(&machine)[1], bin_dir().join("berthd").canonicalize().unwrap());
}

#[test]
fn a_daemon_whose_file_has_moved_still_starts_its_switchboard() {
    let machine = machine();
    let (human, shop, home) = (plain(&machine, machine.human()), shop(&machine), &machine.home);
    let (number, daemon) = (machine.spare_port(0), machine.daemon_pid());
    fs::rename(home.join("v1"), home.join("v2")).unwrap();
    machine.configure("projects.shop", &format!("usual = {{ {number} = 'web' }}"));
    human.sh(&shop, "berth check").ok();

    let server = human.serve_as("server", &shop, &format!("{number} --moved"));
    human.sh(&shop, &format!("berth wait {number}")).ok();
    let dialled = human.command(&shop, machine.program_named("client")).arg("dial");
    assert_contains(dialled.arg(number.to_string()).ok(), server.pid.to_string());
    assert_eq!(machine.daemon_pid(), daemon);
}
