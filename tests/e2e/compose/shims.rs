//! The scripts on `PATH` that send each Compose command to its checkout's stack.

use std::path::{Path, PathBuf};

use berth_tests::{Actor, Command, Machine, assert_contains, files_under, read, write};
use nix::sys::signal::{Signal, kill};

use super::{DATABASE, shop};

/// Installs a `docker` that says what it was given.
fn install_docker(machine: &Machine) {
    let says = r#"echo "${COMPOSE_PROJECT_NAME-none} ${DB_PORT-none} ${COMPOSE_FILE-none} $*""#;
    machine.install("docker", says);
}

/// A main checkout and a worktree, each with a project at its root and another in `billing`.
fn checkouts(machine: &Machine) -> [PathBuf; 2] {
    install_docker(machine);
    let (store, billing) = (format!("name: store\n{DATABASE}"), DATABASE.replace("'54", "'64"));
    let main = shop(machine, &[("compose.yaml", &store), ("billing/compose.yaml", &billing)]);
    let linked = machine.worktree(&main, "linked");
    machine.human().berth(&linked, "env").ok();
    [main, linked]
}

fn in_shell<'a>(actor: &'a Actor, directory: &Path, lines: &str) -> Command<'a> {
    let script = format!("eval \"$(berth shell-init bash)\"\n{lines}");
    actor.command(directory, "bash").arg("-c").arg(script)
}

/// The project's name in each line, without the hash that a worktree's ends in.
fn projects(said: &str) -> Vec<&str> {
    let names = said.lines().filter_map(|line| line.split(' ').next());
    names.map(|name| name.rsplit_once('-').map_or(name, |(stem, _)| stem)).collect()
}

#[test]
fn each_command_means_the_project_of_its_own_directory_and_flags() {
    let machine = Machine::new();
    let (human, [main, linked]) = (machine.human(), checkouts(&machine));
    let commands = "docker compose ps; (cd billing && docker compose ps)
        docker compose -f billing/compose.yaml ps; docker compose -f ../shop/compose.yaml ps";
    let in_linked = ["store-linked", "billing-linked", "billing-linked", "store"];
    for (checkout, expected) in
        [(&main, ["store", "billing", "billing", "store"]), (&linked, in_linked)]
    {
        let by_env = human.sh(checkout, &format!("eval \"$(berth env)\"; {commands}"));
        let by_run = human.berth(checkout, "run -- sh -c").arg(commands);
        for way in [in_shell(&human, checkout, commands), by_env, by_run] {
            assert_eq!(projects(&way.ok()), expected);
        }
    }
}

#[test]
fn a_submodules_project_is_that_of_the_checkout_around_it() {
    let machine = Machine::new();
    let (human, [_, linked]) = (machine.human(), checkouts(&machine));
    let infra = machine.repo("infra");
    write(infra.join("compose.yaml"), DATABASE);
    machine.commit(&infra);
    let add = format!("-c protocol.file.allow=always submodule add -q {}", infra.display());
    machine.git(&linked, &add);
    let lines = "berth run -- docker compose -f infra/compose.yaml down
        docker compose -f infra/compose.yaml down; cd infra; docker compose down";
    assert_eq!(projects(&in_shell(&human, &linked, lines).ok()), ["infra-linked"; 3]);
}

#[test]
fn an_agent_that_changes_checkout_within_a_command_takes_no_stack_along() {
    let machine = Machine::new();
    let ([main, _], file) = (checkouts(&machine), machine.scratch("env"));
    let agent = machine.agent("a").with("CLAUDE_ENV_FILE", file.display());
    crate::agents::hooks::start_session(&agent, &main);
    let script = r#". "$0"; eval "$(berth env --compose-override)"
        docker compose down; cd ../linked && docker compose down"#;
    let said = agent.sh(&main, script).arg(&file).ok();
    assert_eq!(projects(&said), ["store", "store-linked"]);
    assert_contains(said.lines().last().unwrap(), format!(" {} ", machine.port(1, 1, 2)));
}

#[test]
fn an_edit_counts_at_the_next_command_and_only_a_start_warns() {
    let machine = Machine::new();
    let (human, [main, _]) = (machine.human(), checkouts(&machine));
    write(main.join("compose.override.yaml"), "networks: {proxy: {external: true}}");
    let lines = "docker compose ps; echo \"  redis: {ports: ['6379:6379']}\" >>compose.yaml
        docker compose up";
    let outcome = in_shell(&human, &main, lines).run().expect(0);
    assert_eq!(outcome.stderr.matches("`proxy` is external").count(), 1);
    let file = outcome.stdout.split([' ', ':']).rfind(|it| it.ends_with(".berth.yaml")).unwrap();
    assert_contains(read(file), format!("{}:6379", machine.port(1, 0, 3)));
}

#[test]
fn what_is_not_a_checkouts_own_stack_passes_through_untouched() {
    let machine = Machine::new();
    let (human, [_, linked]) = (machine.human(), checkouts(&machine));
    write(machine.home.join("infra/compose.yaml"), DATABASE);
    write(machine.repo("unregistered").join("compose.yaml"), DATABASE);
    for command in [
        "docker ps",
        "docker run image compose up",
        "docker compose ls",
        "docker compose -f ../infra/compose.yaml up",
        "builtin cd ../unregistered; docker compose up",
        "DOCKER_HOST=ssh://deploy@example.invalid docker compose up",
        "docker -H tcp://example.invalid:2376 compose up",
        "BERTH_COMPOSE=off docker compose up",
    ] {
        let outcome =
            in_shell(&human, &linked, &format!("unset DB_PORT; {command}")).run().expect(0);
        let arguments = command.split_once("docker ").unwrap().1;
        assert_eq!(outcome.stdout + &outcome.stderr, format!("none none none {arguments}\n"));
    }
    let path = in_shell(&human, &linked, "cd ~; echo \"$PATH\"").ok();
    assert_eq!(path.trim_end(), machine.environment()["PATH"]);
}

#[test]
fn when_berth_cannot_do_its_part_compose_still_runs_and_keeps_off_the_main_stack() {
    let machine = Machine::new();
    let (human, [main, linked]) = (machine.human(), checkouts(&machine));
    let usual = in_shell(&human, &linked, "docker compose down").ok();
    let daemon = machine.daemon_pid().unwrap();
    let lines = format!("kill -STOP {daemon}; docker compose down; docker ps");
    let hung = in_shell(&human, &linked, &lines).run();
    kill(daemon, Signal::SIGCONT).unwrap();
    assert_eq!(hung.stdout.lines().next(), usual.lines().next());
    assert_contains(hung.expect(0).stderr, "with the override that it had last time");

    write(linked.join("billing/compose.yaml"), "services:\n  a: 1\n b: 2\n");
    let nested = machine.worktree(&main, "shop/nested");
    std::fs::remove_file(nested.join("compose.yaml")).unwrap();
    for (directory, name, how) in [
        (linked.join("billing"), "billing-linked", "with the override that it had last time"),
        (nested, "shop-nested", "as the project shop-nested"),
    ] {
        let outcome = in_shell(&human, &directory, "docker compose down").run().expect(0);
        assert_eq!(projects(&outcome.stdout), [name]);
        assert_contains(outcome.stderr, format!("Compose runs {how}"));
    }
}

#[test]
fn a_shim_that_was_linked_elsewhere_does_not_start_itself() {
    let machine = Machine::new();
    let (human, [_, linked]) = (machine.human(), checkouts(&machine));
    let lines = r#"mkdir ~/bin; ln -s "$(command -v docker)" ~/bin; PATH=~/bin:$PATH
        docker ps; docker compose ps"#;
    assert_eq!(projects(&in_shell(&human, &linked, lines).ok()), ["none", "store-linked"]);
}

#[test]
fn compose_that_no_variable_reaches_gets_flags() {
    let machine = Machine::new();
    let (human, [_, linked]) = (machine.human(), checkouts(&machine));
    // Like the real one, it has a PATH of its own. A shim that ran with no HOME would reach the
    // berth of whoever runs the tests.
    machine.install("sudo", &format!("exec env -i PATH={} \"$@\"", machine.bin().display()));
    let typed = human.berth(&linked, "run -- sudo docker compose down").ok();
    assert_contains(&typed, "none none none compose -p store-linked-");
    assert_contains(typed, format!(" -f {}/compose.yaml -f ", linked.display()));
}

#[test]
fn a_script_that_only_runs_compose_leases_nothing_and_is_not_refused() {
    let machine = Machine::new();
    let (human, [main, _]) = (machine.human(), checkouts(&machine));
    let _web = human.serve(&main, machine.port(1, 0, 0));
    let said = human.berth(&main, "run -- sh -c 'docker compose down'").ok();
    assert_contains(said, format!("store {} ", machine.port(1, 0, 2)));
    assert!(human.leased(&main).is_empty());
}

#[test]
fn the_overrides_of_a_deleted_worktree_are_cleared_away() {
    let machine = Machine::new();
    let (human, [main, linked]) = (machine.human(), checkouts(&machine));
    let kept = || files_under(&machine.state().join("compose"));
    human.berth(&main, "run -- docker compose ps").ok();
    human.berth(&linked, "run -- docker compose ps").ok();
    let (mains, worktrees): (Vec<_>, Vec<_>) =
        kept().into_iter().partition(|it| !it.to_string_lossy().contains("-linked-"));
    assert_eq!((mains.len(), worktrees.len()), (2, 4));
    machine.git(&main, "worktree remove ../linked");
    human.berth(&main, "compact").ok();
    assert_eq!(kept(), mains);
}
