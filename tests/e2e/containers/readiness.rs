//! `wait` returns when a container's service answers, and not before.

use std::path::Path;

use berth_tests::engine::{Docker, private_machine};
use berth_tests::{Actor, Machine, assert_contains, read, write};

use super::shop::{checkouts, compose, page, shop};

/// Starts the database `rounds` times, with `wait` begun before `up` and after it in turn.
pub fn race(actor: &Actor, checkout: &Path, port: u16, rounds: usize) {
    for round in 0..rounds {
        let wait = || actor.berth(checkout, "wait --role db").spawn();
        let up = || actor.berth(checkout, "run -- docker compose up -d db").spawn();
        let (waiting, starting) = if round % 2 == 0 {
            (wait(), Some(up()))
        } else {
            up().wait().expect(0);
            (wait(), None)
        };
        waiting.wait().expect(0);
        assert_eq!(page(port).as_deref(), Some("hi"), "round {round}");
        starting.map(|it| it.wait().expect(0));
        compose(actor, checkout, "stop db");
    }
}

pub fn drop_health_check(checkout: &Path) {
    let text = read(checkout.join("compose.yaml"));
    let kept = text.split_inclusive('\n').filter(|line| !line.contains("healthcheck"));
    write(checkout.join("compose.yaml"), kept.collect::<String>());
}

#[test]
#[ignore = "needs root and Docker"]
fn it_returns_only_when_the_service_answers_twenty_times_of_twenty() {
    let machine: &Machine = &private_machine();
    let _docker = Docker::on(machine);
    let main = shop(machine, 1, |compose| compose);
    let linked = machine.worktree(&main, "linked");
    drop_health_check(&linked);
    std::thread::scope(|scope| {
        for (slot, checkout) in [(0, &main), (1, &linked)] {
            scope.spawn(move || race(&machine.human(), checkout, machine.port(1, slot, 2), 10));
        }
    });
}

#[test]
#[ignore = "needs root and Docker"]
fn it_says_why_a_container_is_not_ready_or_not_this_checkouts() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, [main, linked]) = (machine.human(), checkouts(&machine));
    let why = |checkout, line: &str| human.berth(checkout, &format!("wait {line}")).fails(1);
    compose(&human, &main, "up -d");
    human.berth(&main, "wait --role web --http /index.html").ok();
    human.berth(&main, "wait --role statsd").ok();
    assert_contains(why(&linked, &machine.port(1, 0, 2).to_string()), "container store-db-1 in");
    compose(&human, &main, "pause web");
    assert_contains(why(&main, "--role web --timeout 0"), "store-web-1 is paused");

    let compose_file = linked.join("compose.yaml");
    write(&compose_file, read(&compose_file).replace("sleep 0", "sleep 999"));
    compose(&human, &linked, "up -d db");
    assert_contains(why(&linked, "--role db --timeout 0"), "has not passed its health check");
    drop_health_check(&linked);
    compose(&human, &linked, "up -d db");
    assert_contains(why(&linked, "--role db --timeout 1"), "nothing in it accepts");

    let by_hand = "docker run -d --stop-timeout 0 -p $PORT:80 bb httpd -f -h /www";
    let waiting = human.berth(&linked, "wait --role web").spawn();
    human.berth(&linked, "run -- sh -c").arg(by_hand).ok();
    waiting.wait().expect(0);
    assert_eq!(page(machine.port(1, 1, 0)).as_deref(), Some("hi"));
}
