//! Podman, under podman-compose and under Docker's Compose.

use berth_tests::assert_contains;
use berth_tests::engine::{Podman, private_machine};

use super::readiness::race;
use super::shop::{advised, attention, inventory, page, shop};

#[test]
#[ignore = "needs root and Podman"]
fn stacks_stay_apart_and_each_start_and_stop_shows_at_once() {
    let machine = private_machine();
    let _podman = Podman::on(&machine);
    let main = shop(&machine, 1, |compose| compose);
    let (human, agent, linked) =
        (machine.human(), machine.agent("a"), machine.worktree(&main, "linked"));
    race(&human, &main, machine.port(1, 0, 2), 2);
    let before = inventory(&human, "podman");

    let web = machine.port(1, 1, 0);
    let waiting = agent.berth(&linked, "wait --role db").spawn();
    agent.berth(&linked, "run -- sh -c 'podman-compose up -d'").ok();
    waiting.wait().expect(0);
    assert_eq!(page(web + 2).as_deref(), Some("hi"));
    let record = agent.who(&linked, web);
    assert_eq!(record["mine"], true, "{record}");
    let refusal = human.berth(&linked, &format!("free {web}")).at_terminal().fails(1);
    let stop = refusal.split_once("Stop the container: ").unwrap().1.trim();
    human.sh(&linked, stop).ok();
    assert_eq!(human.who(&linked, web)["state"], "free");
    human.sh(&linked, "podman-compose down -v").ok();
    assert_eq!(inventory(&human, "podman"), before);

    human.sh(&linked, "podman-compose up -d").ok();
    machine.git(&main, "worktree remove ../linked");
    let found = attention(&human, &main);
    assert_contains(advised(&found[0]), "podman volume rm");
    human.sh(&main, advised(&found[0])).ok();
    assert_eq!(inventory(&human, "podman"), before);
    assert_eq!(human.sh(&main, "podman pod ls -q").ok(), "");

    let web = machine.port(1, 0, 0);
    // With no systemd, Podman never runs this check by itself.
    let check = "--health-cmd 'cat /missing' --health-retries 1";
    human.sh(&main, &format!("podman run -d --name checked {check} -p {web}:80 bb httpd -f")).ok();
    human.berth(&main, "wait --role web").ok();
    human.sh(&main, "podman healthcheck run checked").fails(1);
    let refusal = human.berth(&main, "wait --role web --timeout 0").fails(1);
    assert_contains(refusal, "is failing its health check");
}
